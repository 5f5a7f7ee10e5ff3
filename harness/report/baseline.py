"""What changed since an earlier run."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TypeVar

from harness._util.text import counted
from harness.results.base import Changes, Report, Shift, Verdict
from harness.results.capacity import CapacityReport
from harness.results.conformance import ConformanceReport, Result
from harness.results.load import LoadReport
from harness.results.merged import members

R = TypeVar("R", bound=Report)
_BROKEN = ("fail", "failed", "warned", "error")
_HELD = ("pass", "passed")
_NOT_RUN = (None, "unsupported", "not run")
# With fewer, a percentile rests on under five requests, and its shift is mostly chance.
_FEWEST_REPLIES = {"p50": 10, "p99": 500}


@dataclass(frozen=True)
class _Figure:
    value: float
    unit: str
    conditions: str = ""
    """What must be the same for two runs' figures to be comparable."""
    is_sound: bool = True
    """False where chance or the harness, rather than the server, may have set it."""


def against(report: R, earlier: Report, margin_percent: float | None) -> R:
    """The report with its changes. Only a shift past the margin can make it fail."""
    own = report.baseline
    changes = Changes(
        since=earlier.environment.finished,
        margin_percent=margin_percent,
        own_verdict=own.own_verdict if own else report.verdict,
        own_reason=own.own_reason if own else report.reason,
    )
    # Two runs on one target each are compared whatever it is called, as staging with production.
    ours, theirs = _targets(report), _targets(earlier)
    alias = ours[0] if len(ours) == len(theirs) == 1 else None
    _compare_outcomes(changes, dict(_outcomes(earlier, alias)), dict(_outcomes(report, alias)))
    _compare_figures(changes, dict(_figures(earlier, alias)), dict(_figures(report, alias)))
    if _hardware(report) != _hardware(earlier):
        changes.notes.append("the baseline was measured from other hardware")
    verdict, reason = _judge(changes)
    return report.model_copy(update={"baseline": changes, "verdict": verdict, "reason": reason})


def _judge(changes: Changes) -> tuple[Verdict, str]:
    past = [shift for shift in changes.shifts if shift.past_margin]
    if changes.own_verdict is Verdict.FAIL or changes.margin_percent is None:
        return changes.own_verdict, changes.own_reason
    if past:
        worst = max(past, key=lambda shift: shift.worse_percent)
        more = f", and {counted(len(past) - 1, 'other figure')}" if past[1:] else ""
        return Verdict.FAIL, (
            f"{worst.name} is {worst.worse_percent:.1f}% worse than the baseline, "
            f"past the margin of {changes.margin_percent:g}%{more}"
        )
    if changes.own_verdict is Verdict.PASS and not changes.shifts:
        return Verdict.ERROR, "--margin judged nothing: no figure is comparable with the baseline"
    return changes.own_verdict, changes.own_reason


def _compare_outcomes(changes: Changes, before: dict[str, str], after: dict[str, str]) -> None:
    for name in after | before:
        was, now = before.get(name), after.get(name)
        if now in _BROKEN and now != was and (was, now) != ("failed", "warned"):
            changes.new_failures.append(f"{name}: {was or 'not run'}, now {now}")
        elif now in _HELD and was in (*_BROKEN, "known"):
            changes.fixed.append(f"{name}: {was}, now {now}")
        elif now in _NOT_RUN and was not in _NOT_RUN:
            changes.no_longer_run.append(f"{name}: was {was}")


def _compare_figures(
    changes: Changes, before: dict[str, _Figure], after: dict[str, _Figure]
) -> None:
    notes, unsound = [], []
    for name, now in after.items():
        was = before.get(name)
        if was is None or not was.value:
            continue
        if was.conditions != now.conditions:
            notes.append(f"not compared: the baseline had {was.conditions}, not {now.conditions}")
        elif not (now.is_sound and was.is_sound):
            unsound.append(name)
        else:
            rise = round(100 * (now.value / was.value - 1), 6)
            worse, margin = rise if now.unit == "ms" else -rise, changes.margin_percent
            shift = Shift(
                name=name, unit=now.unit, before=was.value, after=now.value, worse_percent=worse
            )
            shift.past_margin = margin is not None and worse > margin
            changes.shifts.append(shift)
    if unsound:
        why = "too few replies, or a limit other than the server"
        notes.append(f"not compared, for {why}: {'; '.join(unsound)}")
    changes.notes += dict.fromkeys(notes)


