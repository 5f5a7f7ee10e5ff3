"""Requests that ordinary batches make only by luck: rows that are alike, and odd rows alone.

A server may skip its padding mask when all texts have one length, or guess a column's type from
the values in one request. It does no I/O.
"""

import re
from collections.abc import Collection, Iterator
from itertools import chain, zip_longest
from typing import NamedTuple

import numpy as np

from harness.clients.batching import groups
from harness.data import Dataset
from harness.rows import Array, by_row, is_ragged, missing, row_bytes

MOST_REQUESTS = 32
_MOST_ROWS, _MOST_BYTES = 8, 2**18
_NUMBER = re.compile(r"[+-]?\d+(\.\d*)?([eE][+-]?\d+)?")


class OddRequest(NamedTuple):
    places: Array
    """Those of its rows. One may be repeated."""
    how: str
    """Ends the sentence "The rows were sent ...". It names a column, but quotes no value."""


class _Trait(NamedTuple):
    kind: str
    column: str
    places: Array
    """The rows that have it, the oddest first."""
    travels_alone: bool = False


def few_rows(data: Dataset, batch: int) -> int:
    """How many rows to put in each of many further requests, so that these cost little."""
    largest = int(row_bytes(data.rows.take(slice(64)).columns).max())
    return min(batch, _MOST_ROWS, max(2, _MOST_BYTES // max(largest, 1)))


def odd_requests(data: Dataset, batch: int, sent: Collection[str] = ()) -> list[OddRequest]:
    """Requests of at most `batch` rows. `sent` has the `how` of those that were sent before, which
    are left out and count towards `MOST_REQUESTS`. If there are too many, the kinds take turns."""
    if batch < 2 or not len(data) or len(sent) >= MOST_REQUESTS:
        return []  # In batches of one, every row has been sent alone already.
    size, by_kind = few_rows(data, batch), dict[str, list[_Trait]]()
    for name, column in data.rows.columns.items():
        for trait in _traits(name, column):
            if len(trait.places):
                by_kind.setdefault(trait.kind, []).append(trait)
    traits = filter(None, chain.from_iterable(zip_longest(*by_kind.values())))
    # Whatever else a server measures, such as tokens, copies of one row are alike in it.
    copies = OddRequest(np.zeros(min(size, 3), np.intp), "in a batch that repeats one row")
    chosen: list[OddRequest] = []
    for request in chain([copies], (r for t in traits for r in _requests(data, t, size))):
        if request.how not in sent:
            chosen.append(request)
        if len(chosen) + len(sent) >= MOST_REQUESTS:
            break
    return chosen


def _requests(data: Dataset, trait: _Trait, size: int) -> Iterator[OddRequest]:
    what = f"{trait.kind} in {trait.column!r}"
    if trait.travels_alone:
        yield OddRequest(trait.places[:1], f"alone with {what}")
    if len(trait.places) < len(data):  # Otherwise every batch was such a one.
        first = trait.places[: 8 * size]
        together = first[max(groups(data.take(first)), key=len)][:size]
        how = f"in a batch whose rows all have {what}"
        yield OddRequest(np.resize(together, max(2, len(together))), how)


def _traits(name: str, column: Array) -> Iterator[_Trait]:
    absent = by_row(missing(column))
    yield _Trait("a missing value", name, np.flatnonzero(absent), travels_alone=True)
    present = np.flatnonzero(~absent)
    if not len(present):
        return
    if is_ragged(column):
        yield from _extremes(name, present, np.array([column[row].size for row in present]))
    elif column.ndim > 1 and column[0].size > 1:
        return
    elif (values := np.asarray(column[present]).ravel()).dtype.kind == "f":
        yield _Trait("a whole number", name, present[values == np.floor(values)])
    elif values.dtype.kind in "iub":
        yield _Trait("the same value", name, present[_commonest(values)])
    elif len(values) == len(present):
        yield from _traits_of_objects(name, present, values.tolist())


def _traits_of_objects(name: str, places: Array, values: list[object]) -> Iterator[_Trait]:
    texts = [v if isinstance(v, str | bytes) else repr(v) for v in values]
    lengths = np.array([len(text) for text in texts])
    words = np.array([len(text.split()) for text in texts])
    # A leading zero is lost if the text is read as a number, so such rows come first.
    numbers = sorted(
        (not text.startswith("0"), row)
        for row, text in enumerate(values)
        if isinstance(text, str) and _NUMBER.fullmatch(text)
    )
    yield _Trait("only digits", name, places[[row for _, row in numbers]], travels_alone=True)
    yield _Trait("the same number of words", name, places[_commonest(words)])
    yield _Trait("the same length", name, places[_commonest(lengths)])
    numbered = dict[object, int]()
    kinds = np.array([numbered.setdefault(text, len(numbered)) for text in texts])
    yield _Trait("the same value", name, places[_commonest(kinds)])
    yield from _extremes(name, places, lengths)


def _extremes(name: str, places: Array, lengths: Array) -> Iterator[_Trait]:
    if lengths.min() < lengths.max():
        for word, length in (("longest", lengths.max()), ("shortest", lengths.min())):
            yield _Trait(f"the {word} value", name, places[lengths == length], travels_alone=True)


def _commonest(values: Array) -> Array:
    """Which are the commonest value. None are if no value comes twice."""
    kinds, counts = np.unique(values, return_counts=True)
    return np.asarray((values == kinds[counts.argmax()]) & (counts.max() > 1))
