"""What every command's terminal output shares."""

import sys

from rich.console import Console
from rich.text import Text

from harness.results.base import Report, Verdict
from harness.text import shown

STYLES = {
    Verdict.PASS: "green",
    Verdict.FAIL: "red",
    Verdict.ERROR: "magenta",
    Verdict.INCONCLUSIVE: "yellow",
}
_LOG_WIDTH = 160


def console(*, stderr: bool = False) -> Console:
    """One that takes every string as plain text, since much of it comes from servers."""
    is_terminal = (sys.stderr if stderr else sys.stdout).isatty()
    width = None if is_terminal else _LOG_WIDTH
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, width=width)


def print_verdict(report: Report, out: Console) -> None:
    word = (report.verdict.upper(), f"bold {STYLES[report.verdict]}")
    out.print(Text.assemble(word, f": {shown(report.reason, None)}"), soft_wrap=True)
