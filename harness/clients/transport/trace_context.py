"""A caller's place in a trace, and the header that carries it to a server."""

import secrets
from dataclasses import dataclass, field

from harness.target.tracing import Propagation


@dataclass(frozen=True)
class TraceContext:
    """A new trace, unless ids are given. Both ids are in lower-case hex."""

    trace_id: str = field(default_factory=lambda: secrets.token_hex(16))
    span_id: str = field(default_factory=lambda: secrets.token_hex(8))
    """The caller's span, which the server's first span must name as its parent."""
    sampled: bool = True

    def headers(self, propagation: Propagation) -> dict[str, str]:
        """These serve as gRPC metadata too."""
        flags = int(self.sampled)
        match propagation:
            case "traceparent":
                return {propagation: f"00-{self.trace_id}-{self.span_id}-{flags:02x}"}
            case "uber-trace-id":
                return {propagation: f"{self.trace_id}:{self.span_id}:0:{flags:x}"}
            case "x-b3-traceid":
                others = {"x-b3-spanid": self.span_id, "x-b3-sampled": str(flags)}
                return {propagation: self.trace_id, **others}
