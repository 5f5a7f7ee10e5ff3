"""One target's part in one run: its job, what the workers report, and the evidence at the end.

`load`, each step of `capacity` and the locustfiles all run and report through this.
"""

import copy
import time
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import numpy as np

from harness.answers.uncompared import not_compared
from harness.asking import replicas
from harness.clients import Client, connect
from harness.data import Dataset
from harness.load.checking.cache_probe import probe_cache
from harness.load.checking.controls import Controls
from harness.load.checking.kept import KeptReplies
from harness.load.checking.other_replicas import SHORTEST_RUN_S, wrong_on_other_replicas
from harness.load.checking.recheck import HURRIED_S, PATIENCE_S, Recheck
from harness.load.checking.review import Review, evidence_of_answered
from harness.load.commands import TimedCommands
from harness.load.figures.connections import ConnectionCounts
from harness.load.figures.stages import StageTotals
from harness.load.figures.summary import feedback_of, generator_of, reply_rate
from harness.load.figures.totals import Totals
from harness.load.figures.traces import TraceLog, trace_header
from harness.load.figures.usage import UsageMeter
from harness.load.judging.evidence import RunEvidence, Step
from harness.load.judging.verdict import judge_run, load_report
from harness.load.messages import MOST_EXAMPLES, SAMPLE, Job, Outcome, WorkerReport, pack_requests
from harness.load.plan import Plan
from harness.load.pool.repeats import Repeats
from harness.load.pool.workload import Provenance, Workload
from harness.load.replay import Timetable
from harness.reasons import Reason
from harness.results.base import Verdict
from harness.results.load import WARM_SHARE, LoadFigures, LoadReport, LoadSettings, Pool, Usage
from harness.rows import Rows