def _targets(report: Report) -> list[str]:
    match report:
        case ConformanceReport():
            return [target.name for target in report.targets]
        case LoadReport():
            return [report.target]
        case CapacityReport():
            return list({search.target for search in report.searches})
    return []


def _name(*words: str) -> str:
    return " ".join(filter(None, words))


def _outcomes(whole: Report, alias: str | None) -> Iterator[tuple[str, str]]:
    for report in members(whole):
        match report:
            case ConformanceReport():
                for r in report.results:
                    yield _name(r.check, "on", alias or r.target, r.endpoint, r.case), r.standing
            case LoadReport():
                place = _load_name(whole, report, alias)
                is_wrong = report.wrong or report.wrong_in_warmup
                yield f"right answers on {place}", "fail" if is_wrong else "pass"
                if not any(objective.kind == "errors" for objective in report.objectives):
                    yield f"no errors on {place}", "fail" if report.errors else "pass"
                for objective in report.objectives:
                    yield f"{objective.objective} on {place}", objective.verdict
            case CapacityReport():
                for s in report.searches:
                    yield f"{alias or s.target} {s.endpoint}, batch {s.batch}", s.verdict
            case _:
                own = report.baseline.own_verdict if report.baseline else report.verdict
                yield report.findings()[0].group, own


def _figures(whole: Report, alias: str | None) -> Iterator[tuple[str, _Figure]]:
    for report in members(whole):
        match report:
            case ConformanceReport():
                for r in report.results:
                    yield from _latencies(r, _name(alias or r.target, r.endpoint, r.case))
            case LoadReport():
                for key, fewest in _FEWEST_REPLIES.items():
                    is_sound = report.limit != "generator" and report.verified >= fewest
                    figure = _Figure(getattr(report.latency_ms, key), "ms", _load(report), is_sound)
                    yield f"{key} on {_load_name(whole, report, alias)}", figure
            case CapacityReport():
                objectives = " and ".join(sorted(report.settings.objectives))
                for s in report.searches:
                    rate = s.capacity_rps or 0
                    figure = _Figure(rate, "requests/s", objectives, s.limit == "server")
                    yield f"capacity of {alias or s.target} {s.endpoint}, batch {s.batch}", figure


def _latencies(result: Result, place: str) -> Iterator[tuple[str, _Figure]]:
    numbers = {key: v for key, v in result.measured.items() if not isinstance(v, str)}
    rate = f"rate {numbers.get('rate', 0):g}"
    for key, fewest in _FEWEST_REPLIES.items():
        if f"{key}_ms" in numbers:
            is_sound = result.outcome != "inconclusive" and numbers.get("requests", 0) >= fewest
            yield f"{key} on {place}", _Figure(numbers[f"{key}_ms"], "ms", rate, is_sound)


def _load(report: LoadReport) -> str:
    settings = report.settings
    pace = f"rate {settings.rate:g}" if settings.rate else f"concurrency {settings.concurrency}"
    if report.stages:
        pace = "stages " + ", ".join(f"{s.duration_s:g} s at {s.rates}" for s in report.stages)
    return f"{pace}, batch {settings.batch}, {settings.encoding}"


def _load_name(whole: Report, report: LoadReport, alias: str | None) -> str:
    """A merged report may hold several loads of one endpoint."""
    load = "" if whole is report else f"({_load(report)})"
    return _name(alias or report.target, report.endpoint, load)


def _hardware(report: Report) -> tuple[str, str, int]:
    return report.environment.system, report.environment.processor, report.environment.cores
