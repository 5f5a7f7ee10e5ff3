"""seldon-core-microservice with its three listeners on loopback, for which it has no option."""

import contextlib
import sys
from typing import Any

from seldon_core import gunicorn_utils, microservice

_load_config = gunicorn_utils.StandaloneApplication.load_config
_run_grpc_server = microservice._run_grpc_server


def _on_loopback(address: str) -> str:
    return f"127.0.0.1:{address.rpartition(':')[2]}"


def load_config(application: Any) -> None:
    application.options["bind"] = _on_loopback(application.options["bind"])
    _load_config(application)


def run_grpc_server(*arguments: Any) -> None:
    _run_grpc_server(*arguments[:-1], _on_loopback(arguments[-1]))


def bind_tracer_to_loopback() -> None:
    """Jaeger's client sends from an unbound socket, which the kernel binds to every interface."""
    from jaeger_client.TUDPTransport import TUDPTransport

    create = TUDPTransport.__init__

    def create_bound(transport: Any, *arguments: Any, **options: Any) -> None:
        create(transport, *arguments, **options)
        transport.transport_sock.bind(("127.0.0.1", 0))

    TUDPTransport.__init__ = create_bound


def main() -> None:
    options = microservice.parse_args()[0]
    if options.debug:
        sys.exit("debug mode listens on every interface, so this launcher refuses it")
    if options.tracing:
        bind_tracer_to_loopback()
    gunicorn_utils.StandaloneApplication.load_config = load_config
    microservice._run_grpc_server = run_grpc_server
    microservice._reserve_grpc_port = contextlib.nullcontext  # it binds every interface
    microservice.main()


if __name__ == "__main__":
    main()
