"""Sorts rows into strata by their answers, so that a sample can include the rare ones."""

from collections.abc import Iterable, Iterator

import numpy as np

from harness.rows import Array

_BINS = 8
_KEY_CHARACTERS = 200


def strata(columns: Iterable[Array], count: int) -> Array:
    """A number for each of `count` rows, which rows with roughly the same values share."""
    numbers = np.zeros(count, np.intp)
    for column in columns:
        for feature in _features(column):
            codes = np.unique(feature, return_inverse=True)[1]
            numbers = np.unique(numbers * count + codes, return_inverse=True)[1]
    return numbers


def stratified(numbers: Array, seed: int) -> Array:
    """The rows in a seeded order that takes one from each stratum in turn."""
    shuffled = np.random.default_rng(seed).permutation(len(numbers))
    by_stratum = np.argsort(numbers[shuffled], kind="stable")
    in_order = numbers[shuffled][by_stratum]
    turn = np.empty(len(numbers), np.intp)
    turn[by_stratum] = np.arange(len(numbers)) - np.searchsorted(in_order, in_order)
    return shuffled[np.lexsort((numbers[shuffled], turn))]


def _features(column: Array) -> Iterator[Array]:
    """A class or a text is itself, a number is its bin, and a vector is its highest element."""
    if not column.size:
        return
    flat = np.ma.getdata(column).reshape(len(column), -1)
    if flat.dtype.kind not in "fiub":
        codes: dict[str, int] = {}
        keys = (repr(row)[:_KEY_CHARACTERS] for row in flat.tolist())
        yield np.array([codes.setdefault(key, len(codes)) for key in keys])
        return
    if flat.shape[1] > 1:
        yield flat.argmax(axis=1)
    highest = flat.max(axis=1)
    if flat.dtype.kind != "f" or not (finite := np.isfinite(highest)).any():
        yield highest
        return
    ends = float(highest[finite].min()), float(highest[finite].max())
    edges = np.interp(np.arange(1, _BINS), (0, _BINS), ends)
    yield np.where(finite, np.digitize(highest, edges), -1)
