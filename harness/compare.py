"""The one definition of "the same answer"."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from harness._util.text import sanitize
from harness.errors import TargetError
from harness.rows import Array, as_column, by_row, cells, find_name, missing
from harness.target.model import Closeness, Tolerance

DEFAULT_TOLERANCE = Tolerance()


@dataclass(frozen=True)
class Comparison:
    differs: Array
    """For each row, whether its answers differ."""
    error: Array
    """For each row, the largest absolute error. Infinite where a difference is not a number."""
    mismatches: tuple[str, ...] = ()
    """Differences of shape or type, which make every row differ."""

    @property
    def same(self) -> bool:
        return not self.differs.any()

    @property
    def max_abs_error(self) -> float:
        """The largest of the errors that are numbers."""
        return float(self.error[np.isfinite(self.error)].max(initial=0.0))

    @property
    def worst(self) -> list[int]:
        """The rows that differ, worst first."""
        rows = np.flatnonzero(self.differs)
        return [int(row) for row in rows[np.argsort(-self.error[rows], kind="stable")]]


def compare(
    expected: Mapping[str, Array],
    received: Mapping[str, Array],
    tolerance: Tolerance = DEFAULT_TOLERANCE,
) -> Comparison:
    """Compare every expected output with its namesake, or with the only output there is."""
    parts = []
    for ours, theirs in pair_outputs(expected, received).items():
        if theirs is None:
            parts.append(_all_differ(len(expected[ours]), f"output {ours!r} is missing"))
        else:
            bounds = tolerance.of(ours, theirs)
            parts.append(compare_output(expected[ours], received[theirs], bounds, theirs))
    if len(parts) == 1:
        return parts[0]
    return Comparison(
        np.any([part.differs for part in parts], axis=0),
        np.max([part.error for part in parts], axis=0),
        tuple(mismatch for part in parts for mismatch in part.mismatches),
    )


def pair_outputs(
    expected: Mapping[str, Array], received: Mapping[str, Array]
) -> dict[str, str | None]:
    """For each expected output, the received one that answers it, if any."""
    if len(expected) == len(received) == 1:
        return dict(zip(expected, received, strict=True))
    pairs = {name: find_name(name, received) for name in expected}
    if not any(pairs.values()):
        raise TargetError(
            f"cannot tell which of the outputs {sanitize(', '.join(received), 200)} answers "
            f"{sanitize(', '.join(expected), 200)}; name it with `outputs` in the target file"
        )
    return pairs


def row_shape(output: Array) -> tuple[int, ...]:
    """The shape of one row's answer. `[N]` and `[N, 1]` both hold one value per row."""
    return () if output.shape[1:] == (1,) else output.shape[1:]


def per_row(output: Array) -> Array:
    """The output with `[N, 1]` as `[N]`."""
    return output.reshape(len(output), *row_shape(output))


def answer_at(answers: Mapping[str, Array], row: int) -> object:
    """One row's answer as Python values: bare if there is one output, and else by name."""
    values = {name: cells(per_row(output[row : row + 1]))[0] for name, output in answers.items()}
    return next(iter(values.values())) if len(values) == 1 else values


def answering(expected: Mapping[str, Array], received: Mapping[str, Array]) -> dict[str, Array]:
    """The received outputs that answer an expected one."""
    return {name: received[name] for name in pair_outputs(expected, received).values() if name}


def kind_of(output: Array) -> str:
    """`number`, `boolean` or `text`. JSON cannot tell an integer from a float, so nor does this."""
    return {"O": "text", "U": "text", "S": "text", "b": "boolean"}.get(output.dtype.kind, "number")


def compare_output(
    expected: Array, received: Array, bounds: Closeness = DEFAULT_TOLERANCE, name: str = "output"
) -> Comparison:
    """Floats match within `bounds`, integers within `atol`, and the rest exactly.

    A missing value matches only a missing value. Shapes are never broadcast.
    """
    count = len(expected)
    if len(received) != count or row_shape(expected) != row_shape(received):
        shapes = f"{list(received.shape)}, not {list(expected.shape)}"
        return _all_differ(count, f"{name!r} has shape {shapes}")
    width = math.prod(expected.shape[1:])
    expected, received = expected.reshape(count, width), received.reshape(count, width)
    mismatches: tuple[str, ...] = ()
    if "text" in (kind_of(expected), kind_of(received)):
        error, differs = _objects_apart(expected, received, bounds)
        both_present = ~missing(expected) & ~missing(received)
        if kind_of(expected) != kind_of(received) and differs.all() and both_present.any():
            mismatches = (f"{name!r} holds {kind_of(received)}, not {kind_of(expected)}",)
    else:
        error, differs = _numbers_apart(expected, received, bounds)
    return Comparison(by_row(differs), error.max(axis=1, initial=0.0), mismatches)


def _all_differ(count: int, mismatch: str) -> Comparison:
    return Comparison(np.ones(count, bool), np.full(count, np.inf), (mismatch,))


def _numbers_apart(expected: Array, received: Array, bounds: Closeness) -> tuple[Array, Array]:
    absent_here, absent_there = missing(expected), missing(received)
    expected, received = np.ma.getdata(expected), np.ma.getdata(received)
    allowed: Any = bounds.atol
    if "f" in (expected.dtype.kind, received.dtype.kind):
        with np.errstate(invalid="ignore", over="ignore"):
            expected, received = expected.astype(np.float64), received.astype(np.float64)
            error = np.where(expected == received, 0.0, np.abs(received - expected))
            allowed += bounds.rtol * np.where(np.isfinite(expected), np.abs(expected), 0.0)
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
    """For answers that mix text with numbers, or whose rows differ in length."""
    if expected == received:
        return 0.0, False
    if isinstance(expected, dict) and isinstance(received, dict):
        if expected.keys() != received.keys():
            return math.inf, True
        expected, received = list(expected.values()), [received[key] for key in expected]
    if isinstance(expected, list) and isinstance(received, list) and len(expected) == len(received):
        apart = [_values_apart(*pair, bounds) for pair in zip(expected, received, strict=True)]
        return max(error for error, _ in apart), any(differs for _, differs in apart)
    if isinstance(expected, int | float) and isinstance(received, int | float):
        error, differs = _numbers_apart(as_column([expected]), as_column([received]), bounds)
        return float(error[0]), bool(differs[0])
    return math.inf, True
