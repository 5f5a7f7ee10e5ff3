"""The experiments in a report, each with the outcomes and figures that a baseline can judge."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from hdrh.histogram import HdrHistogram

from harness.results.base import Part, Report
from harness.results.capacity import CapacityReport, Search
from harness.results.conformance import ConformanceReport, Result
from harness.results.diff import DiffReport, OutputDiff
from harness.results.explore import ExploreReport
from harness.results.gate import GateReport
from harness.results.identity import Conditions, load_conditions, path_endings, search_conditions
from harness.results.load import (
    LoadReport,
    ObjectiveResult,
    Percentiles,
    StageResult,
    StreamFigures,
)
from harness.results.merged import members

_PERCENTILES = {"p50": 50, "p99": 99, "p90": 90, "p95": 95, "p999": 99.9}
_FEWEST_SLOWER = 5
"""A percentile with fewer requests above it is mostly chance."""
_FEWEST_FOR_A_CHECKS_TAIL = 500
"""A check keeps no histogram to estimate chance from, so its tail needs many requests."""
_Z = 2
"""Standard errors on each side of a figure. By chance, one range in 400 lies above its twin's."""
_SCHEDULING_MS = 1
"""Identical runs on a busy machine differ by this much. Even so, twice the time is never noise."""
_COSINE_ROUNDING = 1e-6
_CPU_NOISE_CORES, _MEMORY_NOISE_MB = 0.05, 16


@dataclass(frozen=True)
class Figure:
    value: float
    unit: str
    low: float
    high: float
    """The same server could have given anything from `low` to `high`."""
    more_is_better: bool = False
    doubt: str = ""
    """Why it says nothing about the server, if so."""
    is_essential: bool = False
    """Whether a comparison without it is incomplete."""
    conditions: Conditions = field(default_factory=dict)
    """What must be the same in both runs, beyond the conditions of the experiment."""


@dataclass
class Experiment:
    """One endpoint's checks, one load, one capacity search or one diff."""

    kind: str
    target: str
    endpoint: str
    conditions: Conditions
    part: str
    """The folder that it was merged from, if any."""
    verdict: str = ""
    outcomes: dict[tuple[str, str], str] = field(default_factory=dict)
    figures: dict[tuple[str, str], Figure] = field(default_factory=dict)
    """Both are keyed by what was judged, and the case or stage."""
    intermittent: set[tuple[str, str]] = field(default_factory=set)
    """The outcomes that are known deviations which come and go."""


def experiments(whole: Report) -> Iterator[Experiment]:
    for report in members(whole):
        match report:
            case ConformanceReport():
                yield from _checks(report, whole.parts)
            case LoadReport():
                yield _load(report)
            case CapacityReport():
                yield from (_search(report, search) for search in report.searches)
            case DiffReport():
                yield _diff(report)
            case ExploreReport():
                sides, verdict = (
                    " against ".join(s.name for s in report.sides),
                    report.own_judgement,
                )
                conditions = {"data": f"data {report.data}"}
                yield Experiment("explore", sides, "", conditions, report.part, verdict.verdict)
            case GateReport():
                sides, own = f"{report.old.name} against {report.new.name}", report.own_judgement
                conditions = {"data": f"data {report.data}"}
                yield Experiment("gate", sides, "", conditions, report.part, own.verdict)


