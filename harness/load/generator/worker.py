"""A Locust worker's side: takes jobs from the master and reports back."""

import gc
import resource
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

import gevent
from locust.env import Environment

from harness._util.text import sanitize
from harness.clients import Request, connect
from harness.load.generator.loop import Loop
from harness.load.generator.senders.base import explained
from harness.load.messages import Job, Progress

JOB, MORE, STOP, PROGRESS = "harness.job", "harness.more", "harness.stop", "harness.progress"
_OPEN_FILES = 16_384


class Worker:
    def __init__(self, environment: Environment) -> None:
        runner: Any = environment.runner
        self._runner = runner
        self._loop: Loop | None = None
        self._running: gevent.Greenlet[..., None] | None = None
        self._stopping: bool | None = None
        self._requests: list[Request] = []
        self._users = 0
        self._follows_users = False
        self._runner.register_message(JOB, lambda msg, **_: self._begin(msg.data))
        self._runner.register_message(MORE, lambda msg, **_: self._extend(msg.data))
        self._runner.register_message(STOP, lambda msg, **_: self.stop(wait=msg.data["wait"]))
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        with suppress(ValueError, OSError):
            most = _OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, _OPEN_FILES)
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, most), hard))

    def add_users(self, count: int) -> None:
        """Where the plan gives neither a rate nor a concurrency, each Locust user is one caller."""
        self._users += count
        if self._loop and self._follows_users:
            self._loop.callers = self._users

    def stop(self, *, wait: bool) -> None:
        self._stopping = wait
        if self._loop:
            self._loop.stop(wait=wait)

    def join(self) -> None:
        if self._running is not None:
            self._running.join()

    def _extend(self, packed: list[Any]) -> None:
        self._requests += (Request(*request) for request in packed)

    def _begin(self, order: dict[str, Any]) -> None:
        self._stopping, self._requests = None, []
        self._running = gevent.spawn(self._run, order["name"], order["job"], tuple(order["share"]))

    def _run(self, name: str, packed: dict[str, Any], share: tuple[int, int]) -> None:
        try:
            with tempfile.TemporaryDirectory() as scratch:
                job = Job.unpack(packed, Path(scratch))
                job.workload.requests.extend(self._requests)  # any that came in the meantime
                self._requests = job.workload.requests
                with connect(job.target) as client:
                    self._follows_users = job.plan.rate is None and job.plan.concurrency is None
                    self._loop = Loop(name, client, job, share)
                    self.add_users(0)
                    if self._stopping is not None:
                        self._loop.stop(wait=self._stopping)
                    gc.freeze()  # a full collection would show as lag
                    self._loop.run(self._report)
        except Exception as error:
            whose = f"worker {name}: " if name != "local" else ""
            self._report(Progress(name, fault=sanitize(whose + explained(error)), final=True))
        finally:
            self._loop = None
            gc.unfreeze()

    def _report(self, progress: Progress) -> None:
        self._runner.send_message(PROGRESS, progress.pack())
