"""How errors are spread over the rows. Its memory does not grow with their number."""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from harness.rows import Array

_BINS_A_DECADE = 50
_GAP = 8.0
"""Rounding leaves no gap this wide between one error and the next."""
_FENCE = 50.0
"""Nor does it reach so many times its 90th percentile."""


class Bulk(NamedTuple):
    """The errors that belong together, and the outliers above them."""

    largest: float
    outliers: int = 0
    least_outlier: float = math.inf

    @property
    def is_apart(self) -> bool:
        """Whether a wide gap lies below the outliers. Otherwise they only end a long tail."""
        return self.least_outlier >= _GAP * self.largest


class Sizes:
    """Counts each row's error into a narrow bin, so percentiles are right to within 5%."""

    def __init__(self) -> None:
        self.zeros = self.count = 0
        """`count` is that of the errors above 0."""
        self._bins: dict[int, tuple[int, float, float]] = {}

    def add(self, errors: Array) -> None:
        """Those that are not numbers are left out."""
        self.zeros += int((errors == 0).sum())
        errors = np.sort(errors[np.isfinite(errors) & (errors > 0)])
        self.count += len(errors)
        places = np.floor(np.log10(errors) * _BINS_A_DECADE).astype(int)
        found = (each.tolist() for each in np.unique(places, return_index=True, return_counts=True))
        for place, start, rows in zip(*found, strict=True):
            known, low, high = self._bins.get(place, (0, math.inf, 0.0))
            ends = float(errors[start]), float(errors[start + rows - 1])
            self._bins[place] = known + rows, min(low, ends[0]), max(high, ends[1])

    def percentile(self, percent: float, *, with_zeros: bool = True) -> float:
        zeros = self.zeros if with_zeros else 0
        left = math.ceil((self.count + zeros) * percent / 100) - zeros
        for _, (rows, _, high) in sorted(self._bins.items()) if left > 0 else ():
            if (left := left - rows) <= 0:
                return high
        return 0.0

    @property
    def percentiles(self) -> dict[str, float]:
        return {f"p{percent}": self.percentile(percent) for percent in (50, 90, 99)}

    def width(self, tail: float = 25) -> float:
        """Of the errors above 0, the ratio of the percentiles that cut this tail off each end."""
        low, high = (self.percentile(percent, with_zeros=False) for percent in (tail, 100 - tail))
        return high / low if low else math.inf

    def bulk(self, most_outliers: float = math.inf) -> Bulk:
        bins = [each for _, each in sorted(self._bins.items())]
        # The few smallest errors lie far apart by chance, so a gap counts only above them.
        fewest = max(min(max(3, self.count / 10), self.count / 2), self.count - most_outliers)
        fence, below = _FENCE * self.percentile(90, with_zeros=False), 0
        for (rows, _, high), (_, low, _) in pairwise(bins):
            below += rows
            if below >= fewest and (low >= _GAP * high or low > fence):
                return Bulk(high, self.count - below, low)
        return Bulk(bins[-1][2] if bins else 0.0)
