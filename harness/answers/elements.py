"""How far apart two matrices are, element by element, and which elements are out of bounds."""

import math
from typing import Any

import numpy as np

from harness.answers.structure.fields import id_cells, is_number, role_of, whole_cells
from harness.answers.structure.nested import difference, is_equal
from harness.rows import Array, by_row, cells, missing
from harness.target.model import Closeness


def numbers_apart(expected: Array, received: Array, bounds: Closeness) -> tuple[Array, Array]:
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


def objects_apart(expected: Array, received: Array, bounds: Closeness) -> tuple[Array, Array]:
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


def wrong_ids(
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
