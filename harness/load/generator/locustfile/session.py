"""A `locust` command on one of our locustfiles, in the process that leads it."""

import atexit
import logging
from argparse import Namespace
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import gevent
from gevent.lock import Semaphore
from locust import User, log
from locust.env import Environment
from locust.runners import MasterRunner
from pydantic import ValidationError

from harness._util.report_folder import set_aside_earlier_report
from harness._util.text import counted, sanitize
from harness.clients import connect
from harness.errors import HarnessError
from harness.load.generator.locustfile.mirror import mirror
from harness.load.generator.locustfile.neighbours import Failures
from harness.load.generator.locustfile.options import DEFAULT_TARGET, plan_from, report_folder
from harness.load.generator.master import Master
from harness.load.generator.senders.stock import let_grpc_yield
from harness.load.judging.evidence import RunEvidence
from harness.load.judging.verdict import load_report
from harness.load.measurement import Measurement
from harness.load.messages import WorkerReport
from harness.load.plan import Plan, bad_option
from harness.load.pool.workload import build_workload
from harness.reference import open_targets
from harness.report import Delivery
from harness.report.merge import combine
from harness.results.base import Report, Verdict
from harness.target import Endpoint, Target

logger = logging.getLogger("harness")


class Session:
    """Each Start begins a run, and each change of its rate begins another part of that run."""

    def __init__(self, environment: Environment, ours: Sequence[type[User]], is_grpc: bool) -> None:
        """Starts the server if it is one of ours, and prepares the requests."""
        self._environment, self._ours = environment, ours
        self._runner: Any = environment.runner
        options: Any = environment.parsed_options
        if options.report:
            set_aside_earlier_report(["--report", options.report])
        self._options = options
        plan = self._plan_at(options.rate)
        self._delivery = Delivery(report_folder(options), kind="load")
        host = environment.host or ours[0].host
        if host and not options.target:
            raise bad_option("--host needs --target, a file that names the model and its rows")
        atexit.register((stack := ExitStack()).close)
        [self._target] = stack.enter_context(open_targets([options.target or DEFAULT_TARGET]))
        if options.stream:
            self._target = self._target.streamed()
        if options.client == "stock" or options.feedback:
            let_grpc_yield()
        self._endpoint = _choose_endpoint(self._target, options.protocol, is_grpc)
        self._own_url = ours[0].host or self._endpoint.url
        self._aim_at(host or self._own_url)
        if options.feedback:
            self._require_feedback(plan.batch)
        self._master = Master(environment, lambda _, progress: self._receive(progress))
        self._failures = Failures(environment)
        self._measurement: Measurement | None = None
        self._parts: list[RunEvidence] = []
        self._changing = Semaphore()
        self.state = self.reason = self.notice = ""
        """For the web page: the run's state or last verdict, why, and what was last refused."""
        # Locust gives the environment's host to every user, in place of its own.
        if not any(user.host for user in self._others()):
            environment.host = self._endpoint.url
        self._exit_code: int | None = None
        self._exit_with(Verdict.ERROR.exit_code)  # until something is verified

    def prepare(self, host: str | None, rate: float) -> None:
        """Raises HarnessError unless a run can have this host and rate. None keeps the host."""
        self._plan_at(rate)
        if host is not None and not self._measurement:
            url = host or self._own_url
            if url != self._endpoint.url:
                self._aim_at(url)
        self.notice = ""

    def begin(self) -> None:
        self._failures.take()
        if not set(self._ours) & set(self._environment.user_classes):  # not picked on the page
            self.state = ""
            return self._exit_with(None)
        try:
            self.prepare(self._environment.host, self._options.rate)
        except HarnessError as error:
            logger.error(sanitize(str(error), None))
            gevent.spawn_later(0.5, self._runner.stop)
            return None
        return self._begin_part()

    def follow_rate(self) -> None:
        """If the page has changed the rate of a run, judge the old rate and go on at the new."""
        with self._changing:
            if self._measurement and self._options.rate != self._rate:
                self._master.stop(wait=True)
                self._end_part(interrupted=False)
                self._parts[-1] = self._with_failures(self._parts[-1])
                self._begin_part()

    def drain(self, *, wait: bool) -> None:
        """Send no more, and let the calls in flight finish."""
        if self._measurement:
            self._show_stopping()
            self._master.stop(wait=wait)
        with self._changing:
            if self._measurement:
                self._show_stopping()
                self._master.stop(wait=wait)  # a change of rate may have begun another part
                # Where nothing else would end the run, Ctrl-C is how it is meant to end.
                options = self._options
                has_end = options.run_time or options.stage or self._environment.shape_class
                self._end_part(interrupted=not wait and bool(has_end))

    def conclude(self) -> None:
        """Give the verdict, now that the other users have stopped too."""
        parts, self._parts = self._parts, []
        if not parts:
            return
        parts[-1] = self._with_failures(parts[-1])
        reports = list(map(load_report, parts))
        report: Report = reports[0]
        if len(reports) > 1:
            named = enumerate(reports, 1)
            report = combine({f"part {n} ({_pace(p.settings.rate)})": p for n, p in named})
        self._exit_with(self._delivery.finish(report))
        each = (f"{part.source}: {part.verdict.upper()}: {part.reason}" for part in report.parts)
        self.state, self.reason = report.verdict, sanitize("\n".join([report.reason, *each]), None)
        self._options.run_time = None  # or the page would offer it for the next run

    def quit(self) -> None:
        self.drain(wait=False)
        self.conclude()
        if failures := self._failures.take():  # workers' users may stop after the verdict
            logger.error(f"After the verdict, {failures}")
            self._exit_with(Verdict.FAIL.exit_code)
        elif log.unhandled_greenlet_exception and self._exit_code == 0:
            self._exit_with(Verdict.ERROR.exit_code)

    def _show_stopping(self) -> None:
        wait = f"up to {self._target.timeout:g} s"
        self.state, self.reason = "stopping", f"the requests in flight have {wait} to be answered"

    def _others(self) -> list[type[User]]:
        return [user for user in self._environment.user_classes if user not in self._ours]

    def _plan_at(self, rate: float) -> Plan:
        plan = plan_from(Namespace(**vars(self._options) | {"rate": rate}))
        if plan.rate and self._environment.shape_class and not self._others():
            raise bad_option(
                "a load shape sets the number of users, which an open loop ignores; "
                "leave out --rate, or use --stage in place of the shape"
            )
        return plan

    def _exit_with(self, code: int | None) -> None:
        """A code that the locustfile has set itself stays, unless it would hide our verdict."""
        if self._environment.process_exit_code in (self._exit_code, None, 0):
            self._environment.process_exit_code = self._exit_code = code

    def _begin_part(self) -> None:
        self._rate = self._options.rate
        plan = self._plan_at(self._rate)
        self._measurement = Measurement(self._client, plan, self._workload, self._origin)
        job = self._measurement.job(feedback=self._options.feedback)
        self._most_users = 0
        pace = counted(len(plan.stages), "stage") if plan.stages else _pace(plan.rate)
        self.state, self.reason = "running", f"{pace}; the verdict comes when it stops"
        self._master.begin([job])
        gevent.spawn(self._stop_if_workers_do, self._measurement)

    def _end_part(self, *, interrupted: bool) -> None:
        assert self._measurement
        self._master.join()
        measurement, self._measurement = self._measurement, None
        self._parts.append(evidence := measurement.evidence(interrupted=interrupted))
        if evidence.figures.settings.loop == "closed":
            evidence.figures.settings.concurrency = self._most_users

    def _with_failures(self, part: RunEvidence) -> RunEvidence:
        """With what the other users' code has failed at since the part before."""
        failures = self._failures.take()
        return replace(part, failures=[*part.failures, failures]) if failures else part

    def _stop_if_workers_do(self, measurement: Measurement) -> None:
        self._master.join()
        if self._measurement is measurement and not self._changing.locked():
            self._runner.quit() if self._options.headless else self._runner.stop()

    def _receive(self, progress: WorkerReport) -> None:
        if self._measurement:
            is_master = isinstance(self._runner, MasterRunner)
            runner = self._runner
            counts = runner.reported_user_classes_count if is_master else runner.user_classes_count
            callers = sum(counts.get(user.__name__, 0) for user in self._ours)
            self._most_users = max(self._most_users, callers)
            self._measurement.add(progress)
            mirror(self._environment.stats, self._client.endpoint.protocol, progress)

    def _aim_at(self, url: str) -> None:
        try:
            endpoint = Endpoint.model_validate(self._endpoint.model_dump() | {"url": url})
        except ValidationError as error:
            raise bad_option(f"the host does not fit: {error.errors()[0]['msg']}") from None
        client = connect(self._target, endpoint)
        plan = replace(plan_from(self._options), rate=None, arrivals="even")
        self._workload, self._origin = build_workload(client, plan)
        list(self._workload.encode_more())  # here, encoding during the run would stall the load
        self._client, self._endpoint = client, endpoint

    def _require_feedback(self, batch: int) -> None:
        if not self._client.takes_feedback:
            raise bad_option(f"--feedback: {self._endpoint.protocol} has no call for feedback")
        if self._workload.labels is None:
            raise bad_option("--feedback needs the truth; name a `label` column in [[data]]")
        if batch != 1:
            raise bad_option("--feedback rewards one row at a time; leave out --batch")


def _pace(rate: float | None) -> str:
    return f"{rate:,g} requests a second" if rate else "a closed loop"


def _choose_endpoint(target: Target, name: str | None, is_grpc: bool) -> Endpoint:
    for endpoint in [target.endpoint(name)] if name else target.endpoints:
        if endpoint.is_grpc == is_grpc:
            return endpoint
    wanted, other = ("gRPC", "rest.py") if is_grpc else ("HTTP", "grpc.py")
    lack = f"{name} is not {wanted}" if name else f"{target.name} has no {wanted} endpoint"
    raise bad_option(f"{lack}; use the locustfile {other}")