def _checks(report: ConformanceReport, parts: Sequence[Part]) -> Iterator[Experiment]:
    # A merge writes the folder after a target's name where several parts share that name.
    folders = {f" ({end})": part.source for part in parts for end in path_endings(part.source)}
    sources = {target: part.source for part in parts for target in part.targets}
    found: dict[tuple[str, str], Experiment] = {}
    for result in report.results:
        if (key := (result.target, result.endpoint)) not in found:
            suffix = next((end for end in folders if result.target.endswith(end)), "")
            source = sources.get(result.target, folders.get(suffix, ""))
            target = result.target.removesuffix(suffix)
            found[key] = Experiment("conformance", target, result.endpoint, {}, source)
        found[key].outcomes[result.check, result.case] = result.standing
        if result.intermittent:
            found[key].intermittent.add((result.check, result.case))
        is_usual = result.check.startswith(("latency.", "accuracy."))
        for name, figure in _check_figures(result):
            if not is_usual:  # A user's own check may note figures under the same names.
                name, figure = f"{name} in {result.check}", replace(figure, is_essential=False)
            found[key].figures[name, result.case] = figure
        # More rows may be wrong while a known deviation, or `max_differing`, still excuses them.
        wrong = result.differing or result.measured.get("differing_rows")
        if isinstance(wrong, int) and not result.intermittent:
            figure = _exact(wrong, "rows", _Z * math.sqrt(wrong))
            found[key].figures[f"wrong rows in {result.check}", result.case] = figure
    yield from found.values()


def _check_figures(result: Result) -> Iterator[tuple[str, Figure]]:
    numbers = {key: v for key, v in result.measured.items() if not isinstance(v, str)}
    rate = {"pace": f"rate {numbers.get('rate', 0):g}"}
    for key, percentile in _PERCENTILES.items():
        if (ms := numbers.get(f"{key}_ms")) is not None:
            count = int(numbers.get("requests", 0))
            is_enough = percentile == 50 or count >= _FEWEST_FOR_A_CHECKS_TAIL
            figure = _percentile(ms, percentile, count if is_enough else 0)
            doubt = "the check was inconclusive" if result.outcome == "inconclusive" else ""
            yield f"p{percentile:g}", replace(figure, doubt=figure.doubt or doubt, conditions=rate)
    # A margin is relative, and 99% to 90% is ten times the mistakes but only a tenth less accuracy.
    scores = (
        ("accuracy", "the share of wrong labels", "%", 100, 0),
        ("auc", "1 - AUC", "", 1, 5e-4),
    )
    for key, name, unit, scale, rounding in scores:
        if key in numbers:
            missed = 1 - numbers[key]
            low, high = missed - rounding, missed + rounding
            if rows := int(numbers.get("random_answers", 0)):
                low, high = _share_range(round(missed * rows), rows)
            yield name, Figure(scale * missed, unit, scale * low, scale * high)


def _load(report: LoadReport) -> Experiment:
    conditions = load_conditions(report)
    load = Experiment("load", report.target, report.endpoint, conditions, report.part)
    load.verdict = report.own_judgement.verdict
    if (is_wrong := report.wrong or report.wrong_in_warmup) or report.verified:
        load.outcomes["right answers", ""] = "fail" if is_wrong else "pass"
    if report.requests and not any(objective.kind == "errors" for objective in report.objectives):
        load.outcomes["no errors", ""] = "fail" if report.errors else "pass"
    load.outcomes |= _objectives(report.objectives, "")
    figures = {(name, ""): figure for name, figure in _load_figures(report)}
    for number, stage in enumerate(report.stages, 1):
        where = f"in stage {number}"
        load.outcomes |= _objectives(stage.objectives, where)
        for name, figure in _stage_latencies(report, stage):
            figures[name, where] = replace(figure, is_essential=False)
        figures["the error rate", where] = _share(stage.errors, stage.requests)
    # One pause of the runner moves p99.9 many times over, so it counts only where it is asked for.
    if not any(objective.percentile == 99.9 for objective in report.objectives):
        figures = {key: figure for key, figure in figures.items() if not key[0].endswith("p99.9")}
    doubt = _load_doubt(report)
    load.figures = {key: replace(f, doubt=doubt or f.doubt) for key, f in figures.items()}
    return load


def _objectives(results: Sequence[ObjectiveResult], where: str) -> dict[tuple[str, str], str]:
    return {(result.objective, where): result.verdict for result in results}


def _load_doubt(report: LoadReport) -> str:
    if report.measures_a_cache:
        return "a cache answered the requests"
    return "the load generator was the limit" if report.limit == "generator" else ""


