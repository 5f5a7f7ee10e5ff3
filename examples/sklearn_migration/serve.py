"""Serves one scikit-learn model from Seldon and from MLServer: python serve.py FOLDER

Writes rows.csv, old.toml and new.toml into the folder, and runs until Ctrl-C.
"""

import json
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import tomlkit

from harness.clients import connect
from harness.reference import ensure_environment, ports, shipped
from harness.reference.builds import clean_env
from harness.reference.process import Supervised, is_loopback, log_tail
from harness.target import load_target

sys.path.append(str(Path(__file__).absolute().parents[1]))
import local_mlserver

HERE = Path(__file__).absolute().parent
START_TIMEOUT_S = 180


@contextmanager
def both_servers(folder: Path) -> Iterator[None]:
    folder = folder.absolute()
    (model := folder / "iris").mkdir(parents=True, exist_ok=True)
    seldon, mlserver = (
        ensure_environment(HERE / f"sklearn-{name}.txt", precompile=False)
        for name in ("seldon", "mlserver")
    )
    subprocess.run([seldon, HERE / "train.py", model], env=clean_env(seldon), check=True)
    (model / "rows.csv").replace(folder / "rows.csv")
    settings = {
        "name": "iris",
        "implementation": "mlserver_sklearn.SKLearnModel",
        "parameters": {"uri": "./model.joblib"},
    }
    (model / "model-settings.json").write_text(json.dumps(settings), encoding="utf-8")
    with ExitStack() as stack:
        old = _start_seldon(seldon, model, stack)
        new = local_mlserver.mlserver(mlserver, model, folder / "mlserver.log")
        rest, _ = stack.enter_context(new)
        _write_target(folder / "new.toml", "mlserver", "v2-rest", rest)
        _wait_until_ready(old, folder / "old.toml")
        yield


def _start_seldon(python: Path, model: Path, stack: ExitStack) -> Supervised:
    http, grpc, metrics = (ports.reserve(stack) for _ in range(3))
    _write_target(model.with_name("old.toml"), "seldon", "seldon-rest", f"http://127.0.0.1:{http}")
    options = [f"--http-port={http}", f"--grpc-port={grpc}", f"--metrics-port={metrics}"]
    env = {"PYTHONPATH": str(HERE), "IRIS_MODEL": str(model / "model.joblib")}
    # The reference server's launcher, whose only change is to bind loopback.
    launcher = shipped("servers") / "seldon" / "launch.py"
    command = [str(python), str(launcher), "iris_component.Iris", *options]
    log = model.with_name("seldon.log")
    return stack.enter_context(Supervised(command, clean_env(python) | env, log))


def _write_target(path: Path, name: str, protocol: str, url: str) -> None:
    target = {
        "name": name,
        "model": "iris",
        "endpoints": [{"protocol": protocol, "url": url}],
        "data": [{"file": "rows.csv"}],
    }
    path.write_text(tomlkit.dumps(target), encoding="utf-8")


def _wait_until_ready(server: Supervised, target_file: Path) -> None:
    deadline = time.monotonic() + START_TIMEOUT_S
    with connect(load_target(target_file)) as client:
        while not client.ready():
            if server.poll() is not None or time.monotonic() > deadline:
                sys.exit(f"{client.target.name} did not start\n{log_tail(server.log)}")
            time.sleep(0.2)
    if not all(is_loopback(host) for host, _ in server.listeners()):
        sys.exit(f"{client.target.name} listens beyond loopback")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    with suppress(KeyboardInterrupt), both_servers(Path(sys.argv[1])):
        print(f"Ready. In {sys.argv[1]}, run: harness diff old.toml new.toml", flush=True)
        while True:
            time.sleep(60)
