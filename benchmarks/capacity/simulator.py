"""Queueing servers on simulated time. Only the clock, the generator and the wire are replaced."""

import heapq
import itertools
import json
import random
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

from harness.clients import Request
from harness.clients.transport.http import RestTransport
from harness.errors import TimedOut
from harness.exchange import Response
from harness.load import Bounds, Plan, find_capacity, run_load
from harness.load.messages import SAMPLE, Outcome, WorkerReport
from harness.load.pool.repeats import History, rotation
from harness.load.schedule import due_times
from harness.results.capacity import CapacityReport
from harness.results.load import LoadReport
from harness.target import Target, load_target

_TIMEOUT_S = 30.0
_CACHE_HIT_S = 0.0005
_TARGET = f"""
name = "simulated"
model = "echo"
timeout = {_TIMEOUT_S}
endpoints = [{{ protocol = "v2-rest", url = "http://127.0.0.1:1" }}]
data = [{{ file = "rows.csv", expected = "expected" }}]
"""


@dataclass(frozen=True)
class Server:
    """Replicas take requests in turn. Each serves `slots` at once, and queues the rest."""

    latency_s: float
    slots: int
    uneven: bool = False
    """Whether a request takes anything from 0.2 to 1.8 times `latency_s`."""
    replicas: int = 1
    cache: bool = False
    """Whether a request that any replica has seen before is answered at once."""

    @property
    def capacity_rps(self) -> float:
        """For requests that do not repeat."""
        return self.replicas * self.slots / self.latency_s


def is_true(report: CapacityReport, server: Server) -> bool:
    """A search may be inconclusive. Any other verdict must pass a rate near the truth."""
    share = (report.capacity_rps or 0) / server.capacity_rps
    return report.verdict == "inconclusive" or (report.verdict == "pass" and 0.85 <= share <= 1.1)


class Simulation:
    """One server's life. As most real ones do, it finishes requests whose callers have left."""

    def __init__(self, server: Server, seed: int = 0, rows: int = 500) -> None:
        self.now = 0.0
        self._server, self._rows, self._random = server, rows, random.Random(seed)
        self._replicas = itertools.cycle([[0.0] * server.slots for _ in range(server.replicas)])
        self._seen: set[bytes] = set()

    def find_capacity(self, plan: Plan, bounds: Bounds | None = None) -> CapacityReport:
        with self._in_place_of_the_world() as target:
            return find_capacity([target], plan, bounds)

    def run_load(self, plan: Plan) -> LoadReport:
        with self._in_place_of_the_world() as target:
            return run_load(target, plan)

    def monotonic(self) -> float:
        return self.now

    def send(self, request: Request, timeout: float | None = None) -> Response:
        """Stands in for the stock client's transport. The model echoes its input."""
        if request.method != "POST":
            return Response(404, {}, b"")
        deadline = self.now + (timeout or _TIMEOUT_S)
        self.now = min(self._serve(request.body, self.now), deadline)
        if self.now == deadline:
            raise TimedOut("no reply in time")
        reply = {"model_name": "echo", "outputs": json.loads(request.body)["inputs"]}
        return Response(200, {"content-type": "application/json"}, json.dumps(reply).encode())

    def run_together(
        self,
        jobs: list[dict[str, Any]],
        receive: Callable[[int, WorkerReport], None],
        more: Iterable[tuple[int, Any]],
    ) -> bool:
        """Stands in for the launcher, with a generator that is never late."""
        [job], parts = jobs, (part for _, part in more)
        plan = Plan(**job["plan"])
        assert plan.rate and plan.duration_s, "only open loops are simulated"
        zero, timeout_s = self.now + plan.warmup_s, plan.timeout_s or _TIMEOUT_S
        times = (
            round(t - plan.warmup_s, 9) for t in due_times(plan.rate, plan.arrivals, plan.seed)
        )
        due = np.fromiter(itertools.takewhile(float(plan.duration_s).__gt__, times), float)
        bodies = [body for _, body, _ in itertools.chain(job["requests"], *parts)]
        history = History(set(job["sent"]), job["resume_at"])
        order = rotation(len(bodies), bodies, history, job["held_back"], plan, self.monotonic)
        requests, ends = [], []
        for arrival in (zero + due).tolist():
            self.now = arrival
            requests.append(next(order))
            ends.append(self._serve(bodies[requests[-1]], arrival))
        done = np.array(ends) - zero
        timed_out = done > due + timeout_s
        samples = np.zeros(len(due), SAMPLE)
        samples["request"] = requests
        samples["due"] = samples["sent"] = due
        samples["done"] = np.minimum(done, due + timeout_s)
        samples["outcome"] = np.where(timed_out, Outcome.UNANSWERED, Outcome.RIGHT)
        count = int((timed_out & (due >= 0)).sum())
        errors = {"timed out": (count, "no reply in time")} if count else {}
        self.now = zero + max(plan.duration_s, samples["done"].max())
        receive(
            0,
            WorkerReport("one", samples.tobytes(), errors, measured_s=plan.duration_s, final=True),
        )
        return False

    def _serve(self, body: bytes, arrival: float) -> float:
        """When the reply leaves."""
        server = self._server
        if server.cache:
            if body in self._seen:
                return arrival + _CACHE_HIT_S
            self._seen.add(body)
        work_s = server.latency_s * (self._random.uniform(0.2, 1.8) if server.uneven else 1)
        free_at = next(self._replicas)
        done = max(arrival, free_at[0]) + work_s
        heapq.heapreplace(free_at, done)
        return done

    @contextmanager
    def _in_place_of_the_world(self) -> Iterator[Target]:
        with (
            tempfile.TemporaryDirectory() as folder,
            mock.patch.object(RestTransport, "send", self.send),
            mock.patch("harness.load.capacity.run.time", self),
            mock.patch("harness.load.capacity.run.Launcher", lambda _: nullcontext(self)),
            mock.patch("harness.load.run.Launcher", lambda _: nullcontext(self)),
        ):
            rows = "".join(f"{row}.5,{row}.5\n" for row in range(self._rows))
            Path(folder, "rows.csv").write_text(f"x,expected\n{rows}")
            Path(folder, "target.toml").write_text(_TARGET)
            yield load_target(Path(folder, "target.toml"))
