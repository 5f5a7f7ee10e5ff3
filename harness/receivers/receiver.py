"""Opens the receiver that a `[tracing]` table asks for."""

import errno
import importlib
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from harness.errors import HarnessError
from harness.reasons import Reason
from harness.receivers.spans import SpanStore
from harness.target.tracing import Exporter, Tracing

# They are imported on first use, so that other runs load neither Thrift nor OTLP's stubs.
_MODULES: dict[Exporter, tuple[str, socket.SocketKind]] = {
    "otlp-grpc": ("otlp_grpc", socket.SOCK_STREAM),
    "otlp-http": ("otlp_http", socket.SOCK_STREAM),
    "jaeger-udp": ("jaeger_udp", socket.SOCK_DGRAM),
}
_ADVICE = {
    errno.EADDRINUSE: "the port is taken; stop the collector or the run that listens there, or "
    "choose another `port` in [tracing]",
    errno.EADDRNOTAVAIL: "this machine has no such address; `host` in [tracing] is where the "
    "harness listens, not where the server is",
}


@contextmanager
def receiving(tracing: Tracing) -> Iterator[SpanStore]:
    """The spans that arrive at the table's address while the block runs. It needs an `exporter`."""
    assert tracing.exporter
    (name, kind), store = _MODULES[tracing.exporter], SpanStore()
    family = socket.AF_INET6 if ":" in tracing.host else socket.AF_INET
    serving = importlib.import_module(f"{__package__}.{name}").serving
    with socket.socket(family, kind) as bound, ExitStack() as stack:
        # On UDP this option would let two receivers share a port, and one would get no spans.
        bound.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, kind == socket.SOCK_STREAM)
        try:
            bound.bind(tracing.address)
            stack.enter_context(serving(bound, store))
        except OSError as error:
            why = _ADVICE.get(error.errno or 0, error.strerror)
            reason = Reason("no-receiver", f"cannot receive spans at {tracing.authority}: {why}")
            raise HarnessError(reason) from None
        yield store