class Measurement:
    def __init__(
        self,
        client: Client,
        plan: Plan,
        workload: Workload,
        origin: Provenance,
        step: Step | None = None,
        timetable: Timetable | None = None,
    ) -> None:
        """A replay without a `timetable` sends the pool's whole window once."""
        if plan.replay and origin.timeline:
            timetable = timetable or origin.timeline.once(plan.replay)
            plan = timetable.as_open_loop(plan)
        self._timetable = timetable
        self._can_probe = bool(timetable and workload.novel(0))
        self.client, self._workload, self._origin, self._step = client, workload, origin, step
        self.plan = plan
        self.totals = Totals(plan.parsed_objectives(), streams=client.streams)
        self._repeats = Repeats(workload.requests, workload.history, is_replay=bool(timetable))
        self._stages = StageTotals(plan, streams=client.streams)
        self._connections = ConnectionCounts()
        self._kept = KeptReplies(client, workload, origin.pool)
        self._traces = None
        if plan.trace_share:
            self._traces = TraceLog(plan.trace_share, trace_header(client.target), workload)
        self._commands: TimedCommands | None = None
        self._meter: UsageMeter | None = None
        self._usage: Usage | None = None

    def job(self, *, feedback: bool = False) -> dict[str, Any]:
        client, sends = self.client, self._timetable.sends if self._timetable else None
        return Job.pack(client.target, client.endpoint, self.plan, self._workload, feedback, sends)

    def rest_of_pool(self) -> Iterator[object]:
        """The requests that the job lacks, to be passed on while the load runs."""
        return map(pack_requests, self._workload.encode_more())

    def add(self, progress: WorkerReport) -> None:
        self.totals.add(progress)
        self._stages.add(progress)
        samples = np.frombuffer(progress.samples, SAMPLE)
        self._repeats.add(samples, samples["outcome"] <= Outcome.WRONG)
        self._connections.add(progress, samples)
        self._kept.add(progress, samples)
        if self._traces:
            self._traces.add(progress, samples)
        self._workload.history.has_right_reply |= Outcome.RIGHT in samples["outcome"]
        if not progress.wall_s:  # it has not begun
            return
        if self.plan.commands and self._commands is None:
            zero = time.monotonic() - progress.clock_s
            self._commands = TimedCommands(self.client, self.plan.commands, zero)
        if self._meter is None and self.client.target.pid and progress.clock_s >= 0:
            self._meter = UsageMeter(self.client.target.pid)
        is_over = progress.final or progress.clock_s > progress.measured_s + 0.01
        if self._meter and self._usage is None and is_over:
            self._usage = self._meter.read()

    def evidence(self, *, interrupted: bool = False, patience_s: float = PATIENCE_S) -> RunEvidence:
        """Makes the requests that follow a run. `patience_s` bounds those that verify replies."""
        totals = self.totals
        faults = [
            Reason("generator-fault", "the load could not go on", worker.fault)
            for worker in totals.workers.values()
            if worker.fault
        ]
        faults += self._commands.finish(wait=not interrupted) if self._commands else []
        timeout_s = HURRIED_S if interrupted else self.plan.timeout_s
        controls = Controls(self.client, self._workload, timeout_s)
        review = self._as_workers_found(interrupted)
        so_far = RunEvidence(
            self._figures(review),
            totals,
            self.plan.parsed_objectives(),
            self._stages.totals,
            controls=controls.run(totals, is_tuned=self.plan.client == "tuned"),
            faults=faults,
            step=self._step,
        )
        is_decided = interrupted or judge_run(so_far).verdict in (Verdict.FAIL, Verdict.ERROR)
        if not (is_decided or self.plan.allow_cache):
            self._look_for_warm_cache(review)
        if self._workload.learns:
            self._ask_again(review, so_far.figures, 0 if is_decided else patience_s)
        elif shown := evidence_of_answered(self._workload, self.client.target.tolerance):
            review.telling_rows = shown.telling
            review.weigh(self._kept, self._origin, shown.doubt())
        if not (is_decided or review.interrupted or review.judgement or review.wrong):
            self._meet_other_replicas(review, so_far.figures, patience_s)
        figures = self._figures(review)
        return replace(so_far, figures=figures, answers=review.judgement, sampled=review.sampled)

    def so_far(self) -> LoadReport:
        """The report of a run under way. It judges nothing, since that takes further requests."""
        figures = self._figures(self._as_workers_found(interrupted=False))
        figures.generator.lost_workers, figures.in_progress = [], True
        figures.verified = 0 if self._workload.learns else figures.verified
        return load_report(RunEvidence(figures, self.totals, stages=self._stages.totals))

    @classmethod
    def never_began(cls, client: Client, plan: Plan, failure: Reason) -> LoadReport:
        """The report of a run whose first request the server failed."""
        encoding, none = plan.encoding or client.endpoint.encodings[0], np.empty(0, np.intp)
        rows = Dataset(client.target.data_named(plan.data).name, Rows({"": none}))
        origin = Provenance(rows, encoding, 0, "expected")
        empty = cls(client, plan, Workload([], [], None, None, none), origin)
        figures = empty._figures(empty._as_workers_found(interrupted=False))
        figures.stages = []
        return load_report(RunEvidence(figures, empty.totals, failures=[failure]))

    def _as_workers_found(self, interrupted: bool) -> Review:
        totals = self.totals
        counts = totals.outcomes[Outcome.RIGHT], totals.wrong, totals.warmup_wrong
        return Review(*counts, list(totals.wrong_examples), interrupted=interrupted)

    def _look_for_warm_cache(self, review: Review) -> None:
        history, [quick_ms] = self._workload.history, self.totals.service.at([100 * WARM_SHARE])
        if history.probed or (self._repeats.repeated and history.cache and history.cache.found):
            return
        try:
            history.probed = probe_cache(self.client, self._workload, quick_ms, self.plan.timeout_s)
        except KeyboardInterrupt:  # The run still gets its report.
            review.interrupted = True

    def _meet_other_replicas(self, review: Review, run: LoadFigures, patience_s: float) -> None:
        """Makes up the connections that the checks and `diff` use, unless the user set a number."""
        lacking = replicas.CONNECTIONS - self._connections.result().used
        is_long = self._step or round(run.measured_s) >= SHORTEST_RUN_S
        if lacking > 0 and is_long and run.checked_against != "form" and not self.plan.connections:
            budget_s = min(patience_s, replicas.BUDGET_S)
            try:
                review.judgement = wrong_on_other_replicas(
                    self.client, self._workload, self._kept, lacking, budget_s
                )
            except KeyboardInterrupt:  # The run still gets its report.
                review.interrupted = True

    def _ask_again(self, review: Review, figures: LoadFigures, patience_s: float) -> None:
        with ExitStack() as stack:
            client = copy.copy(self.client)  # An asker makes its client retry, and ours must not.
            if review.interrupted:
                hurried = client.target.model_copy(update={"timeout": HURRIED_S})
                client = stack.enter_context(connect(hurried, client.endpoint))
            recheck = Recheck(client, self._workload, self._origin, self._kept)
            recheck.settle(review, figures, patience_s)

    def _figures(self, review: Review) -> LoadFigures:
        totals, target, endpoint = self.totals, self.client.target, self.client.endpoint
        seconds, any_wrong = totals.seconds(), bool(review.wrong or review.wrong_in_warmup)
        is_steady = self._timetable.is_steady if self._timetable else not self.plan.stages
        queue = totals.trend.queue() if self.plan.rate is not None and is_steady else None
        first_s = self._origin.contact and self._origin.contact.seconds
        if self._commands:
            for second in seconds:
                second.ready = self._commands.ready.get(second.second)
                second.unready_s = self._commands.unready_s.get(second.second)
        return LoadFigures(
            target=target.name,
            server=target.server,
            protocol=endpoint.protocol,
            endpoint=endpoint.name,
            adapter=endpoint.adapter,
            uncompared=not_compared(self.client.uncompared),
            data_notes=list(self._origin.pool.notes),
            settings=self._settings(),
            checked_against=self._origin.checked_against,
            rows_may_differ=target.tolerance.has_allowance,
            telling_rows=review.telling_rows,
            requests=totals.requests,
            errors=totals.errors,
            verified=review.verified,
            wrong=review.wrong,
            wrong_in_warmup=review.wrong_in_warmup,
            errors_in_warmup=totals.warmup_errors,
            unfinished=totals.outcomes[Outcome.UNFINISHED],
            measured_s=totals.measured_s,
            achieved_rps=reply_rate(self.plan, totals, queue),
            queue=queue,
            latency_ms=totals.latency.percentiles(totals.percentiles),
            service_ms=totals.service.percentiles(totals.percentiles),
            first_request_ms=round(1000 * first_s, 3) if first_s else None,
            curve=totals.latency.curve(),
            histogram=totals.latency.encoded(),
            seconds=seconds,
            fault_seconds=totals.fault_seconds(),
            stages=self._stages.results(),
            wrong_examples=list(map(self._origin.described, review.examples[:MOST_EXAMPLES])),
            error_kinds=sorted(totals.error_kinds.values(), key=lambda kind: -kind.count),
            generator=generator_of(totals),
            pool=Pool(
                requests=self._workload.count,
                is_full=self._origin.is_full,
                distinct=self._repeats.distinct,
                repeated=self._repeats.repeated,
                cache=self._repeats.cache(can_probe=self._can_probe),
                warm=self._repeats.warm(),
                asked_again=review.asked_again,
            ),
            connections=self._connections.result(),
            server_usage=self._usage,
            commands=self._commands.runs if self._commands else [],
            feedback=feedback_of(totals),
            streams=totals.streams.figures(totals.measured_s) if totals.streams else None,
            traces=self._traces and self._traces.result(review.overturned, any_wrong=any_wrong),
            replay=self._timetable.figures if self._timetable else None,
            interrupted=review.interrupted,
        )

    def _settings(self) -> LoadSettings:
        plan, origin = self.plan, self._origin
        return LoadSettings(
            loop="open" if plan.rate or plan.replay else "closed",
            rate=plan.rate,
            concurrency=plan.concurrency,
            arrivals=plan.arrivals,
            duration_s=plan.duration_s,
            warmup_s=plan.warmup_s,
            timeout_s=plan.timeout_s or self.client.target.timeout,
            batch=plan.batch,
            client=plan.client,
            encoding=origin.encoding,
            data=origin.pool.name,
            rows=origin.rows,
            skipped_rows=origin.skipped_rows,
            seed=plan.seed,
            connections=plan.connections,
            pool_mb=plan.pool_mb,
            allow_cache=plan.allow_cache,
            stream=self.client.streams,
            replay=self._timetable.speed if self._timetable else plan.replay,
        )
