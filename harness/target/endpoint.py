"""One address and the protocol spoken there."""

from typing import Any, Literal, Self, get_args
from urllib.parse import urlsplit

from pydantic import Field, field_validator, model_validator

from harness.target.access import Auth, Gateway, Tls
from harness.target.base import Section, suggestion

Protocol = Literal["v2-rest", "v2-grpc", "seldon-rest", "seldon-grpc", "dataframe"]
PROTOCOLS: tuple[Protocol, ...] = get_args(Protocol)

ENCODINGS: dict[Protocol, tuple[str, ...]] = {
    "v2-rest": ("json",),
    "v2-grpc": ("typed", "raw"),
    "seldon-rest": ("ndarray", "tensor", "tftensor"),
    "seldon-grpc": ("ndarray", "tensor", "tftensor"),
    "dataframe": ("dict", "list", "records", "split", "index"),
}
# Tested unless `encodings` says otherwise: tftensor needs TensorFlow in the server, and a
# DataFrame app reads only the orients that its author chose.
DEFAULT_ENCODINGS = ENCODINGS | {
    "seldon-rest": ("ndarray", "tensor"),
    "seldon-grpc": ("ndarray", "tensor"),
    "dataframe": ("dict",),
}


class Endpoint(Section):
    protocol: Protocol
    url: str
    """May carry a path prefix. For `dataframe`, the whole route."""
    name: str = ""
    """Tells apart two endpoints of one protocol. The protocol, if left out."""
    encodings: tuple[str, ...] = ()
    """What to test. The first that can carry the rows is used where one is enough."""
    reply_path: str | None = None
    """`dataframe`: dotted path to the answers. If left out, `predictions` or the whole reply."""
    service: Literal["Seldon", "Model"] = "Seldon"
    """Seldon: the external API, or a bare component's `Model/Predict` and `/predict`."""
    ready_path: str | None = None
    """A path on this host that gives 200 when ready, in place of the protocol's own."""
    adapter: str | None = None
    """Says that the protocol comes from this adapter, not from the server itself."""
    headers: dict[str, str] = Field(default_factory=dict)
    """Extra HTTP headers or gRPC metadata."""
    authority: str | None = None
    """The Host header, gRPC authority and TLS server name."""
    tls: Tls | None = None
    auth: Auth | None = None
    gateway: Gateway | None = None

    @property
    def is_grpc(self) -> bool:
        return self.protocol.endswith("-grpc")

    @property
    def family(self) -> str:
        """`v2`, `seldon` or `dataframe`."""
        return self.protocol.partition("-")[0]

    @model_validator(mode="before")
    @classmethod
    def _fill_from_protocol(cls, table: Any) -> Any:
        if not isinstance(table, dict) or table.get("protocol") not in PROTOCOLS:
            return table
        protocol = table["protocol"]
        return table | {
            "name": table.get("name") or protocol,
            "encodings": table.get("encodings") or DEFAULT_ENCODINGS[protocol],
        }

    @field_validator("url")
    @classmethod
    def _names_a_host(cls, url: str) -> str:
        parts = urlsplit(url)
        if "@" in parts.netloc:
            raise ValueError("keep credentials out of the url; name their variable under `auth`")
        if not parts.hostname or parts.port == 0:
            raise ValueError("write it like http://host:8080 or grpc://host:8081")
        return url

    @model_validator(mode="after")
    def _fits_protocol(self) -> Self:
        plain, secure = ("grpc", "grpcs") if self.is_grpc else ("http", "https")
        scheme = urlsplit(self.url).scheme
        if scheme not in (plain, secure):
            raise ValueError(f"the url of {self.protocol} starts with {plain}:// or {secure}://")
        if self.tls and scheme != secure:
            raise ValueError(f"`tls` needs a url that starts with {secure}://")
        known = ENCODINGS[self.protocol]
        for encoding in self.encodings:
            if encoding not in known:
                raise ValueError(
                    f"encodings: {self.protocol} has no {encoding!r}; {suggestion(encoding, known)}"
                )
        return self
