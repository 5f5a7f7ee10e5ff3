"""`max_differing`: how many rows may differ before the model is blamed."""

from collections import Counter, defaultdict
from dataclasses import dataclass

from harness._util.binomial import chance_of_at_most
from harness.rows import Array

_FALSE_ALARMS = 0.001


@dataclass(frozen=True)
class Allowance:
    """One `max_differing`. The outputs that have none of their own share the general one."""

    percent: str = "0%"
    output: str | None = None

    def __str__(self) -> str:
        return f"max_differing = {self.percent}" + (f" for {self.output!r}" if self.output else "")

    @property
    def share(self) -> float:
        return float(self.percent.removesuffix("%")) / 100

    def covers(self, differing: int, rows: int, *, is_sample: bool = False) -> bool:
        """Whether so many of so many rows may differ.

        A sample can hold more than its share by chance: one row of 24 is 4%. It counts against
        the model only if a model within its share would give it less than once in 1,000 tries.
        """
        if differing <= round(rows * self.share, 9):
            return True
        return is_sample and is_chance(differing, rows, self.share)


def is_chance(differing: int, rows: int, share: float, tries: int = 1) -> bool:
    """Whether a model that differs on this share of all rows may well differ on so many of these,
    in one of so many tries."""
    if 1 - share == 1:
        return not differing
    return tries * chance_of_at_most(rows - differing, rows, 1 - share) >= _FALSE_ALARMS


class RunningAllowance:
    """Applies allowances to replies that arrive one at a time, for rows that are sent repeatedly.

    A model may always differ on a few rows, or now and then on any row. So a reply is excused
    while either the distinct rows that have differed, or all differing answers, are covered.
    """

    def __init__(self, distinct_rows: int, *, is_sample: bool) -> None:
        self._distinct_rows, self._is_sample = distinct_rows, is_sample
        self._rows: dict[Allowance, set[int]] = defaultdict(set)
        self._answers: Counter[Allowance] = Counter()

    def excuses(self, differing: dict[Allowance, Array], positions: Array, answered: int) -> bool:
        """Count a reply to the rows at `positions`, after `answered` rows in all."""
        is_covered = True
        for allowance, differs in differing.items():
            if differs.any():
                rows = self._rows[allowance]
                rows.update(positions[differs].tolist())
                self._answers[allowance] += int(differs.sum())
                is_covered &= allowance.covers(
                    len(rows), self._distinct_rows, is_sample=self._is_sample
                ) or allowance.covers(self._answers[allowance], answered)
        return is_covered
