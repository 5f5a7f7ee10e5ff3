"""Notices a model that has stopped giving one class, which a share or a tolerance may hide."""

from collections import Counter

import numpy as np

from harness.answers.allowance import is_chance
from harness.answers.comparison import Comparison
from harness.answers.labels import are_labels, are_scores, winners
from harness.reasons import Reason
from harness.results.base import Judgement, Verdict
from harness.rows import Array, cells
from harness.target.model import Closeness

_MOST_CLASSES = 1000
_ROUNDING = 1e-3
"""A score that crosses the threshold by less than this has not lost its class."""
_LEAST_SHARE = 0.05
"""Rows near a threshold may cross it within any tolerance, so chance is given at least this."""
_ROWS_A_CLASS = 10


def is_wide(bounds: Closeness) -> bool:
    """Whether a score could lose its class and still be within these bounds."""
    return bounds.has_vector_rule or bounds.atol + bounds.rtol > _ROUNDING


class ClassCounts:
    """For one output, how many rows each class has, and how many of them have lost it."""

    def __init__(self, name: str, threshold: float) -> None:
        self._name, self._threshold = name, threshold
        self._rows, self._lost, self._differing = (
            Counter[object](),
            Counter[object](),
            Counter[object](),
        )

    def add(self, expected: Array, received: Array, found: Comparison) -> None:
        if len(self._rows) > _MOST_CLASSES:
            return
        if are_scores(expected) and received.dtype.kind in "iuf":
            ours, theirs = (winners(side, self._threshold) for side in (expected, received))
            lost = ((ours != theirs) & (found.error > _ROUNDING)) | np.isinf(found.error)
        elif are_labels(expected):
            ours, lost = expected.ravel(), found.differs
        else:
            return
        for counts, rows in (
            (self._rows, slice(None)),
            (self._lost, lost),
            (self._differing, lost & found.differs),
        ):
            counts.update(map(repr, cells(ours[rows])))

    def judge(self, share: float) -> Judgement | None:
        """`share` is that of `max_differing`."""
        classes, doubt = len(self._rows), None
        for label, lost in self._lost.most_common():
            rows = self._rows[label]
            if 2 * lost <= rows:
                continue
            seen = f"{lost:,} of the {rows:,} rows of one class of {self._name!r} got another class"
            is_beyond = 2 * self._differing[label] > rows
            is_sure = not is_chance(lost, rows, max(share, _LEAST_SHARE), tries=classes)
            if is_sure and is_beyond:
                sentence = f"{seen}, which `max_differing` does not excuse"
                return Judgement(Verdict.FAIL, Reason("lost-class", sentence, f"class {label}"))
            # Among many small classes, as in free text, some will always be lost whole.
            if is_sure or (lost == rows and classes * _ROWS_A_CLASS <= self._rows.total()):
                excuse = "`max_differing`" if is_beyond else "the tolerance"
                doubt = doubt or Reason(
                    "lost-class",
                    f"{seen}, so {excuse} would excuse a model that never gives it",
                    f"class {label}",
                    advice="narrow that, or add rows of the class",
                )
        return Judgement(Verdict.INCONCLUSIVE, doubt) if doubt else None
