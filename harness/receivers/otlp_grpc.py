"""OTLP over gRPC."""

import errno
import socket
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import grpc

from harness.receivers import otlp
from harness.receivers.spans import SpanStore

_SERVICE = "opentelemetry.proto.collector.trace.v1.TraceService"
_OPTIONS = [("grpc.so_reuseport", 0), ("grpc.max_receive_message_length", otlp.MOST_BYTES)]
_WORKERS, _MOST_CALLS = 4, 32


@contextmanager
def serving(bound: socket.socket, store: SpanStore) -> Iterator[None]:
    def export(message: bytes, context: grpc.ServicerContext) -> bytes:
        if not store.take(message, otlp.read_protobuf):
            context.abort(grpc.StatusCode.INVALID_ARGUMENT, "this is no batch of spans")
        return b""  # An empty response accepts every span.

    # gRPC binds a socket of its own, but does not say why that fails, as binding ours has done.
    host, port = bound.getsockname()[:2]
    bound.close()
    method: grpc.RpcMethodHandler[bytes, bytes] = grpc.unary_unary_rpc_method_handler(export)
    with ThreadPoolExecutor(_WORKERS) as workers:
        handlers = [grpc.method_handlers_generic_handler(_SERVICE, {"Export": method})]
        server = grpc.server(workers, handlers, None, _OPTIONS, _MOST_CALLS)
        try:
            server.add_insecure_port(f"[{host}]:{port}" if ":" in host else f"{host}:{port}")
        except RuntimeError:
            raise OSError(errno.EADDRINUSE, "another program has just taken the port") from None
        server.start()
        try:
            yield
        finally:
            server.stop(None).wait()
