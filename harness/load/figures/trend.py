"""Tells a growing queue from noise, by how latency changes over a run."""

import numpy as np

from harness.results.load import Queue
from harness.rows import Array

PARTS = 10
_LIKELY, _SURE = 1.86, 3.36  # Student's t for nine rises, at 95% and 99.5% on one side
_GROWING, STEADY = 0.01, 0.05
LEAST_RISE_S = 0.2
"""A busy machine can add this much to the latency of a healthy server within a short run."""
_DRIFT, _IN_LINE = 0.03, 0.7
"""The growth, and the correlation of latency with time, that a healthy server seldom shows."""
_SETTLING = 4
"""A slow model may take so many times its latency to settle."""
_BINS = 1024


class Trend:
    """Sums of latency by due time, in bins that widen so that a run of any length stays small."""

    def __init__(self) -> None:
        self._bin_s = 2.0**-10
        self._sums = np.zeros((4, _BINS))  # counts, due times, latencies and lags

    def record(self, due: Array, latency: Array, lag: Array) -> None:
        """`lag` is the part of each latency that the generator could explain."""
        while due.max(initial=0) >= self._bin_s * _BINS:
            halved = self._sums.reshape(4, -1, 2).sum(axis=2)
            self._sums = np.hstack([halved, np.zeros_like(halved)])
            self._bin_s *= 2
        bins = (due / self._bin_s).astype(np.int64)
        self._sums += [np.bincount(bins, weights, _BINS) for weights in (None, due, latency, lag)]

    def queue(self) -> Queue | None:
        """None if there are too few requests to cut into parts."""
        filled = self._sums[:, self._sums[0] > 0]
        if filled.shape[1] < PARTS:
            return None
        whole = _queue(filled)
        # A server that shares its time among all requests speeds up once no new ones come. That
        # hides its growth, except among the requests that ended before the load did.
        due, latency = filled[1:3] / filled[0]
        in_time = int(np.argmax(due + latency >= due[-1]))
        if whole.state != "growing" and in_time >= PARTS and whole.growth > _GROWING:
            early = _queue(filled[:, :in_time])
            if early.state == "growing" and whole.rise_s > early.rise_s / 2:
                return early.model_copy(update={"growth": whole.growth})
        return whole


def _queue(bins: Array) -> Queue:
    counts, *sums = np.transpose([part.sum(axis=1) for part in np.array_split(bins, PARTS, axis=1)])
    due, latency, lag = sums / counts
    # A full queue is a random walk: its rises are independent, though its levels are not.
    # A line fitted to the levels would therefore claim too much confidence.
    rises = np.diff(latency) / np.diff(due)
    rise_s, span_s = float(latency[-1] - latency[0]), float(due[-1] - due[0])
    growth, error = rise_s / span_s, float(rises.std(ddof=1) / np.sqrt(len(rises)))
    margin, late_growth = _LIKELY * error, float(rises[len(rises) // 2 :].mean())
    queue = Queue(
        state="unclear",
        growth=round(growth, 4),
        margin=round(margin, 4),
        rise_s=round(rise_s, 3),
        lag_s=round(float(lag[-1]), 3),
    )
    # An uneven server's rises are noisy, so it is enough that most rise and that they add up.
    has_doubled = latency[-3:].min() > 2 * latency[0] and np.median(rises) > growth / 4 > _GROWING
    if (growth - margin > _GROWING or has_doubled) and late_growth > growth / 5:
        has_had_time = span_s > _SETTLING * latency[0] or rise_s > latency[0]
        is_sure = growth > _SURE * error and rise_s >= LEAST_RISE_S and has_had_time
        queue.state = "growing" if is_sure else "rising"
    elif growth + margin < -_GROWING:
        queue.state = "draining"
    elif growth + margin < STEADY:
        queue.state = "steady"
    elif rise_s >= LEAST_RISE_S and _drifts(due, latency):
        queue.state = "rising"
    return queue


def _drifts(due: Array, latency: Array) -> bool:
    """A slow model gets so few requests that noise hides its rises, but not its levels.

    Both halves must rise, since one step up or a latency that levels off is no queue.
    """
    whole, *halves = (
        np.polyfit(due[part], latency[part], 1)[0]
        for part in (slice(None), slice(PARTS // 2 + 1), slice(PARTS // 2 - 1, None))
    )
    is_in_line = np.corrcoef(due, latency)[0, 1] > _IN_LINE
    return bool(is_in_line and whole > _DRIFT and min(halves) > whole / 4)
