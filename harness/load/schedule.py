"""When each request of an open loop is due."""

import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from harness.load.plan import Plan, Stage
from harness.rows import Array

_CHUNK = 512


def planned_times(plan: Plan, worker: int = 0, workers: int = 1) -> Iterator[float]:
    """The due times of an open loop, in seconds from the start of its warm-up."""
    if not plan.stages:
        return due_times(plan.rate or 0, plan.arrivals, plan.seed, worker, workers)
    warmup = Stage(plan.warmup_s, plan.stages[0].rate, plan.stages[0].rate)
    return _staged([warmup, *plan.stages], due_times(1, plan.arrivals, plan.seed, worker, workers))


def listed(values: Array) -> Iterator[Any]:
    """As Python's own numbers, which are quicker to use but too large to hold all at once."""
    chunks = (values[start : start + _CHUNK].tolist() for start in range(0, len(values), _CHUNK))
    return itertools.chain.from_iterable(chunks)


def _staged(stages: list[Stage], turns: Iterator[float]) -> Iterator[float]:
    """A request is due when the area under the rate reaches its time in a schedule of rate 1."""
    start_s, before, turn = 0.0, 0.0, next(turns)
    for stage in stages:
        duration_s, rate, end_rate = stage
        requests = stage.requests
        while (area := turn - before) < requests:
            reached = math.sqrt(max(rate**2 + 2 * area * (end_rate - rate) / duration_s, 0))
            yield start_s + (2 * area / (rate + reached) if area > 0 else 0)
            turn = next(turns)
        start_s, before = start_s + duration_s, before + requests
    yield from itertools.repeat(math.inf)


def due_times(
    rate: float, arrivals: str, seed: int, worker: int = 0, workers: int = 1
) -> Iterator[float]:
    """Seconds from the start, without end. Workers take turns, so any number keeps one schedule."""
    if arrivals == "even":
        return (turn / rate for turn in itertools.count(worker, workers))
    return _poisson(rate, seed, worker, workers)


def _poisson(rate: float, seed: int, worker: int, workers: int) -> Iterator[float]:
    generator, latest = np.random.default_rng(seed), 0.0
    while True:
        times = latest + generator.exponential(1 / rate, _CHUNK * workers).cumsum()
        latest = times[-1]
        yield from times[worker::workers].tolist()
