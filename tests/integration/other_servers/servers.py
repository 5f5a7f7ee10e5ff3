"""Stock TorchServe and llama.cpp on loopback, each with one worker and one thread."""

import contextlib
import json
import shutil
import time
from pathlib import Path
from typing import NamedTuple

import requests

from harness.reference.builds import clean_env
from harness.reference.ports import reserve
from harness.reference.process import Supervised, is_loopback, log_end
from tests.integration.other_servers.builds import HERE, gguf, programs

_START_S = 180


class TorchServe(NamedTuple):
    url: str
    management_url: str
    key_file: Path

    def key(self, kind):
        return json.loads(self.key_file.read_text())[kind]["key"]


@contextlib.contextmanager
def _running(command, folder, is_ready):
    with Supervised(command, clean_env(programs() / "python"), folder / "server.log") as process:
        deadline = time.monotonic() + _START_S
        while True:
            with contextlib.suppress(OSError):
                if is_ready():
                    break
            assert process.poll() is None and time.monotonic() < deadline, log_end(process.log)
            time.sleep(0.5)
        assert all(is_loopback(host) for host, _ in process.listeners()), process.listeners()
        yield process


@contextlib.contextmanager
def llama_server(folder, model, mode):
    """Yields the server's root."""
    with contextlib.ExitStack() as ports:
        port = reserve(ports)
        url = f"http://127.0.0.1:{port}"
        command = [programs() / "llama-server", "--model", gguf(model), mode, "--offline"]
        command += ["--no-ui", "--host", "127.0.0.1", "--port", port, "--threads", 1]
        with _running(command, folder, lambda: requests.get(f"{url}/health", timeout=10).ok):
            yield url


@contextlib.contextmanager
def torchserve(folder, **settings):
    """A server of the model `tiny`."""
    model = folder / "tiny"
    (model / "MAR-INF").mkdir(parents=True)
    shutil.copy(HERE / "scripts" / "handler.py", model)
    about = {"modelName": "tiny", "modelVersion": "1", "handler": "handler.py"}
    manifest = {"runtime": "python", "model": about}
    (model / "MAR-INF" / "MANIFEST.json").write_text(json.dumps(manifest))
    with contextlib.ExitStack() as ports:
        for name in ("inference", "management", "metrics"):
            settings[f"{name}_address"] = f"http://127.0.0.1:{reserve(ports)}"
        for name in ("grpc_inference", "grpc_management"):
            settings |= {f"{name}_address": "127.0.0.1", f"{name}_port": reserve(ports)}
        settings |= {
            "default_workers_per_model": 1,
            "number_of_netty_threads": 1,
            "netty_client_threads": 1,
            "disable_system_metrics": "true",
            "vmargs": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
        }
        config = folder / "config.properties"
        config.write_text("".join(f"{key}={value}\n" for key, value in settings.items()))
        command = [programs() / "torchserve", "--start", "--foreground", "--no-config-snapshots"]
        command += ["--ts-config", config, "--model-store", folder, "--models", "tiny=tiny"]

        def is_ready():
            log = (folder / "server.log").read_text(errors="replace")
            return "-> WORKER_MODEL_LOADED" in log and "Model server started" in log

        with _running(command, folder, is_ready) as process:
            keys = process.scratch / "key_file.json"
            yield TorchServe(settings["inference_address"], settings["management_address"], keys)
