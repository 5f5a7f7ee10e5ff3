"""The highest rate that meets the objectives."""

import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from harness.clients import Client
from harness.errors import CallError, HarnessError, Refused, ServerFailed, TimedOut
from harness.load.capacity.pacing import Bounds, Pacing
from harness.load.capacity.search import RateSearch
from harness.load.checking.recheck import PATIENCE_S
from harness.load.figures.trend import STEADY
from harness.load.judging.evidence import Step
from harness.load.judging.findings import codes_of
from harness.load.judging.search import (
    SearchEvidence,
    ends_the_search,
    judge_search,
    judge_searches,
    search_limit,
)
from harness.load.judging.verdict import load_report
from harness.load.launcher import Fleet, Launcher
from harness.load.measurement import Measurement
from harness.load.plan import FASTEST_REPLAY, Plan, bad_option
from harness.load.pool.workload import Workload, build_workload, client_for, fails_alone
from harness.load.run import Watch, measure
from harness.results.base import Verdict
from harness.results.capacity import CapacityReport, CapacitySettings, Search
from harness.results.load import LoadReport
from harness.target import Target

_STRETCHES = (1, 3, 9)
"""A step that cannot be judged is run again, this many times as long."""


def find_capacity(
    targets: Iterable[Target],
    plan: Plan,
    bounds: Bounds | None = None,
    *,
    batches: Sequence[int] = (),
    fleet: Fleet | None = None,
    watch: Watch | None = None,
) -> CapacityReport:
    """One search for each target and batch size. It sets the plan's rate and duration itself.

    If the plan has a `replay`, the search is for the highest speed instead.
    """
    bounds = bounds or Bounds()
    if not plan.objectives:
        raise bad_option(
            "capacity needs an objective that each rate must meet, such as --slo 'p99<50ms'"
        )
    if floors := [o.text for o in plan.parsed_objectives() if o.kind == "events"]:
        raise bad_option(
            f"capacity cannot search for {floors[0]}, since a lower rate brings fewer events; "
            "bound a time instead, such as gap.p99<50ms"
        )
    rate = None if plan.replay else bounds.max_rate
    plans = [replace(plan, rate=rate, batch=batch) for batch in batches or [plan.batch]]
    searches: list[Search] = []
    steps: list[LoadReport] = []
    cut_short: BaseException | None = None
    try:
        with Launcher(fleet or Fleet()) as launcher:
            for searcher in _searchers(targets, plans, bounds):
                searcher.run(launcher, watch)
                searches.append(searcher.result(first_step=len(steps)))
                steps += searcher.steps
                if searcher.interrupted or (steps and steps[-1].generator.lost_workers):
                    break
    except (KeyboardInterrupt, HarnessError) as error:
        if not searches:  # earlier searches still get their report
            raise
        cut_short = error
    verdict, reason = judge_searches(searches, cut_short)
    rates = [search.capacity_rps for search in searches]
    return CapacityReport(
        verdict=verdict,
        reason=reason,
        settings=CapacitySettings(objectives=list(plan.objectives), seed=plan.seed, **vars(bounds)),
        capacity_rps=None if None in rates else min((rate or 0 for rate in rates), default=None),
        searches=searches,
        steps=steps,
    )


def _searchers(
    targets: Iterable[Target], plans: list[Plan], bounds: Bounds
) -> Iterator["_Searcher"]:
    for target in targets:
        for plan in plans:
            with client_for(target, plan) as client:
                yield _Searcher(client, plan, bounds)


def _show(watch: Watch | None, measurement: Measurement, *_: object) -> None:
    if watch:
        watch(measurement.plan, measurement.totals)


def _missed_nothing(step: LoadReport) -> bool:
    """Whether the step passed, or might have with more samples."""
    is_missed = any(objective.verdict == Verdict.FAIL for objective in step.objectives)
    return step.verdict == Verdict.PASS or (step.limit == "samples" and not is_missed)


