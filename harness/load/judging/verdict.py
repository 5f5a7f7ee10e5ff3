"""From what was measured to pass, fail, error or inconclusive."""

import bisect
import math
from typing import Literal

from harness._util.binomial import chance_of_at_most
from harness._util.text import counted
from harness.asking.choosing import why_rows_cannot_tell
from harness.load.figures.histogram import rank
from harness.load.figures.totals import Totals
from harness.objectives import Objective
from harness.results.base import Verdict
from harness.results.load import LoadReport, ObjectiveResult

CONFIDENCE = 0.95
_MORE_GENERATOR = "lower the load, add --processes or --workers, or free the machine"
_NOTHING_MEASURED = "no request was sent in the measured time"
Limit = Literal["samples", "generator"] | None


def judge_objective(objective: Objective, totals: Totals, errors: int) -> ObjectiveResult:
    """`errors` are those that count against the server."""
    count, unit, may_be_hidden = totals.requests, "request", False
    if objective.kind == "errors":
        measured, share = errors / max(count, 1), objective.bound
        bad, missed, missed_anyway = errors, not objective.met_by(measured), True
        seen = f"errors were {measured:.3%} ({errors:,} of {count:,})"
    else:
        if objective.kind == "latency":
            times, misses = totals.latency, totals.misses[objective]
        else:
            assert totals.streams
            times = totals.streams.histograms[objective.kind]
            misses = totals.streams.misses[objective]
            count, unit = times.count, objective.kind.replace("_", " ")
        share = 1 - objective.percentile / 100
        measured, bad = times.at([objective.percentile])[0], misses.counted
        allowed = max(count - rank(objective.percentile, count), 0)
        missed, missed_anyway = bad > allowed, misses.beyond_allowance > allowed
        may_be_hidden = bad + misses.hidden > allowed
        seen = f"{objective.text.partition('<')[0]} was {milliseconds(measured)}"
    limit: Limit = None
    if missed and missed_anyway:
        verdict, reason = Verdict.FAIL, f"{seen}, which misses {objective.text}"
    elif missed:
        verdict, limit = Verdict.INCONCLUSIVE, "generator"
        lag = totals.lag.at([100])[0]
        how = f"sends were up to {milliseconds(lag)} late" if lag else "replies waited to be read"
        how = "events waited to be read" if totals.streams else how
        reason = (
            f"{seen}, but {objective.text} would be met without the generator's own lag "
            f"({how}); {_MORE_GENERATOR}"
        )
    elif not totals.requests:
        verdict, limit, reason = Verdict.INCONCLUSIVE, "samples", _NOTHING_MEASURED
    elif not count:
        lack = "a second event" if objective.kind == "gap" else "an event"
        verdict = Verdict.INCONCLUSIVE
        reason = f"no stream had {lack}, so there is nothing to judge {objective.text} by"
    elif may_be_hidden:
        verdict, limit = Verdict.INCONCLUSIVE, "generator"
        reason = (
            f"{seen}, but the generator read events late and in bunches, which may hide a miss of "
            f"{objective.text}; {_MORE_GENERATOR}"
        )
    elif share and not supports(bad, count, share):
        verdict, limit = Verdict.INCONCLUSIVE, "samples"
        reason = (
            f"{seen}, but {counted(count, unit)} with {bad:,} over the bound cannot support "
            f"{objective.text}, which takes at least {samples_needed(bad, share):,}; "
            "raise --duration"
        )
    else:
        verdict, reason = Verdict.PASS, f"{seen}, which meets {objective.text}"
    return _result(objective, measured, verdict, reason, limit)


def judge_event_rate(
    objective: Objective, totals: Totals, measured_s: float, *, is_open_loop: bool
) -> ObjectiveResult:
    assert totals.streams
    measured, queue = totals.streams.events_per_s(measured_s), totals.trend.queue()
    seen = f"{_rounded(measured)} events came a second"
    limit: Limit = None
    if not totals.requests:
        verdict, limit, reason = Verdict.INCONCLUSIVE, "samples", _NOTHING_MEASURED
    elif objective.met_by(measured):
        verdict, reason = Verdict.PASS, f"{seen}, which meets {objective.text}"
    elif objective.met_by(measured / max(1 - totals.streams.lag_share, 1e-9)):
        verdict, limit = Verdict.INCONCLUSIVE, "generator"
        reason = f"{seen}, but {objective.text} may be met without the generator's own lag"
        reason += f"; {_MORE_GENERATOR}"
    elif is_open_loop and not (totals.errors or (queue and queue.state == "growing")):
        verdict = Verdict.INCONCLUSIVE
        reason = (
            f"{seen}, but the server did not fall behind, so the load may have asked for too few "
            f"to meet {objective.text}; raise the rate or --warmup, or use --concurrency"
        )
    else:
        verdict, reason = Verdict.FAIL, f"{seen}, which misses {objective.text}"
    return _result(objective, measured, verdict, reason, limit)


