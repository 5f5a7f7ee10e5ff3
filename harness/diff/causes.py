"""Mistakes that migrations often make, recognised from the answers."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from harness.answers.compare import (
    BLOCK_ELEMENTS,
    Comparison,
    compare_output,
    kind_of,
    row_shape,
    varies_by_row,
)
from harness.answers.labels import are_labels, are_scores, winners
from harness.diff.similarity import are_wide
from harness.reasons import Reason
from harness.results.diff import Similarity
from harness.rows import Array, cells, missing
from harness.target.model import Closeness

_FEWEST_ROWS = 4
_ROUNDING = 2e-3  # half precision
_ROUNDED_VECTOR = 0.01  # half precision, with its errors summed over a network's layers
_PARALLEL = 0.9999
# Quantization moves a few rows much further than the rest, such as very short texts.
_QUANTIZED_MEAN, _QUANTIZED_LOWEST = 0.98, 0.9


@dataclass(frozen=True)
class Pair:
    """Both sides' answers to the same rows, in one output."""

    name: str
    new_name: str
    old: Array
    new: Array
    comparison: Comparison


def cause_of(pair: Pair, bounds: Closeness, threshold: float) -> Reason | None:
    """A sentence that explains the pair's differences and gives the fix, if one fits every row."""
    return Reason("cause", cause) if (cause := _cause(pair, bounds, threshold)) else None


def _cause(pair: Pair, bounds: Closeness, threshold: float) -> str | None:
    old, new = pair.old, pair.new
    if varies_by_row(old) or varies_by_row(new) or not (old.size and new.size):
        return None
    if len(old) > (
        most := max(_FEWEST_ROWS, 4 * BLOCK_ELEMENTS // max(old[0:1].size, new[0:1].size))
    ):
        # Rows that differ come first, or the excerpt might hold none of them.
        rows = np.argsort(~pair.comparison.differs, kind="stable")[:most]
        old, new = old[rows], new[rows]

    def same(ours: Array, theirs: Array) -> bool:
        # A rearrangement explains the rows only if it restores the numbers themselves.
        # Within a loose tolerance, the sorted scores of any two similar models would match.
        rtol, atol = min(bounds.rtol, _ROUNDING), min(bounds.atol, _ROUNDING)
        return compare_output(ours, theirs, Closeness(rtol=rtol, atol=atol)).same

    for scored, labelled, scores, labels in (("OLD", "NEW", old, new), ("NEW", "OLD", new, old)):
        if are_scores(scores) and not are_labels(scores) and are_labels(labels):
            return _scores_and_labels(scored, labelled, scores, labels, threshold)
    if kind_of(old) != "number" or kind_of(new) != "number":
        return _spelling(old, new)
    if row_shape(old) != row_shape(new):
        return _one_column(pair, old, new, same)
    if len(old) < _FEWEST_ROWS or missing(old).any() or missing(new).any():
        return None
    old, new = (side.reshape(len(side), -1).astype(np.float64) for side in (old, new))
    with np.errstate(all="ignore"):
        return _rearranged(old, new, same)


def cause_in_vectors(name: str, found: Similarity) -> Reason | None:
    """What the size of the differences suggests, with the key that would accept small ones."""
    return Reason("cause", _in_vectors(name, found)) if found.max_relative_error else None


def _in_vectors(name: str, found: Similarity) -> str:
    lowest, rows = found.lowest_cosine, found.rows
    seen = f"lowest cosine {lowest:.8g}, same top position in {found.same_top_1:,} of {rows:,} rows"
    if found.max_relative_error <= _ROUNDED_VECTOR:
        size = "only as much as lower precision or another runtime would explain"
    elif lowest >= _PARALLEL:
        return (
            f"the vectors of {name!r} point the same way but differ in length ({seen}); check "
            "whether one side normalizes them, or set min_cosine = 0.999 if length does not matter"
        )
    elif found.mean_cosine >= _QUANTIZED_MEAN and lowest >= _QUANTIZED_LOWEST:
        size = "more than rounding explains, as after quantization or a small change of input"
    else:
        return (
            f"the vectors of {name!r} differ far more than rounding explains ({seen}); check the "
            "weights and how the input is prepared, such as its order of channels and its scaling"
        )
    nines = min(4, math.floor(-math.log10(max(1 - lowest, 1e-9))))
    keys = f"min_cosine = {math.floor(lowest * 100) / 100 if nines < 2 else 1 - 10**-nines:g}"
    if rows in (found.same_top_5, found.same_top_1):
        keys += f" (or top_k = {5 if found.same_top_5 == rows else 1} for class scores)"
    return (
        f"the vectors of {name!r} differ {size} ({seen}); if that is acceptable, "
        f"set {keys} under [tolerance], without `rtol` and `atol`"
    )


def _scores_and_labels(
    scored: str, labelled: str, scores: Array, labels: Array, threshold: float
) -> str:
    met = set(zip(winners(scores, threshold).tolist(), map(str, cells(labels)), strict=True))
    agree = len(met) == len({place for place, _ in met}) == len({label for _, label in met})
    how = f"{'each label is' if agree else 'not every label is'} the most probable class"
    return (
        f"{scored} answers with probabilities and {labelled} with labels; in the {len(scores):,} "
        f"rows looked at, {how}. Name the probabilities in {labelled}'s target file; for "
        'mlserver-sklearn, that is outputs = ["predict_proba"]'
    )


def _spelling(old: Array, new: Array) -> str | None:
    if not (are_labels(old) and are_labels(new)) or len(old) < _FEWEST_ROWS:
        return None
    met = set(zip(map(repr, cells(old.ravel())), map(repr, cells(new.ravel())), strict=True))
    is_one_to_one = len(met) == len({a for a, _ in met}) == len({b for _, b in met})
    if is_one_to_one and 1 < len(met) <= len(old) / 2:
        return "both sides sort the rows into the same classes, but name the classes differently"
    return None


def _one_column(
    pair: Pair, old: Array, new: Array, same: Callable[[Array, Array], bool]
) -> str | None:
    for side, name, wide, narrow in (
        ("OLD", pair.name, old, new),
        ("NEW", pair.new_name, new, old),
    ):
        if len(row_shape(wide)) == 1 and not row_shape(narrow):
            for place in range(wide.shape[1]):
                if same(wide[:, place], narrow):
                    return (
                        f"one side answers with only column {place} of the other's vector. In "
                        f'{side}\'s target file, write outputs = {{ score = "{name}[{place}]" }}'
                    )
    return None


def _rearranged(old: Array, new: Array, same: Callable[[Array, Array], bool]) -> str | None:
    if old.shape[1] > 1 and same(*(side[:, np.argsort(side.sum(axis=0))] for side in (old, new))):
        return "NEW gives the same numbers in another order of columns; check its order of classes"
    if same(old, 1 - new):
        return "NEW answers 1 - p where OLD answers p, so it scores the other class"
    if same(np.sort(old, axis=0), np.sort(new, axis=0)):
        return "NEW gives the same answers, but to other rows; check how it batches and sorts"
    if not are_wide(old) and np.all(np.abs(new - old) <= _ROUNDING * np.abs(old) + _ROUNDING**2):
        return (
            "the errors are as small as those of lower precision or another runtime; if that is "
            "acceptable, raise `rtol` or `atol` under [tolerance]"
        )
    if np.all(new == new[0]) and not np.all(old == old[0]):
        return "NEW gives every row the same answer; check that the columns reach its model"
    return None
