"""KServe's Python ModelServer on loopback: launch.py MODULE [OPTION]...

The module's `models()` gives the models to serve. The options are KServe's, such as --http_port.
"""

import importlib
import sys
from typing import Any

import grpc
import kserve
import uvicorn

_LOOPBACK = "127.0.0.1"


def bind_loopback() -> None:
    """KServe has no option for the address at which it listens."""
    config, new_server = uvicorn.Config, grpc.aio.server

    def rest_config(*args: Any, **kwargs: Any) -> Any:
        return config(*args, **kwargs | {"host": _LOOPBACK})

    def grpc_server(*args: Any, **kwargs: Any) -> Any:
        server: Any = new_server(*args, **kwargs)
        add_port = server.add_insecure_port
        server.add_insecure_port = lambda at: add_port(f"{_LOOPBACK}:{at.rpartition(':')[2]}")
        return server

    vars(uvicorn)["Config"] = rest_config
    vars(grpc.aio)["server"] = grpc_server


if __name__ == "__main__":
    bind_loopback()
    models = importlib.import_module(sys.argv[1]).models()
    model_server = kserve.ModelServer()
    # `start` would leave out a model that is not ready.
    for model in models:
        if not model.ready:
            model_server.register_model(model)
    model_server.start([model for model in models if model.ready])
