"""Counts each connection's requests, to show when wrong or slow answers keep to a few of them."""

import numpy as np

from harness._util.clusters import clustered
from harness.load.messages import Outcome, WorkerReport
from harness.results.load import Connections, ConnectionUse
from harness.rows import Array

_MOST_TRACKED = 4096
_MOST_LISTED = 32
_TIMES, _NOISE_S = 2, 0.002


class ConnectionCounts:
    def __init__(self) -> None:
        self._counts: dict[tuple[str, int], Array] = {}
        """Requests, wrong answers, errors and slow answers, for each worker's connection."""
        self._addresses: dict[tuple[str, int], str] = {}
        self._all_addresses: set[str] = set()
        self._used = self._waited = 0

    def add(self, progress: WorkerReport, samples: Array) -> None:
        self._waited += progress.waited
        self._used += len(progress.connections)
        for number, address in progress.connections:
            self._all_addresses.add(address)
            if len(self._addresses) < _MOST_TRACKED:
                self._addresses[progress.worker, number] = address
        samples = samples[samples["due"] >= 0]
        outcome, service_s = samples["outcome"], samples["done"] - samples["sent"]
        answered = outcome <= Outcome.WRONG
        # Slow beside the answers of the same moment, so that a stall singles out no connection.
        usual_s = np.quantile(service_s[answered], 0.25) if answered.any() else 0.0
        marks = (
            np.ones(len(samples)),
            outcome == Outcome.WRONG,
            ~answered & (outcome != Outcome.UNFINISHED),
            answered & (service_s > _TIMES * usual_s + _NOISE_S),
        )
        numbers, places = np.unique(samples["connection"].astype(np.int64), return_inverse=True)
        sums = np.stack([np.bincount(places, mark) for mark in marks], axis=1).astype(np.int64)
        for number, counts in zip(numbers.tolist(), sums, strict=True):
            if (key := (progress.worker, number)) in self._addresses:
                self._counts[key] = self._counts.get(key, 0) + counts

    def result(self) -> Connections:
        counts = np.array(list(self._counts.values())).reshape(-1, 4)
        requests = counts[:, 0]
        wrong, errors, slow = (clustered(counts[:, column], requests) for column in (1, 2, 3))
        slow &= 2 * counts[:, 3] > requests  # any connection has a slow answer now and then
        keys, order = list(self._counts), np.lexsort((-requests, ~(wrong | errors | slow)))
        names = ("requests", "wrong", "errors", "slow")
        return Connections(
            used=self._used,
            addresses=sorted(self._all_addresses),
            waited=self._waited,
            wrong_cluster=int(wrong.sum()),
            error_cluster=int(errors.sum()),
            slow_cluster=int(slow.sum()),
            listed=[
                ConnectionUse(
                    address=self._addresses[keys[place]],
                    **dict(zip(names, counts[place].tolist(), strict=True)),
                )
                for place in order[:_MOST_LISTED]
            ],
        )
