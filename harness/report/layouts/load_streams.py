"""What a load of streams adds to its report."""

from collections.abc import Iterator

from harness.report.layouts.blocks import Block, Shown, TableBlock, Tile, number
from harness.results.load import USUAL_PERCENTILES, LoadReport, Timing, percentile_name


def tiles(report: LoadReport) -> Iterator[Tile]:
    if not (streams := report.streams):
        return
    yield Tile("events a second", number(streams.events_per_s))
    for name, timing in (("first event", streams.first_event), ("gap", streams.gap)):
        if timing.count:
            yield Tile(f"{name} p99", f"{number(timing.ms.p99)} ms")


def notes(report: LoadReport) -> Iterator[str]:
    if report.streams:
        yield "Each request is a stream, and its latency is the time to the stream's end."


def blocks(report: LoadReport) -> Iterator[Block]:
    if not (streams := report.streams):
        return
    named = {goal.percentile for goal in report.objectives}
    percentiles = sorted(named.union(USUAL_PERCENTILES))
    end = Timing(count=report.requests, ms=report.latency_ms)
    timings = {"first event": streams.first_event, "gap": streams.gap, "end": end}
    yield TableBlock(
        "Streams",
        ("ms", "count", *map(percentile_name, percentiles)),
        [
            [name, f"{timing.count:,}", *(_figure(timing, each) for each in percentiles)]
            for name, timing in timings.items()
        ],
        caption="The first event and the end count from the scheduled send. A gap is the time from "
        "one event to the next.",
        shown=Shown.EVERYWHERE,
    )
    yield TableBlock(
        "Streams by stage",
        ("stage", "events/s", "first event p50 ms", "p99 ms", "gap p50 ms", "p99 ms"),
        [
            [
                str(index),
                number(own.events_per_s),
                *(_figure(t, each) for t in (own.first_event, own.gap) for each in (50, 99)),
            ]
            for index, stage in enumerate(report.stages, 1)
            if (own := stage.streams)
        ],
        most_rows=50,
        shown=Shown.EVERYWHERE,
    )


def _figure(timing: Timing, percentile: float) -> str:
    return number(timing.ms.at(percentile) if timing.count else None)
