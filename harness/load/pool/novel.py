"""Rows that no cache can hold yet, made by the smallest change that keeps a real row valid."""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from harness.data import Dataset
from harness.rows import Array, Rows, is_ragged

_PROSE = re.compile(r"[\"'(]?\w\S*( +\S+){2}")
_MOST_PADDING = 64
_Change = Callable[[Array, Array, np.random.Generator], Array | None]
"""Takes some rows' values and a sample of their column. None if it does not fit the column."""


def novel(rows: Dataset, sample: Dataset) -> Dataset | None:
    """`rows`, changed at random and whatever the run's seed. None if no safe change is known."""
    random, columns = np.random.default_rng(), rows.rows.columns
    has_several_values = len(columns) > 1 or any(np.size(c[0]) > 1 for c in columns.values())
    # The first kinds that fit any column are used, since the later ones are less sure to be valid.
    for kinds in ([_nudged, _reworded], [_crossed] * has_several_values, [_padded]):
        changed = {
            name: new
            for name, column in columns.items()
            for kind in kinds
            if (new := kind(column, sample.rows.columns[name], random)) is not None
        }
        if changed:
            if _crossed in kinds:  # Taking every column from another row would only copy that row.
                name = max(changed, key=lambda name: _variety(sample.rows.columns[name]))
                changed = {name: changed[name]}
            return replace(rows, rows=Rows({**columns, **changed}))
    return None


def _each(column: Array, change: Callable[[Any], Any]) -> Array:
    changed = column.astype(object)
    for place in np.ndindex(column.shape):
        changed[place] = change(changed[place])
    return changed


def _variety(column: Array) -> int:
    return len({repr(np.ravel(value)[:256].tolist()) for value in column})


def _nudged(column: Array, sample: Array, random: np.random.Generator) -> Array | None:
    """Fractions move a little towards their mean, so that they stay within their range."""
    if is_ragged(column):
        kinds = {value.dtype.kind for value in column if value is not None}
        if kinds != {"f"}:
            return None
        return _each(column, lambda value: value if value is None else _towards_mean(value, random))
    if column.dtype.kind != "f" or len(sample) < 2:
        return None
    known = np.ma.masked_invalid(sample)
    is_fraction = np.ma.filled((known != known.round()).any(axis=0), False)
    if not is_fraction.any():
        return None
    steps = np.ma.filled(known.mean(axis=0) - np.ma.masked_invalid(column), 0) * is_fraction
    return (column + random.uniform(0.002, 0.02) * steps).astype(column.dtype)  # type: ignore[no-any-return]


def _towards_mean(value: Array, random: np.random.Generator) -> Array:
    if not value.size or not np.isfinite(value).all() or (value == value.round()).all():
        return value
    return np.asarray(value + random.uniform(0.002, 0.02) * (value.mean() - value), value.dtype)


def _reworded(column: Array, sample: Array, random: np.random.Generator) -> Array | None:
    """Prose gains two words from other rows."""
    texts = _free_texts(sample)
    if not texts or not all(isinstance(text, str) for text in texts):
        return None
    if 2 * sum(bool(_PROSE.match(text)) for text in texts) <= len(texts):
        return None
    words = [word for text in texts for word in text[:1000].split()]

    def longer(text: Any) -> Any:
        more = (words[n] for n in random.integers(len(words), size=2))
        return " ".join([text, *more]) if isinstance(text, str) else text

    return _each(column, longer)


def _crossed(column: Array, sample: Array, random: np.random.Generator) -> Array | None:
    """One value in each row gives way to that of another row, at the same place."""
    if is_ragged(column) or is_ragged(sample) or not column.size or _variety(sample) < 2:
        return None
    changed, others = column.reshape(len(column), -1).copy(), sample.reshape(len(sample), -1)
    for row in changed:
        for other in others[random.permutation(len(others))]:
            if len(places := np.flatnonzero(np.ma.filled(row != other, False))):
                place = random.choice(places)
                row[place] = other[place]
                break
    return changed.reshape(column.shape)


def _padded(column: Array, sample: Array, random: np.random.Generator) -> Array | None:
    """Readers of text, JSON and pictures ignore spaces at the end. A URL must stay as it is."""
    texts = _free_texts(sample)
    if not texts or any(isinstance(text, str) and "://" in text[:16] for text in texts):
        return None

    def longer(text: Any) -> Any:
        spaces = " " * random.integers(1, _MOST_PADDING)
        if isinstance(text, bytes):
            return text + spaces.encode()
        return text + spaces if isinstance(text, str) else text

    return _each(column, longer)


def _free_texts(sample: Array) -> list[Any]:
    """There are none if they often repeat, as the names of categories do."""
    values = sample.ravel().tolist() if sample.dtype.kind in "OU" else []
    texts = [value for value in values if isinstance(value, str | bytes)]
    return texts if len(set(texts)) > 0.75 * len(texts) else []