def _load_figures(report: LoadReport) -> Iterator[tuple[str, Figure]]:
    answered = report.requests - report.errors
    yield from _latencies(report.latency_ms, answered, [report.histogram], report.service_ms)
    yield from _stream_figures(report.streams, report)
    yield "the error rate", _share(report.errors, report.requests)
    yield "the share of wrong answers", _share(report.wrong, report.requests)
    if report.settings.loop == "closed":  # In an open loop, we set the rate.
        yield "throughput", _rate(report.achieved_rps, "replies/s", answered)
    if usage := report.server_usage:
        if report.settings.loop == "open":  # In a closed loop, a faster server gets more work.
            yield "the server's CPU", _exact(usage.cpu_cores, "cores", _CPU_NOISE_CORES)
        yield "the server's memory", _exact(usage.memory_mb, "MB", _MEMORY_NOISE_MB)


def _stage_latencies(report: LoadReport, stage: StageResult) -> Iterator[tuple[str, Figure]]:
    last = stage.start_s + stage.duration_s - 1
    histograms = [one.histogram for one in report.seconds if stage.start_s <= one.second <= last]
    answered, service = stage.requests - stage.errors, _less_lag(stage.latency_ms, report)
    yield from _latencies(stage.latency_ms, answered, histograms, service)
    yield from _stream_figures(stage.streams, report)


def _stream_figures(
    streams: StreamFigures | None, report: LoadReport
) -> Iterator[tuple[str, Figure]]:
    """The time to a stream's end is its latency, so that is not among these."""
    if streams is None:
        return
    for what, timing in (("time to first event", streams.first_event), ("gap", streams.gap)):
        service = _less_lag(timing.ms, report)
        for name, figure in _latencies(timing.ms, timing.count, [timing.histogram], service):
            yield f"{what} {name}", replace(figure, is_essential=False)
    # Events come a stream at a time, so chance depends on the number of streams.
    yield "the rate of events", _rate(streams.events_per_s, "events/s", streams.first_event.count)


def _less_lag(times: Percentiles, report: LoadReport) -> Percentiles:
    lag = report.generator.lag_ms
    return Percentiles(**{key: getattr(times, key) - getattr(lag, key) for key in _PERCENTILES})


def _latencies(
    latency: Percentiles, count: int, histograms: Sequence[str], service: Percentiles
) -> Iterator[tuple[str, Figure]]:
    """Each range spans the ranks that chance could have put at that percentile."""
    samples = None
    for text in filter(None, histograms):
        if samples is None:
            samples = HdrHistogram.decode(text.encode())
        else:
            samples.decode_and_add(text.encode())
    for key, percentile in _PERCENTILES.items():
        figure = _percentile(getattr(latency, key), percentile, count)
        if key == "p999" and figure.doubt:  # Most runs are too short, so a note would be clutter.
            continue
        low = high = figure.value
        if samples and not figure.doubt:
            chance = _Z * math.sqrt(percentile * (100 - percentile) / count)
            ends = (percentile - chance, min(percentile + chance, 100))
            low, high = (samples.get_value_at_percentile(end) / 1000 for end in ends)
        # The service time leaves out the generator's lag, which must not count against the server.
        low, high = min(low, getattr(service, key)), max(high, figure.high)
        yield f"p{percentile:g}", replace(figure, low=low, high=high)


def _percentile(ms: float, percentile: float, count: int) -> Figure:
    is_enough = round(count * (100 - percentile) / 100, 6) >= _FEWEST_SLOWER
    doubt = "" if is_enough else "there were too few replies"
    high = ms + min(_SCHEDULING_MS, ms)
    return Figure(ms, "ms", ms, high, doubt=doubt, is_essential=percentile == 50)


