"""One load run: offers the load, and turns the workers' reports into a LoadReport."""

import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import cast

import numpy as np

from harness._util.text import counted
from harness.clients import Client
from harness.load.checking.controls import Controls
from harness.load.checking.recheck import Recheck
from harness.load.commands import TimedCommands
from harness.load.figures.connections import ConnectionCounts
from harness.load.figures.stages import StageTotals, worst_of_each
from harness.load.figures.totals import Totals
from harness.load.figures.traces import TraceLog, trace_header
from harness.load.figures.usage import UsageMeter
from harness.load.judging.verdict import judge_event_rate, judge_objective, judge_run
from harness.load.launcher import Fleet, Launcher
from harness.load.messages import (
    MALFORMED,
    MOST_EXAMPLES,
    PROTOCOL_ERROR,
    SAMPLE,
    Job,
    Outcome,
    WorkerReport,
    pack_requests,
)
from harness.load.plan import Plan
from harness.load.pool.repeats import Repeats
from harness.load.pool.workload import Provenance, Workload
from harness.results.base import Verdict
from harness.results.load import (
    FeedbackCounts,
    Generator,
    LoadReport,
    LoadSettings,
    Pool,
    Queue,
    Usage,
)
from harness.target import Target

Watch = Callable[[Plan, Totals], None]
"""Called a few times a second while a run lasts, on another thread."""
_HURRIED_S = 1.0  # after Ctrl-C, the report does not wait out a whole deadline
_RECHECK_S = 2.0, 10.0  # a third of the measured time, within these bounds


