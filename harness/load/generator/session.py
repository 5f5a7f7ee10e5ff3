"""A `locust` command on one of our locustfiles, in the process that leads it."""

import atexit
import logging
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import gevent
from gevent.lock import Semaphore
from locust.env import Environment
from pydantic import ValidationError

from harness._util.text import sanitize
from harness.clients import connect
from harness.errors import HarnessError
from harness.load.generator.master import Master
from harness.load.generator.mirror import mirror
from harness.load.generator.options import DEFAULT_TARGET, plan_from, report_folder
from harness.load.generator.senders.stock import let_grpc_yield
from harness.load.measurement import Measurement
from harness.load.messages import Job, Progress
from harness.load.workload import build_workload
from harness.reference import open_targets
from harness.report import Delivery
from harness.results.base import Verdict
from harness.target import Endpoint, Target

logger = logging.getLogger("harness")


class Session:
    def __init__(self, environment: Environment, is_grpc: bool) -> None:
        """Starts the server if it is one of ours, and prepares the requests."""
        self._environment = environment
        options: Any = environment.parsed_options
        self._options, plan = options, plan_from(options)
        self._delivery = Delivery(report_folder(options), kind="load")
        if environment.host and not options.target:
            raise HarnessError("--host needs --target, a file that names the model and its rows")
        if options.client == "stock" or options.feedback:
            let_grpc_yield()
        atexit.register((stack := ExitStack()).close)
        [self._target] = stack.enter_context(open_targets([options.target or DEFAULT_TARGET]))
        self._endpoint = _choose_endpoint(self._target, options.protocol, is_grpc)
        self._aim_at(environment.host or self._endpoint.url)
        if options.feedback:
            self._require_feedback(plan.batch)
        self._master = Master(environment, self._receive)
        self._measurement: Measurement | None = None
        self._ending = Semaphore()
        environment.host = self._endpoint.url
        environment.process_exit_code = Verdict.ERROR.exit_code  # until something is verified

    def begin(self) -> None:
        runner: Any = self._environment.runner
        try:
            if self._environment.host not in (None, "", self._client.endpoint.url):
                self._aim_at(str(self._environment.host))
            plan = plan_from(self._options)  # the web page may have changed the rate
        except HarnessError as error:
            logger.error(sanitize(str(error), None))
            gevent.spawn_later(0.5, runner.stop)
            return
        client, workload = self._client, self._workload
        job = Job.pack(self._target, client.endpoint, plan, workload, self._options.feedback)
        self._measurement = Measurement(client, plan, workload, self._origin)
        self._most_users = 0
        self._master.begin(job)
        gevent.spawn(self._stop_if_workers_do, self._measurement)

    def end(self, *, wait: bool) -> None:
        """Let the calls in flight finish, then give the verdict."""
        if self._measurement:
            self._master.stop(wait=wait)
        with self._ending:
            if self._measurement:
                self._master.join()
                measurement, self._measurement = self._measurement, None
                # Without --run-time, Ctrl-C is how a run is meant to end.
                report = measurement.report(interrupted=not wait and bool(self._options.run_time))
                if report.settings.loop == "closed":
                    report.settings.concurrency = self._most_users
                self._environment.process_exit_code = self._delivery.finish(report)

    def _stop_if_workers_do(self, measurement: Measurement) -> None:
        self._master.join()
        runner: Any = self._environment.runner
        if self._measurement is measurement and not self._ending.locked():
            runner.quit() if self._options.headless else runner.stop()

    def _receive(self, progress: Progress) -> None:
        runner: Any = self._environment.runner
        if self._measurement:
            self._most_users = max(self._most_users, runner.user_count)
            self._measurement.add(progress)
            mirror(self._environment.stats, self._client.endpoint.protocol, progress)

    def _aim_at(self, url: str) -> None:
        try:
            endpoint = Endpoint.model_validate(self._endpoint.model_dump() | {"url": url})
        except ValidationError as error:
            raise HarnessError(f"the host does not fit: {error.errors()[0]['msg']}") from None
        client = connect(self._target, endpoint)
        plan = replace(plan_from(self._options), rate=None, arrivals="even")
        self._workload, self._origin = build_workload(client, plan)
        list(self._workload.encode_more())  # here, encoding during the run would stall the load
        self._client, self._endpoint = client, endpoint

    def _require_feedback(self, batch: int) -> None:
        if not self._client.takes_feedback:
            raise HarnessError(f"--feedback: {self._endpoint.protocol} has no call for feedback")
        if self._workload.labels is None:
            raise HarnessError("--feedback needs the truth; name a `label` column in [[data]]")
        if batch != 1:
            raise HarnessError("--feedback rewards one row at a time; leave out --batch")


def _choose_endpoint(target: Target, name: str | None, is_grpc: bool) -> Endpoint:
    for endpoint in [target.endpoint(name)] if name else target.endpoints:
        if endpoint.is_grpc == is_grpc:
            return endpoint
    wanted, other = ("gRPC", "rest.py") if is_grpc else ("HTTP", "grpc.py")
    lack = f"{name} is not {wanted}" if name else f"{target.name} has no {wanted} endpoint"
    raise HarnessError(f"{lack}; use the locustfile {other}")
