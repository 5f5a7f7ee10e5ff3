"""Tells a growing queue from noise, by how latency changes over a run."""

import numpy as np

from harness.results.load import Queue
from harness.rows import Array

PARTS = 10
_STUDENT_T = 1.86  # 95% on one side, for the nine rises between ten parts
_GROWING, STEADY = 0.01, 0.05
_BINS = 1024


class Trend:
    """Sums of latency by due time, in bins that widen so that a run of any length stays small."""

    def __init__(self) -> None:
        self._bin_s = 2.0**-10
        self._sums = np.zeros((3, _BINS))  # counts, due times and latencies

    def record(self, due: Array, latency: Array) -> None:
        while due.max() >= self._bin_s * _BINS:
            halved = self._sums.reshape(3, -1, 2).sum(axis=2)
            self._sums = np.hstack([halved, np.zeros_like(halved)])
            self._bin_s *= 2
        bins = (due / self._bin_s).astype(np.int64)
        self._sums += [np.bincount(bins, weights, _BINS) for weights in (None, due, latency)]

    def queue(self) -> Queue | None:
        """None if there are too few requests to cut into parts."""
        filled = self._sums[:, self._sums[0] > 0]
        if filled.shape[1] < PARTS:
            return None
        parts = [part.sum(axis=1) for part in np.array_split(filled, PARTS, axis=1)]
        counts, due, latency = np.transpose(parts)
        # A full queue is a random walk: its rises are independent, though its levels are not.
        # A line fitted to the levels would therefore claim too much confidence.
        rises = np.diff(latency / counts) / np.diff(due / counts)
        growth = float(rises.mean())
        margin = float(_STUDENT_T * rises.std(ddof=1) / np.sqrt(len(rises)))
        queue = Queue(state="unclear", growth=round(growth, 4), margin=round(margin, 4))
        if growth - margin > _GROWING:
            queue.state = "growing"
        elif growth + margin < -_GROWING:
            queue.state = "draining"
        elif growth + margin < STEADY:
            queue.state = "steady"
        return queue
