"""A load report: objectives, the tail, the run second by second, and the generator's health."""

import math
from collections.abc import Iterator, Sequence

from harness._util.text import counted, numbered
from harness.report.layouts import charts, load_traces
from harness.report.layouts.blocks import (
    Block,
    Cell,
    Chart,
    Facts,
    Layout,
    Shown,
    TableBlock,
    Tile,
    Toned,
    number,
    toned,
)
from harness.report.layouts.charts import Piece
from harness.results.load import CommandRun, LoadReport, ObjectiveResult, Percentiles, StageResult

_CAVEATS = {
    "self": "Self-consistent only: verified replies match their row's answer when sent alone.",
    "form": "Only the form of each reply was checked, not its values.",
}
_FIGURES = ("requests", "errors", "wrong", "p50 ms", "p99 ms")
_WIDE_SPREAD = 20
_SECONDS_AROUND_COMMAND = 3
_TICKS = (0, 50, 90, 99, 99.9, 99.99, 99.999, 99.9999)


def layout(report: LoadReport) -> Layout:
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
    blocks += _connections(report)
    settings = {"server": report.server, "protocol": report.protocol} | dict(report.settings)
    title = f"Load on {report.target} {report.endpoint}"
    return Layout(title, _workload(report), tiles, list(_notes(report)), blocks, settings)


def _workload(report: LoadReport) -> str:
    settings = report.settings
    loop = f"Closed loop, {counted(settings.concurrency or 0, 'caller')}"
    if settings.rate is not None:
        loop = f"Open loop, {settings.rate:,g} requests a second ({settings.arrivals})"
    if report.stages:
        loop = f"Open loop in {counted(len(report.stages), 'stage')} ({settings.arrivals})"
    seconds = round(report.measured_s, 1)
    parts = [f"{loop} for {seconds:g} s", f"{settings.encoding}, batch {settings.batch}"]
    if report.pool and report.connections:
        distinct = counted(report.pool.distinct, "distinct request")
        parts.append(f"{distinct} over {counted(report.connections.used, 'connection')}")
    return "; ".join(parts) + "."


def _notes(report: LoadReport) -> Iterator[str]:
    settings = report.settings
    if settings.loop == "closed":
        yield "A closed loop sends less while the server stalls; use --rate to see the true tail."
    if report.checked_against in _CAVEATS:
        yield _CAVEATS[report.checked_against]
    yield from _pool_notes(report)
    yield from _connection_notes(report)
    yield from load_traces.notes(report)
    if report.adapter:
        yield f"This endpoint is {report.adapter}, not the server's own."
    if report.wrong_in_warmup:
        yield f"Wrong answers in the warm-up: {report.wrong_in_warmup:,}."
    if report.errors_in_warmup:
        yield f"Errors in the warm-up, which are not judged: {report.errors_in_warmup:,}."
    if feedback := report.feedback:
        yield (
            f"Feedback: {feedback.accepted:,} accepted ({feedback.rewarded:,} with reward 1), "
            f"{feedback.failed:,} failed, {feedback.skipped:,} skipped. {feedback.example}"
        )
    if report.interrupted:
        yield "The run was stopped early."
    if settings.skipped_rows:
        yield f"{settings.encoding} cannot carry {counted(settings.skipped_rows, 'row')}, left out."


def _pool_notes(report: LoadReport) -> Iterator[str]:
    if not (pool := report.pool):
        return
    if pool.asked_again is not None:
        yield f"Asked again after the run: {pool.asked_again:,} of {pool.distinct:,} requests."
    if pool.repeated and not pool.cache:
        yield f"Repeats: {pool.repeated:,}. There was too little to compare for a cache to show."
    elif pool.repeated and pool.cache and pool.cache.found:
        yield (
            f"A cache answered the {counted(pool.repeated, 'repeat')}: in "
            f"{number(pool.cache.repeat_ms)} ms, against {number(pool.cache.first_ms)} ms."
        )


