"""What `load` and `capacity` share: options, and the line that shows progress."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated, Literal

import typer

if TYPE_CHECKING:
    from harness.load.launcher import Fleet
    from harness.load.measurement import Watch
    from harness.load.plan import Plan
    from harness.load.totals import Totals

Objectives = Annotated[
    list[str] | None,
    typer.Option("--slo", metavar="OBJECTIVE", help="Such as 'p99<50ms' or 'errors<0.1%'."),
]
Warmup = Annotated[str, typer.Option(metavar="TIME", help="Sent first, and left out of results.")]
Encoding = Annotated[
    str | None,
    typer.Option(
        metavar="NAME", help="How rows are sent, such as raw. Default: the first that fits."
    ),
]
Data = Annotated[
    str | None, typer.Option(metavar="NAME", help="Which [[data]]. Default: the first.")
]
Arrivals = Annotated[Literal["even", "poisson"], typer.Option(help="How requests are spaced.")]
Seed = Annotated[int, typer.Option(metavar="N", help="Picks the rows and the Poisson times.")]
ClientKind = Annotated[
    Literal["tuned", "stock"], typer.Option(help="stock is grpcio and requests, as a cross-check.")
]
Connections = Annotated[
    int | None,
    typer.Option(metavar="N", help="The most that a worker opens. Default: 8, and more as needed."),
]
PoolMb = Annotated[
    float, typer.Option(metavar="MB", help="The memory for requests that do not repeat.")
]
AllowCache = Annotated[
    bool, typer.Option("--allow-cache", help="Pass although a cache answers the repeats.")
]
Timeout = Annotated[
    str | None,
    typer.Option(metavar="TIME", help="The deadline of one request. Default: the target's."),
]
Processes = Annotated[int | None, typer.Option(metavar="N", help="Workers on this machine.")]
Workers = Annotated[int, typer.Option(metavar="N", help="Wait for this many `harness worker`s.")]
Listen = Annotated[str, typer.Option(metavar="HOST:PORT", help="Where those workers connect.")]
LISTEN = "127.0.0.1:5557"
_REDRAW_S = 0.25


class _Phase(logging.Handler):
    """What the run is doing now: the load's figures, or else its latest log message."""

    def __init__(self) -> None:
        super().__init__()
        self.line: Callable[[], str] = lambda: "Starting"

    def emit(self, record: logging.LogRecord) -> None:
        since = time.monotonic()

        def line() -> str:
            waited_s = time.monotonic() - since
            return record.getMessage() + (f" ({waited_s:.0f} s)" if waited_s > 1 else "")

        self.line = line


def describe(plan: "Plan", totals: "Totals") -> str:
    from harness._util.text import counted
    from harness.report.layouts.blocks import number

    # Just before the end, since the last replies come when the rate is already 0.
    rate = plan.rate_at(totals.measured_s - 0.001)
    load = counted(plan.concurrency or 0, "caller") if rate is None else f"{number(rate)}/s"
    if not totals.measured_s:
        return f"{load}: warming up"
    p50, p99 = map(number, totals.latency.at([50, 99]))
    return (
        f"{load}: {totals.measured_s:.0f} of {plan.duration_s:g} s, "
        f"{counted(totals.requests, 'request')}, {counted(totals.errors, 'error')}, "
        f"{totals.wrong:,} wrong, p50 {p50} ms, p99 {p99} ms"
    )


@contextmanager
def live_progress(fleet: "Fleet") -> Iterator["Watch"]:
    with live_line(fleet) as show:
        yield lambda plan, totals: show(describe(plan, totals))


@contextmanager
def live_line(fleet: "Fleet") -> Iterator[Callable[[str], None]]:
    from harness.report.progress import status_line

    if fleet.workers:
        typer.echo(f"Waiting for {fleet.workers} of: harness worker {fleet.listen}", err=True)
    phase, over, logger = _Phase(), threading.Event(), logging.getLogger("harness.load")
    logger.setLevel(logging.INFO)
    logger.addHandler(phase)
    with status_line() as show:

        def redraw() -> None:
            while not over.wait(_REDRAW_S):
                show(phase.line)

        def update(text: str) -> None:
            phase.line = lambda: text

        (thread := threading.Thread(target=redraw, daemon=True)).start()
        try:
            yield update
        finally:
            over.set()
            thread.join()
            logger.removeHandler(phase)