class _Searcher:
    def __init__(self, client: Client, plan: Plan, bounds: Bounds) -> None:
        self._client, self._plan, self._pacing = client, plan, Pacing(plan, bounds)
        self._rates = RateSearch(self._pacing.start_rate, bounds.max_rate, bounds.precision)
        self._failure: CallError | None = None
        """Of the latest request that was sent on its own."""
        self.steps: list[LoadReport] = []
        self.interrupted = False
        self._out_of_time: tuple[float, float] | None = None
        self._error: HarnessError | None = None

    def run(self, launcher: Launcher, watch: Watch | None) -> None:
        try:
            self._search(launcher, watch)
        except KeyboardInterrupt:
            self.interrupted = True
        except HarnessError as error:  # the searches before this one are still worth a report
            self._error = error

    def _search(self, launcher: Launcher, watch: Watch | None) -> None:
        pacing, rates, began = self._pacing, self._rates, time.monotonic()
        whole = replace(self._plan, duration_s=None)
        if whole.replay:  # At this speed, the pool is the longest window that its memory holds.
            whole = replace(whole, replay=FASTEST_REPLAY, warmup_s=0)
        workload, origin = build_workload(self._client, whole)
        pacing.single_s = self._time_one_request(workload, self._plan.timeout_s)
        if self._failure and origin.contact and origin.contact.server_fault:
            raise ServerFailed(fails_alone(self._client, self._failure))  # so would any rate
        rates.start, rates.floor, rates.cap = pacing.limits(origin.timeline)
        tries = 0
        while (rate := rates.next_rate()) is not None:
            confirming = rate == rates.best
            plan, timetable = pacing.step(rate, _STRETCHES[tries], origin.timeline, confirming)
            paced, end = timetable or plan, began + pacing.max_time_s
            if time.monotonic() + (needed_s := paced.warmup_s + (paced.duration_s or 0)) > end:
                self._out_of_time = needed_s, pacing.max_time_s
                return
            step = Step(pacing.measured_latency_s, is_confirming=confirming)
            measurement = Measurement(self._client, plan, workload, origin, step, timetable)
            interrupted = measure(launcher, [measurement], partial(_show, watch, measurement))
            # Only the confirming run must verify enough replies, which can take minutes.
            patience_s = min(end - time.monotonic(), PATIENCE_S) if confirming else 0
            evidence = measurement.evidence(interrupted=interrupted, patience_s=patience_s)
            self.steps.append(report := load_report(evidence))
            self.interrupted = report.interrupted
            if self.interrupted or ends_the_search(report):
                return
            tries = self._conclude(report, rate, tries, confirming=confirming)
            if not _missed_nothing(report):  # an answer shows that the queue has cleared
                left_s = began + pacing.max_time_s - time.monotonic()
                self._time_one_request(workload, max(1.0, 2 * pacing.latency_s, left_s))

    def _conclude(self, step: LoadReport, rate: float, tries: int, *, confirming: bool) -> int:
        """Notes whether the rate held. If it must run again, returns the index of its stretch."""
        held = step.verdict == Verdict.PASS
        if _missed_nothing(step):
            self._pacing.learn(step)
            if "short-step" in codes_of(step.reason):
                return tries
            # The search may move on without proof, because the confirming run must bring it.
            is_calm = step.queue and step.queue.state != "rising" and step.queue.growth < STEADY
            has_bursts = step.replay and not step.queue
            held = held or bool((is_calm or has_bursts) and not confirming)
        is_unsettled = step.limit == "samples" and (not step.queue or step.queue.state != "steady")
        most_tries = len(_STRETCHES) if is_unsettled else 2
        if step.verdict == Verdict.INCONCLUSIVE and not held and tries + 1 < most_tries:
            return tries + 1
        self._rates.note(rate, held)
        return 0

    def _time_one_request(self, workload: Workload, timeout_s: float | None) -> float:
        """0 if it fails. It takes the last request, which is the least likely to be cached."""
        began = time.monotonic()
        try:
            self._client.codec.read(
                self._client.send(workload.requests[-1], timeout_s),
                workload.sizes[len(workload.requests) - 1],
            )
        except CallError as error:
            self._failure = error
            return 0.0
        self._failure = None
        return time.monotonic() - began

    def result(self, first_step: int) -> Search:
        best, target, endpoint = self._rates.best, self._client.target, self._client.endpoint
        # A server that answered before and is busy now may only be clearing a backlog.
        is_busy = isinstance(self._failure, TimedOut | Refused)
        may_hold_less = not self._failure or (is_busy and any(s.verified for s in self.steps))
        evidence = SearchEvidence(
            self.steps,
            self._rates,
            self._error,
            self.interrupted,
            self._out_of_time,
            may_hold_less,
            "times the logged traffic" if self._plan.replay else "requests a second",
        )
        verdict, reason = judgement = judge_search(evidence)
        at_best = evidence.last_at(best)
        capacity = best if best or verdict == Verdict.FAIL else None
        return Search(
            target=target.name,
            server=target.server,
            protocol=endpoint.protocol,
            endpoint=endpoint.name,
            batch=self._plan.batch,
            verdict=verdict,
            reason=reason,
            capacity_rps=at_best.settings.rate if at_best else capacity,
            replay=bool(self._plan.replay),
            capacity_speed=capacity if self._plan.replay else None,
            confirmed=self._rates.confirmed,
            limit=search_limit(judgement),
            latency_ms=at_best and at_best.latency_ms,
            server_usage=at_best and at_best.server_usage,
            steps=list(range(first_step, first_step + len(self.steps))),
        )