def _result(
    objective: Objective, measured: float, verdict: Verdict, reason: str, limit: Limit
) -> ObjectiveResult:
    return ObjectiveResult(
        objective=objective.text,
        kind=objective.kind,
        percentile=objective.percentile,
        bound=objective.bound,
        measured=measured,
        verdict=verdict,
        reason=reason,
        limit=limit,
    )


def judge_run(report: LoadReport, totals: Totals, errors: int, faults: list[str]) -> LoadReport:
    """The report with its verdict. `faults` are those that are not the server's."""
    findings = [(Verdict.FAIL, reason, None) for reason in _failures(report, totals, errors)]
    findings += [(Verdict.ERROR, reason, None) for reason in faults]
    ranked: list[tuple[Verdict, str, Limit]] = [*findings, *_doubts(report)]
    ranked += [(o.verdict, o.reason, o.limit) for o in report.objectives if report.requests]
    if not report.verified and Verdict.worst([Verdict.PASS, *(v for v, _, _ in ranked)]) == "pass":
        ranked.append(
            (
                Verdict.ERROR,
                "no reply was verified, so the run shows nothing about the server",
                None,
            )
        )
    replies = "1 reply was" if report.verified == 1 else f"{report.verified:,} replies were"
    if report.streams:
        streams = counted(report.verified, "stream")
        replies = f"{streams} {'was' if report.verified == 1 else 'were'}"
    if report.checked_against == "self" and report.verified < report.requests - report.errors:
        replies = f"{report.verified:,} of {report.requests:,} replies were verified afterwards,"
    checked = {
        "expected": "right",
        "self": "self-consistent only, as the data has no `expected`",
        "form": "well-formed only, as the target says deterministic = false",
    }[report.checked_against]
    if report.rows_may_differ and report.checked_against != "form":
        checked += ", but for the rows that `max_differing` allows"
    ranked.insert(0, (Verdict.PASS, f"{replies} {checked}", None))
    if report.errors_in_warmup:
        failed = counted(report.errors_in_warmup, "request")
        ranked.append((Verdict.PASS, f"{failed} failed in the warm-up, which is not judged", None))
    if behind := falling_behind(report):
        ranked.append((Verdict.PASS, f"but {behind}, so a longer run would not pass", None))
    verdict = Verdict.worst(verdict for verdict, _, _ in ranked)
    deciding = [(reason, limit) for v, reason, limit in ranked if v == verdict]
    reason = "; ".join(dict.fromkeys(reason for reason, _ in deciding))
    advice = f"; {_MORE_GENERATOR}"
    reason = reason.replace(advice, "", reason.count(advice) - 1)  # once, at the end, is enough
    # More samples help only if nothing else is in doubt.
    others = [limit for _, limit in deciding if limit != "samples"]
    limit = next(filter(None, others), None) if others else "samples"
    return report.model_copy(update={"verdict": verdict, "reason": reason, "limit": limit})


def falling_behind(report: LoadReport) -> str | None:
    """Says so if the server's queue grew all through the run, which a loose objective allows."""
    if not report.queue or report.queue.state != "growing":
        return None
    offered = report.requests / (report.measured_s or 1)
    return (
        f"the server answered only {_rounded(report.achieved_rps)} of {_rounded(offered)} requests "
        f"a second, and its latency grew by {milliseconds(report.queue.growth * 1000)} each second"
    )


