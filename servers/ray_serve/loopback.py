"""A worker setup hook. Ray Serve binds its gRPC ports to every interface, with no option."""

from typing import Any

from grpc.aio._server import Server

_add_insecure_port = Server.add_insecure_port


def _add_loopback_port(server: Any, address: str) -> Any:
    host, _, port = address.rpartition(":")
    everywhere = host in ("[::]", "0.0.0.0")
    return _add_insecure_port(server, f"127.0.0.1:{port}" if everywhere else address)


def install() -> None:
    server_class: Any = Server
    server_class.add_insecure_port = _add_loopback_port
