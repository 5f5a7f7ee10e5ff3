"""Serves the MLflow model of the reference server `mlflow` from MLServer: python serve.py FOLDER

Writes new.toml into the folder, and runs until Ctrl-C.
"""

import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import tomlkit

from harness.reference import Server, shipped

sys.path.append(str(Path(__file__).absolute().parents[1]))
import local_mlserver

HERE = Path(__file__).absolute().parent
SERVERS = shipped("servers")


@contextmanager
def mlserver(folder: Path) -> Iterator[None]:
    folder.mkdir(parents=True, exist_ok=True)
    python, model = Server("mlflow").build()  # Its environment also holds mlserver-mlflow.
    env = {
        "MLFLOW_DISABLE_TELEMETRY": "true",
        "DO_NOT_TRACK": "true",
        # The code and the files that the model loads.
        "PYTHONPATH": os.pathsep.join(str(SERVERS / name) for name in ("mlflow", "taxi")),
        "TAXI_MODEL": str(model),
    }
    with local_mlserver.mlserver(python, HERE, folder / "mlserver.log", env) as (rest, _):
        endpoints = [{"protocol": "v2-rest", "url": rest}]
        target = {"name": "mlserver-mlflow", "model": "taxi", "endpoints": endpoints}
        (folder / "new.toml").write_text(tomlkit.dumps(target), encoding="utf-8")
        yield


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    with suppress(KeyboardInterrupt), mlserver(Path(sys.argv[1])):
        print(f"Ready. In {sys.argv[1]}, run: harness diff mlflow new.toml", flush=True)
        signal.pause()
