"""The Locust master's side: shares a job out, and gathers what comes back."""

import itertools
from collections.abc import Callable
from time import monotonic
from typing import Any

import gevent
from locust.env import Environment
from locust.runners import STATE_MISSING, MasterRunner

from harness.load.generator.worker import JOB, MORE, PROGRESS, READY, START, STOP
from harness.load.messages import WorkerReport

_LOST_AFTER_S = 10.0


class Master:
    def __init__(
        self, environment: Environment, receive: Callable[[int, WorkerReport], None]
    ) -> None:
        """`receive` gets the number of a job, and a worker's report on it."""
        runner: Any = environment.runner
        self._runner = runner
        self._receive = receive
        self._heard_at: dict[tuple[str, int], float] = {}
        """When each worker last reported on each job that it has not finished."""
        self._preparing: set[str] = set()
        runner.register_message(READY, lambda msg, **_: self._note_ready(msg.data["name"]))
        runner.register_message(PROGRESS, lambda msg, **_: self._hear(**msg.data))

    def workers(self) -> list[str]:
        if not isinstance(self._runner, MasterRunner):
            return ["local"]
        return [node.id for node in self._runner.clients.all if node.state != STATE_MISSING]

    def begin(self, jobs: list[dict[str, Any]]) -> None:
        """Every worker takes a share of every job, and they all run at once."""
        workers = self.workers()
        self._preparing = set(workers)
        setup_s = max(job["plan"]["timeout_s"] or job["target"]["timeout"] for job in jobs)
        for name, job in itertools.product(workers, range(len(jobs))):
            self._heard_at[name, job] = monotonic() + setup_s
            self._receive(
                job, WorkerReport(name)
            )  # a worker that never reports then counts as lost
        for number, name in enumerate(workers):
            order = {"name": name, "jobs": jobs, "share": (number, len(workers))}
            self._runner.send_message(JOB, order, client_id=name)

    def extend(self, job: int, requests: list[Any]) -> None:
        """Adds to the pool of a job that is under way."""
        for name in [name for name, number in self._heard_at if number == job]:
            self._runner.send_message(MORE, {"job": job, "packed": requests}, client_id=name)

    def stop(self, *, wait: bool) -> None:
        self._preparing.clear()  # a worker that is told to stop waits for no other
        self._runner.send_message(STOP, {"wait": wait})

    def join(self) -> None:
        """Wait until each worker has finished or is lost."""
        while self._heard_at:
            before = monotonic()
            gevent.sleep(0.02)
            paused_s = monotonic() - before  # a stall of the master is no worker's silence
            for key in self._heard_at:
                self._heard_at[key] += paused_s if paused_s > 1 else 0
            silent = [key for key, at in self._heard_at.items() if monotonic() - at > _LOST_AFTER_S]
            # One that is ready has nothing to say until the others are.
            lost = [key for key in silent if not self._preparing or key[0] in self._preparing]
            for key in lost:
                del self._heard_at[key]
            for name, _ in lost:
                self._note_ready(name)

    def _note_ready(self, name: str) -> None:
        """A large pool reaches some workers later than others, and a spike needs them in step."""
        if name in self._preparing:
            self._preparing.remove(name)
            if not self._preparing:
                self._heard_at = {key: max(at, monotonic()) for key, at in self._heard_at.items()}
                self._runner.send_message(START, {})

    def _hear(self, job: int, fields: dict[str, Any]) -> None:
        progress = WorkerReport(**fields)
        key = progress.worker, job
        if key not in self._heard_at:  # given up for lost, or from an earlier job
            return
        self._heard_at[key] = monotonic()
        self._receive(job, progress)
        if progress.final:
            self._heard_at.pop(key, None)
        if progress.fault:
            self.stop(wait=False)
