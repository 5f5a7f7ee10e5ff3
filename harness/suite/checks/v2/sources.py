"""Where each rule comes from, and the protocols that it can apply to."""

from harness.target.endpoint import Protocol

REST: tuple[Protocol, ...] = ("v2-rest",)
GRPC: tuple[Protocol, ...] = ("v2-grpc",)

_SPECIFICATION = (
    "https://github.com/kserve/open-inference-protocol/blob/"
    "d49cc23f89d709d87b210ef9449e273ae243984e/specification/protocol"
)
BINARY_EXTENSION = "Triton's binary tensor data extension"


def rest(heading: str) -> str:
    return _cited("REST", heading)


def grpc(heading: str) -> str:
    return _cited("gRPC", heading)


def _cited(transport: str, heading: str) -> str:
    page, anchor = f"inference_{transport.lower()}.md", heading.lower().replace(" ", "-")
    return f"V2 {transport}, {heading}: {_SPECIFICATION}/{page}#{anchor}"
