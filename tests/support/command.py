"""The `harness` command in this process, where a subprocess would prove nothing more."""

from dataclasses import dataclass

from typer.testing import CliRunner

from harness._util.text import sanitize
from harness.cli import build_app
from harness.errors import CallError, HarnessError


@dataclass
class Ended:
    code: int
    text: str


def harness(*words):
    result = CliRunner().invoke(build_app(), list(map(str, words)))
    if isinstance(result.exception, HarnessError | CallError):
        return Ended(2, f"{result.output}error: {sanitize(str(result.exception), None)}")
    if isinstance(result.exception, Exception):
        raise result.exception
    return Ended(result.exit_code, result.output)
