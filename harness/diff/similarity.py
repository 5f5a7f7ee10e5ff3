"""How alike the wide vectors of one output are, whatever the tolerance."""

import math
from collections import Counter

import numpy as np

from harness.answers import vectors
from harness.answers.arrays import BLOCK_ELEMENTS
from harness.answers.structure.fields import are_tuples, id_cells
from harness.results.diff import CosineBin, DifferingElement, Similarity
from harness.rows import Array

_NARROWEST = 6  # the top five of a shorter vector always agree
_WORST_ELEMENTS = 10
_FINEST_POWER = -9


def are_wide(output: Array) -> bool:
    """Whether each row is a vector of floats, and not ids or records."""
    if output.dtype.kind != "f" or math.prod(output.shape[1:]) < _NARROWEST:
        return False
    first = output[:1]
    return not (id_cells("", first) if output.ndim == 2 else are_tuples(first)).any()


class SimilarityMeter:
    def __init__(self) -> None:
        self._rows = self._top_1 = self._top_5 = 0
        self._lowest, self._total, self._relative_error = 1.0, 0.0, 0.0
        self._bins: Counter[int] = Counter()
        self._worst: dict[int, DifferingElement] = {}

    def add(self, old: Array, new: Array, row_numbers: Array) -> None:
        step = max(1, BLOCK_ELEMENTS // old[0].size)
        for start in range(0, len(old), step):
            rows = slice(start, start + step)
            ours, theirs = vectors.as_vectors(old[rows]), vectors.as_vectors(new[rows])
            with np.errstate(all="ignore"):
                self._add_block(ours, theirs, row_numbers[rows])

    def _add_block(self, old: Array, new: Array, row_numbers: Array) -> None:
        error = np.nan_to_num(np.abs(new - old), posinf=0.0)
        self._keep_worst(old, new, error, row_numbers)
        cosine = vectors.cosines(old, new)
        has_direction = ~np.isnan(cosine)
        old, new, error, cosine = (array[has_direction] for array in (old, new, error, cosine))
        self._rows += len(cosine)
        self._lowest = float(cosine.min(initial=self._lowest))
        self._total += float(cosine.sum())
        self._top_1 += int(vectors.same_top(old, new, 1).sum())
        self._top_5 += int(vectors.same_top(old, new, 5).sum())
        lengths = np.linalg.norm(np.nan_to_num(old, posinf=0.0, neginf=0.0), axis=1)
        relative = np.nan_to_num(np.linalg.norm(error, axis=1) / lengths)
        self._relative_error = float(relative.max(initial=self._relative_error))
        powers = np.maximum(np.floor(np.log10(1 - cosine)), _FINEST_POWER)
        self._bins.update(powers.astype(int).tolist())

    def _keep_worst(self, old: Array, new: Array, error: Array, row_numbers: Array) -> None:
        """Each position appears once, so that one bad position does not fill the table."""
        largest = error.max(axis=0)
        for position in np.argsort(-largest, kind="stable")[:_WORST_ELEMENTS].tolist():
            known, row = self._worst.get(position), int(error[:, position].argmax())
            if largest[position] > (known.error if known else 0.0):
                self._worst[position] = DifferingElement(
                    position=position,
                    row=int(row_numbers[row]),
                    old=float(old[row, position]),
                    new=float(new[row, position]),
                    error=float(largest[position]),
                )
        ranked = sorted(self._worst.values(), key=lambda element: -element.error)
        self._worst = {element.position: element for element in ranked[:_WORST_ELEMENTS]}

    def similarity(self) -> Similarity | None:
        if not self._rows:
            return None
        return Similarity(
            rows=self._rows,
            lowest_cosine=self._lowest,
            mean_cosine=self._total / self._rows,
            same_top_1=self._top_1,
            same_top_5=self._top_5,
            max_relative_error=self._relative_error,
            histogram=[
                CosineBin(below=float(f"1e{power + 1}"), rows=self._bins[power])
                for power in range(min(self._bins), max(self._bins) + 1)
            ],
            worst_elements=list(self._worst.values()),
        )
