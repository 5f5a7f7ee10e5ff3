"""Offers two servers the same requests at the same moments, a round at a time."""

import math
import time
from collections.abc import Callable, Iterator
from concurrent.futures import wait
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from itertools import count, islice

import numpy as np

from harness._util.background import in_background
from harness.clients import Client, Request, status
from harness.errors import CallError
from harness.gate.speed import PAIR, Round
from harness.load.checking.cache_probe import probe_cache
from harness.load.launcher import Fleet, Launcher
from harness.load.measurement import Measurement
from harness.load.messages import SAMPLE, Outcome, WorkerReport, refusal_kind
from harness.load.plan import Plan
from harness.load.pool.repeats import History
from harness.load.pool.workload import Workload, build_workload, client_for
from harness.load.replay import Timeline, Timetable
from harness.load.run import measure
from harness.reasons import Reason
from harness.rows import Array
from harness.target import Target
from harness.target.data import Data

MOST_RATE = 30.0
_SHARE_OF_CAPACITY = 1 / 3
_AT_ONCE, _TRIALS = 4, 3
_MOST_DUPLICATES = 200
_SLACK_S = 0.01
_NOT_THE_MODEL = set(map(refusal_kind, status.RATE_LIMITED | status.CREDENTIALS_REFUSED))


class Traffic:
    def __init__(
        self,
        stack: ExitStack,
        sides: list[tuple[Target, str | None]],
        rows: Data,
        plan: Plan,
        max_time_s: float,
        progress: Callable[[float], None],
    ) -> None:
        """Without a rate in `plan`, it finds a gentle one. `progress` gets the seconds so far."""
        self._launcher = stack.enter_context(Launcher(Fleet()))
        self._progress, self._done_s, self._rounds, self._loads = progress, 0.0, 0, []
        self._max_time_s = max_time_s
        for target, endpoint in sides:
            # The answers were judged already, so here a reply need only be well formed.
            keys = {"data": (_own_spec(target, rows),), "deterministic": False}
            own = replace(
                plan, protocol=endpoint, rate=None if plan.replay else plan.rate or MOST_RATE
            )
            client = stack.enter_context(client_for(target.model_copy(update=keys), own))
            self._loads.append((client, *build_workload(client, own)))
        # Both have just answered these rows, so a cache would hide how slow its model is.
        has_cache = any(_has_cache(client, workload) for client, workload, _ in self._loads)
        self._unseen = [_unseen(workload) for _, workload, _ in self._loads if has_cache]
        clients, self._plan = (client for client, *_ in self._loads), plan
        if not (plan.rate or plan.replay):
            pools = self._pools(_TRIALS * _AT_ONCE)
            self._plan = replace(plan, rate=min(map(_gentle_rate, clients, pools), default=1))

    def _pools(self, size: int) -> list[Workload]:
        """Where there is a cache, so many requests that it lacks. Empty if they cannot be made."""
        pools = [workload for _, workload, _ in self._loads]
        for side, unseen in enumerate(self._unseen):
            if len(requests := list(islice(unseen, size))) < size:
                return []
            pools[side] = Workload(requests, [1] * size, None, None, np.arange(size))
        return pools

    def _timetable(self, timeline: Timeline | None, seconds: float) -> Timetable | None:
        """Whole laps of the window, or else its busiest part that fits in the time that is left."""
        if not (timeline and (speed := self._plan.replay)):
            return None
        lap_s, left_s = timeline.length_s / speed, self._max_time_s - self._done_s
        if laps := min(math.ceil(seconds / lap_s), int((left_s + _SLACK_S) / lap_s)):
            return timeline.stretch(speed, 0.0, laps * timeline.length_s, math.inf)
        return timeline.busiest(speed, left_s, self._plan.warmup_s)

    def offer(self, seconds: float) -> Round:
        """A replay goes on to its window's end if there is time, so that it meets each burst."""
        plan = self._plan if self._plan.replay else replace(self._plan, duration_s=seconds)
        size = math.ceil(plan.expected_requests) + 1 if plan.rate else 0
        if (self._unseen and plan.replay) or not (pools := self._pools(size)):
            sentence = "a cache holds these rows by now, so the load would not time the model"
            advice = "leave out --replay" if plan.replay else "add more varied rows"
            reason = Reason("cache", sentence, advice=f"{advice}, or turn the cache off")
            return Round(np.empty(0, PAIR), 0, reason)
        loads = zip(self._loads, pools, strict=True)
        each = [
            Measurement(client, plan, pool, origin, None, self._timetable(origin.timeline, seconds))
            for (client, _, origin), pool in loads
        ]
        if each[0].plan.rate != each[1].plan.rate:
            sentence = "the servers cannot be sent the same logged requests, so no times pair up"
            reason = Reason("unequal-load", sentence, advice="leave out --replay")
            return Round(np.empty(0, PAIR), 0, reason)
        seconds = each[0].plan.duration_s or seconds
        # Whichever is sent first has a slight edge, so they take turns.
        order, self._rounds = [1, 0] if self._rounds % 2 else [0, 1], self._rounds + 1
        samples = [bytearray(), bytearray()]

        def heard(number: int, report: WorkerReport) -> None:
            samples[order[number]] += report.samples
            self._progress(self._done_s + min(max(report.clock_s, 0), seconds))

        if measure(self._launcher, [each[number] for number in order], heard):
            raise KeyboardInterrupt
        controls = [side.evidence().controls for side in each if side.totals.errors]
        if plan.client == "tuned" and any(c.only_stock_works or c.our_errors for c in controls):
            self._plan = replace(self._plan, client="stock")  # Those errors were our client's.
            return self.offer(seconds)
        self._done_s += seconds
        troubles = (_trouble(name, side) for name, side in zip(("OLD", "NEW"), each, strict=True))
        pairs = _paired(*(np.frombuffer(side, SAMPLE) for side in samples))
        return Round(pairs, seconds, next(filter(None, troubles), None))


