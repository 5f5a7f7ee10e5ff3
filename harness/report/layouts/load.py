"""A load report: objectives, the tail, the run second by second, and the generator's health."""

from collections.abc import Iterator, Sequence

from harness._util.text import counted, numbered
from harness.report.layouts import latency
from harness.report.layouts.blocks import (
    Block,
    Cell,
    Facts,
    Layout,
    Shown,
    TableBlock,
    Tile,
    number,
    toned,
)
from harness.report.layouts.load_parts import (
    connections,
    load_replay,
    load_streams,
    load_traces,
    timeline,
)
from harness.results.load import (
    USUAL_PERCENTILES,
    LoadReport,
    ObjectiveResult,
    StageResult,
    percentile_name,
)

_CAVEATS = {
    "self": "Self-consistent only: verified replies match their row's answer when sent alone.",
    "form": "Only the form of each reply was checked, not its values.",
}
_COUNTS = ("requests", "errors", "wrong")
_COLD_MS, _COLD_TIMES = 250, 5


def layout(report: LoadReport) -> Layout:
    tiles = [
        Tile("requests", f"{report.requests:,}"),
        Tile("replies a second", number(report.achieved_rps)),
        *(
            Tile(percentile_name(percentile), f"{number(ms)} ms")
            for percentile in latency.percentiles_of(report.objectives)
            if (ms := report.latency_ms.at(percentile)) is not None
        ),
        Tile("errors", f"{report.errors:,}", "bad" if report.errors else ""),
        Tile("wrong answers", f"{report.wrong:,}", "bad" if report.wrong else ""),
        Tile("verified", f"{report.verified:,}"),
        *load_streams.tiles(report),
    ]
    blocks = [*_findings(report), *latency.tail(report), *timeline.over_time(report)]
    blocks += [*load_traces.chart(report), *timeline.commands(report), *load_traces.blocks(report)]
    blocks += [*_health(report), *connections.blocks(report)]
    settings = {"server": report.server, "protocol": report.protocol} | dict(report.settings)
    if report.settings.replay:  # The log sets these, and the caption says what they came to.
        settings |= dict.fromkeys(("rate", "arrivals", "batch", "duration_s"))
    title = f"Load on {report.target} {report.endpoint}"
    return Layout(title, _workload(report), tiles, list(_notes(report)), blocks, settings)


def _workload(report: LoadReport) -> str:
    settings = report.settings
    loop = f"Closed loop, {counted(settings.concurrency or 0, 'caller')}"
    if settings.rate is not None:
        loop = f"Open loop, {settings.rate:,g} requests a second ({settings.arrivals})"
    if report.stages:
        loop = f"Open loop in {counted(len(report.stages), 'stage')} ({settings.arrivals})"
    seconds, sizes = round(report.measured_s, 1), f"batch {settings.batch}"
    if settings.replay:
        loop, sizes = f"Replay of the log at speed {settings.replay:,g}", "logged batch sizes"
    parts = [f"{loop} for {seconds:g} s", f"{settings.encoding}, {sizes}"]
    if report.pool and report.connections:
        distinct = counted(report.pool.distinct, "distinct request")
        parts.append(f"{distinct} over {counted(report.connections.used, 'connection')}")
    return "; ".join(parts) + "."


def _notes(report: LoadReport) -> Iterator[str]:
    settings = report.settings
    if report.checked_against in _CAVEATS:
        yield _CAVEATS[report.checked_against]
    yield from report.data_notes
    if report.uncompared:
        yield report.uncompared
    yield from load_replay.notes(report)
    yield from _pool_notes(report)
    yield from cold_start(report)
    yield from _memory_notes(report)
    yield from connections.notes(report)
    yield from load_streams.notes(report)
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
    if not settings.replay:
        yield seed_note(settings.seed)


def seed_note(seed: int) -> str:
    return f"To send the same requests again, add --seed {seed}."


def cold_start(report: LoadReport) -> Iterator[str]:
    first_ms, usual = report.first_request_ms or 0, report.service_ms
    if report.requests and first_ms > max(_COLD_MS, _COLD_TIMES * usual.p50, usual.p99):
        yield (
            f"The first request took {number(first_ms)} ms, and the later ones "
            f"{number(usual.p50)} ms at the median. Warm the server up before it gets traffic."
        )


def _memory_notes(report: LoadReport) -> Iterator[str]:
    if (memory := report.server_memory) and memory.growth_kb:
        yield (
            f"The server's memory grew with every request, by about {number(memory.growth_kb)} KB: "
            f"from {memory.first_mb:,.0f} to {memory.last_mb:,.0f} MB."
        )


def _pool_notes(report: LoadReport) -> Iterator[str]:
    if not (pool := report.pool):
        return
    if pool.asked_again is not None:
        yield f"Asked again after the run: {pool.asked_again:,} of {pool.distinct:,} requests."
    if pool.repeated and not pool.cache:
        yield (
            f"The run sent {counted(pool.repeated, 'repeat')} of earlier requests, "
            "but had too little to compare to tell whether a cache answered."
        )
    elif pool.repeated and pool.cache and pool.cache.found:
        yield (
            f"A cache answered the {counted(pool.repeated, 'repeat')}: in "
            f"{number(pool.cache.repeat_ms)} ms, against {number(pool.cache.first_ms)} ms."
        )
    elif report.replay and pool.cache and pool.cache.found and not report.measures_a_cache:
        yield "The server has a cache. It may answer the log's own repeats, as in production."


