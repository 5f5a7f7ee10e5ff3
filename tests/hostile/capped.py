"""Runs Python under a memory cap and a deadline, and measures what it took."""

import contextlib
import os
import signal
import subprocess
import sys
import tempfile
import threading
from dataclasses import dataclass
from pathlib import Path

CAP_MB = 1500
"""Of writable memory, which counts every thread's stack, touched or not. Children inherit it."""
HANG_S = 120
_CAPPED = f'ulimit -d {CAP_MB * 1024} && exec "$@"'


@dataclass
class Ended:
    status: int
    output: str
    peak_mb: float
    """The largest resident size of the process, or of any child that it waited for."""


def run_capped(*arguments):
    command = ["sh", "-c", _CAPPED, "sh", sys.executable, *map(str, arguments)]
    env = os.environ | {"OPENBLAS_NUM_THREADS": "1", "COLUMNS": "200"}
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        process = subprocess.Popen(
            command,
            stdout=log,
            stderr=log,
            env=env,
            cwd=Path(__file__).parents[2],
            start_new_session=True,
        )
        watchdog = threading.Timer(HANG_S, _end_group, [process.pid])
        watchdog.start()
        try:
            _, status, usage = os.wait4(process.pid, 0)
        finally:
            watchdog.cancel()
            _end_group(process.pid)
        process.returncode = os.waitstatus_to_exitcode(status)
        log.seek(0)
        return Ended(process.returncode, log.read(), usage.ru_maxrss / 1024)


def _end_group(pid):
    with contextlib.suppress(ProcessLookupError):
        os.killpg(pid, signal.SIGKILL)