class Measurement:
    def __init__(
        self,
        client: Client,
        plan: Plan,
        workload: Workload,
        origin: Provenance,
        *,
        client_works: bool = False,
    ) -> None:
        """`client_works` says that an earlier run got a right reply through the plan's client."""
        plan = replace(plan, client="stock") if client.streams else plan
        self._client, self._plan, self._workload, self._origin = client, plan, workload, origin
        self._client_works = client_works or plan.client == "stock"
        self.totals = Totals(plan.parsed_objectives(), streams=client.streams)
        self._repeats = Repeats(workload.requests, workload.history)
        self._stages = StageTotals(plan, streams=client.streams)
        self._connections = ConnectionCounts()
        self._recheck = Recheck(client, workload, origin) if workload.learns else None
        self._traces = None
        if plan.trace_share:
            self._traces = TraceLog(plan.trace_share, trace_header(client.target), workload)
        self._commands: TimedCommands | None = None
        self._meter: UsageMeter | None = None
        self._usage: Usage | None = None

    def add(self, progress: WorkerReport) -> None:
        self.totals.add(progress)
        self._stages.add(progress)
        samples = np.frombuffer(progress.samples, SAMPLE)
        self._repeats.add(samples, samples["outcome"] <= Outcome.WRONG)
        self._connections.add(progress, samples)
        if self._recheck:
            self._recheck.add(progress, samples)
        if self._traces:
            self._traces.add(progress, samples)
        if not self._client_works:  # a right reply in the warm-up counts too
            self._client_works = Outcome.RIGHT in samples["outcome"]
        if not progress.wall_s:  # it has not begun
            return
        if self._plan.commands and self._commands is None:
            zero = time.monotonic() - progress.clock_s
            self._commands = TimedCommands(self._client, self._plan.commands, zero)
        if self._meter is None and self._client.target.pid and progress.clock_s >= 0:
            self._meter = UsageMeter(self._client.target.pid)
        is_over = progress.final or progress.clock_s > progress.measured_s + 0.01
        if self._meter and self._usage is None and is_over:
            self._usage = self._meter.read()

    def report(self, *, interrupted: bool = False) -> LoadReport:
        totals, errors = self.totals, self.totals.errors
        faults = [worker.fault for worker in totals.workers.values() if worker.fault]
        if self._commands:
            faults += self._commands.finish(wait=not interrupted)
        timeout_s = _HURRIED_S if interrupted else self._plan.timeout_s
        controls = Controls(self._client, self._workload, timeout_s)
        doubted = self._doubtful_errors()
        if doubted and not controls.stock_client_fails_too(totals.suspects):
            errors -= doubted
            faults.append(
                f"the tuned client met {doubted:,} protocol errors that the stock client does not, "
                "so the fault may be ours; run again with --client stock"
            )
        report = self._measurements(interrupted)
        faults += self._ask_again(report)
        is_open_loop = self._plan.rate is not None
        report.objectives = [
            judge_event_rate(objective, totals, totals.measured_s, is_open_loop=is_open_loop)
            if objective.kind == "events"
            else judge_objective(objective, totals, errors)
            for objective in self._plan.parsed_objectives()
        ]
        if self._plan.stages:
            report.stages = self._stages.results(doubted=totals.errors - errors)
            report.objectives = worst_of_each(report.stages)
        report = judge_run(report, totals, errors, faults)
        if cause := self._our_fault(report, controls):
            # The figures describe our fault, so no objective is met or missed by them.
            report.verdict, report.reason, report.limit = Verdict.ERROR, cause, None
            of_stages = [result for stage in report.stages for result in stage.objectives]
            for result in report.objectives + of_stages:
                result.verdict, result.limit = Verdict.ERROR, None
                result.reason = f"{result.objective} was not judged"
        return report

    @classmethod
    def never_began(cls, client: Client, plan: Plan, reason: str) -> LoadReport:
        """The report of a run whose first request the server failed."""
        encoding = plan.encoding or client.endpoint.encodings[0]
        origin = Provenance(client.target.data_named(plan.data).name, encoding, 0, 0, "expected")
        nothing = Workload([], plan.batch, None, None, np.empty(0, np.intp))
        report = cls(client, plan, nothing, origin)._measurements(interrupted=False)
        return report.model_copy(update={"verdict": Verdict.FAIL, "reason": reason, "stages": []})

    def so_far(self) -> LoadReport:
        """The figures of a run under way. It judges nothing, since that takes further requests."""
        report = self._measurements(interrupted=False)
        report.stages = [s.model_copy(update={"objectives": []}) for s in self._stages.results()]
        report.generator.lost_workers, report.in_progress = [], True
        if self._recheck:
            report.verified = 0
        report.verdict, report.reason = (
            Verdict.INCONCLUSIVE,
            (
                f"the run had not ended when this was saved, after {report.measured_s:,.0f} s with "
                f"{counted(report.errors, 'error')} and {counted(report.wrong, 'wrong answer')}"
            ),
        )
        return report

    def _ask_again(self, report: LoadReport) -> list[str]:
        """Settles which replies were right, where there was no `expected`. Returns any fault."""
        if not self._recheck or not report.pool:
            return []
        hurried, budget_s = report.interrupted, float(np.clip(report.measured_s / 3, *_RECHECK_S))
        budget_s = _HURRIED_S if hurried else budget_s
        found = self._recheck.run(budget_s, report.achieved_rps, hurried=hurried)
        report.pool.asked_again, report.telling_rows = found.requests, found.telling_rows
        report.verified = found.verified
        report.wrong += found.wrong
        report.wrong_in_warmup += found.wrong_in_warmup
        for example in found.examples:
            example.name = self._origin.row_names.get(example.row)
        report.wrong_examples = [*found.examples, *report.wrong_examples][:MOST_EXAMPLES]
        if not found.is_repeatable:
            report.wrong, report.wrong_in_warmup, report.wrong_examples = 0, 0, []
        if self._traces:
            report.traces = self._traces.result(found.overturned, any_wrong=found.is_repeatable)
        return [found.fault] if found.fault else []

    def _our_fault(self, report: LoadReport, controls: Controls) -> str | None:
        """Why the run says nothing about the server, if it does not."""
        totals, failed = self.totals, report.verdict == Verdict.FAIL
        has_wrong_answers = totals.wrong or totals.warmup_wrong
        if not has_wrong_answers and (lost := controls.lost_credentials(totals, run_failed=failed)):
            return lost
        bad = totals.errors + totals.wrong
        if bad and not self._client_works and controls.stock_client_is_answered(bad):
            example = report.error_kinds[0].example if report.error_kinds else "wrong answers"
            return (
                f"the tuned client got no right reply ({example}) but the stock client does, "
                "so the fault is ours; run again with --client stock"
            )
        return None

    def _doubtful_errors(self) -> int:
        """The number of errors that a bug in the tuned client could explain. Once that client has
        read one right answer, a malformed body is the server's fault."""
        kinds = [PROTOCOL_ERROR] + ([] if self.totals.outcomes[Outcome.RIGHT] else [MALFORMED])
        seen = self.totals.error_kinds if self._plan.client == "tuned" else {}
        return sum(seen[kind].count for kind in kinds if kind in seen)

    def _measurements(self, interrupted: bool) -> LoadReport:
        totals, target, endpoint = self.totals, self._client.target, self._client.endpoint
        seconds = totals.seconds()
        queue = None if self._plan.rate is None or self._plan.stages else totals.trend.queue()
        if self._commands:
            for second in seconds:
                second.ready = self._commands.ready.get(second.second)
                second.unready_s = self._commands.unready_s.get(second.second)
        return LoadReport(
            verdict=Verdict.ERROR,
            reason="",
            target=target.name,
            server=target.server,
            protocol=endpoint.protocol,
            endpoint=endpoint.name,
            adapter=endpoint.adapter,
            settings=self._settings(),
            checked_against=self._origin.checked_against,
            rows_may_differ=target.tolerance.has_allowance,
            telling_rows=self._origin.telling_rows,
            requests=totals.requests,
            errors=totals.errors,
            verified=totals.outcomes[Outcome.RIGHT],
            wrong=totals.wrong,
            wrong_in_warmup=totals.warmup_wrong,
            errors_in_warmup=totals.warmup_errors,
            unfinished=totals.outcomes[Outcome.UNFINISHED],
            measured_s=totals.measured_s,
            achieved_rps=round(self._reply_rate(queue), 2),
            queue=queue,
            latency_ms=totals.latency.percentiles(totals.percentiles),
            service_ms=totals.service.percentiles(totals.percentiles),
            curve=totals.latency.curve(),
            histogram=totals.latency.encoded(),
            seconds=seconds,
            fault_seconds=totals.fault_seconds(),
            wrong_examples=[
                wrong.model_copy(update={"name": self._origin.row_names.get(wrong.row)})
                for wrong in totals.wrong_examples
            ],
            error_kinds=sorted(totals.error_kinds.values(), key=lambda kind: -kind.count),
            generator=self._generator(),
            pool=Pool(
                requests=self._workload.count,
                is_full=self._origin.is_full,
                distinct=self._repeats.distinct,
                repeated=self._repeats.repeated,
                cache=self._repeats.cache(),
            ),
            connections=self._connections.result(),
            server_usage=self._usage,
            commands=self._commands.runs if self._commands else [],
            feedback=self._feedback(),
            streams=totals.streams.figures(totals.measured_s) if totals.streams else None,
            traces=self._traces.result() if self._traces else None,
            interrupted=interrupted,
        )

    def _reply_rate(self, queue: Queue | None) -> float:
        totals, measured_s = self.totals, self.totals.measured_s or 1
        if self._plan.rate is None:
            return totals.replies_in_time / measured_s
        # A slow model answers after the measured time, which costs it nothing. Only a growing
        # queue spreads the replies over a longer time than the requests.
        replies = (
            totals.outcomes[Outcome.RIGHT] + totals.wrong + totals.outcomes[Outcome.ERROR_REPLY]
        )
        growth = queue.growth if queue and queue.state == "growing" else 0
        return min(replies, totals.requests / (1 + growth)) / measured_s

    def _settings(self) -> LoadSettings:
        plan, origin = self._plan, self._origin
        return LoadSettings(
            loop="closed" if plan.rate is None else "open",
            rate=plan.rate,
            concurrency=plan.concurrency,
            arrivals=plan.arrivals,
            duration_s=plan.duration_s,
            warmup_s=plan.warmup_s,
            timeout_s=plan.timeout_s or self._client.target.timeout,
            batch=plan.batch,
            client=plan.client,
            encoding=origin.encoding,
            data=origin.data,
            rows=origin.rows,
            skipped_rows=origin.skipped_rows,
            seed=plan.seed,
            connections=plan.connections,
            pool_mb=plan.pool_mb,
            allow_cache=plan.allow_cache,
            stream=self._client.streams,
        )

    def _generator(self) -> Generator:
        totals, workers = self.totals, self.totals.workers.values()
        busy_s, sent = sum(w.busy_s for w in workers), totals.requests + totals.warmup_requests
        events = totals.streams.events + totals.streams.warmup_events if totals.streams else 0
        return Generator(
            lag_ms=totals.lag.percentiles(totals.percentiles),
            workers=len(workers),
            lost_workers=[w.worker for w in workers if not w.final],
            busiest_cpu=round(max((w.busy_s / (w.wall_s or 1) for w in workers), default=0), 3),
            cpu_us_per_request=round(busy_s * 1e6 / (sent or 1), 1),
            cpu_us_per_event=round(busy_s * 1e6 / events, 1) if events else None,
            memory_mb=round(max((w.memory_mb for w in workers), default=0), 1),
            unsent=sum(w.unsent for w in workers),
            resent=sum(w.resent for w in workers),
        )

    def _feedback(self) -> FeedbackCounts | None:
        parts = [dict(w.feedback) for w in self.totals.workers.values() if w.feedback]
        example = max([part.pop("example") for part in parts], default="")
        total = sum(map(Counter, parts), Counter[str]())
        return FeedbackCounts(example=example, **total) if parts else None


def run_load(
    target: Target, plan: Plan, fleet: Fleet | Launcher | None = None, watch: Watch | None = None
) -> LoadReport:
    """Offer the load and judge the result. Ctrl-C ends the run early, with a report."""
    from harness.load.run import Soak, TargetLoad, run_traffic  # which is built on this module

    def show(loads: Sequence[TargetLoad]) -> None:
        if watch:
            watch(plan, loads[0].measurement.totals)

    plan.require_loop()
    return cast(LoadReport, run_traffic([target], [plan], fleet or Fleet(), Soak(), show))


def measure(
    launcher: Launcher,
    client: Client,
    plan: Plan,
    workload: Workload,
    origin: Provenance,
    watch: Watch | None,
    *,
    client_works: bool = False,
) -> LoadReport:
    measurement = Measurement(client, plan, workload, origin, client_works=client_works)

    def receive(progress: WorkerReport) -> None:
        measurement.add(progress)
        if watch:
            watch(plan, measurement.totals)

    job = Job.pack(client.target, client.endpoint, plan, workload)
    interrupted = launcher.run(job, receive, map(pack_requests, workload.encode_more()))
    return measurement.report(interrupted=interrupted)
