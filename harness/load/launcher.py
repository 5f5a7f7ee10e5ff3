"""Starts the Locust subprocess, sends it jobs and reads its reports."""

import contextlib
import logging
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, Self
from urllib.parse import urlsplit

import msgpack

from harness._util.platforms import require_platform
from harness._util.text import sanitize
from harness.errors import HarnessError
from harness.load.messages import WorkerReport
from harness.load.plan import require_within
from harness.load.worker_key import environment_with, fresh_key, given_key, withdraw_key
from harness.reasons import Reason, Statement

logger = logging.getLogger(__name__)

MASTER_PORT = 5557
_MOST_WORKERS = 256


@dataclass(frozen=True)
class Fleet:
    """The processes that generate load."""

    processes: int | None = None
    """On this machine: 1 if left out, or 0 when there are `workers`."""
    workers: int = 0
    """How many `harness worker` processes to wait for. They need HARNESS_WORKER_KEY."""
    listen: str = f"127.0.0.1:{MASTER_PORT}"
    """The address where remote workers reach the master."""

    def __post_init__(self) -> None:
        require_within("--workers", self.workers, 0, _MOST_WORKERS)
        require_within("--processes", self.processes, 0 if self.workers else 1, _MOST_WORKERS)
        host_and_port(self.listen)
        withdraw_key()  # before the run starts a server or a command of the user's
        if self.workers:
            given_key()


def host_and_port(address: str) -> tuple[str, int]:
    with contextlib.suppress(ValueError):
        parts = urlsplit(f"//{address}")
        if parts.hostname and not parts.path:
            return parts.hostname, parts.port or MASTER_PORT
    advice = f"write it like 10.0.0.5:{MASTER_PORT}"
    raise HarnessError(Reason("bad-address", f"{address!r} is not an address", advice=advice))


def generator_command(*arguments: object) -> list[str]:
    require_platform("generating load")
    return [sys.executable, "-P", "-m", "harness.load.generator", *map(str, arguments)]


class Launcher:
    """Runs one job after another. It ends when its stdin closes, so also when we are killed."""

    def __init__(self, fleet: Fleet) -> None:
        processes = (0 if fleet.workers else 1) if fleet.processes is None else fleet.processes
        host, port = host_and_port(fleet.listen) if fleet.workers else ("127.0.0.1", 0)
        role = ["master", host, port, processes, fleet.workers]
        environment = environment_with(given_key() if fleet.workers else fresh_key())
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        self._process = subprocess.Popen(
            generator_command(*(["alone"] if processes == 1 and not fleet.workers else role)),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            # Idle BLAS threads would spin on the cores that the load needs.
            env=environment | {"OPENBLAS_NUM_THREADS": "1", "GRPC_VERBOSITY": "NONE"},
            start_new_session=True,  # Ctrl-C is ours to pass on
        )
        self._writer = ThreadPoolExecutor(1)
        assert self._process.stdout
        self._replies = msgpack.Unpacker(self._process.stdout.raw, max_buffer_size=0)  # type: ignore[attr-defined]

    def run_together(
        self,
        jobs: list[dict[str, Any]],
        receive: Callable[[int, WorkerReport], None],
        more: Iterable[tuple[int, object]],
    ) -> bool:
        """Runs these jobs at once. Returns whether Ctrl-C cut them short.

        `receive` gets each report, on another thread. `more` yields the rest of the pools, which
        is passed on while the load runs. Both come with their job's number.
        """
        failures: list[BaseException] = []
        over, begun, sending = threading.Event(), threading.Event(), threading.Event()

        def listen() -> None:
            try:
                for kind, content in self._replies:
                    if kind == "done":
                        return
                    if kind == "error":
                        raise HarnessError(_reason(content))
                    if kind == "warning":
                        logger.warning("%s", _reason(content))
                        continue
                    begun.set()
                    number, progress = content[0], WorkerReport(**content[1])
                    if progress.wall_s:
                        sending.set()
                    receive(number, progress)
                raise HarnessError(self._last_words())
            except BaseException as error:
                failures.append(error)
            finally:
                over.set()
                sending.set()

        threading.Thread(target=listen, daemon=True).start()
        interrupted = False
        try:
            self._tell("jobs", jobs)
            sending.wait()
            for part in more:
                self._tell("more", part)
                if over.is_set():
                    break
            over.wait()
        except KeyboardInterrupt:
            if not begun.is_set():
                raise
            interrupted = True
            self._tell("stop", None)
            over.wait()
        if failures:
            raise failures[0]
        return interrupted

    def close(self) -> None:
        assert self._process.stdin and self._process.stdout
        with contextlib.suppress(OSError):
            self._process.stdin.close()
        try:
            self._process.wait(5)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()
        self._process.stdout.close()
        self._log.close()
        self._writer.shutdown()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _tell(self, kind: str, content: object) -> None:
        assert self._process.stdin
        pipe, message = self._process.stdin, msgpack.packb((kind, content))

        def write() -> None:
            with contextlib.suppress(BrokenPipeError):  # the listener will say why
                pipe.write(message)
                pipe.flush()

        # On another thread, so that Ctrl-C cannot leave half a message before the order to stop.
        self._writer.submit(write).result()

    def _last_words(self) -> Reason:
        status = self._process.wait()
        self._log.seek(0)
        last_line = self._log.read().strip().rpartition(b"\n")[2]
        sentence = f"the load generator ended unexpectedly with status {status}"
        return Reason("generator-ended", sentence, sanitize(last_line, 300) if last_line else "")


def _reason(statements: list[list[str]]) -> Reason:
    return Reason.from_statements(Statement(*each) for each in statements)
