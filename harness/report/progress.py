"""Progress on standard error, while a run is under way."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich import progress as bars
from rich.console import Console
from rich.live import Live
from rich.text import Text

from harness.report.formats.terminal import console

_LOG_EVERY_S = 5.0
_ROWS_WORTH_A_LOG_LINE = 50_000


@contextmanager
def status_line(out: Console | None = None) -> Iterator[Callable[[Callable[[], str]], None]]:
    """Shows a line that changes: in place on a terminal, and now and then in a log."""
    out, logged_at, shown = out or console(stderr=True), time.monotonic(), ""
    owns_streams = out.stderr  # A caller with a file of its own has redirected them already.
    with Live(
        console=out,
        transient=True,
        auto_refresh=False,
        redirect_stdout=owns_streams,
        redirect_stderr=owns_streams,
    ) as live:

        def show(line: Callable[[], str]) -> None:
            nonlocal logged_at, shown
            if out.is_terminal:
                if (text := line()) != shown:
                    live.update(Text(shown := text), refresh=True)
            elif time.monotonic() - logged_at > _LOG_EVERY_S:
                logged_at = time.monotonic()
                out.print(line())

        yield show


@contextmanager
def progress_bar(what: str) -> Iterator[Callable[[int, int], None]]:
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
