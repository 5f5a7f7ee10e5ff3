"""Mistakes that migrations often make, recognised from the answers."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from harness.answers.advice.errors import SMALL_TURN
from harness.answers.arrays import BLOCK_ELEMENTS, compare_output
from harness.answers.comparison import Comparison
from harness.answers.labels import are_labels, are_scores, winners
from harness.answers.outputs import kind_of, row_shape, varies_by_row
from harness.reasons import Reason
from harness.results.diff import Similarity
from harness.rows import Array, cells, missing
from harness.target.model import Closeness

_FEWEST_ROWS = 4
_ROUNDING = 2e-3  # half precision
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
    if pair.comparison.details:
        return None  # Ids and records are not numbers to rearrange.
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
    """What the size of the differences suggests, where it is more than rounding."""
    if found.max_relative_error <= SMALL_TURN:
        return None
    lowest, rows = found.lowest_cosine, found.rows
    seen = f"lowest cosine {lowest:.8g}, same top position in {found.same_top_1:,} of {rows:,} rows"
    if lowest >= _PARALLEL:
        how, advice = "point the same way but differ in length", "whether one side normalizes them"
    elif found.mean_cosine >= _QUANTIZED_MEAN and lowest >= _QUANTIZED_LOWEST:
        how = "differ more than rounding explains, as after quantization or a change of input"
        advice = "that both sides prepare the input alike, since the answers cannot tell"
    else:
        how = "differ far more than rounding explains"
        advice = "the weights and how the input is prepared, such as its channels and its scaling"
    return Reason("cause", f"the vectors of {name!r} {how} ({seen})", advice=f"check {advice}")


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
    if np.all(new == new[0]) and not np.all(old == old[0]):
        return "NEW gives every row the same answer; check that the columns reach its model"
    return None
