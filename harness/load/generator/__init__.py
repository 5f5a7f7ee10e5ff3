"""What runs inside Locust. Importing any module here monkey-patches the process."""

import sys
from pathlib import Path

import locust  # noqa: F401  (it must patch before ssl, threading and requests are imported)


def _unhide_grpcio() -> None:
    """Locust imports a locustfile under its file name, so one called grpc.py hides grpcio."""
    if earlier := sys.modules.get("grpc._compression"):
        sys.modules["grpc"] = earlier.grpc  # a second import would make a second RpcError
        return
    sys.modules.pop("grpc", None)
    path = sys.path[:]
    sys.path[:] = [folder for folder in path if not Path(folder, "grpc.py").is_file()]
    try:
        import grpc  # noqa: F401
    finally:
        sys.path[:] = path


_unhide_grpcio()
