"""The highest rate that meets the objectives."""

import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from harness.clients import Client, connect
from harness.errors import CallError, HarnessError, ServerFailed
from harness.load.launcher import Fleet, Launcher
from harness.load.measurement import Watch, measure
from harness.load.plan import LONGEST_S, MOST_RATE, Plan, require_within
from harness.load.search import LOWEST_RATE, RateSearch
from harness.load.verdict import falling_behind, samples_needed
from harness.load.workload import build_workload
from harness.results.base import Verdict
from harness.results.capacity import CapacityReport, CapacitySettings, Limit, Search
from harness.results.load import LoadReport
from harness.target import Target

_LONGER = 3
_SCOUTING_SHARE = 0.05  # of the time cap


@dataclass(frozen=True, kw_only=True)
class Bounds:
    """The limits of each search."""

    start_rate: float = 50.0
    max_rate: float = 10_000.0
    max_time_s: float = 300.0
    step_s: float = 5.0
    """The shortest step. One lasts longer where the objectives need more samples."""
    precision: float = 0.1
    """Stop once the rate that met them and the rate that missed are this close."""

    def __post_init__(self) -> None:
        require_within("--start-rate", self.start_rate, LOWEST_RATE, MOST_RATE)
        require_within("--max-rate", self.max_rate, LOWEST_RATE, MOST_RATE)
        require_within("--max-time", self.max_time_s, 1, LONGEST_S, " s")
        require_within("--step", self.step_s, 0.1, self.max_time_s, " s")
        require_within("--precision", self.precision * 100, 1, 100, "%")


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
        raise HarnessError("capacity needs an objective to hold to, such as --slo 'p99<50ms'")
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
    return CapacityReport(
        verdict=verdict,
        reason="; ".join(labelled) or "there was no target",
        settings=CapacitySettings(objectives=list(plan.objectives), seed=plan.seed, **vars(bounds)),
        capacity_rps=min((search.capacity_rps for search in searches), default=0),
        searches=searches,
        steps=steps,
    )


def _searchers(
    targets: Iterable[Target], plans: list[Plan], bounds: Bounds
) -> Iterator["_Searcher"]:
    for target in targets:
        for plan in plans:
            with connect(target, plan.protocol) as client:
                yield _Searcher(client, plan, bounds)


def _lacks_only_samples(step: LoadReport) -> bool:
    limits = {step.limit, *(objective.limit for objective in step.objectives)}
    return step.verdict == Verdict.INCONCLUSIVE and "generator" not in limits


class _Searcher:
    def __init__(self, client: Client, plan: Plan, bounds: Bounds) -> None:
        self._client, self._plan, self._bounds = client, plan, bounds
        objectives = plan.parsed_objectives()
        shares = [o.bound if o.kind == "errors" else 1 - o.percentile / 100 for o in objectives]
        # Enough that one stray request does not leave a step inconclusive.
        self._samples = max((samples_needed(1, share) for share in shares if share), default=1)
        self._rates = RateSearch(bounds.start_rate, bounds.max_rate, bounds.precision)
        self.steps: list[LoadReport] = []
        self.interrupted = self._out_of_time = False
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
        deadline = time.monotonic() + self._bounds.max_time_s
        workload, origin = build_workload(self._client, self._plan)
        stretch = 1
        while (rate := self._rates.next_rate()) is not None:
            full_s = max(self._bounds.step_s, self._samples / rate)
            # Only the confirming run must have the samples, which can take minutes at a low rate.
            scout_s = max(self._bounds.step_s, self._bounds.max_time_s * _SCOUTING_SHARE)
            is_scouting = rate != self._rates.best and scout_s < full_s
            duration_s = round((scout_s if is_scouting else full_s) * stretch, 2)
            if time.monotonic() + self._plan.warmup_s + duration_s > deadline:
                self._out_of_time = True
                return
            plan = replace(self._plan, rate=rate, duration_s=duration_s)
            works = any(earlier.verified for earlier in self.steps)
            step = measure(
                launcher, self._client, plan, workload, origin, watch, client_works=works
            )
            if step.verdict != Verdict.ERROR and (behind := falling_behind(step)):
                step.reason = step.reason if step.verdict == Verdict.FAIL else behind
                step.verdict, step.limit = Verdict.FAIL, None
            self.steps.append(step)
            self.interrupted = step.interrupted
            is_broken = step.verdict == Verdict.ERROR or step.generator.lost_workers
            cannot_tell = step.telling_rows == 0 and step.verdict == Verdict.INCONCLUSIVE
            if step.wrong or step.wrong_in_warmup or is_broken or cannot_tell:
                self._ended_by = step.verdict, f"at {rate:,g} requests a second, {step.reason}"
            if self._ended_by or self.interrupted:
                return
            # Too few samples, or one hiccup of the generator, says nothing yet about this rate.
            held = step.verdict == Verdict.PASS or (is_scouting and _lacks_only_samples(step))
            is_open = step.verdict == Verdict.INCONCLUSIVE and not held
            stretch = _LONGER if is_open and stretch == 1 else 1
            if stretch == 1:
                self._rates.note(rate, held)
            with suppress(CallError):  # its answer shows that the server has cleared its queue
                self._client.send(workload.requests[0], max(0.1, deadline - time.monotonic()))

    def result(self, first_step: int) -> Search:
        best, target, endpoint = self._rates.best, self._client.target, self._client.endpoint
        at_best = self._last_at(best)
        verdict, limit, reason = self._judge()
        return Search(
            target=target.name,
            server=target.server,
            protocol=endpoint.protocol,
            endpoint=endpoint.name,
            batch=self._plan.batch,
            verdict=verdict,
            reason=reason,
            capacity_rps=best,
            confirmed=self._rates.confirmed,
            limit=limit,
            latency_ms=at_best and at_best.latency_ms,
            server_usage=at_best and at_best.server_usage,
            steps=list(range(first_step, first_step + len(self.steps))),
        )

    def _last_at(self, rate: float) -> LoadReport | None:
        return next((step for step in reversed(self.steps) if step.settings.rate == rate), None)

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
        if not best and missed and missed.verdict == Verdict.FAIL:
            return Verdict.FAIL, "server", held
        if self._out_of_time:
            return Verdict.INCONCLUSIVE, "time cap", f"time ran out, so raise --max-time; {held}"
        if missed is None:
            return Verdict.PASS, "rate cap", f"{held}, and --max-rate allows no more"
        if missed.limit == "generator":
            return Verdict.INCONCLUSIVE, "generator", f"the server may hold more: {held}"
        return (Verdict.PASS, "server", held) if best else (Verdict.INCONCLUSIVE, None, held)
