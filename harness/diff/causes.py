"""Mistakes that migrations often make, recognised from the answers."""

from collections.abc import Callable

import numpy as np

from harness.compare import compare_output, kind_of, row_shape
from harness.diff.labels import are_labels, are_scores, winners
from harness.diff.pairs import Pair
from harness.rows import Array, cells, missing
from harness.target.model import Closeness

_FEWEST_ROWS = 4
_ROUNDING = 2e-3  # half precision


def cause_of(pair: Pair, bounds: Closeness, threshold: float) -> str | None:
    """A sentence that explains the pair's differences and gives the fix, if one fits every row."""
    old, new = pair.old, pair.new
    if new is None:
        return None

    def same(ours: Array, theirs: Array) -> bool:
        return compare_output(ours, theirs, bounds).same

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


def _scores_and_labels(
    scored: str, labelled: str, scores: Array, labels: Array, threshold: float
) -> str:
    met = set(zip(winners(scores, threshold).tolist(), map(str, cells(labels)), strict=True))
    agree = len(met) == len({place for place, _ in met}) == len({label for _, label in met})
    how = "each label is the most probable class" if agree else "nor do the labels follow them"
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
    if np.all(np.abs(new - old) <= _ROUNDING * np.abs(old) + _ROUNDING**2):
        return (
            "the errors are as small as those of lower precision or another runtime; if that is "
            "acceptable, raise `rtol` or `atol` under [tolerance]"
        )
    if np.all(new == new[0]) and not np.all(old == old[0]):
        return "NEW gives every row the same answer; check that the columns reach its model"
    return None
