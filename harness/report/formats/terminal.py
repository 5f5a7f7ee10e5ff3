"""What every command's terminal output shares."""

import sys

from rich.console import Console
from rich.text import Text

from harness._util.text import sanitize
from harness.results.base import Changes, Report, Verdict

STYLES = {
    Verdict.PASS: "green",
    Verdict.FAIL: "red",
    Verdict.ERROR: "magenta",
    Verdict.INCONCLUSIVE: "yellow",
}
_LOG_WIDTH = 160
_MOST_CHANGES = 15


def console(*, stderr: bool = False) -> Console:
    """One that takes every string as plain text, since much of it comes from servers."""
    is_terminal = (sys.stderr if stderr else sys.stdout).isatty()
    width = None if is_terminal else _LOG_WIDTH
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, width=width)


def print_verdict(report: Report, out: Console) -> None:
    word = (report.verdict.upper(), f"bold {STYLES[report.verdict]}")
    out.print(Text.assemble(word, f": {sanitize(report.reason, None)}"), soft_wrap=True)


def print_changes(changes: Changes, out: Console) -> None:
    out.print(f"\nSince the baseline of {changes.since:%Y-%m-%d %H:%M}: {changes.tally}")
    for word, style, names in (
        ("new", "red", changes.new_failures),
        ("fixed", "green", changes.fixed),
        ("not run", "yellow", changes.no_longer_run),
    ):
        for name in names[:_MOST_CHANGES]:
            out.print(Text.assemble((f"  {word:<9}", style), sanitize(name)), soft_wrap=True)
        if names[_MOST_CHANGES:]:
            out.print(f"{'':<11}and {len(names) - _MOST_CHANGES:,} more")
    for shift in changes.shifts:
        line = f"{shift.name}: {shift.before:g} to {shift.after:g} {shift.unit}, {shift.in_words}"
        style = "red" if shift.past_margin else ""
        out.print(Text.assemble((f"  {'shift':<9}", style), sanitize(line)), soft_wrap=True)
    for note in changes.notes:
        out.print(f"  {'note':<9}{sanitize(note)}", style="dim", soft_wrap=True)


def print_parts(report: Report, out: Console) -> None:
    for part in report.parts:
        word = (f"  {part.verdict:<13}", STYLES[part.verdict])
        out.print(Text.assemble(word, sanitize(f"{part.source}: {part.reason}")), soft_wrap=True)
