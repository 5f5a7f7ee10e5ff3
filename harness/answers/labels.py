"""The class that an answer stands for."""

from collections.abc import Mapping

import numpy as np

from harness.answers.comparison import Comparison
from harness.answers.outputs import pair_outputs, row_shape, varies_by_row
from harness.rows import Array, by_row, cells, missing
from harness.target.model import Accuracy

_SUM_SLACK = 0.01


def are_scores(output: Array) -> bool:
    """Whether each row is one probability, or a probability for each class."""
    if output.dtype.kind != "f" or not output.size or len(row_shape(output)) > 1:
        return False
    rows = output.reshape(len(output), -1)
    rows = rows[~np.isnan(rows).any(axis=1)]
    if not rows.size or rows.min() < 0 or rows.max() > 1:
        return False
    return rows.shape[1] == 1 or bool(np.allclose(rows.sum(axis=1), 1, atol=_SUM_SLACK))


def are_labels(output: Array) -> bool:
    """Whether each row is one word, boolean or whole number. Some protocols send 2 as 2.0."""
    if row_shape(output) or varies_by_row(output):
        return False
    if output.dtype == object:
        return {dict, list}.isdisjoint(map(type, output.flat))
    return output.dtype.kind != "f" or bool(np.all((output == np.floor(output)) | missing(output)))


def winners(scores: Array, threshold: float) -> Array:
    """The position of each row's most probable class."""
    rows = scores.reshape(len(scores), -1)
    return np.asarray(rows.argmax(axis=1) if rows.shape[1] > 1 else rows[:, 0] > threshold, np.intp)


def flips_by_output(
    expected: Mapping[str, Array],
    received: Mapping[str, Array],
    found: Comparison,
    accuracy: Accuracy,
) -> dict[str, dict[int, tuple[str, str]]]:
    """For each output that has labels, the rows whose label flipped, with both labels.

    A row counts once, in its label if it has one, and not again in the score behind that label.
    """
    every = {}
    for name, other in pair_outputs(expected, received).items():
        if other is None or (part := found.outputs[name]).mismatches:
            continue
        inner = {row: each.flip for row, each in part.details.items() if each.flip}
        if inner:
            every[name] = {row: (_word(old), _word(new)) for row, (old, new) in inner.items()}
        elif (
            flat := _flips(expected[name], received[other], part.error > 0, accuracy)
        ) is not None:
            every[name] = flat
    counted: set[int] = set()
    for name in sorted(every, key=lambda name: are_scores(expected[name])):
        every[name] = {row: flip for row, flip in every[name].items() if row not in counted}
        counted.update(every[name])
    return every


def _flips(
    old: Array, new: Array, changed: Array, accuracy: Accuracy
) -> dict[int, tuple[str, str]] | None:
    """The labels before and after, for each of the `changed` rows where they differ. None if these
    outputs have no labels."""
    places = np.flatnonzero(changed)
    if are_labels(old) and are_labels(new):
        before, after = cells(old[places].ravel()), cells(new[places].ravel())
    elif (are_scores(old) and are_scores(new)) or _is_declared(old, new, accuracy):
        before, after = (_classes(s[places], accuracy) if len(places) else [] for s in (old, new))
    else:
        return None
    return {
        place: (_word(ours), _word(theirs))
        for place, ours, theirs in zip(places.tolist(), before, after, strict=True)
        if ours != theirs and ours is not None and theirs is not None
    }


def _is_declared(old: Array, new: Array, accuracy: Accuracy) -> bool:
    """Logits look like any vector, but `classes` says that there is one for each class."""
    return (
        old.size > 0
        and row_shape(old) == (len(accuracy.classes),)
        and old.dtype.kind == new.dtype.kind == "f"
    )


def _classes(scores: Array, accuracy: Accuracy) -> list[object]:
    count = max(scores[0].size, 2)
    names = accuracy.classes if len(accuracy.classes) == count else range(count)
    unknown = by_row(missing(scores)).tolist()
    best = winners(scores, accuracy.threshold).tolist()
    return [None if gap else names[place] for place, gap in zip(best, unknown, strict=True)]


def _word(label: object) -> str:
    return str(int(label) if isinstance(label, float) and label.is_integer() else label)[:80]
