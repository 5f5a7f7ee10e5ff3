"""A Locust worker's side: takes jobs from the master and reports back."""

import gc
import resource
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import gevent
from gevent.event import Event
from locust.env import Environment

from harness._util.text import sanitize
from harness.clients import Request, connect
from harness.load.generator.loop import Loop
from harness.load.generator.senders.base import explained
from harness.load.messages import Job, WorkerReport

JOB, MORE, STOP, PROGRESS = "harness.job", "harness.more", "harness.stop", "harness.progress"
READY, START = "harness.ready", "harness.start"
_OPEN_FILES = 16_384


class Worker:
    def __init__(self, environment: Environment) -> None:
        runner: Any = environment.runner
        self._runner = runner
        self._loops: list[Loop] = []
        self._may_start = Event()
        self._running: gevent.Greenlet[..., None] | None = None
        self._stopping: bool | None = None
        self._pools: list[list[Request]] = []
        self._users = 0
        self._follows_users = False
        self._runner.register_message(JOB, lambda msg, **_: self._begin(msg.data))
        self._runner.register_message(MORE, lambda msg, **_: self._extend(**msg.data))
        self._runner.register_message(START, lambda **_: self._may_start.set())
        self._runner.register_message(STOP, lambda msg, **_: self.stop(wait=msg.data["wait"]))
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        with suppress(ValueError, OSError):
            most = _OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, _OPEN_FILES)
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, most), hard))

    def add_users(self, count: int) -> None:
        """Where the plan gives neither a rate nor a concurrency, each Locust user is one caller."""
        self._users += count
        if self._follows_users:
            for loop in self._loops:
                loop.callers = self._users

    def stop(self, *, wait: bool) -> None:
        self._stopping = wait
        self._may_start.set()
        for loop in self._loops:
            loop.stop(wait=wait)

    def join(self) -> None:
        if self._running is not None:
            self._running.join()

    def _extend(self, job: int, packed: list[Any]) -> None:
        self._pools[job] += (Request(*request) for request in packed)

    def _begin(self, order: dict[str, Any]) -> None:
        self._stopping = None
        self._pools = [[] for _ in order["jobs"]]
        self._may_start.clear()
        earlier, share = self._running, tuple(order["share"])
        self._running = gevent.spawn(self._run, order["name"], order["jobs"], share, earlier)

    def _run(
        self, name: str, jobs: list[dict[str, Any]], share: tuple[int, int], earlier: Any
    ) -> None:
        if earlier is not None:
            earlier.join()  # it may still be closing its clients
        try:
            with ExitStack() as stack:
                for number, packed in enumerate(jobs):
                    job = Job.unpack(packed, Path(stack.enter_context(TemporaryDirectory())))
                    job.workload.requests.extend(self._pools[number])  # any that came meanwhile
                    self._pools[number] = job.workload.requests
                    client = stack.enter_context(connect(job.target))
                    self._follows_users = job.plan.rate is None and job.plan.concurrency is None
                    self._loops.append(Loop(name, client, job, share))
                self.add_users(0)
                gc.freeze()  # a full collection would show as lag
                self._runner.send_message(READY, {"name": name})
                self._may_start.wait()
                if self._stopping is not None:
                    self.stop(wait=self._stopping)
                gevent.joinall([gevent.spawn(self._drive, name, n) for n in range(len(jobs))])
        except Exception as error:
            for number in range(len(jobs)):
                self._report_fault(name, number, error)
        finally:
            self._loops = []
            gc.unfreeze()

    def _drive(self, name: str, job: int) -> None:
        try:
            self._loops[job].run(partial(self._report, job))
        except Exception as error:
            self._report_fault(name, job, error)

    def _report_fault(self, name: str, job: int, error: Exception) -> None:
        whose = f"worker {name}: " if name != "local" else ""
        self._report(job, WorkerReport(name, fault=sanitize(whose + explained(error)), final=True))

    def _report(self, job: int, progress: WorkerReport) -> None:
        self._runner.send_message(PROGRESS, {"job": job, "fields": progress.pack()})
