"""A load report: objectives, the tail, the run second by second, and the generator's health."""

import math
from collections.abc import Iterator, Sequence

from harness.report.layouts import charts
from harness.report.layouts.blocks import Block, Cell, Chart, Facts, Table, Tile, View, number
from harness.report.layouts.charts import Piece
from harness.report.layouts.common import toned
from harness.results.load import LoadReport, ObjectiveResult, Percentiles

_CAVEATS = {
    "self": "Self-consistent only: each reply was compared with its row's answer when sent alone.",
    "form": "Only the form of each reply was checked, not its values.",
}
_WIDE_SPREAD = 20
_TICKS = (0, 50, 90, 99, 99.9, 99.99, 99.999, 99.9999)


def view(report: LoadReport) -> View:
    tiles = [
        Tile("requests", f"{report.requests:,}"),
        Tile("replies a second", number(report.achieved_rps)),
        Tile("p50", f"{number(report.latency_ms.p50)} ms"),
        Tile("p99", f"{number(report.latency_ms.p99)} ms"),
        Tile("errors", f"{report.errors:,}", "bad" if report.errors else ""),
        Tile("wrong answers", f"{report.wrong:,}", "bad" if report.wrong else ""),
        Tile("verified", f"{report.verified:,}"),
    ]
    blocks = [*_findings(report), *_tail(report), *_over_time(report), *_health(report)]
    settings = {"server": report.server, "protocol": report.protocol} | dict(report.settings)
    title = f"Load on {report.target} {report.endpoint}"
    return View(title, tiles, list(_notes(report)), blocks, settings)


def _notes(report: LoadReport) -> Iterator[str]:
    if report.settings.loop == "closed":
        yield "Closed loop: a slow reply delays the next request, so the tail is understated."
    if report.checked_against in _CAVEATS:
        yield _CAVEATS[report.checked_against]
    if report.adapter:
        yield f"{report.endpoint} is {report.adapter}"
    if report.wrong_in_warmup:
        yield f"Wrong answers in the warm-up: {report.wrong_in_warmup:,}."
    if feedback := report.feedback:
        yield f"Feedback calls: {feedback.accepted:,} accepted, {feedback.failed:,} failed."
    if report.interrupted:
        yield "The run was stopped early."
    if report.settings.skipped_rows:
        yield f"Rows that the encoding cannot carry: {report.settings.skipped_rows:,}."


def _findings(report: LoadReport) -> Iterator[Block]:
    objectives: list[list[Cell]] = [
        [toned(o.verdict), o.objective, _measured(o), o.reason] for o in report.objectives
    ]
    wrong = [[f"{one.row:,}", one.expected, one.received] for one in report.wrong_examples]
    errors = [[kind.kind, f"{kind.count:,}", kind.example] for kind in report.error_kinds]
    commands = [
        [c.command, number(c.at_s), number(c.ended_s), number(c.exit_code), c.output]
        for c in report.commands
    ]
    tables = [
        Table(
            "Objectives", ("verdict", "objective", "measured", "why"), objectives, in_summary=True
        ),
        Table("Wrong answers", ("row", "expected", "received"), wrong, half=True),
        Table("Errors", ("kind", "count", "example"), errors, in_summary=True, half=True),
        Table("Commands", ("command", "from second", "to second", "exit", "output"), commands),
    ]
    yield from (table for table in tables if table.rows)


def _measured(objective: ObjectiveResult) -> str:
    if objective.kind == "errors":
        return f"{number(100 * objective.measured)}%"
    return f"{number(objective.measured)} ms"


def _tail(report: LoadReport) -> Iterator[Block]:
    if not report.curve:
        return

    def depth(percentile: float) -> float:
        """How many nines. The slowest request of N stands at one in N."""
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
    if goals := [objective for objective in report.objectives if objective.kind == "latency"]:
        traces.append(
            charts.line(
                "objective",
                [depth(goal.percentile) for goal in goals],
                [goal.bound for goal in goals],
                "--bad",
                mode="markers+text",
                marker={"symbol": "diamond", "size": 10, "color": "--bad"},
                text=[charts.label(goal.objective) for goal in goals],
                textposition="middle left",
                hoverinfo="text",
            )
        )
    ticks = {
        "tickvals": [-math.log10(1 - tick / 100) for tick in _TICKS],
        "ticktext": [f"p{tick}" for tick in _TICKS],
    }
    figure = charts.figure(
        traces, charts.axis("percentile", **ticks), _latency_axis(report), showlegend=True
    )
    yield Chart(
        "Latency by percentile", figure, "From the scheduled send. Each step is a further nine."
    )


