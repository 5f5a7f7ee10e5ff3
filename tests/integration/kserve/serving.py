"""Runs KServe for the tests, or by hand until Ctrl-C: python -m tests.integration.kserve.serving"""

import shutil
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from harness.clients import connect
from harness.reference import ensure_environment, ports
from harness.reference.builds import clean_env
from harness.reference.process import Supervised, is_loopback, log_tail
from harness.target import load_target

HERE = Path(__file__).parent
TARGET = HERE / "target.toml"
START_TIMEOUT_S = 120


def _is_ready(target):
    for endpoint in target.endpoints:
        with connect(target, endpoint) as client:
            if not client.ready():
                return False
    return True


@contextmanager
def kserve(target_file, log):
    """Serves at the ports that the target file names."""
    target, python = load_target(target_file), ensure_environment(HERE / "requirements.txt")
    http, grpc = (int(endpoint.url.rpartition(":")[2]) for endpoint in target.endpoints)
    assert ports.is_free(http) and ports.is_free(grpc), f"port {http} or {grpc} is taken"
    command = [python, "-P", HERE / "server.py", f"--http_port={http}", f"--grpc_port={grpc}"]
    with Supervised(command, clean_env(python), log) as process:
        deadline = time.monotonic() + START_TIMEOUT_S
        while not _is_ready(target):
            assert process.poll() is None and time.monotonic() < deadline, log_tail(log)
            time.sleep(0.2)
        assert {is_loopback(host) for host, _ in process.listeners()} == {True}
        yield


@contextmanager
def kserve_on_free_ports(folder):
    """Yields a copy of the target file, with the ports in use."""
    with ExitStack() as stack:
        text = TARGET.read_text(encoding="utf-8")
        for port in (":8080", ":8081"):
            text = text.replace(port, f":{ports.reserve(stack)}")
        (folder / TARGET.name).write_text(text, encoding="utf-8")
        shutil.copy(HERE / "rows.csv", folder)
        with kserve(folder / TARGET.name, folder / "kserve.log"):
            yield folder / TARGET.name


if __name__ == "__main__":
    with (
        suppress(KeyboardInterrupt),
        tempfile.TemporaryDirectory() as scratch,
        kserve(TARGET, Path(scratch, "kserve.log")),
    ):
        print(f"Serving {TARGET}. Press Ctrl-C to stop.", flush=True)
        while True:
            time.sleep(60)
