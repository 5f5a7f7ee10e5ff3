"""The Locust master's side: shares a job out, and gathers what comes back."""

from collections.abc import Callable
from time import monotonic
from typing import Any

import gevent
from locust.env import Environment
from locust.runners import STATE_MISSING, MasterRunner

from harness.load.generator.worker import JOB, MORE, PROGRESS, STOP
from harness.load.messages import Progress

_LOST_AFTER_S = 10.0


class Master:
    def __init__(self, environment: Environment, receive: Callable[[Progress], None]) -> None:
        runner: Any = environment.runner
        self._runner = runner
        self._receive = receive
        self._heard_at: dict[str, float] = {}
        """When each unfinished worker last reported."""
        self._runner.register_message(PROGRESS, lambda msg, **_: self._hear(Progress(**msg.data)))

    def workers(self) -> list[str]:
        if not isinstance(self._runner, MasterRunner):
            return ["local"]
        return [node.id for node in self._runner.clients.all if node.state != STATE_MISSING]

    def begin(self, job: dict[str, Any]) -> None:
        workers = self.workers()
        setup_s = job["plan"]["timeout_s"] or job["target"]["timeout"]
        for name in workers:
            self._heard_at[name] = monotonic() + setup_s
            self._receive(Progress(name))  # a worker that never reports then counts as lost
        for number, name in enumerate(workers):
            order = {"name": name, "job": job, "share": (number, len(workers))}
            self._runner.send_message(JOB, order, client_id=name)

    def extend(self, requests: list[Any]) -> None:
        """Adds to the pool of the job that is under way."""
        for name in list(self._heard_at):
            self._runner.send_message(MORE, requests, client_id=name)

    def stop(self, *, wait: bool) -> None:
        self._runner.send_message(STOP, {"wait": wait})

    def join(self) -> None:
        """Wait until each worker has finished or is lost."""
        while self._heard_at:
            before = monotonic()
            gevent.sleep(0.02)
            paused_s = monotonic() - before  # a stall of the master is no worker's silence
            for name in list(self._heard_at):
                self._heard_at[name] += paused_s if paused_s > 1 else 0
                if monotonic() - self._heard_at[name] > _LOST_AFTER_S:
                    del self._heard_at[name]

    def _hear(self, progress: Progress) -> None:
        if progress.worker not in self._heard_at:  # given up for lost, or from an earlier job
            return
        self._heard_at[progress.worker] = monotonic()
        self._receive(progress)
        if progress.final:
            self._heard_at.pop(progress.worker, None)
        if progress.fault:
            self.stop(wait=False)
