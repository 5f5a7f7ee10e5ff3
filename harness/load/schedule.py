"""When each request of an open loop is due."""

import itertools
from collections.abc import Iterator

import numpy as np

_CHUNK = 512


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
