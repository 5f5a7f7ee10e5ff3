"""HDR histograms of microseconds, to three digits, filled a batch at a time."""

import math
import weakref
from collections.abc import Sequence

import numpy as np
from hdrh.histogram import HdrHistogram

from harness.results.load import USUAL_PERCENTILES, Percentiles, percentile_name
from harness.rows import Array

_HIGHEST_US = 2**37
_DIGITS = 3
_BUCKET_BITS = 11  # what HdrHistogram keeps of a value, for three digits


def _micros_and_shift(seconds: Array) -> tuple[Array, Array]:
    """Each time in microseconds, and how many of its low bits its bucket drops."""
    micros = np.clip(np.rint(seconds * 1e6), 0, _HIGHEST_US).astype(np.int64)
    return micros, np.maximum(np.frexp(micros)[1] - _BUCKET_BITS, 0)


def bucketed(seconds: Array) -> tuple[list[int], list[int]]:
    """The microseconds that stand for these times' buckets, and how many fall in each."""
    micros, shift = _micros_and_shift(seconds)
    values, counts = np.unique(micros >> shift << shift, return_counts=True)
    return values.tolist(), counts.tolist()


class Histogram:
    def __init__(self, encoded: str = "") -> None:
        if encoded:
            self._hdr = HdrHistogram.decode(encoded.encode())
        else:
            self._hdr = HdrHistogram(1, _HIGHEST_US, _DIGITS)
        # Its encoder refers back to it, so each would hold 230 KB until a full collection.
        self._hdr.encoder.histogram = weakref.proxy(self._hdr)

    def record(self, seconds: Array) -> None:
        """Writes the counts directly, since the library takes microseconds for each value."""
        if not len(seconds):
            return
        hdr, (micros, shift) = self._hdr, _micros_and_shift(seconds)
        counts = np.bincount((shift << (_BUCKET_BITS - 1)) + (micros >> shift))
        np.frombuffer(hdr.counts, np.int64)[: len(counts)] += counts
        hdr.total_count += len(micros)
        hdr.min_value = min(hdr.min_value, int(micros.min()))
        hdr.max_value = max(hdr.max_value, int(micros.max()))

    @property
    def count(self) -> int:
        return int(self._hdr.total_count)

    def encoded(self) -> str:
        return str(self._hdr.encode().decode())

    def at(self, percentiles: Sequence[float]) -> list[float]:
        """Nearest-rank percentiles in ms. Each is its bucket's top, so none is too low."""
        total = self._hdr.total_count
        if not total:
            return [0.0] * len(percentiles)
        running = np.frombuffer(self._hdr.counts, np.uint64).cumsum()
        indexes = running.searchsorted([rank(percentile, total) for percentile in percentiles])
        values = map(self._hdr.get_value_from_index, indexes.tolist())
        return [self._hdr.get_highest_equivalent_value(value) / 1000 for value in values]

    def percentiles(self, wanted: Sequence[float] = ()) -> Percentiles:
        """The usual ones, and any others that are `wanted`."""
        others = [percentile for percentile in wanted if percentile not in USUAL_PERCENTILES]
        values = iter(self.at([*USUAL_PERCENTILES, *others]))
        return Percentiles(
            **{key: next(values) for key in USUAL_PERCENTILES.values()},
            others={percentile_name(percentile): next(values) for percentile in others},
        )

    def curve(self) -> list[tuple[float, float]]:
        """The percentile curve: eight points per nine (90, 99, 99.9), while samples last."""
        steps = math.ceil(8 * math.log10(max(self._hdr.total_count, 1)))
        percentiles = [round(100 - 100 * 10 ** (-step / 8), 7) for step in range(steps + 1)]
        return list(zip(percentiles, self.at(percentiles), strict=True))


def rank(percentile: float, count: int) -> int:
    """Which of `count` sorted samples is this percentile, counted from 1."""
    return max(1, math.ceil(round(percentile * count / 100, 6)))