def _own_spec(target: Target, rows: Data) -> Data:
    """OLD's rows, under the names that this target gives them."""
    same = [spec for spec in target.data if spec.file.resolve() == rows.file.resolve()]
    namesakes = [spec for spec in (*same, *target.data) if spec.name == rows.name]
    if (own := next(iter(namesakes or same or target.data), rows)) in same:
        return own
    keys = {key: getattr(own, key) for key in ("rename", "inputs")}
    keys |= {"ignore": (*rows.ignore, *own.ignore), "columns": own.columns or rows.columns}
    return rows.model_copy(update=keys | {"borrowed": True})


def _has_cache(client: Client, workload: Workload) -> bool:
    quick_s = math.inf
    for _ in range(_TRIALS):
        with suppress(CallError):  # The load counts such failures.
            began = time.monotonic()
            status.accepted(client.send(workload.requests[0]))
            quick_s = min(quick_s, time.monotonic() - began)
    warmed = replace(workload, history=History(answered={0}))
    return bool(probe_cache(client, warmed, 1000 * quick_s, None))


def _unseen(workload: Workload) -> Iterator[Request]:
    """Slightly changed copies of its requests, for as long as new ones turn up."""
    seen, duplicates = set[int](), 0
    for turn in count():
        if (made := workload.novel(turn)) is None or duplicates > _MOST_DUPLICATES:
            return
        duplicates = duplicates + 1 if (body := hash(made[1].body)) in seen else 0
        if not duplicates:
            seen.add(body)
            yield made[1]


def _gentle_rate(client: Client, pool: Workload) -> float:
    """A share of what the server was seen to answer a second, so that no queue builds up."""
    rates, requests = [], pool.requests
    for trial in range(_TRIALS):
        began, turn = time.monotonic(), range(trial * _AT_ONCE, (trial + 1) * _AT_ONCE)
        calls = [in_background(partial(client.send, requests[n % len(requests)])) for n in turn]
        wait(calls)
        answered = sum(not call.exception() and call.result().ok for call in calls)
        rates.append(max(answered, 1) / (time.monotonic() - began))
    return float(f"{min(_SHARE_OF_CAPACITY * float(np.median(rates)), MOST_RATE):.2g}")


def _trouble(name: str, side: Measurement) -> Reason | None:
    totals = side.totals
    for worker in totals.workers.values():
        if worker.fault or not worker.final:
            return Reason("generator-fault", f"the load on {name} could not go on", worker.fault)
    refusals = [kind for kind in totals.error_kinds.values() if kind.kind in _NOT_THE_MODEL]
    if 100 * sum(kind.count for kind in refusals) > totals.requests:
        sentence = f"{name} refused our credentials or our rate during the load"
        advice = "renew them, raise the quota, or lower --rate"
        return Reason("turned-away", sentence, refusals[0].example, advice=advice)
    return None


def _paired(*sides: Array) -> Array:
    """Requests pair up by the time at which they were due, which both schedules share."""
    sides = tuple(np.sort(side[side["due"] > -1e-6], order="due") for side in sides)
    old, new = (side[: min(map(len, sides))] for side in sides)
    pairs = np.empty(len(old), PAIR)
    pairs["due"] = old["due"]
    pairs["lag"] = 1000 * np.maximum(old["sent"] - old["due"], new["sent"] - new["due"])
    for name, side in (("old", old), ("new", new)):
        taken_ms = np.maximum(1000 * (side["done"] - side["sent"]), 1e-3)
        pairs[name] = np.where(side["outcome"] == Outcome.RIGHT, taken_ms, np.nan)
    return pairs
