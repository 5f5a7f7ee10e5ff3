"""Times as reports show them: at the usual percentiles, and at each that an objective names.

A `kind` is that of an objective: the latency of a request, or one of the waits within a stream.
"""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import pairwise

from harness.objectives import Objective
from harness.report.layouts import charts
from harness.report.layouts.blocks import Bar, Bars, Block, Chart, number
from harness.results.load import (
    LoadReport,
    ObjectiveResult,
    Second,
    StageResult,
    Timing,
    percentile_name,
)

Timed = LoadReport | StageResult | Second
KINDS = {"latency": "Latency", "first_event": "First event", "gap": "Gap between events"}
_TICKS = (0, 50, 90, 99, 99.9, 99.99, 99.999, 99.9999)


def percentiles_of(
    goals: Iterable[Objective | ObjectiveResult],
    usual: Iterable[float] = (50, 99),
    kind: str = "latency",
) -> list[float]:
    return sorted({*usual, *(goal.percentile for goal in goals if goal.kind == kind)})


def timing(part: Timed, kind: str) -> Timing:
    if kind == "latency":
        curve = part.curve if isinstance(part, LoadReport) else []
        return Timing.model_construct(count=part.requests, ms=part.latency_ms, curve=curve)
    return getattr(part.streams, kind) if part.streams else Timing()


def of(part: Timed, percentile: float, kind: str = "latency") -> float | None:
    own = timing(part, kind)
    return own.ms.at(percentile) if own.count else None


def name_of(percentile: float, kind: str = "latency") -> str:
    """As an objective spells it."""
    return ("" if kind == "latency" else f"{kind}.") + percentile_name(percentile)


def header(percentiles: Sequence[float], kind: str = "latency") -> list[str]:
    return [f"{name_of(percentile, kind)} ms" for percentile in percentiles]


def cells(part: Timed, percentiles: Sequence[float], kind: str = "latency") -> list[str]:
    return [number(of(part, percentile, kind)) for percentile in percentiles]


def bars(title: str, names: Sequence[str], spans: Mapping[str, Sequence[float]]) -> Block:
    """For each label, its rising milliseconds as one bar, whose parts end at them."""
    rows = [
        Bar(
            label,
            [max(end - start, 0) for start, end in pairwise((0, *ends))],
            " / ".join(map(number, ends)) + " ms",
        )
        for label, ends in spans.items()
    ]
    series = {name: charts.colour(index) for index, name in enumerate(names)}
    return Bars(title, series, rows)


def tail(report: LoadReport) -> Iterator[Block]:
    yield from (_tail(report, kind) for kind in KINDS if timing(report, kind).curve)


def _tail(report: LoadReport, kind: str) -> Block:
    own = timing(report, kind)

    def depth(percentile: float) -> float:
        """The number of nines: 2 for p99. The maximum of N samples is drawn at 1 - 1/N."""
        return -math.log10(max(1 - percentile / 100, 1 / max(own.count, 2)))

    percentiles, latencies = zip(*own.curve, strict=True)
    traces = [
        charts.line(
            KINDS[kind].lower(),
            [depth(percentile) for percentile in percentiles],
            latencies,
            charts.colour(0),
            mode="lines",
            text=[f"p{percentile:.6g}" for percentile in percentiles],
            hovertemplate="%{text}: %{y:.3~r} ms<extra></extra>",
        )
    ]
    goals = [objective for objective in report.objectives if objective.kind == kind]
    traces += [
        charts.line(
            goal.objective,
            [depth(goal.percentile)],
            [goal.bound],
            charts.colour(index),
            mode="markers",
            marker={"symbol": "diamond", "size": 10},
            hoverinfo="name",
        )
        for index, goal in enumerate(goals, 1)
    ]
    ticks = {
        "tickvals": [-math.log10(1 - tick / 100) for tick in _TICKS],
        "ticktext": [f"p{tick}" for tick in _TICKS],
    }
    sizes = [own.ms.p50, own.ms.max, *(goal.bound for goal in goals)]
    figure = charts.figure(
        traces, charts.axis("percentile", **ticks), charts.fitted_axis("ms", sizes)
    )
    caption = (
        "" if kind == "gap" else "From the scheduled send. "
    ) + "The scale stretches the slowest requests."
    return Chart(f"{KINDS[kind]} by percentile", figure, caption=caption)
