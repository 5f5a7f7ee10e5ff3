"""The arithmetic of a sample: which rows to read, and which to keep within a budget of bytes."""

import math

import numpy as np

from harness.rows import Array

_OUTSIZED = 16
_SPARE_ROOM = 1.25


def spread(total: int, count: int, seed: int) -> Array:
    """One random place in each of `count` equal stretches, which covers a sorted file evenly."""
    edges = np.linspace(0, total, min(count, total) + 1).astype(np.int64)
    return np.random.default_rng(seed).integers(edges[:-1], edges[1:])


def usual_size(sizes: Array) -> float:
    """The mean, without the few rows that are far larger than the others."""
    return float(sizes[sizes <= _OUTSIZED * np.quantile(sizes, 0.9, method="lower")].mean())


class Thinning:
    """Keeps rows that arrive in chunks within a budget, without favouring the early ones.

    A row's cost is its size times a random share, and the costliest go first. So a large row is
    the likeliest to go, and never pushes out many small ones.
    """

    def __init__(self, most_bytes: int, fewest: int, seed: int) -> None:
        self._most_bytes, self._fewest = _SPARE_ROOM * most_bytes, fewest
        self._random = np.random.default_rng(seed)
        self._costs: list[Array] = []
        self._sizes: list[Array] = []
        self._highest_cost = math.inf
        self.seen: list[Array] = []
        """The sizes of all rows, kept or not."""

    def add(self, sizes: Array, is_precious: Array) -> list[Array]:
        """For each chunk so far, which of the rows that it still holds may stay."""
        self.seen.append(sizes)
        self._sizes.append(sizes)
        self._costs.append(sizes * np.where(is_precious, 1e-3, self._random.random(len(sizes))))
        if sum(int(each.sum()) for each in self._sizes) > self._most_bytes:
            costs = np.concatenate(self._costs)
            order = np.argsort(costs)
            held = np.cumsum(np.concatenate(self._sizes)[order])
            count = max(self._fewest, int(np.searchsorted(held, self._most_bytes, "right")))
            if count < len(costs):
                self._highest_cost = min(self._highest_cost, costs[order[count]])
        kept = [costs < self._highest_cost for costs in self._costs]
        self._costs = [costs[keep] for costs, keep in zip(self._costs, kept, strict=True)]
        self._sizes = [sizes[keep] for sizes, keep in zip(self._sizes, kept, strict=True)]
        return kept
