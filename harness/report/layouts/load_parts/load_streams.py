"""What a load of streams adds to its report."""

from collections.abc import Iterator

from harness.report.layouts import latency
from harness.report.layouts.blocks import Block, Shown, TableBlock, Tile, number
from harness.results.load import USUAL_PERCENTILES, LoadReport, percentile_name

_WAITS = ("first_event", "gap")


def tiles(report: LoadReport) -> Iterator[Tile]:
    if not (streams := report.streams):
        return
    yield Tile("events a second", number(streams.events_per_s))
    for kind in _WAITS:
        for percentile in latency.percentiles_of(report.objectives, [99], kind):
            if (ms := latency.of(report, percentile, kind)) is not None:
                yield Tile(latency.name_of(percentile, kind), f"{number(ms)} ms")


def notes(report: LoadReport) -> Iterator[str]:
    if report.streams:
        yield "Each request is a stream, and its latency is the time to the stream's end."


def blocks(report: LoadReport) -> Iterator[Block]:
    if not report.streams:
        return
    percentiles = sorted({*USUAL_PERCENTILES, *(goal.percentile for goal in report.objectives)})
    kinds = {"first event": "first_event", "gap": "gap", "end": "latency"}
    yield TableBlock(
        "Streams",
        ("ms", "count", *map(percentile_name, percentiles)),
        [
            [
                name,
                f"{latency.timing(report, kind).count:,}",
                *latency.cells(report, percentiles, kind),
            ]
            for name, kind in kinds.items()
        ],
        caption="The first event and the end count from the scheduled send. A gap is the time from "
        "one event to the next.",
        shown=Shown.EVERYWHERE,
    )
    columns = {kind: latency.percentiles_of(report.objectives, kind=kind) for kind in _WAITS}
    yield TableBlock(
        "Streams by stage",
        (
            "stage",
            "events/s",
            *(h for kind, own in columns.items() for h in latency.header(own, kind)),
        ),
        [
            [
                str(index),
                number(stage.streams.events_per_s),
                *(c for kind, own in columns.items() for c in latency.cells(stage, own, kind)),
            ]
            for index, stage in enumerate(report.stages, 1)
            if stage.streams
        ],
        most_rows=50,
        shown=Shown.EVERYWHERE,
    )
