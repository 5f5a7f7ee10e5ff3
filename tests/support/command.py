"""How tests run the `harness` command. Use `harness`, unless a test needs a real process."""

import subprocess
import sys
from dataclasses import dataclass

from typer.testing import CliRunner

from harness._util.text import sanitize
from harness.cli import build_app
from harness.errors import CallError, HarnessError

# Like the installed script, -P keeps the working folder off the import path.
_COMMAND = (sys.executable, "-P", "-m", "harness")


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
    if isinstance(result.exception, HarnessError | CallError):
        return Ended(2, f"{result.output}error: {sanitize(str(result.exception), None)}")
    if isinstance(result.exception, Exception):
        raise result.exception
    return Ended(result.exit_code, result.output)


def start_harness(*words, **popen):
    """Starts the command in its own process, with all that it prints in `stdout`."""
    piped = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return subprocess.Popen([*_COMMAND, *map(str, words)], **piped | popen)


def harness_process(*words, timeout=None, **popen):
    """Runs the command to its end in its own process."""
    with start_harness(*words, **popen) as process:
        try:
            text = process.communicate(timeout=timeout)[0]
        finally:
            process.kill()
    return Ended(process.returncode, text)