def _failures(report: LoadReport, totals: Totals, errors: int) -> list[str]:
    reasons = []
    if report.wrong:
        beyond = " beyond what `max_differing` allows" if report.rows_may_differ else ""
        reasons.append(
            f"{report.wrong:,} of {report.requests:,} requests got a wrong answer{beyond}"
        )
    if report.wrong_in_warmup:
        reasons.append(f"{counted(report.wrong_in_warmup, 'wrong answer')} came in the warm-up")
    silent_s = max((worker.silent_s for worker in totals.workers.values()), default=0)
    if silent_s and (errors or not totals.errors):  # not if it was we who could not read it
        reasons.append(
            f"no reply came in time for {silent_s:.0f} s, so the run ended early "
            "(the server is down, or more than a whole timeout behind)"
        )
    if report.feedback and report.feedback.failed:
        reasons.append(f"{counted(report.feedback.failed, 'feedback call')} failed")
    if errors and not any(objective.kind == "errors" for objective in report.objectives):
        kinds = ", ".join(f"{kind.count:,} {kind.kind}" for kind in report.error_kinds[:3])
        reasons.append(f"{errors:,} of {report.requests:,} requests failed ({kinds})")
    return reasons


def _doubts(report: LoadReport) -> list[tuple[Verdict, str, Limit]]:
    doubts: list[tuple[str, Limit]] = []
    generator, stopped = report.generator, report.interrupted
    if report.telling_rows == 0:
        asked = report.pool and report.pool.asked_again
        rows = min(report.settings.rows, asked * report.settings.batch if asked else math.inf)
        doubts.append((why_rows_cannot_tell(int(rows)), None))
    if report.streams and report.verified and not report.streams.events:
        doubts.append(("no stream had an event, so a dead model would not show", None))
    if cached := _answered_by_cache(report):
        doubts.append((cached, None))
    if lost := generator.lost_workers:
        reason = f"{len(lost)} of {generator.workers} workers were lost, and their share of the "
        doubts.append((f"{reason}load with them ({', '.join(lost)}); run again", "generator"))
    if capped := _held_up_by_connections(report):
        doubts.append((capped, "generator"))
    elif generator.unsent:
        reason = f"the generator fell behind and left {counted(generator.unsent, 'request')} unsent"
        doubts.append((f"{reason}; {_MORE_GENERATOR}", "generator"))
    if report.unfinished and report.verified and report.settings.duration_s and not stopped:
        unfinished = counted(report.unfinished, "request")
        reason = f"the generator was too busy to read the replies to {unfinished}"
        doubts.append((f"{reason}; {_MORE_GENERATOR}", "generator"))
    if stopped:
        doubts.append((f"the run was stopped after {report.measured_s:.1f} s", "samples"))
    elif not (report.requests or doubts):
        doubts.append(("no request was due in the measured time; raise --duration", "samples"))
    return [(Verdict.INCONCLUSIVE, reason, limit) for reason, limit in doubts]


def _answered_by_cache(report: LoadReport) -> str | None:
    pool = report.pool
    if not (pool and pool.repeated and pool.cache and pool.cache.found):
        return None
    if report.settings.allow_cache:
        return None
    return (
        f"the figures measure a cache and not the model, since {pool.repeated:,} of "
        f"{report.requests:,} requests were "
        f"repeats, which took {milliseconds(pool.cache.repeat_ms)} where new ones took "
        f"{milliseconds(pool.cache.first_ms)}; "
        f"{'raise --pool-mb' if pool.is_full else 'add rows to the data'}, turn the cache off, "
        "or give --allow-cache if real traffic repeats as much"
    )


def _held_up_by_connections(report: LoadReport) -> str | None:
    """The wait counts as lag. If most requests wait, the limit also shields the server."""
    waited = report.connections.waited if report.connections else 0
    is_lagging = report.generator.unsent or any(o.limit == "generator" for o in report.objectives)
    if not waited or not (is_lagging or 2 * waited > report.requests):
        return None
    most = report.settings.connections
    return f"{counted(waited, 'request')} waited for one of our own connections; " + (
        f"raise --connections above {most:,}" if most else "add --processes or --workers"
    )


def milliseconds(value: float) -> str:
    return f"{_rounded(value)} ms"


def _rounded(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def supports(bad: int, count: int, share: float) -> bool:
    """Whether so few bad ones would be unlikely if the true share were as high as `share`."""
    if share >= 1:
        return count > bad
    if bad >= count * share:
        return False
    return chance_of_at_most(bad, count, share) <= 1 - CONFIDENCE


def samples_needed(bad: int, share: float) -> int:
    """The fewest samples among which `bad` bad ones support the claim."""
    counts = range(math.ceil((2 * bad + 10) / share))
    return bisect.bisect_left(counts, True, key=lambda count: supports(bad, count, share))
