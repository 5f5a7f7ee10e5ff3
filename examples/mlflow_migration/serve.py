"""Serves the MLflow model of the reference server `mlflow` from MLServer: python serve.py FOLDER

Writes new.toml into the folder, and runs until Ctrl-C.
"""

import os
import signal
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import tomlkit

from harness._util.polling import wait_until
from harness.clients import connect
from harness.reference import Server, ports, shipped
from harness.reference.builds import clean_env
from harness.reference.process import Supervised, is_loopback, log_tail
from harness.reference.server import START_TIMEOUT_S
from harness.target import load_target

HERE = Path(__file__).absolute().parent
SERVERS = shipped("servers")


@contextmanager
def mlserver(folder: Path) -> Iterator[None]:
    folder.mkdir(parents=True, exist_ok=True)
    python, model = Server("mlflow").build()  # Its environment also holds mlserver-mlflow.
    with ExitStack() as stack:
        numbers = {kind: ports.reserve(stack) for kind in ("HTTP", "GRPC", "METRICS")}
        env = {f"MLSERVER_{kind}_PORT": str(port) for kind, port in numbers.items()} | {
            "MLSERVER_PARALLEL_WORKERS": "0",
            "MLFLOW_DISABLE_TELEMETRY": "true",
            "DO_NOT_TRACK": "true",
            # The code and the files that the model loads.
            "PYTHONPATH": os.pathsep.join(str(SERVERS / name) for name in ("mlflow", "taxi")),
            "TAXI_MODEL": str(model),
        }
        # The reference server's launcher, whose only change is to bind loopback.
        command = [str(python), str(SERVERS / "mlserver" / "launch.py"), "start", str(HERE)]
        log = folder.absolute() / "mlserver.log"
        server = stack.enter_context(Supervised(command, clean_env(python) | env, log))
        _write_target(folder / "new.toml", numbers["HTTP"])
        with connect(load_target(folder / "new.toml")) as client:
            wait_until(lambda: server.poll() is not None or client.ready(), START_TIMEOUT_S, 0.2)
            if not client.ready():
                sys.exit(f"MLServer did not start\n{log_tail(log)}")
        if not all(is_loopback(host) for host, _ in server.listeners()):
            sys.exit("MLServer listens beyond loopback")
        yield


def _write_target(path: Path, port: int) -> None:
    endpoints = [{"protocol": "v2-rest", "url": f"http://127.0.0.1:{port}"}]
    target = {"name": "mlserver-mlflow", "model": "taxi", "endpoints": endpoints}
    path.write_text(tomlkit.dumps(target), encoding="utf-8")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    with suppress(KeyboardInterrupt), mlserver(Path(sys.argv[1])):
        print(f"Ready. In {sys.argv[1]}, run: harness diff mlflow new.toml", flush=True)
        signal.pause()
