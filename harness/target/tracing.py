"""How a target takes part in distributed traces."""

from ipaddress import ip_address
from typing import Literal, Self

from pydantic import Field, field_validator, model_validator

from harness.target.base import Seconds, Section

Propagation = Literal["traceparent", "uber-trace-id", "x-b3-traceid"]
Exporter = Literal["otlp-grpc", "otlp-http", "jaeger-udp"]

RECEIVER_KEYS = frozenset({"exporter", "host", "port", "wait"})
_USUAL_PORTS: dict[Exporter, int] = {"otlp-grpc": 4317, "otlp-http": 4318, "jaeger-udp": 6831}


class Tracing(Section):
    """How the server takes a caller's trace, and how its spans reach the harness."""

    propagation: Propagation = "traceparent"
    """The header that carries a caller's trace: W3C's `traceparent`, Jaeger's `uber-trace-id`, or
    Zipkin's `x-b3-traceid` with the other `x-b3-*` headers."""
    exporter: Exporter | None = None
    """How the server sends its spans to the harness, which receives them during a conformance run:
    OTLP over gRPC or HTTP, or Jaeger's compact Thrift over UDP. None of them has TLS. Without it,
    the checks that read spans are unsupported."""
    host: str = "127.0.0.1"
    """The IP address of this machine at which the harness receives spans. Write another, such as
    `0.0.0.0`, for a server in a container or on another host. The receiver asks for no
    credentials."""
    port: int | None = Field(default=None, ge=1, le=65535)
    """The port at which it receives them: by default 4317 for `otlp-grpc`, 4318 for `otlp-http` and
    6831 for `jaeger-udp`. The targets of one run may share it."""
    wait: Seconds = 15.0
    """The longest that a span may take to arrive. OpenTelemetry exports every 5 s by default."""

    @property
    def address(self) -> tuple[str, int]:
        """Where the harness receives spans. It needs an `exporter`."""
        assert self.exporter
        return self.host, self.port or _USUAL_PORTS[self.exporter]

    @property
    def authority(self) -> str:
        """The address as a URL writes it."""
        host, port = self.address
        return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"

    @field_validator("host")
    @classmethod
    def _is_an_ip_address(cls, host: str) -> str:
        try:
            return str(ip_address(host))
        except ValueError:
            raise ValueError(
                "give an IP address of this machine, such as 127.0.0.1, and the port as `port`"
            ) from None

    @model_validator(mode="after")
    def _has_exporter(self) -> Self:
        if not self.exporter and (idle := self.model_fields_set & RECEIVER_KEYS - {"exporter"}):
            raise ValueError(f"`{min(idle)}` needs `exporter`: one of {', '.join(_USUAL_PORTS)}")
        return self