def _findings(report: LoadReport) -> Iterator[Block]:
    rows: list[list[Cell]] = [
        [toned(o.verdict), o.objective, _measured(o), o.reason] for o in report.objectives
    ]
    header = ("verdict", "objective", "measured", "why")
    yield TableBlock("Objectives", header, rows, shown=Shown.EVERYWHERE, concludes=True)
    yield from _stages(report)
    yield from load_streams.blocks(report)
    yield from faults(report)


def _stages(report: LoadReport) -> Iterator[Block]:
    if not report.stages:
        return
    percentiles = latency.percentiles_of(report.objectives)
    rows: list[list[Cell]] = [
        [
            str(index),
            f"{stage.duration_s:g}",
            stage.rates,
            *_figures(stage, percentiles),
            stage.queue.state if stage.queue else "",
            *(toned(o.verdict, o.reason) for o in stage.objectives),
        ]
        for index, stage in enumerate(report.stages, 1)
    ]
    goals = [objective.objective for objective in report.objectives]
    header = ("stage", "s", "rate", *_COUNTS, *latency.header(percentiles), "queue", *goals)
    caption = "A request counts in the stage in which it was due."
    yield TableBlock("Stages", header, rows, most_rows=50, caption=caption, shown=Shown.EVERYWHERE)


def side_by_side(loads: Sequence[tuple[LoadReport, str]]) -> Block:
    """Several loads, such as the targets of one run, each with what tells it from the others."""
    percentiles = latency.percentiles_of(goal for r, _ in loads for goal in r.objectives)
    rows: list[list[Cell]] = [
        [
            f"{r.target} {r.endpoint}{label}",
            toned(r.verdict),
            number(r.achieved_rps),
            *_figures(r, percentiles),
        ]
        for r, label in loads
    ]
    header = ("load", "verdict", "replies/s", *_COUNTS, *latency.header(percentiles))
    return TableBlock("Side by side", header, rows, shown=Shown.EVERYWHERE)


def _figures(part: LoadReport | StageResult, percentiles: Sequence[float]) -> list[str]:
    counts = [f"{count:,}" for count in (part.requests, part.errors, part.wrong)]
    return counts + latency.cells(part, percentiles)


def faults(report: LoadReport, caption: str = "") -> Iterator[Block]:
    """Examples of a run's wrong answers and errors."""
    rows = [
        [numbered(one.row, one.name), one.expected, one.received, one.inputs]
        for one in report.wrong_examples
    ]
    wrong = report.wrong + report.wrong_in_warmup
    cut = f" The report keeps {len(rows)} of the {wrong:,} wrong answers." * (len(rows) < wrong)
    cut += f" {report.wrong_in_warmup:,} came in the warm-up." * bool(report.wrong_in_warmup)
    titles = ("row", "expected", "received", "inputs")
    yield TableBlock("Wrong answers", titles, rows, caption=(caption + cut).strip())
    rows = [[e.kind, f"{e.count:,}", " ".join(e.example.split())] for e in report.error_kinds]
    header = ("kind", "count", "example")
    yield TableBlock("Errors", header, rows, caption=caption, shown=Shown.EVERYWHERE)


def _measured(objective: ObjectiveResult) -> str:
    if objective.kind == "errors":
        return f"{number(100 * objective.measured)}%"
    if objective.verdict == "inconclusive" and not objective.measured:
        return "n/a"  # there were no samples
    if objective.kind == "events":
        return f"{number(objective.measured)}/s"
    return f"{number(objective.measured)} ms"


def _health(report: LoadReport) -> Iterator[Block]:
    generator = report.generator
    percentiles = latency.percentiles_of(report.objectives, USUAL_PERCENTILES)
    spreads = {
        "latency": report.latency_ms,
        "service time": report.service_ms,
        "generator's lag": generator.lag_ms,
    }
    rows = [[name, *(number(own.at(p)) for p in percentiles)] for name, own in spreads.items()]
    header = ["ms", *map(percentile_name, percentiles)]
    caption = "Service time counts from the actual send; lag is how late that send was."
    if report.first_request_ms:
        caption += f" The first request, sent alone, took {number(report.first_request_ms)} ms."
    yield TableBlock(
        "Percentiles", header, rows, caption=caption, shown=Shown.EVERYWHERE, half=True
    )
    health = {
        "workers": f"{generator.workers} ({report.settings.client} client)",
        "lost workers": ", ".join(generator.lost_workers) or "none",
        "busiest worker": f"{generator.busiest_cpu:.0%} of a core",
        "largest worker": f"{generator.memory_mb:.0f} MB",
        "CPU per request": f"{number(generator.cpu_us_per_request)} µs",
        "never sent": f"{generator.unsent:,}",
        "sent again": f"{generator.resent:,}",
        "unfinished": f"{report.unfinished:,}",
    }
    if generator.cpu_us_per_event:
        health["CPU per event"] = f"{number(generator.cpu_us_per_event)} µs"
    if usage := report.server_usage:
        health["the server used"] = f"{usage.cpu_cores:.2f} cores, {usage.memory_mb:,.0f} MB"
    if sizes := [second.memory_mb for second in report.seconds if second.memory_mb]:
        name = "its resident size" if usage else "the server's memory"
        health[name] = f"from {sizes[0]:,.0f} to {sizes[-1]:,.0f} MB"
    caption = "It was the limit of this run." if report.limit == "generator" else ""
    yield Facts("The generator's health", health, caption=caption)