def _latency_axis(report: LoadReport) -> Piece:
    """Logarithmic where a stall or a distant objective would press most replies flat."""
    bounds = [goal.bound for goal in report.objectives if goal.kind == "latency"]
    if max([report.latency_ms.max, *bounds]) > _WIDE_SPREAD * report.latency_ms.p50 > 0:
        return charts.axis("ms", type="log", dtick="D2", tickformat=",~r")
    return charts.axis("ms")


def _over_time(report: LoadReport) -> Iterator[Block]:
    seconds = report.seconds
    if not seconds:
        return
    times = [second.second for second in seconds]

    def chart(title: str, caption: str, unit: Piece, traces: list[Piece], *rules: Piece) -> Chart:
        shapes = [*rules, *_events(report)]
        x = charts.axis("second")
        return Chart(title, charts.figure(traces, x, unit, shapes=shapes, hovermode="x"), caption)

    def line(name: str, values: Sequence[float | None], index: int) -> Piece:
        return charts.line(name, times, values, charts.colour(index))

    latencies = [
        line(key, [getattr(s.latency_ms, key) if s.requests else None for s in seconds], index)
        for key, index in (("p50", 0), ("p99", 1), ("max", 5))
    ]
    goals = [o for o in report.objectives if o.kind == "latency"]
    rules = [charts.rule(goal.objective, "--bad", y=goal.bound) for goal in goals]
    due = "Of the requests due in each second."
    yield chart("Latency over time", due, _latency_axis(report), latencies, *rules)
    rates = [
        line("due", [second.requests for second in seconds], 5),
        line("answered", [second.answered for second in seconds], 2),
    ]
    caption = "A gap between the lines is a queue."
    yield chart("Rate over time", caption, charts.axis("requests a second"), rates)
    faults = [
        charts.bars("errors", times, [second.errors for second in seconds], "--bad"),
        charts.bars("wrong answers", times, [second.wrong for second in seconds], "--odd"),
    ]
    is_clean = not (report.errors or report.wrong)
    is_few = all(max(second.errors, second.wrong) < 5 for second in seconds)
    count = charts.axis("requests", **({"range": [0, 5], "dtick": 1} if is_few else {}))
    caption = "There were none." if is_clean else due
    yield chart("Errors and wrong answers over time", caption, count, faults)


def _events(report: LoadReport) -> Iterator[Piece]:
    for index, command in enumerate(report.commands, 1):
        yield charts.rule(f"command {index}", "--quiet", x=command.at_s)
    unready = [second.second for second in report.seconds if second.ready is False]
    for second in unready:
        yield charts.band("not ready", second - 0.5, second + 0.5, named=second == unready[0])


def _health(report: LoadReport) -> Iterator[Block]:
    generator = report.generator
    keys = list(Percentiles.model_fields)
    spreads = {
        "latency": report.latency_ms,
        "service time": report.service_ms,
        "generator's lag": generator.lag_ms,
    }
    rows = [[name, *(number(getattr(own, key)) for key in keys)] for name, own in spreads.items()]
    header = ["ms", *(key.replace("p999", "p99.9") for key in keys)]
    caption = "Service time counts from the actual send; lag is how late that send was."
    yield Table("Percentiles", header, rows, caption, in_summary=True, half=True)
    health = {
        "workers": f"{generator.workers}",
        "lost workers": ", ".join(generator.lost_workers) or "none",
        "busiest worker": f"{generator.busiest_cpu:.0%} of a core",
        "largest worker": f"{generator.memory_mb:.0f} MB",
        "CPU per request": f"{number(generator.cpu_us_per_request)} µs",
        "never sent": f"{generator.unsent:,}",
        "sent again": f"{generator.resent:,}",
        "unfinished": f"{report.unfinished:,}",
    }
    if usage := report.server_usage:
        health["the server used"] = f"{usage.cpu_cores:.2f} cores, {usage.memory_mb:,.0f} MB"
    caption = "It was the limit of this run." if report.limit == "generator" else ""
    yield Facts("The generator's health", health, caption)