def _connection_notes(report: LoadReport) -> Iterator[str]:
    if not (connections := report.connections):
        return
    for what, count in (
        ("Wrong answers", connections.wrong_cluster),
        ("Errors", connections.error_cluster),
        ("Slow answers", connections.slow_cluster),
    ):
        if count:
            where = f"{count:,} of {connections.used:,} connections"
            yield f"{what} cluster on {where}, so one replica may be at fault."
    if connections.waited:
        waited = counted(connections.waited, "request")
        yield f"{waited} waited for one of our connections, which counts as the generator's lag."


def _connections(report: LoadReport) -> Iterator[Block]:
    if not (connections := report.connections):
        return
    clusters = connections.wrong_cluster or connections.error_cluster or connections.slow_cluster
    yield TableBlock(
        "Connections",
        ("address", "requests", "wrong", "errors", "slow"),
        [
            [one.address, *(f"{n:,}" for n in (one.requests, one.wrong, one.errors, one.slow))]
            for one in connections.listed
        ],
        caption="A slow answer took over twice as long as the quickest quarter at the time.",
        shown=Shown.EVERYWHERE if clusters else Shown.PAGE,
    )


def _findings(report: LoadReport) -> Iterator[Block]:
    rows: list[list[Cell]] = [
        [toned(o.verdict), o.objective, _measured(o), o.reason] for o in report.objectives
    ]
    header = ("verdict", "objective", "measured", "why")
    yield TableBlock("Objectives", header, rows, shown=Shown.EVERYWHERE, concludes=True)
    yield _stages(report)
    yield from faults(report)
    yield from load_traces.blocks(report)
    for index, command in enumerate(report.commands, 1):
        yield from _command(report, command, f"Command {index}")


def _stages(report: LoadReport) -> Block:
    rows: list[list[Cell]] = [
        [
            str(index),
            f"{stage.duration_s:g}",
            stage.rates,
            *_figures(stage),
            stage.queue.state if stage.queue else "",
            *(toned(o.verdict, o.reason) for o in stage.objectives),
        ]
        for index, stage in enumerate(report.stages, 1)
    ]
    goals = [objective.objective for objective in report.objectives]
    header = ("stage", "s", "rate", *_FIGURES, "queue", *goals)
    caption = "A request counts in the stage in which it was due."
    return TableBlock("Stages", header, rows, most_rows=50, caption=caption, shown=Shown.EVERYWHERE)


def side_by_side(reports: Sequence[LoadReport]) -> Block:
    """Several loads, such as the targets of one run."""
    rows: list[list[Cell]] = [
        [f"{r.target} {r.endpoint}", toned(r.verdict), number(r.achieved_rps), *_figures(r)]
        for r in reports
    ]
    header = ("load", "verdict", "replies/s", *_FIGURES)
    return TableBlock("Side by side", header, rows, shown=Shown.EVERYWHERE)


def _figures(part: LoadReport | StageResult) -> list[str]:
    counts = [f"{count:,}" for count in (part.requests, part.errors, part.wrong)]
    latencies = (part.latency_ms.p50, part.latency_ms.p99)
    return counts + [number(ms if part.requests else None) for ms in latencies]


def faults(report: LoadReport, caption: str = "") -> Iterator[Block]:
    """Examples of a run's wrong answers and errors."""
    rows = [
        [numbered(one.row, one.name), one.expected, one.received] for one in report.wrong_examples
    ]
    yield TableBlock(
        "Wrong answers", ("row", "expected", "received"), rows, caption=caption, half=True
    )
    rows = [[e.kind, f"{e.count:,}", " ".join(e.example.split())] for e in report.error_kinds]
    header = ("kind", "count", "example")
    yield TableBlock("Errors", header, rows, caption=caption, shown=Shown.EVERYWHERE, half=True)