def _search(report: CapacityReport, search: Search) -> Experiment:
    conditions = {"batch": search.requests} | search_conditions(report, search)
    # The true capacity lies between the rate that held and the next one up.
    rate, unit = search.capacity or 0, "times the log" if search.replay else "requests/s"
    high = rate * (1 + report.settings.precision) if search.limit == "server" else math.inf
    doubt = "it was not measured" if search.capacity_rps is None else ""
    figure = Figure(rate, unit, rate, high, True, doubt, is_essential=True)
    found = Experiment("capacity", search.target, search.endpoint, conditions, report.part)
    found.verdict, found.figures = search.verdict, {("capacity", ""): figure}
    return found


def _diff(report: DiffReport) -> Experiment:
    protocols = f"{report.old.protocol} against {report.new.protocol}"
    conditions = {"protocols": protocols, "data": f"data {report.data}"}
    sides = f"{report.old.name} against {report.new.name}"
    diff = Experiment("diff", sides, "", conditions, report.part)
    diff.verdict = report.own_judgement.verdict
    is_random = any(output.noise and output.noise.differing for output in report.outputs)

    def rows(count: int) -> Figure:
        low, high = _share_range(count, report.rows)
        chance = Figure(count, "rows", low * report.rows, high * report.rows)
        return chance if is_random else _exact(count, "rows")

    figures = {
        ("the count of differing rows", ""): replace(rows(report.differing), is_essential=True),
        ("the count of flipped labels", ""): rows(report.flipped),
        ("the count of rows refused by NEW", ""): rows(report.refused_by_new),
        ("the count of rows left out", ""): rows(report.skipped + report.refused_by_both),
    }
    for output in report.outputs:
        where = f"in {output.name!r}"
        figures |= {(name, where): figure for name, figure in _distances(output)}
        if len(report.outputs) > 1:
            figures["the count of differing rows", where] = rows(output.differing)
        if alike := output.similarity:
            other_top = rows(alike.rows - alike.same_top_1)
            figures["the count of rows with another top 1", where] = other_top
    same = {"rows": f"{report.total_rows or report.rows:,} rows"}
    same["tolerance"] = f"rtol {report.rtol:g} and atol {report.atol:g}"
    same |= {f"rule {o.name}": f"{o.name!r} within {o.rule}" for o in report.outputs if o.rule}
    doubt = "the run ended early" if report.stopped else ""
    diff.figures = {key: replace(f, conditions=same, doubt=doubt) for key, f in figures.items()}
    return diff


def _distances(output: OutputDiff) -> Iterator[tuple[str, Figure]]:
    def distance(value: float, rounding: float, *, is_noise: bool) -> Figure:
        return Figure(value, "", 0 if is_noise else value - rounding, value + rounding)

    # An error within the tolerance is rounding, however many times larger it has become.
    is_noise = output.within_noise or not output.differing
    own = output.noise.max_abs_error if output.noise else 0
    yield "the largest error", distance(output.max_abs_error, own, is_noise=is_noise)
    if alike := output.similarity:
        for name, cosine in (("largest", alike.lowest_cosine), ("mean", alike.mean_cosine)):
            figure = distance(max(1 - cosine, 0), _COSINE_ROUNDING, is_noise=output.within_noise)
            yield f"the {name} cosine distance", figure


def _exact(value: float, unit: str, give_or_take: float = 0) -> Figure:
    return Figure(value, unit, value - give_or_take, value + give_or_take)


def _rate(value: float, unit: str, count: int) -> Figure:
    return replace(_exact(value, unit, _Z * value / math.sqrt(max(count, 1))), more_is_better=True)


def _share(hits: int, count: int) -> Figure:
    low, high = _share_range(hits, count)
    return Figure(100 * hits / max(count, 1), "%", 100 * low, 100 * high)


def _share_range(hits: int, count: int) -> tuple[float, float]:
    """The Wilson score interval, which also holds where there are few hits or none."""
    if not count:
        return 0, 1
    middle, total = hits + _Z**2 / 2, count + _Z**2
    half = _Z * math.sqrt(max(hits * (count - hits), 0) / count + _Z**2 / 4)
    return (middle - half) / total, (middle + half) / total
