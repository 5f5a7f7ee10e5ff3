"""Cuts the rows into slices: each category, and ranges of each number with its tails."""

from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from harness.answers.outputs import per_row
from harness.answers.scores import as_floats
from harness.rows import Array, cells

FEWEST_ROWS = 20
_MOST_CATEGORIES = 200
"""Beyond this, whole numbers are amounts, and a text that few rows share is free text or an id."""
_RANGES = 10
_WIDEST_VECTOR = 64
_LONGEST_TEXT = 80


class Cut(NamedTuple):
    column: str
    condition: str
    places: Array


def sliceable(columns: Mapping[str, Array]) -> dict[str, Array]:
    """Columns of single values. A short vector gives one for each element, and a picture none."""
    found: dict[str, Array] = {}
    for name, column in columns.items():
        if (column := per_row(column)).ndim == 2 and column.shape[1] <= _WIDEST_VECTOR:
            found |= sliceable({f"{name}[{n}]": each for n, each in enumerate(column.T)})
        elif column.ndim == 1 and column.dtype != object:
            found[name] = column
        elif column.ndim == 1 and all(isinstance(v, str | int | float | None) for v in column):
            short = [v[:_LONGEST_TEXT] if isinstance(v, str) else v for v in column]
            found[name] = np.array(short, object)
    return found


def cuts(columns: Mapping[str, Array]) -> Iterator[Cut]:
    """None is empty, and none holds every row."""
    for name, column in columns.items():
        of = _of_numbers if column.dtype.kind in "iuf" else _of_categories
        yield from (
            Cut(name, text, rows) for text, rows in of(column) if 0 < len(rows) < len(column)
        )


def _of_categories(column: Array) -> Iterator[tuple[str, Array]]:
    groups: dict[object, list[int]] = {}
    for place, value in enumerate(cells(column)):
        groups.setdefault(value, []).append(place)
    yield "is missing", np.array(groups.pop(None, []), np.intp)
    rare: list[int] = []
    for value, places in groups.items():
        if len(places) < FEWEST_ROWS:
            rare += places
        if len(places) >= FEWEST_ROWS or len(groups) <= _MOST_CATEGORIES:
            yield f"= {value}", np.array(places)
    if len(rare) >= FEWEST_ROWS:
        yield f"has a value that under {FEWEST_ROWS} rows share", np.array(rare)


def _of_numbers(column: Array) -> Iterator[tuple[str, Array]]:
    numbers = as_floats(column)
    yield "is missing", np.flatnonzero(np.isnan(numbers))
    order = np.argsort(numbers)[: np.count_nonzero(~np.isnan(numbers))]
    values, count = numbers[order], len(order)
    distinct, starts = np.unique(values, return_index=True)
    edges = np.r_[starts, count]
    spans: dict[tuple[int, int], str] = {}
    is_code = len(distinct) <= _MOST_CATEGORIES and (distinct == np.floor(distinct)).all()
    for start, end in pairwise(edges.tolist()) if is_code or len(distinct) <= _RANGES else ():
        if end - start >= FEWEST_ROWS or len(distinct) <= _RANGES:
            spans[start, end] = f"= {values[start]:.12g}"
    # Each tail is twice the one before, so that one of them fits a fault of any size.
    tails = [size for n in range(32) if 2 * (size := FEWEST_ROWS * 2**n) <= count]
    tenths = [count * n // _RANGES for n in range(_RANGES + 1)]
    ranges = [*pairwise(tenths), *((0, n) for n in tails), *((count - n, count) for n in tails)]
    for start, end in ranges if count >= _RANGES * 2 else ():
        start, end = int(edges[edges.searchsorted(start, "right") - 1]), int(edges[edges >= end][0])
        low, high = f"{values[start]:.6g}", f"{values[end - 1]:.6g}"
        text = f"<= {high}" if not start else f">= {low}" if end == count else f"{low} to {high}"
        spans.setdefault((start, end), f"= {low}" if low == high else text)
    yield from ((text, order[start:end]) for (start, end), text in spans.items())