def _command(report: LoadReport, command: CommandRun, title: str) -> Iterator[Block]:
    """A user's command, and the seconds from just before it until the server has recovered."""
    end = "is still running"
    if command.ended_s is not None:
        end = f"ended at {command.ended_s:.1f} s with status {command.exit_code}"
    later = report.seconds[max(0, int(command.at_s) - _SECONDS_AROUND_COMMAND) :]
    troubled = [s.second for s in later if s.errors or s.wrong or s.ready is False]
    last = max([command.ended_s or command.at_s, *troubled]) + _SECONDS_AROUND_COMMAND
    rows: list[list[Cell]] = [
        [
            Toned(f"{s.second:,}", "bad") if s.second in troubled else f"{s.second:,}",
            *map(number, (s.requests, s.errors, s.wrong, s.latency_ms.p99)),
            {True: "yes", False: "no", None: ""}[s.ready],
        ]
        for s in later
        if s.second <= last
    ]
    yield TableBlock(
        title, (), [[command.command], [f"It began at {command.at_s:.1f} s and {end}."]]
    )
    if command.output:
        shown = Shown.TERMINAL if command.exit_code else Shown.PAGE
        yield TableBlock(f"{title}: output", (), [[command.output]], shown=shown)
    header = ("second", "requests", "errors", "wrong", "p99 ms", "ready")
    yield TableBlock(f"{title}: the seconds around it", header, rows, most_rows=30)


def _measured(objective: ObjectiveResult) -> str:
    if objective.kind == "errors":
        return f"{number(100 * objective.measured)}%"
    return f"{number(objective.measured)} ms"


def _tail(report: LoadReport) -> Iterator[Block]:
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
        "Latency by percentile",
        figure,
        caption="From the scheduled send. Each step is a further nine.",
    )


def _latency_axis(report: LoadReport) -> Piece:
    """Logarithmic if a stall or a distant objective would flatten the rest of the chart."""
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
        return Chart(
            title, charts.figure(traces, x, unit, shapes=shapes, hovermode="x"), caption=caption
        )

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
    bars = [
        charts.bars("errors", times, [second.errors for second in seconds], "--bad"),
        charts.bars("wrong answers", times, [second.wrong for second in seconds], "--odd"),
    ]
    is_clean = not (report.errors or report.wrong)
    is_few = all(max(second.errors, second.wrong) < 5 for second in seconds)
    count = charts.axis("requests", **({"range": [0, 5], "dtick": 1} if is_few else {}))
    caption = "There were none." if is_clean else due
    yield chart("Errors and wrong answers over time", caption, count, bars)
    usages = [second.server_usage for second in seconds]
    if any(usages):
        cores = [line("CPU", [usage.cpu_cores if usage else None for usage in usages], 0)]
        yield chart("The server's CPU", "Of all its processes.", charts.axis("cores"), cores)
        sizes = [line("memory", [usage.memory_mb if usage else None for usage in usages], 1)]
        caption = "Resident size, so a shared page counts for each process."
        yield chart("The server's memory", caption, charts.axis("MB"), sizes)


def _events(report: LoadReport) -> Iterator[Piece]:
    for index, stage in enumerate(report.stages[1:], 2):
        # A second's point stands for the second that follows it.
        yield charts.rule(f"stage {index}", "--quiet", x=stage.start_s - 0.5, row=1)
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
    yield TableBlock(
        "Percentiles", header, rows, caption=caption, shown=Shown.EVERYWHERE, half=True
    )
    health = {
        "workers": f"{generator.workers} {report.settings.client}",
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
    if sizes := [s.server_usage.memory_mb for s in report.seconds if s.server_usage]:
        health["its resident size"] = f"from {sizes[0]:,.0f} to {sizes[-1]:,.0f} MB"
    caption = "It was the limit of this run." if report.limit == "generator" else ""
    yield Facts("The generator's health", health, caption=caption)
