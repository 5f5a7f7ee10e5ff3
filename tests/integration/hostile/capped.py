"""Runs Python under a memory cap and a deadline, and measures what it took."""

import contextlib
import os
import signal
import subprocess
import sys
import tempfile
from dataclasses import dataclass

from tests.support import ROOT

CAP_MB = 1500
"""Of writable memory, which counts every thread's stack, touched or not. Children inherit it."""
HANG_S = 240
# A process starts with its parent's peak size, so a small one stands between pytest and it.
_LAUNCHER = f"""
import resource, subprocess, sys
resource.setrlimit(resource.RLIMIT_DATA, [{CAP_MB} * 2**20] * 2)
status = subprocess.call([sys.executable, *sys.argv[1:]], stdout=sys.stderr)
print(status, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


@dataclass
class Ended:
    status: int
    output: str
    peak_mb: float
    """The largest resident size of the process, or of any child that it waited for."""


def run_capped(*arguments):
    with (
        tempfile.TemporaryFile("w+", errors="replace") as log,
        subprocess.Popen(
            [sys.executable, "-S", "-c", _LAUNCHER, *arguments],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=log,
            env=os.environ | {"OPENBLAS_NUM_THREADS": "1", "COLUMNS": "200"},
            cwd=ROOT,
            start_new_session=True,
        ) as launcher,
    ):
        try:
            status, peak_kb = map(int, launcher.communicate(timeout=HANG_S)[0].split())
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(launcher.pid, signal.SIGKILL)
        log.seek(0)
        return Ended(status, log.read(), peak_kb / 1024)
