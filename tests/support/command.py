"""How tests run the `harness` command. Use `harness`, unless a test needs a real process."""

import contextlib
import os
import signal
import subprocess
import sys
import tempfile
from dataclasses import dataclass

from typer.testing import CliRunner

from harness._util.text import sanitize
from harness.cli import build_app
from harness.errors import CallError, HarnessError, ServerFailed
from tests.support import ROOT

# Like the installed script, -P keeps the working folder off the import path.
_PYTHON = (sys.executable, "-P", "-m")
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
    code: int
    text: str
    """Standard output and standard error together."""


def invoke(*words, env=None):
    """Click's own result, for a test that wants an error raised rather than printed."""
    return CliRunner().invoke(build_app(), list(map(str, words)), env=env, catch_exceptions=False)


def harness(*words, env=None):
    """Runs the command in this process."""
    result = CliRunner().invoke(build_app(), list(map(str, words)), env=env)
    if isinstance(result.exception, ServerFailed):
        return Ended(1, f"{result.output}FAIL: {sanitize(str(result.exception), None)}")
    if isinstance(result.exception, HarnessError | CallError):
        return Ended(2, f"{result.output}error: {sanitize(str(result.exception), None)}")
    if isinstance(result.exception, Exception):
        raise result.exception
    return Ended(result.exit_code, result.output)


def start_harness(*words, module="harness", **popen):
    """Starts the command in its own process, with all that it prints in `stdout`."""
    piped = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return subprocess.Popen([*_PYTHON, module, *map(str, words)], **piped | popen)


def harness_process(*words, timeout=None, **popen):
    """Runs the command to its end in its own process."""
    with start_harness(*words, **popen) as process:
        try:
            text = process.communicate(timeout=timeout)[0]
        finally:
            process.kill()
    return Ended(process.returncode, text)


@dataclass
class Capped:
    status: int
    output: str
    peak_mb: float
    """The largest resident size of the process, or of any child that it waited for."""


def run_capped(*arguments):
    """Runs Python with these arguments under a memory cap and a deadline."""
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
        return Capped(status, log.read(), peak_kb / 1024)
