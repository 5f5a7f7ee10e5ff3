"""Whether a run, or one stage of it, met an objective."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from harness._util.text import counted
from harness.load.figures.histogram import rank
from harness.load.figures.misses import Misses
from harness.load.figures.totals import Totals
from harness.load.judging.confidence import samples_needed, supports
from harness.load.judging.findings import (
    doubted,
    failed,
    lagged,
    limit_of,
    milliseconds,
    passed,
    rounded,
)
from harness.objectives import Objective
from harness.results.base import Judgement, Verdict
from harness.results.load import ObjectiveResult


@dataclass(frozen=True)
class Stretch:
    """A whole run, or one of its stages."""

    totals: Totals
    errors: int
    """Those that count against the server."""
    measured_s: float
    is_open_loop: bool = True
    lengthen: str = ""
    """The advice where it has too few samples."""


class Ruling(NamedTuple):
    objective: Objective
    measured: float
    judgement: Judgement

    def result(self) -> ObjectiveResult:
        return ObjectiveResult(
            objective=self.objective.text,
            kind=self.objective.kind,
            percentile=self.objective.percentile,
            bound=self.objective.bound,
            measured=self.measured,
            verdict=self.judgement.verdict,
            reason=self.judgement.reason,
            limit=limit_of(self.judgement),
        )


def judge_objective(objective: Objective, stretch: Stretch) -> Ruling:
    judge = {"errors": _errors, "events": _event_rate}.get(objective.kind, _times)
    measured, judgement = judge(objective, stretch)
    nothing = doubted("few-samples", "no request was sent in the measured time")
    return Ruling(objective, measured, judgement if stretch.totals.requests else nothing)


def worst_stage(rulings: Sequence[Ruling]) -> Ruling:
    """One objective where it fared worst, since a calm stage would dilute a spike's misses."""
    verdict = Verdict.worst(ruling.judgement.verdict for ruling in rulings)
    alike = [(n, r) for n, r in enumerate(rulings, 1) if r.judgement.verdict == verdict]
    worst_of = min if rulings[0].objective.kind == "events" else max
    number, ruling = worst_of(alike, key=lambda pair: pair[1].measured)
    where = f"in stage {number}" + (f", the worst of {len(alike)}" if len(alike) > 1 else "")
    return ruling._replace(judgement=Judgement(verdict, ruling.judgement.reason.within(where)))


def _errors(objective: Objective, stretch: Stretch) -> tuple[float, Judgement]:
    errors, count = stretch.errors, stretch.totals.requests
    measured = errors / max(count, 1)
    seen = f"errors were {measured:.3%} ({errors:,} of {count:,})"
    if not objective.met_by(measured):
        return measured, _missed(objective, seen)
    return measured, _met(objective, stretch, seen, errors, count, objective.bound)


def _times(objective: Objective, stretch: Stretch) -> tuple[float, Judgement]:
    totals, kind = stretch.totals, objective.kind
    if kind == "latency":
        times, misses = totals.latency, totals.misses[objective]
    else:
        assert totals.streams
        times, misses = totals.streams.histograms[kind], totals.streams.misses[objective]
    [measured], count = times.at([objective.percentile]), times.count
    seen = f"{objective.text.partition('<')[0]} was {milliseconds(measured)}"
    allowed = _allowed(objective, count)
    if misses.counted > allowed and misses.beyond_allowance > allowed:
        return measured, _missed(objective, seen)
    if misses.counted > allowed:
        lag = totals.lag.at([100])[0]
        how = f"sends were up to {milliseconds(lag)} late" if lag else "replies waited to be read"
        how = "events waited to be read" if totals.streams else how
        return measured, lagged(
            f"{seen}, but {objective.text} would be met without the generator's own lag ({how})"
        )
    if not count:
        lack = "a second event" if kind == "gap" else "an event"
        sentence = f"no stream had {lack}, so there is nothing to judge {objective.text} by"
        return measured, doubted("no-events", sentence)
    if misses.counted + misses.hidden > allowed:
        return measured, lagged(
            f"{seen}, but the generator read events late and in bunches, which may hide a miss of "
            f"{objective.text}"
        )
    # A stream that was never sent would have waited for its first event, and not between two.
    may_omit = not stretch.is_open_loop and kind != "gap"
    if may_omit and (omitted := _omitted(objective, misses, count, totals, seen)):
        return measured, omitted
    share = 1 - objective.percentile / 100
    return measured, _met(objective, stretch, seen, misses.counted, count, share)


def _omitted(
    objective: Objective, misses: Misses, count: int, totals: Totals, seen: str
) -> Judgement | None:
    """Counts what waiting callers would have sent at their usual pace (coordinated omission).

    It is no failure, since a few slow rows look the same to a caller as a stall does.
    """
    pace_s = max(totals.latency.at([50])[0] / 1000, 1e-6)
    late = int(misses.past_bound_s / pace_s)
    unsent = max(int(misses.waited_s / pace_s) - misses.counted, late)
    if misses.counted + late <= _allowed(objective, count + unsent):
        return None
    return doubted(
        "coordinated-omission",
        f"{seen}, but callers that waited for slow replies left about {counted(unsent, 'request')} "
        f"unsent, with which {objective.text} would be missed",
        "use --rate, which keeps sending while the server stalls",
    )


def _event_rate(objective: Objective, stretch: Stretch) -> tuple[float, Judgement]:
    totals = stretch.totals
    assert totals.streams
    measured, queue = totals.streams.events_per_s(stretch.measured_s), totals.trend.queue()
    seen = f"{rounded(measured)} events came a second"
    if objective.met_by(measured):
        return measured, passed("met", f"{seen}, which meets {objective.text}")
    if objective.met_by(measured / max(1 - totals.streams.lag_share, 1e-9)):
        sentence = f"{seen}, but {objective.text} may be met without the generator's own lag"
        return measured, lagged(sentence)
    if stretch.is_open_loop and not (totals.errors or (queue and queue.state == "growing")):
        return measured, doubted(
            "low-load",
            f"{seen}, but the server did not fall behind, so the load may have asked for too few "
            f"to meet {objective.text}",
            "raise the rate or --warmup, or use a closed loop",
        )
    return measured, _missed(objective, seen)


def _allowed(objective: Objective, count: int) -> int:
    return max(count - rank(objective.percentile, count), 0)


def _missed(objective: Objective, seen: str) -> Judgement:
    return failed("missed", f"{seen}, which misses {objective.text}")


def _met(
    objective: Objective, stretch: Stretch, seen: str, bad: int, count: int, share: float
) -> Judgement:
    """A pass, if `bad` of `count` support the claim that the true share is under `share`."""
    if not share or supports(bad, count, share):
        return passed("met", f"{seen}, which meets {objective.text}")
    unit = {"first_event": "first event", "gap": "gap"}.get(objective.kind, "request")
    return doubted(
        "few-samples",
        f"{seen}, but {counted(count, unit)} with {bad:,} over the bound cannot support "
        f"{objective.text}, which takes at least {samples_needed(bad, share):,}",
        stretch.lengthen,
    )
