"""What `load` and `capacity` share: options, and the line that shows progress."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated, Literal

import typer

if TYPE_CHECKING:
    from harness.load.figures.totals import Totals
    from harness.load.launcher import Fleet
    from harness.load.plan import Plan
    from harness.load.run import Watch

Objectives = Annotated[
    list[str] | None,
    typer.Option(
        "--slo",
        metavar="OBJECTIVE",
        help="An objective to meet, such as 'p99<50ms' or 'errors<0.1%'. Repeatable. For streams, "
        "also 'first_event.p95<200ms', 'gap.p99<50ms' and 'end.p99<5s', and in `load` the total "
        "'events>500/s'.",
    ),
]
Stream = Annotated[
    bool,
    typer.Option(
        "--stream",
        help="Send each request as a stream, as the target declares it, and time its events. "
        "A model that only streams needs no flag.",
    ),
]
Warmup = Annotated[
    str, typer.Option(metavar="TIME", help="How long to send load before measuring begins.")
]
Encoding = Annotated[
    str | None,
    typer.Option(
        metavar="NAME", help="How rows are sent, such as raw. Default: the first that fits."
    ),
]
Arrivals = Annotated[
    Literal["even", "poisson"],
    typer.Option(help="Whether an open loop spaces its requests evenly or at random."),
]
Seed = Annotated[
    int | None,
    typer.Option(
        metavar="N", help="The random seed for the rows and the Poisson times. Default: a new one."
    ),
]
ClientKind = Annotated[
    Literal["tuned", "stock"],
    typer.Option(
        help="tuned is the harness's own fast client. stock uses grpcio and requests, to "
        "cross-check it."
    ),
]
Connections = Annotated[
    int | None,
    typer.Option(
        metavar="N",
        help="The most connections that one worker opens. Default: 8, and more as needed.",
    ),
]
PoolMb = Annotated[
    float,
    typer.Option(
        metavar="MB",
        help="The memory for prepared requests. More of it means fewer repeats for a cache to "
        "answer.",
    ),
]
AllowCache = Annotated[
    bool,
    typer.Option(
        "--allow-cache",
        help="Let the run pass even if the server answers repeated requests from a cache.",
    ),
]
Timeout = Annotated[
    str | None,
    typer.Option(metavar="TIME", help="The deadline of one request. Default: the target's."),
]
Processes = Annotated[
    int | None,
    typer.Option(metavar="N", help="How many worker processes generate load on this machine."),
]
Workers = Annotated[
    int,
    typer.Option(
        metavar="N", help="Wait for this many `harness worker` processes on other machines to join."
    ),
]
Listen = Annotated[
    str, typer.Option(metavar="HOST:PORT", help="The address on which to wait for --workers.")
]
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
    first = ""
    if totals.streams and (times := totals.streams.histograms["first_event"]).count:
        first = f", first event p99 {number(times.at([99])[0])} ms"
    return (
        f"{load}: {totals.measured_s:.0f} of {number(plan.duration_s)} s, "
        f"{counted(totals.requests, 'request')}, {counted(totals.errors, 'error')}, "
        f"{totals.wrong:,} wrong, p50 {p50} ms, p99 {p99} ms{first}"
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
