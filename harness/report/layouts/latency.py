"""Latency as reports show it: at the usual percentiles, and at each one that an objective names."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import pairwise

from harness.objectives import Objective
from harness.report.layouts import charts
from harness.report.layouts.blocks import Bar, Bars, Block, Chart, number
from harness.results.load import LoadReport, ObjectiveResult, Second, StageResult, percentile_name

Timed = LoadReport | StageResult | Second
_TICKS = (0, 50, 90, 99, 99.9, 99.99, 99.999, 99.9999)


def percentiles_of(
    goals: Iterable[Objective | ObjectiveResult], usual: Iterable[float] = (50, 99)
) -> list[float]:
    return sorted({*usual, *(goal.percentile for goal in goals if goal.kind == "latency")})


def of(part: Timed, percentile: float) -> float | None:
    return part.latency_ms.at(percentile) if part.requests else None


def header(percentiles: Sequence[float]) -> list[str]:
    return [f"{percentile_name(percentile)} ms" for percentile in percentiles]


def cells(part: Timed, percentiles: Sequence[float]) -> list[str]:
    return [number(of(part, percentile)) for percentile in percentiles]


def bars(
    title: str, names: Sequence[str], spans: Mapping[str, Sequence[float]], caption: str = ""
) -> Block:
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
    return Bars(title, series, rows, caption=caption)


def tail(report: LoadReport) -> Iterator[Block]:
    if not report.curve:
        return

    def depth(percentile: float) -> float:
        """The number of nines: 2 for p99. The maximum of N requests is drawn at 1 - 1/N."""
        return -math.log10(max(1 - percentile / 100, 1 / max(report.requests, 2)))

    percentiles, latencies = zip(*report.curve, strict=True)
    traces = [
        charts.line(
            "latency",
            [depth(percentile) for percentile in percentiles],
            latencies,
            charts.colour(0),
            mode="lines",
            text=[f"p{percentile:.6g}" for percentile in percentiles],
            hovertemplate="%{text}: %{y:.3~r} ms<extra></extra>",
        )
    ]
    goals = [objective for objective in report.objectives if objective.kind == "latency"]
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
    sizes = [report.latency_ms.p50, report.latency_ms.max, *(goal.bound for goal in goals)]
    figure = charts.figure(
        traces, charts.axis("percentile", **ticks), charts.fitted_axis("ms", sizes)
    )
    caption = "From the scheduled send. Each step is a further nine."
    yield Chart("Latency by percentile", figure, caption=caption)
