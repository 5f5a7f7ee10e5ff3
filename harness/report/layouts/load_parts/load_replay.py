"""A replayed log: which part of it was sent, and what it recorded at the time."""

from collections.abc import Iterator
from datetime import UTC, datetime

from harness._util.text import counted
from harness.report.layouts import charts
from harness.report.layouts.blocks import number
from harness.report.layouts.charts import Piece
from harness.results.load import LoadReport


def notes(report: LoadReport) -> Iterator[str]:
    if not (replay := report.replay):
        return
    if replay.length_s < replay.log_s:
        began = datetime.fromtimestamp(replay.began, UTC)
        yield (
            f"Replayed the busiest {number(replay.length_s)} s of the log's "
            f"{number(replay.log_s)} s, from {began:%Y-%m-%d %H:%M:%S} UTC: {replay.requests:,} of "
            f"{counted(replay.log_calls, 'call')}. For more, raise "
            f"{'--pool-mb' if report.pool and report.pool.is_full else '--duration'}."
        )
    yield from fidelity(report)


def fidelity(report: LoadReport) -> Iterator[str]:
    """How the requests differ from the logged calls."""
    if report.replay and (share := report.replay.sampling_rate):
        yield (
            f"The log holds {number(100 * share)}% of the calls, so each was sent "
            f"{number(1 / share)} times."
        )
    if report.replay and (split := report.replay.split_calls):
        yield (
            f"{counted(split, 'call')} went as several requests at once, since {report.endpoint} "
            "cannot take their rows together."
        )


def logged_rate(report: LoadReport, seconds: int) -> list[Piece]:
    logged = report.replay.seconds[:seconds] if report.replay else []
    return [_dotted("logged", [one.rate for one in logged], charts.colour(0))] if logged else []


def logged_latency(report: LoadReport) -> list[Piece]:
    logged = report.replay.seconds[: len(report.seconds)] if report.replay else []
    lines = {"logged p50": [s.p50_ms for s in logged], "logged p99": [s.p99_ms for s in logged]}
    return [
        _dotted(name, values, charts.colour(index))
        for index, (name, values) in enumerate(lines.items(), 3)
        if any(values)
    ]


def _dotted(name: str, values: list[float | None], colour: str) -> Piece:
    trace = charts.steps(name, values, colour)
    trace["line"]["dash"] = "dot"
    return trace
