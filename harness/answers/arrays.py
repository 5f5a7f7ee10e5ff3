"""Compares the expected and the received array of one output."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from harness.answers import vectors
from harness.answers.comparison import Comparison, all_differ, in_sequence, revised
from harness.answers.outputs import kind_of, row_shape, shapes_agree, single_row, varies_by_row
from harness.answers.structure.fields import are_tuples, id_cells, is_number, role_of, whole_cells
from harness.answers.structure.nested import difference, is_equal
from harness.answers.vectors import ELEMENTS, SHAPE
from harness.rows import Array, by_row, cells, missing
from harness.target.model import Closeness, Tolerance

BLOCK_ELEMENTS = 2**18
"""Large outputs are compared this many elements at a time, to bound the memory for copies."""
_LONGEST_ID_LIST = 1000
_DEFAULT_BOUNDS = Tolerance()


def compare_output(
    expected: Array,
    received: Array,
    bounds: Closeness = _DEFAULT_BOUNDS,
    name: str = "output",
    *,
    is_exact: bool = False,
) -> Comparison:
    """Floats match within `bounds`, integers within `atol` unless `is_exact`, and the rest exactly.

    A missing value matches only a missing value. Shapes are never broadcast. Whole arrays are
    compared first, and only rows that are unequal and have structure are then walked through.
    """
    count = len(expected)
    if len(received) != count:
        return all_differ(count, f"{name!r} has {len(received):,} answers, not {count:,}")
    is_text = expected.dtype == received.dtype == object and kind_of(expected) == "text"
    if is_text and is_equal(cells(expected), cells(received)):
        return Comparison(np.zeros(count, bool), np.zeros(count))
    if count and (varies_by_row(expected) or varies_by_row(received)):
        found = _row_by_row(expected, received, bounds, name)
    elif shapes_agree(row_shape(expected), row_shape(received)):
        found = _compare_stacked(expected, received, bounds, name, is_exact)
    else:
        return all_differ(count, f"{name!r} holds {_form(received)} a row, not {_form(expected)}")
    is_settled = not (found.breaches or bounds.top_k or expected.dtype == object)
    if is_settled and (expected.ndim != 3 or found.error.max(initial=0.0) < 1):
        return found  # A wrong id among tuples is off by 1 at least.
    details = {}
    for row in _rows_with_structure(expected, found.error, bounds).tolist():
        old, new = (cells(side[row : row + 1])[0] for side in (expected, received))
        details[row] = difference(name, old, new, bounds)
    return revised(found, details) if details else found


def _rows_with_structure(expected: Array, error: Array, bounds: Closeness) -> Array:
    """Of the rows that are not equal, those that hold objects, tuples or a list of ids."""
    rows: Array = np.flatnonzero(error)
    if varies_by_row(expected):
        are_structured = [
            _rows_with_structure(part, error[row : row + 1], bounds).size
            if not varies_by_row(part := single_row(expected, row))
            else True
            for row in rows.tolist()
        ]
        return rows[np.flatnonzero(are_structured)]
    if expected.dtype == object and expected.ndim == 1:
        return rows[np.flatnonzero([isinstance(value, dict) for value in expected[rows]])]
    if expected.dtype == object:
        return rows
    if expected.ndim == 3 and expected.dtype.kind != "b":
        return rows[are_tuples(expected[rows])]
    if expected.ndim != 2 or expected.dtype.kind == "b":
        return rows[:0]
    if not 1 < expected.shape[1] <= _LONGEST_ID_LIST:
        return rows[:0]
    if not (bounds.top_k and expected.dtype.kind != "f"):
        rows = rows[np.isinf(error[rows])]
    ids = id_cells("", expected[rows]) if expected.dtype.kind == "f" else ~missing(expected[rows])
    return rows[ids.all(axis=1)]


def _form(output: Array) -> str:
    kind, shape = kind_of(output).replace("text", "value"), row_shape(output)
    return f"{' x '.join(map(str, shape))} {kind}s" if shape else f"one {kind}"


def _row_by_row(expected: Array, received: Array, bounds: Closeness, name: str) -> Comparison:
    parts, may_vary, mismatch = [], varies_by_row(expected), ""
    for row in range(len(expected)):
        ours, theirs = single_row(expected, row), single_row(received, row)
        here, there = row_shape(ours), row_shape(theirs)
        if shapes_agree(here, there):
            parts.append(_compare_stacked(ours, theirs, bounds, name))
            continue
        parts.append(Comparison(np.ones(1, bool), np.full(1, np.inf), (), (SHAPE,)))
        # One box more is another answer. Another rank, or boxes of 5, is a malformed one.
        if not mismatch and not (may_vary and _could_vary(ours, theirs, expected)):
            shapes = f"{list(theirs.shape[1:])}, not {list(ours.shape[1:])}"
            mismatch = f"a row of {name!r} has shape {shapes}"
    whole = in_sequence(parts)
    return replace(whole, mismatches=(mismatch,)) if mismatch else whole


def _could_vary(ours: Array, theirs: Array, expected: Array) -> bool:
    """Whether two rows differ only in their length, or along axes on which `expected` varies."""
    if not (ours.size and theirs.size) or missing(ours).all() or missing(theirs).all():
        return True
    if ours.ndim != theirs.ndim:
        return max(ours.ndim, theirs.ndim) == 2  # one value may come without its list
    return all(
        ours.shape[axis] == theirs.shape[axis]
        or any(
            (other := single_row(expected, row)).ndim == ours.ndim
            and other.shape[axis] != ours.shape[axis]
            for row in range(min(len(expected), 64))
        )
        for axis in range(2, ours.ndim)
    )


def _compare_stacked(
    expected: Array, received: Array, bounds: Closeness, name: str, is_exact: bool = False
) -> Comparison:
    is_flat = expected.ndim <= 2
    count, width = len(expected), math.prod(expected.shape[1:])
    if count > 1 and expected.size > BLOCK_ELEMENTS:
        step = max(1, BLOCK_ELEMENTS // width)
        blocks = (slice(start, start + step) for start in range(0, count, step))
        return in_sequence(
            [_compare_stacked(expected[n], received[n], bounds, name, is_exact) for n in blocks]
        )
    expected, received = expected.reshape(count, width), received.reshape(count, width)
    mismatches: tuple[str, ...] = ()
    kinds = kind_of(expected), kind_of(received)
    if "text" in kinds or kinds[0] != kinds[1]:
        error, differs = _objects_apart(expected, received, bounds)
        both_present = ~missing(expected) & ~missing(received)
        if kinds[0] != kinds[1] and differs[both_present].all() and both_present.any():
            mismatches = (f"{name!r} holds {kinds[1]}, not {kinds[0]}",)
    else:
        error, differs = _numbers_apart(expected, received, bounds)
    elements, differs, error = (
        error,
        np.asarray(differs.any(axis=1)),
        error.max(axis=1, initial=0.0),
    )
    if is_flat and "text" not in kinds and error.max(initial=0.0) >= 1:
        wrong = _wrong_ids(expected, received, elements, bounds, name, is_exact)
        differs[wrong], error[wrong] = True, np.inf
    is_float = "f" in (expected.dtype.kind, received.dtype.kind)
    if bounds.has_vector_rule and width > 1 and count and is_float and kinds == ("number",) * 2:
        ours, theirs = vectors.as_vectors(expected), vectors.as_vectors(received)
        differs, breaches, lowest = vectors.judge(ours, theirs, bounds, differs, np.isinf(error))
        return Comparison(differs, error, (), breaches, lowest)
    return Comparison(differs, error, mismatches, (ELEMENTS,) if differs.any() else ())


def _numbers_apart(expected: Array, received: Array, bounds: Closeness) -> tuple[Array, Array]:
    if expected.dtype.kind == received.dtype.kind == "f":
        # The common case, floats that are all finite, needs none of the masks below.
        ours = np.asarray(expected, np.float64)
        with np.errstate(invalid="ignore", over="ignore"):
            error = np.abs(np.asarray(received) - ours)
            if np.isfinite(error).all():
                return error, error > bounds.atol + bounds.rtol * np.abs(ours)
    absent_here, absent_there = missing(expected), missing(received)
    expected, received = np.ma.getdata(expected), np.ma.getdata(received)
    allowed: Any = bounds.atol
    if "f" in (expected.dtype.kind, received.dtype.kind):
        with np.errstate(invalid="ignore", over="ignore"):
            expected, received = expected.astype(np.float64), received.astype(np.float64)
            error = np.where(expected == received, 0.0, np.abs(received - expected))
            allowed += bounds.rtol * np.where(np.isfinite(expected), np.abs(expected), 0.0)
    elif max(expected.itemsize, received.itemsize) < 8:
        error = np.abs(received.astype(np.float64) - expected)
    else:  # as Python integers, which neither wrap nor round
        error = np.abs(received.astype(object) - expected.astype(object)).astype(np.float64)
    error[absent_here | absent_there] = np.inf
    error[absent_here & absent_there] = 0.0
    return error, error > allowed


def _objects_apart(expected: Array, received: Array, bounds: Closeness) -> tuple[Array, Array]:
    pairs = zip(cells(expected.ravel()), cells(received.ravel()), strict=True)
    apart = [_values_apart(ours, theirs, bounds) for ours, theirs in pairs]
    error = np.array([error for error, _ in apart], np.float64).reshape(expected.shape)
    return error, np.array([differs for _, differs in apart], bool).reshape(expected.shape)


def _values_apart(expected: Any, received: Any, bounds: Closeness) -> tuple[float, bool]:
    """Objects and lists that are not equal count as differing, until they are walked through."""
    if is_equal(expected, received):
        return 0.0, False
    if not (is_number(expected) and is_number(received)):
        return math.inf, True
    found = difference("", expected, received, bounds)
    return found.error, found.differs


def _wrong_ids(
    expected: Array, received: Array, error: Array, bounds: Closeness, name: str, is_exact: bool
) -> Array:
    """The rows in which an id or a boolean changed. The size of that change means nothing."""
    rows = np.flatnonzero(by_row(error >= 1))
    if expected.dtype == bool or (is_exact and received.dtype.kind != "f"):
        return rows
    wrong = id_cells(name, expected[rows], received[rows]) & (error[rows] >= 1)
    if not role_of(name):  # A list of whole numbers may hold amounts, for which `atol` was set.
        wrong &= (error[rows] > bounds.atol) | by_row(~whole_cells(expected[rows]))[:, np.newaxis]
    return rows[by_row(wrong)]
