"""The highest rate that meets the objectives."""

import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from harness._util.text import counted
from harness.clients import Client
from harness.errors import CallError, HarnessError, Refused, ServerFailed, TimedOut
from harness.load.capacity.pacing import Bounds, Pacing
from harness.load.capacity.search import RateSearch
from harness.load.figures.trend import STEADY
from harness.load.judging.verdict import falling_behind
from harness.load.launcher import Fleet, Launcher
from harness.load.measurement import Watch, measure
from harness.load.plan import Plan
from harness.load.pool.workload import Workload, build_workload, client_for
from harness.results.base import Verdict
from harness.results.capacity import CapacityReport, CapacitySettings, Limit, Search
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
    """One search for each target and batch size. It sets the plan's rate and duration itself."""
    bounds = bounds or Bounds()
    if not plan.objectives:
        raise HarnessError(
            "capacity needs an objective that each rate must meet, such as --slo 'p99<50ms'"
        )
    if floors := [o.text for o in plan.parsed_objectives() if o.kind == "events"]:
        raise HarnessError(
            f"capacity cannot search for {floors[0]}, since a lower rate brings fewer events; "
            "bound a time instead, such as gap.p99<50ms"
        )
    plans = [replace(plan, rate=bounds.max_rate, batch=batch) for batch in batches or [plan.batch]]
    searches: list[Search] = []
    steps: list[LoadReport] = []
    cut_short: dict[Verdict, str] = {}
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
        cut_short = {Verdict.INCONCLUSIVE: "the run was stopped between two searches"}
        if isinstance(error, HarnessError):
            cut_short = {Verdict.ERROR: f"the next search could not begin: {error}"}
    verdict = Verdict.worst([*(search.verdict for search in searches), *cut_short])
    deciding = [search for search in searches if search.verdict == verdict]
    labelled = [s.reason if len(searches) == 1 else f"{s.label}: {s.reason}" for s in deciding]
    if len(searches) > 1 and verdict == Verdict.PASS:
        labelled = [f"all {len(searches)} capacities were confirmed by a second run"]
    labelled += cut_short.values()
    rates = [search.capacity_rps for search in searches]
    return CapacityReport(
        verdict=verdict,
        reason="; ".join(labelled) or "there was no target",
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


def _require_steady_state(step: LoadReport) -> None:
    """A rate holds only if it could go on for ever, whatever the objectives allow."""
    queue, has_failed = step.queue, step.verdict == Verdict.FAIL
    if step.verdict == Verdict.ERROR or step.wrong or step.wrong_in_warmup:
        return
    if not has_failed and (chance := _decided_by_chance(step)):
        step.verdict, step.limit, step.reason = Verdict.INCONCLUSIVE, "samples", chance
    elif behind := falling_behind(step):
        step.reason = f"{step.reason}; {behind}" if has_failed else behind
        step.verdict, step.limit = Verdict.FAIL, None
    elif queue and queue.state == "draining" and has_failed and not step.errors:
        step.reason += ", but latency was still falling, so raise --warmup"
        step.verdict, step.limit = Verdict.INCONCLUSIVE, "samples"
    elif step.verdict == Verdict.PASS and (not queue or queue.state == "unclear"):
        step.reason = "latency varied too much to tell whether the queue grows"
        step.verdict, step.limit = Verdict.INCONCLUSIVE, "samples"


def _decided_by_chance(step: LoadReport) -> str | None:
    """Says so if Poisson arrivals strayed far enough from the step's rate to explain its result."""
    rate, offered = step.settings.rate or 0, step.requests / (step.measured_s or 1)
    least_growth = step.queue.growth - step.queue.margin if step.queue else 0
    had_too_many = falling_behind(step) and offered > rate * (1 + least_growth)
    had_too_few = step.verdict == Verdict.PASS and offered < rate * (1 - STEADY)
    if step.settings.arrivals == "poisson" and (had_too_many or had_too_few):
        return f"by chance, the Poisson arrivals came at {offered / rate:.0%} of the step's rate"
    return None


def _missed_nothing(step: LoadReport) -> bool:
    """Whether the step passed, or might have with more samples."""
    is_missed = any(objective.verdict == Verdict.FAIL for objective in step.objectives)
    return step.verdict == Verdict.PASS or (step.limit == "samples" and not is_missed)


def _ends_the_search(step: LoadReport) -> bool:
    """Whether something is amiss that no other rate and no longer step would mend."""
    if step.verdict == Verdict.INCONCLUSIVE and step.limit not in ("samples", "generator"):
        return True
    is_wrong = step.wrong or step.wrong_in_warmup
    return bool(is_wrong or step.verdict == Verdict.ERROR or step.generator.lost_workers)


class _Searcher:
    def __init__(self, client: Client, plan: Plan, bounds: Bounds) -> None:
        self._client, self._plan, self._pacing = client, plan, Pacing(plan, bounds)
        self._rates = RateSearch(self._pacing.start_rate, bounds.max_rate, bounds.precision)
        self._failure: CallError | None = None
        """Of the latest request that was sent on its own."""
        self.steps: list[LoadReport] = []
        self.interrupted = False
        self._out_of_time = ""
        self._ended_by: tuple[Verdict, str] | None = None

    def run(self, launcher: Launcher, watch: Watch | None) -> None:
        try:
            self._search(launcher, watch)
        except KeyboardInterrupt:
            self.interrupted = True
        except HarnessError as error:  # the searches before this one are still worth a report
            verdict = Verdict.FAIL if isinstance(error, ServerFailed) else Verdict.ERROR
            self._ended_by = verdict, str(error)

    def _search(self, launcher: Launcher, watch: Watch | None) -> None:
        pacing, rates, began = self._pacing, self._rates, time.monotonic()
        workload, origin = build_workload(self._client, replace(self._plan, duration_s=None))
        pacing.single_s = self._time_one_request(workload, self._plan.timeout_s)
        rates.start, rates.floor = pacing.start_rate, pacing.floor_rate
        tries = 0
        while (rate := rates.next_rate()) is not None:
            confirming = rate == rates.best
            duration_s = round(
                pacing.duration_s(rate, confirming=confirming) * _STRETCHES[tries], 2
            )
            if time.monotonic() + pacing.warmup_s + duration_s > began + pacing.max_time_s:
                self._out_of_time = (
                    f"the next step takes {pacing.warmup_s + duration_s:,.0f} s, more than is left "
                    f"of {pacing.max_time_s:,.0f} s, so raise --max-time"
                )
                return
            plan = replace(self._plan, rate=rate, warmup_s=pacing.warmup_s, duration_s=duration_s)
            works = any(earlier.verified for earlier in self.steps)
            step = measure(
                launcher, self._client, plan, workload, origin, watch, client_works=works
            )
            _require_steady_state(step)
            self.steps.append(step)
            self.interrupted = step.interrupted
            if _ends_the_search(step):
                self._ended_by = step.verdict, f"at {rate:,g} requests a second, {step.reason}"
            if self._ended_by or self.interrupted:
                return
            tries = self._conclude(step, rate, tries, confirming=confirming)
            if not _missed_nothing(step):  # an answer shows that the server has cleared its queue
                left_s = began + pacing.max_time_s - time.monotonic()
                self._time_one_request(workload, max(1.0, 2 * pacing.latency_s, left_s))

    def _conclude(self, step: LoadReport, rate: float, tries: int, *, confirming: bool) -> int:
        """Notes whether the rate held. If it must run again, returns the index of its stretch."""
        held = step.verdict == Verdict.PASS
        if _missed_nothing(step):
            self._pacing.learn(step)
            if self._pacing.was_too_short(step):
                step.verdict, step.limit = Verdict.INCONCLUSIVE, "samples"
                step.reason = "the step was too short for so slow a model to reach a steady state"
                return tries
            # The search may move on without proof, because the confirming run must bring it.
            held = held or (not confirming and bool(step.queue and step.queue.growth < STEADY))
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
                self._client.send(workload.requests[-1], timeout_s), workload.batch
            )
        except CallError as error:
            self._failure = error
            return 0.0
        self._failure = None
        return time.monotonic() - began

    def _may_hold_less(self) -> bool:
        """Whether the server still answers, or did and may only be clearing a backlog."""
        is_busy = isinstance(self._failure, TimedOut | Refused)
        return not self._failure or (is_busy and any(step.verified for step in self.steps))

    def result(self, first_step: int) -> Search:
        best, target, endpoint = self._rates.best, self._client.target, self._client.endpoint
        at_best = self._last_at(best)
        verdict, limit, reason = self._judge()
        if at_best and (pool := at_best.pool) and pool.repeated and not pool.cache:
            distinct = counted(pool.distinct, "distinct request")
            reason += f"; a cache cannot be ruled out with only {distinct}, so add rows to the data"
        return Search(
            target=target.name,
            server=target.server,
            protocol=endpoint.protocol,
            endpoint=endpoint.name,
            batch=self._plan.batch,
            verdict=verdict,
            reason=reason,
            capacity_rps=best if best or verdict == Verdict.FAIL else None,
            confirmed=self._rates.confirmed,
            limit=limit,
            latency_ms=at_best and at_best.latency_ms,
            server_usage=at_best and at_best.server_usage,
            steps=list(range(first_step, first_step + len(self.steps))),
        )

    def _last_at(self, rate: float) -> LoadReport | None:
        return next((step for step in reversed(self.steps) if step.settings.rate == rate), None)

    def _fails_just_above(self, rate: float) -> bool:
        """At the very edge a step may stay inconclusive, so the one after it may set the limit."""
        near = rate * (1 + self._rates.precision) ** 2
        return any(s.verdict == Verdict.FAIL and (s.settings.rate or 0) <= near for s in self.steps)

    def _judge(self) -> tuple[Verdict, Limit | None, str]:
        if self._ended_by:
            return self._ended_by[0], None, self._ended_by[1]
        best, ceiling = self._rates.best, self._rates.ceiling
        held = f"{best:,g} requests a second" if best else "no rate tried"
        held += " met the objectives" + (" twice" if self._rates.confirmed else "")
        if self.interrupted and not best:
            return Verdict.INCONCLUSIVE, None, "the search was stopped before a rate had held"
        if self.interrupted:
            return Verdict.INCONCLUSIVE, None, f"the search was stopped; so far, {held}"
        if missed := self._last_at(ceiling):
            held += f"; at {ceiling:,g}, {missed.reason}"
        is_cut_short = self._out_of_time and self._may_hold_less()
        if not best and missed and missed.verdict == Verdict.FAIL and not is_cut_short:
            return Verdict.FAIL, "server", held
        if self._out_of_time:
            return Verdict.INCONCLUSIVE, "time cap", f"{self._out_of_time}; {held}"
        if missed is None:
            return Verdict.PASS, "rate cap", f"{held}, and --max-rate allows no more"
        if missed.limit == "generator":
            return Verdict.INCONCLUSIVE, "generator", f"the server may hold more: {held}"
        if best and not (missed.verdict == Verdict.FAIL or self._fails_just_above(best)):
            return Verdict.INCONCLUSIVE, None, f"the limit is unclear, so raise --step; {held}"
        return (Verdict.PASS, "server", held) if best else (Verdict.INCONCLUSIVE, None, held)
