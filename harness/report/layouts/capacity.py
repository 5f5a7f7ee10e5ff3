"""A capacity report: each search's limit, and latency against throughput."""

from collections.abc import Iterator, Sequence

from harness.objectives import Objective, parse_objective
from harness.report.layouts import charts, latency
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
from harness.report.layouts.load import cold_start, faults, seed_note
from harness.report.layouts.load_parts import load_replay
from harness.results.capacity import CapacityReport, Search
from harness.results.load import LoadReport

_Columns = Sequence[tuple[str, float]]
"""The kind of time and the percentile of each."""


def layout(report: CapacityReport) -> Layout:
    tiles = [Tile(search.label, _rate(search, " requests/s")) for search in report.searches]
    notes = [
        f"{search.label} may hold more: the limit was the {search.limit}."
        for search in report.searches
        if search.limit not in ("server", None)
    ]
    notes += dict.fromkeys(s.uncompared.within(s.target) for s in report.steps if s.uncompared)
    notes += dict.fromkeys(note for step in report.steps for note in step.data_notes)
    firsts = (step for search in report.searches for step in report.steps_of(search)[:1])
    notes += [f"{step.target}: {note}" for step in firsts for note in cold_start(step)]
    notes += dict.fromkeys(note for step in report.steps for note in load_replay.fidelity(step))
    notes += [] if _is_replay(report) else [seed_note(report.settings.seed)]
    goals = [parse_objective(text) for text in report.settings.objectives]
    judged = sorted({(g.kind, g.percentile) for g in goals if g.kind in latency.KINDS})
    columns = sorted({("latency", 50), ("latency", 99), *judged})
    blocks = [_comparison(report, columns)]
    if report.steps:
        blocks += [_curves(report, goals, *figure) for figure in judged or [("latency", 99)]]
    blocks.append(_missed(report))
    blocks += [block for search in report.searches for block in _steps(report, search, columns)]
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
    unit = " times the log" if search.replay and unit else unit
    return number(search.capacity) + unit + (" (unconfirmed)" if is_unconfirmed else "")


def _is_replay(report: CapacityReport) -> bool:
    return any(search.replay for search in report.searches)


def _offered(report: CapacityReport) -> str:
    return "speed" if _is_replay(report) else "offered/s"


def _header(columns: _Columns) -> list[str]:
    return [f"{latency.name_of(percentile, kind)} ms" for kind, percentile in columns]


def _cells(step: LoadReport, columns: _Columns) -> list[str]:
    return [number(latency.of(step, percentile, kind)) for kind, percentile in columns]


def _comparison(report: CapacityReport, columns: _Columns) -> Block:
    header = (
        "search",
        "verdict",
        "speed" if _is_replay(report) else "req/s",
        "rows/s",
        "limit",
        *_header(columns),
        "cores",
        "MB",
    )
    rows: list[list[Cell]] = []
    for search in report.searches:
        usage = search.server_usage
        held = [s for s in report.steps_of(search) if s.settings.pace == search.capacity]
        replay = held[-1].replay if held else None
        batch = replay.rows / (replay.requests or 1) if replay else search.batch
        rows.append(
            [
                search.label,
                toned(search.verdict, search.reason),
                _rate(search),
                number(search.capacity_rps * batch) if search.capacity_rps else "",
                search.limit or "",
                *(_cells(held[-1], columns) if held else [""] * len(columns)),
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


def _curves(
    report: CapacityReport, goals: Sequence[Objective], kind: str, percentile: float
) -> Block:
    traces, shapes = [], []
    for index, search in enumerate(report.searches):
        steps = sorted(report.steps_of(search), key=lambda step: step.settings.pace)
        symbols = ["circle" if step.verdict == "pass" else "x" for step in steps]
        traces.append(
            charts.line(
                f"{search.label}: {_rate(search, '/s')}",
                [step.settings.pace for step in steps],
                [latency.of(step, percentile, kind) for step in steps],
                charts.colour(index),
                marker={"size": 8, "symbol": symbols},
                text=[charts.tooltip(f"{step.verdict}: {step.reason}") for step in steps],
                hovertemplate="%{x:,}"
                + ("x" if search.replay else "/s")
                + ": %{y:,.3~r} ms<br>%{text}<extra></extra>",
            )
        )
        if search.capacity:
            shapes.append(charts.upright(search.capacity, charts.colour(index)))
    values = [value for trace in traces for value in trace["y"]]
    fastest = 1.05 * max(step.settings.pace for step in report.steps)
    for goal in goals:
        if (goal.kind, goal.percentile) == (kind, percentile):
            traces.append(charts.level(goal.text, goal.bound, fastest, "--bad"))
            values.append(goal.bound)
    name = latency.name_of(percentile, kind)
    unit = "times the logged traffic" if _is_replay(report) else "requests a second, as offered"
    x = charts.axis(unit, range=[0, fastest])
    y = charts.fitted_axis(f"{name} ms", values)
    figure = charts.figure(traces, x, y, shapes=shapes, height=360)
    caption = f"At {name}. An upright line marks each limit, and a cross a step that did not pass."
    return Chart(f"{latency.KINDS[kind]} against throughput", figure, caption=caption)


def _missed(report: CapacityReport) -> Block:
    is_one = len(report.searches) == 1
    rows: list[list[Cell]] = [
        [
            "" if is_one else search.label,
            str(order),
            number(step.settings.pace),
            toned(step.verdict),
            step.reason,
        ]
        for search in report.searches
        for order, step in _by_rate(report, search)
        if step.verdict != "pass"
    ]
    header = ("search", "step", _offered(report), "verdict", "why")
    return TableBlock(
        "Steps that did not pass", header, rows, most_rows=len(rows), shown=Shown.EVERYWHERE
    )


def _by_rate(report: CapacityReport, search: Search) -> list[tuple[int, LoadReport]]:
    """Each step with its place in the order in which they ran."""
    return sorted(enumerate(report.steps_of(search), 1), key=lambda pair: pair[1].settings.pace)


def _steps(report: CapacityReport, search: Search, columns: _Columns) -> Iterator[Block]:
    header = ("step", _offered(report), "verdict", "replies/s", *_header(columns))
    rows: list[list[Cell]] = [
        [
            *map(number, (order, step.settings.pace)),
            toned(step.verdict, step.reason),
            number(step.achieved_rps),
            *_cells(step, columns),
            *map(number, (step.errors, step.wrong)),
            f"{step.measured_s:.0f}",
        ]
        for order, step in _by_rate(report, search)
    ]
    yield TableBlock(
        f"Steps of {search.label}", (*header, "errors", "wrong", "s"), rows, most_rows=len(rows)
    )
    if failed := [step for step in report.steps_of(search) if step.verdict == "fail"]:
        yield from faults(failed[-1], f"In the last step of {search.label} that failed.")
