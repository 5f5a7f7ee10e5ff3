"""A capacity report: each search's limit, and latency against throughput."""

from collections.abc import Iterator

from harness.objectives import parse_objective
from harness.report.layouts import charts
from harness.report.layouts.blocks import (
    Block,
    Cell,
    Chart,
    Layout,
    Shown,
    TableBlock,
    Tile,
    number,
    toned,
)
from harness.report.layouts.load import faults
from harness.results.capacity import CapacityReport, Search
from harness.results.load import LoadReport

_PERCENTILES = {50: "p50", 90: "p90", 95: "p95", 99: "p99", 99.9: "p999", 100: "max"}


def layout(report: CapacityReport) -> Layout:
    tiles = [Tile(search.label, _rate(search, " requests/s")) for search in report.searches]
    notes = [
        f"{search.label} may hold more: the limit was the {search.limit}."
        for search in report.searches
        if search.limit not in ("server", None)
    ]
    blocks = [_comparison(report), *([_curves(report)] if report.steps else [])]
    blocks += [block for search in report.searches for block in _steps(report, search)]
    settings = dict(report.settings) | {"objectives": ", ".join(report.settings.objectives)}
    settings |= {search.target: search.server for search in report.searches}
    names = ", ".join(dict.fromkeys(search.target for search in report.searches))
    return Layout(
        f"Capacity of {names}", "", tiles if len(tiles) <= 4 else [], notes, blocks, settings
    )


def _rate(search: Search, unit: str = "") -> str:
    if not search.capacity_rps and search.verdict != "fail":
        return "not measured"
    is_unconfirmed = search.capacity_rps and not search.confirmed
    return number(search.capacity_rps) + unit + (" (unconfirmed)" if is_unconfirmed else "")


def _comparison(report: CapacityReport) -> Block:
    header = ("search", "verdict", "req/s", "rows/s", "limit", "p50 ms", "p99 ms", "cores", "MB")
    rows: list[list[Cell]] = []
    for search in report.searches:
        latency, usage = search.latency_ms, search.server_usage
        rows.append(
            [
                search.label,
                toned(search.verdict, search.reason),
                _rate(search),
                number(search.capacity_rps * search.batch) if search.capacity_rps else "",
                search.limit or "",
                *([number(latency.p50), number(latency.p99)] if latency else ["", ""]),
                *([f"{usage.cpu_cores:.2f}", number(usage.memory_mb)] if usage else ["", ""]),
            ]
        )
    caption = f"The highest rate that met {' and '.join(report.settings.objectives)}."
    if any(search.server_usage for search in report.searches):
        caption += " Cores and MB are what the server used."
    return TableBlock(
        "Capacity",
        header,
        rows,
        most_rows=len(rows),
        caption=caption,
        concludes=True,
        shown=Shown.EVERYWHERE,
    )


def _steps_of(report: CapacityReport, search: Search) -> list[LoadReport]:
    return [report.steps[position] for position in search.steps]


def _curves(report: CapacityReport) -> Block:
    goals = [parse_objective(text) for text in report.settings.objectives]
    goals = [goal for goal in goals if goal.kind == "latency"]
    key = next((_PERCENTILES[g.percentile] for g in goals if g.percentile in _PERCENTILES), "p99")
    traces = []
    rules = [
        charts.rule(goal.text, "--bad", y=goal.bound)
        for goal in goals
        if _PERCENTILES.get(goal.percentile) == key
    ]
    for index, search in enumerate(report.searches):
        steps = sorted(_steps_of(report, search), key=lambda step: step.settings.rate or 0)
        symbols = ["circle" if step.verdict == "pass" else "x" for step in steps]
        traces.append(
            charts.line(
                search.label,
                [step.settings.rate for step in steps],
                [getattr(step.latency_ms, key) for step in steps],
                charts.colour(index),
                marker={"size": 8, "symbol": symbols},
                text=[f"{number(step.achieved_rps)}/s answered: {step.verdict}" for step in steps],
            )
        )
        if search.capacity_rps:
            name = f"{number(search.capacity_rps)}/s"
            row = sum((s.capacity_rps or 0) < search.capacity_rps for s in report.searches) % 3
            rules.append(charts.rule(name, charts.colour(index), x=search.capacity_rps, row=row))
    y = charts.axis(f"{key} ms", type="log", dtick="D2", tickformat=",~r")
    figure = charts.figure(
        traces,
        charts.axis("requests a second, as offered"),
        y,
        shapes=rules,
        showlegend=True,
        height=420,
    )
    caption = "An upright line marks each limit, and a cross a step that did not pass."
    return Chart("Latency against throughput", figure, caption=caption, half=False)


def _steps(report: CapacityReport, search: Search) -> Iterator[Block]:
    steps = _steps_of(report, search)
    header = ("step", "offered/s", "replies/s", "p50 ms", "p99 ms", "errors", "wrong", "s")
    rows: list[list[Cell]] = [
        [
            *map(number, (order, step.settings.rate, step.achieved_rps)),
            *map(number, (step.latency_ms.p50, step.latency_ms.p99, step.errors, step.wrong)),
            f"{step.measured_s:.0f}",
            toned(step.verdict, step.reason),
            "" if step.verdict == "pass" else step.reason,
        ]
        for order, step in sorted(enumerate(steps, 1), key=lambda pair: pair[1].settings.rate or 0)
    ]
    yield TableBlock(
        f"Steps of {search.label}", (*header, "verdict", "why"), rows, most_rows=len(rows)
    )
    if failed := [step for step in steps if step.verdict == "fail"]:
        yield from faults(failed[-1], f"In the last step of {search.label} that failed.")
