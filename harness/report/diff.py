"""The reports of diff and record, for the terminal."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from rich import progress as bars
from rich.console import Console
from rich.padding import Padding
from rich.table import Table

from harness._util.text import counted, sanitize
from harness.report.formats.terminal import console, print_verdict
from harness.results.diff import DifferingRow, DiffReport, OutputDiff, RecordReport

if TYPE_CHECKING:
    from harness.diff.run import Progress

_ROWS_SHOWN = 10
_ROWS_WORTH_A_LOG_LINE = 50_000


def print_report(report: DiffReport, out: Console) -> None:
    out.print(sanitize(f"OLD  {report.old.title}\nNEW  {report.new.title}"))
    within = f"rtol {report.rtol:g}, atol {report.atol:g}"
    out.print(
        sanitize(f"Compared {counted(report.rows, 'row')} of {report.data!r}, within {within}")
    )
    if report.outputs:
        columns = ["output", "differing", "largest error", "flipped labels", "OLD against itself"]
        _table(out, None, columns, map(_output_cells, report.outputs))
    _list(out, "Changed types and shapes", report.changes)
    _list(out, "Rows without an answer", [*_unanswered(report), *report.examples])
    flips = (f"{f.output}: {f.old} -> {f.new} in {counted(f.rows, 'row')}" for f in report.flips)
    _list(out, "Flipped labels", flips)
    if report.worst:
        worst = report.worst[:_ROWS_SHOWN]
        title = f"Worst rows ({len(worst)} of {report.differing:,})"
        _table(out, title, ["row", "error", "OLD", "NEW", "inputs"], map(_row_cells, worst))
    patterns = (
        f"{p.column} {p.condition}: {p.share_of_differing:.0%} of them, "
        f"and {p.share_of_others:.0%} of the other rows"
        for p in report.patterns
    )
    _list(out, "What the differing rows have in common", patterns)
    _list(out, "Likely cause", report.causes)
    _list(out, "Notes", report.notes)
    out.print()
    print_verdict(report, out)


def print_recorded(report: RecordReport, out: Console) -> None:
    for note in report.notes:
        out.print(sanitize(note), soft_wrap=True)
    print_verdict(report, out)


@contextmanager
def progress_bar(what: str) -> Iterator["Progress"]:
    """A bar on a terminal. A log gets a line for every tenth of a long run."""
    errors = console(stderr=True)
    columns = (*bars.Progress.get_default_columns(), bars.MofNCompleteColumn())
    bar = bars.Progress(*columns, console=errors, transient=True)
    task, logged = bar.add_task(what, total=None), 0

    def log(done: int, total: int) -> None:
        nonlocal logged
        if total >= _ROWS_WORTH_A_LOG_LINE and 10 * done // total > logged:
            logged = 10 * done // total
            errors.print(f"{what}: {done:,} of {total:,} rows ({done / total:.0%})")

    if not errors.is_terminal:
        yield log
        return
    with bar:
        yield lambda done, total: bar.update(task, completed=done, total=total)


def _output_cells(output: OutputDiff) -> list[str]:
    noise = output.noise
    itself = "not measured" if noise is None else f"same in {counted(noise.rows, 'row')}"
    if noise and noise.differing:
        itself = f"{noise.differing:,} of {noise.rows:,} differ"
        itself += f", by up to {noise.max_abs_error:.3g}" if noise.max_abs_error else ""
    has_error = output.max_abs_error or not output.differing
    return [
        output.name,
        f"{output.differing:,}",
        f"{output.max_abs_error:.3g}" if has_error else "-",
        "-" if output.flipped is None else f"{output.flipped:,}",
        itself,
    ]


def _unanswered(report: DiffReport) -> Iterator[str]:
    for count, what in (
        (report.refused_by_old, "refused by OLD alone"),
        (report.refused_by_new, "refused by NEW alone"),
        (report.refused_by_both, "refused by both, so not compared"),
        (report.skipped, "skipped, since an encoding cannot carry them"),
    ):
        if count:
            yield f"{count:,} {what}"


def _row_cells(row: DifferingRow) -> list[str]:
    error = row.problem if row.error is None else f"{row.error:.3g}"
    old, new = (
        _plain(next(iter(answer.values()))) if len(answer) == 1 else _named(answer)
        for answer in (row.old, row.new)
    )
    return [f"{row.row:,}", error, *(_clipped(text) for text in (old, new, _named(row.inputs)))]


def _named(values: dict[str, Any]) -> str:
    return ", ".join(f"{name}={_plain(value)}" for name, value in values.items())


def _plain(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_plain, value))}]"
    return f"{value:.7g}" if isinstance(value, float) else "null" if value is None else str(value)


def _clipped(text: str) -> str:
    text = " ".join(sanitize(text, None).split())
    return text if len(text) <= 60 else f"{text[:57]}..."


def _list(out: Console, title: str, lines: Iterable[str]) -> None:
    if lines := list(lines):
        out.print(f"\n{title}", style="bold")
        for line in lines:
            out.print(f"  {sanitize(line)}", soft_wrap=True)


def _table(out: Console, title: str | None, columns: list[str], rows: Iterable[list[str]]) -> None:
    table = Table(box=None, pad_edge=False, header_style="dim")
    for column in columns:
        table.add_column(column, overflow="fold")
    for row in rows:
        table.add_row(*map(sanitize, row))
    out.print(f"\n{title}" if title else "", style="bold")
    out.print(Padding(table, (0, 0, 0, 2), expand=False))
