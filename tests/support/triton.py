"""Real Triton on any model repository, for as long as a test needs it."""

from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass

import requests

from harness._util.polling import wait_until
from harness.reference import ensure_environment, ports, shipped
from harness.reference.builds import clean_env
from harness.reference.cache import new_log_folder
from harness.reference.process import Supervised, is_loopback, log_tail
from harness.reference.server import START_TIMEOUT_S

FOLDER = shipped("servers") / "triton"


@dataclass(frozen=True)
class Triton:
    rest: str
    grpc: str
    metrics: str
    process: Supervised


@contextmanager
def triton(repository, *options, requirements=FOLDER / "requirements.txt", env=None):
    """Yields once every model is ready. `options` go to tritonserver, and `env` to the models.

    For models that import more, give `requirements` that pin those packages beside Triton's.
    """
    python = ensure_environment(requirements)
    with ExitStack() as stack:
        http, grpc, metrics = (str(ports.reserve(stack)) for _ in range(3))
        command = [python, FOLDER / "launch.py", repository.absolute(), http, grpc, metrics]
        log = new_log_folder("triton") / "main.log"
        process = Supervised([*command, *options], clean_env(python) | (env or {}), log)
        stack.enter_context(process)
        server = Triton(
            f"http://127.0.0.1:{http}",
            f"grpc://127.0.0.1:{grpc}",
            f"http://127.0.0.1:{metrics}/metrics",
            process,
        )

        def is_ready():
            assert process.poll() is None, log_tail(log)
            with suppress(requests.ConnectionError), requests.Session() as session:
                session.trust_env = False  # loopback is never behind a proxy
                # The metrics port is the last that Triton opens.
                urls = [f"{server.rest}/v2/health/ready", server.metrics]
                return all(session.get(url, timeout=10).ok for url in urls)
            return False

        wait_until(is_ready, START_TIMEOUT_S, 0.1)
        assert is_ready(), log_tail(log)
        assert all(is_loopback(host) for host, _ in process.listeners())
        yield server
