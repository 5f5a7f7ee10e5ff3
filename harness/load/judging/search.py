"""The verdict of a capacity search, from those of its steps."""

from collections.abc import Sequence
from dataclasses import dataclass

from harness._util.text import counted
from harness.errors import HarnessError, ServerFailed
from harness.load.capacity.search import RateSearch
from harness.load.judging.findings import codes_of, doubted, passed
from harness.reasons import Reason
from harness.results.base import Judgement, Verdict
from harness.results.capacity import Limit, Search
from harness.results.load import LoadReport

_OF_OVERLOAD = {"missed", "errors", "silence", "growing-queue"}
"""The codes of the failures that a lower rate may mend."""
_LIMITS: dict[str, Limit] = {
    "server-limit": "server",
    "generator-limit": "generator",
    "rate-cap": "rate cap",
    "time-cap": "time cap",
}


@dataclass(frozen=True)
class SearchEvidence:
    steps: Sequence[LoadReport]
    rates: RateSearch
    error: HarnessError | None = None
    """What ended it between two steps."""
    interrupted: bool = False
    out_of_time: tuple[float, float] | None = None
    """How long the next step would have taken, and the time cap."""
    may_hold_less: bool = True
    """Whether the server still answers, or did and may only be clearing a backlog."""
    unit: str = "requests a second"
    """What `rates` counts."""

    def last_at(self, rate: float) -> LoadReport | None:
        return next((step for step in reversed(self.steps) if step.settings.pace == rate), None)


def ends_the_search(step: LoadReport) -> bool:
    """Whether something is amiss that no other rate and no longer step would mend."""
    if step.verdict == Verdict.INCONCLUSIVE and step.limit is None:
        return True
    is_wrong = step.verdict == Verdict.FAIL and codes_of(step.reason) - _OF_OVERLOAD
    return bool(is_wrong or step.verdict == Verdict.ERROR or step.generator.lost_workers)


def judge_search(evidence: SearchEvidence) -> Judgement:
    verdict, reason = _judge(evidence)
    at_best = evidence.last_at(evidence.rates.best)
    if at_best and (pool := at_best.pool) and pool.repeated and not pool.cache:
        distinct = counted(pool.distinct, "distinct request")
        sentence = f"a cache cannot be ruled out with only {distinct}"
        reason = Reason.joined([reason, Reason("cache", sentence, advice="add rows to the data")])
    return Judgement(verdict, reason)


def search_limit(judgement: Judgement) -> Limit | None:
    """What kept the search from going higher."""
    return _LIMITS.get(judgement.reason.code)


def judge_searches(searches: Sequence[Search], cut_short: BaseException | None) -> Judgement:
    """`cut_short` is what kept a further search from beginning."""
    if len(searches) > 1 and not cut_short and all(s.verdict == Verdict.PASS for s in searches):
        return passed("confirmed", f"all {len(searches)} capacities were confirmed by a second run")
    found = [
        Judgement(search.verdict, search.reason.within(search.label if searches[1:] else ""))
        for search in searches
    ]
    if isinstance(cut_short, HarnessError):
        reason = cut_short.reason.within("the next search could not begin")
        found.append(Judgement(Verdict.ERROR, reason))
    elif cut_short:
        found.append(doubted("stopped", "the run was stopped between two searches"))
    return Judgement.worst(
        found or [Judgement(Verdict.ERROR, Reason("no-target", "there was no target"))]
    )


def _judge(evidence: SearchEvidence) -> tuple[Verdict, Reason]:
    rates, steps = evidence.rates, evidence.steps
    if error := evidence.error:
        return Verdict.FAIL if isinstance(error, ServerFailed) else Verdict.ERROR, error.reason
    if steps and ends_the_search(last := steps[-1]):
        return last.verdict, last.reason.within(f"at {last.settings.pace:,g} {evidence.unit}")
    best, missed = rates.best, evidence.last_at(rates.ceiling)
    held = f"{best:,g} {evidence.unit}" if best else "no rate tried"
    held += " met the objectives" + (" twice" if rates.confirmed else "")
    if evidence.interrupted:
        so_far = f"; so far, {held}" if best else " before a rate had held"
        return Verdict.INCONCLUSIVE, Reason("stopped", f"the search was stopped{so_far}")
    above = missed.reason.within(f"at {rates.ceiling:,g}") if missed else None
    has_failed = bool(missed and missed.verdict == Verdict.FAIL)

    def because(code: str, sentence: str, advice: str = "") -> Reason:
        return Reason.joined([Reason(code, sentence, advice=advice), above])

    if not best and has_failed and not (evidence.out_of_time and evidence.may_hold_less):
        return Verdict.FAIL, because("server-limit", held)
    if evidence.out_of_time:
        needed_s, cap_s = evidence.out_of_time
        lack = f"the next step takes {needed_s:,.0f} s, more than is left of {cap_s:,.0f} s"
        late = Reason("time-cap", lack, advice="raise --max-time")
        return Verdict.INCONCLUSIVE, Reason.joined([late, because("so-far", held)])
    if missed is None:
        return Verdict.PASS, because("rate-cap", f"{held}, and --max-rate allows no more")
    if missed.limit == "generator":
        return Verdict.INCONCLUSIVE, because("generator-limit", f"the server may hold more: {held}")
    if not best:
        return Verdict.INCONCLUSIVE, because("unclear", held)
    # At the very edge a step may stay inconclusive, so the one after it may set the limit.
    near = best * (1 + rates.precision) ** 2
    if has_failed or any(s.verdict == Verdict.FAIL and s.settings.pace <= near for s in steps):
        return Verdict.PASS, because("server-limit", held)
    return Verdict.INCONCLUSIVE, because(
        "unclear", f"{held}, but the limit is unclear", "raise --step"
    )
