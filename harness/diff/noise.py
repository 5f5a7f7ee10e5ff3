"""How much answers differ, and whether that is more than OLD differs from itself."""

import math
from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from harness.answers.compare import compare
from harness.answers.comparison import Comparison
from harness.outcomes import RowOutcomes
from harness.results.diff import Spread
from harness.target.model import Tolerance

_SIGMAS = 4.0
_LARGEST_COUNTED = 1e150  # its square must stay a number
_FAR_BEYOND = 10.0


@dataclass
class SpreadMeter:
    rows: int = 0
    differing: int = 0
    changed: int = 0
    largest: float = 0.0
    total: float = 0.0
    squares: float = 0.0

    def add(self, comparison: Comparison) -> None:
        errors = np.minimum(comparison.error[np.isfinite(comparison.error)], _LARGEST_COUNTED)
        self.rows += len(comparison.differs)
        self.differing += int(comparison.differs.sum())
        self.changed += int(comparison.changed.sum())
        self.largest = max(self.largest, comparison.max_abs_error)
        self.total += float(errors.sum())
        self.squares += float(np.square(errors).sum())

    def spread(self) -> Spread:
        return Spread(
            rows=self.rows,
            differing=self.differing,
            changed=self.changed,
            max_abs_error=self.largest,
            mean_abs_error=self.total / self.rows,
            rms_error=math.sqrt(self.squares / self.rows),
        )


class Noise:
    """How much a side's answers change when it is asked the same rows again."""

    def __init__(self, tolerance: Tolerance) -> None:
        self._tolerance = tolerance
        self._meters: dict[str, SpreadMeter] = defaultdict(SpreadMeter)

    def add(self, first: RowOutcomes, second: RowOutcomes, count: int) -> None:
        for _, before, after in first.beside(second, count):
            for name, found in compare(before, after, self._tolerance).outputs.items():
                self._meters[name].add(found)

    def spreads(self) -> dict[str, Spread]:
        return {name: meter.spread() for name, meter in self._meters.items()}


def is_within_noise(change: Spread, noise: Spread | None) -> bool:
    """False where the rows differ far more, or clearly more often, or clearly more on average."""
    if noise is None or not noise.differing or not change.differing:
        return False
    if change.max_abs_error > _FAR_BEYOND * noise.max_abs_error:
        return False
    if _is_more_often(change.differing, change.rows, noise.differing, noise.rows):
        return False
    # Scores that jitter are no excuse for other ids. Earlier recordings did not count those.
    if noise.changed is not None and _is_more_often(
        change.changed or 0, change.rows, noise.changed, noise.rows
    ):
        return False
    doubt = math.sqrt(_variance_of_mean(change) + _variance_of_mean(noise))
    # The mean must also double, because errors within a batch may be correlated.
    return change.mean_abs_error <= 2 * noise.mean_abs_error + _SIGMAS * doubt


def _is_more_often(count: int, rows: int, usual: int, usual_rows: int) -> bool:
    pooled = (count + usual) / (rows + usual_rows)
    doubt = math.sqrt(pooled * (1 - pooled) * (1 / rows + 1 / usual_rows))
    return count / rows - usual / usual_rows > _SIGMAS * doubt


def _variance_of_mean(spread: Spread) -> float:
    return max(spread.rms_error**2 - spread.mean_abs_error**2, 0.0) / spread.rows
