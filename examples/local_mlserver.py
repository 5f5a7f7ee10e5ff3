"""MLServer on loopback, with any folder of models. The examples share this."""

import json
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import requests

from harness._util.polling import wait_until
from harness.reference import ports
from harness.reference.builds import clean_env
from harness.reference.folders import shipped
from harness.reference.process import Supervised, is_loopback, log_tail
from harness.reference.server import START_TIMEOUT_S


@contextmanager
def mlserver(
    python: Path, models: Path, log: Path, env: Mapping[str, str] | None = None
) -> Iterator[tuple[str, str]]:
    """Yields the REST and gRPC addresses once every model is ready. `python` holds MLServer."""
    files = models.rglob("model-settings.json")
    names = [json.loads(file.read_text(encoding="utf-8"))["name"] for file in files]
    with ExitStack() as stack:
        http, grpc, metrics = (str(ports.reserve(stack)) for _ in range(3))
        settings = {
            "MLSERVER_HTTP_PORT": http,
            "MLSERVER_GRPC_PORT": grpc,
            "MLSERVER_METRICS_PORT": metrics,
            "MLSERVER_PARALLEL_WORKERS": "0",
        }
        # The reference server's launcher, whose only change is to bind loopback.
        launcher = shipped("servers") / "mlserver" / "launch.py"
        command = [str(python), str(launcher), "start", str(models)]
        rest = f"http://127.0.0.1:{http}"
        server = Supervised(command, {**clean_env(python), **settings, **(env or {})}, log)
        stack.enter_context(server)

        def is_ready() -> bool:
            with suppress(requests.ConnectionError), requests.Session() as session:
                session.trust_env = False  # loopback is never behind a proxy
                urls = [f"{rest}/v2/models/{name}/ready" for name in names]
                return all(session.get(url, timeout=60).ok for url in urls)
            return False

        wait_until(lambda: server.poll() is not None or is_ready(), START_TIMEOUT_S, 0.1)
        if not is_ready():
            sys.exit(f"MLServer did not start\n{log_tail(log)}")
        if not all(is_loopback(host) for host, _ in server.listeners()):
            sys.exit("MLServer listens beyond loopback")
        yield rest, f"grpc://127.0.0.1:{grpc}"
