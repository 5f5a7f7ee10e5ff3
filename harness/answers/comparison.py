"""What a comparison found, row by row."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from harness.answers.allowance import Allowance
from harness.answers.structure.lists import Pairing
from harness.answers.structure.nested import Difference
from harness.answers.vectors import ELEMENTS
from harness.rows import Array


@dataclass(frozen=True)
class Comparison:
    differs: Array
    """For each row, whether its answers differ."""
    error: Array
    """For each row, the largest absolute error. Infinite where only something else differs, such
    as a label or a shape."""
    mismatches: tuple[str, ...] = ()
    """Differences of shape or type, which `max_differing` never excuses."""
    breaches: tuple[str, ...] = ()
    """The rules that rows broke, in words. The element-wise rule is the empty string."""
    lowest_cosine: float = 1.0
    """Among the rows that are under `min_cosine`."""
    differing: dict[Allowance, Array] = field(default_factory=dict)
    """The rows that count against each `max_differing`. Empty if the tolerance has none."""
    outputs: dict[str, "Comparison"] = field(default_factory=dict)
    """The same for each expected output alone."""
    details: dict[int, Difference] = field(default_factory=dict)
    """For one output, by row: what was found inside the answers that have structure."""

    @property
    def same(self) -> bool:
        return not self.differs.any()

    @property
    def pairings(self) -> list[tuple[int, Pairing]]:
        """How the entries of each unequal list in any output were paired, with the list's row."""
        details = (each for part in self.outputs.values() for each in part.details.items())
        return [(row, pairing) for row, found in details for pairing in found.pairings]

    @property
    def changed(self) -> Array:
        """For one output, the rows that differ in more than the size of a number."""
        changed: Array = np.isinf(self.error)
        changed[[row for row, found in self.details.items() if found.is_changed]] = True
        return changed

    def is_acceptable(self, *, is_sample: bool = False) -> bool:
        """Whether no more rows differ than `max_differing` allows. See `Allowance.covers`."""
        if self.mismatches or not self.differing:
            return self.same
        return all(
            allowance.covers(int(rows.sum()), len(rows), is_sample=is_sample)
            for allowance, rows in self.differing.items()
        )

    @property
    def how(self) -> str:
        """How the rows differ, in the terms of the rules that they broke."""
        if self.mismatches:
            return "; ".join(self.mismatches)
        ways = [breach for breach in self.breaches if breach]
        if self.lowest_cosine < 1:
            ways.append(f"lowest cosine {self.lowest_cosine:.6g}")
        if ELEMENTS in self.breaches and self.max_abs_error:
            ways.append(f"largest error {self.max_abs_error:.3g}")
        ways += [
            f"more than {allowance}"
            for allowance, rows in self.differing.items()
            if allowance.share and not allowance.covers(int(rows.sum()), len(rows))
        ]
        return "; ".join(ways)

    @property
    def max_abs_error(self) -> float:
        """The largest of the errors that are numbers."""
        return float(self.error[np.isfinite(self.error)].max(initial=0.0))

    @property
    def worst(self) -> list[int]:
        """The rows that differ, worst first."""
        rows = np.flatnonzero(self.differs)
        return [int(row) for row in rows[np.argsort(-self.error[rows], kind="stable")]]


def combined(parts: Sequence[Comparison], differs: Array, error: Array) -> Comparison:
    return Comparison(
        differs,
        error,
        tuple(dict.fromkeys(mismatch for part in parts for mismatch in part.mismatches)),
        tuple(dict.fromkeys(breach for part in parts for breach in part.breaches)),
        min(part.lowest_cosine for part in parts),
    )


def in_sequence(parts: Sequence[Comparison]) -> Comparison:
    """One comparison from those of consecutive rows."""
    differs = np.concatenate([part.differs for part in parts])
    return combined(parts, differs, np.concatenate([part.error for part in parts]))


def revised(first: Comparison, details: dict[int, Difference]) -> Comparison:
    """With these rows judged by their structure."""
    differs, error, rows = first.differs.copy(), first.error.copy(), list(details)
    differs[rows] = False
    breaches = dict.fromkeys(first.breaches if differs.any() else ())
    differs[rows] = [found.differs for found in details.values()]
    error[rows] = [found.error for found in details.values()]
    for found in details.values():
        breaches |= found.breaches
    lowest = min(first.lowest_cosine, *(found.lowest_cosine for found in details.values()))
    every = first.details | details
    return Comparison(differs, error, first.mismatches, tuple(breaches), lowest, details=every)


def all_differ(count: int, mismatch: str) -> Comparison:
    return Comparison(np.ones(count, bool), np.full(count, np.inf), (mismatch,))
