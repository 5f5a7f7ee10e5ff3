"""The one definition of "the same answer"."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from harness._util.text import sanitize
from harness.answers import vectors
from harness.answers.allowance import Allowance
from harness.errors import TargetError
from harness.rows import Array, as_column, by_row, cells, find_name, is_ragged, missing
from harness.target.model import Closeness, Tolerance

DEFAULT_TOLERANCE = Tolerance()
BLOCK_ELEMENTS = 2**18
"""Large outputs are compared this many elements at a time, to bound the memory for copies."""
_ELEMENTS, _SHAPE = "", "the shape differs"


@dataclass(frozen=True)
class Comparison:
    differs: Array
    """For each row, whether its answers differ."""
    error: Array
    """For each row, the largest absolute error. Infinite where a difference is not a number."""
    mismatches: tuple[str, ...] = ()
    """Differences of shape or type, which `max_differing` never excuses."""
    breaches: tuple[str, ...] = ()
    """The rules that rows broke, in words. The element-wise rule is the empty string."""
    lowest_cosine: float = 1.0
    """Among the rows that are under `min_cosine`."""
    differing: dict[Allowance, Array] = field(default_factory=dict)
    """The rows that count against each `max_differing`. Empty if the tolerance has none."""
    outputs: dict[str, "Comparison"] = field(default_factory=dict)
    """The same for each expected output alone."""

    @property
    def same(self) -> bool:
        return not self.differs.any()

    def is_acceptable(self, *, is_sample: bool = False) -> bool:
        """Whether no more rows differ than `max_differing` allows. See `Allowance.covers`."""
        if self.mismatches or not self.differing:
            return self.same
        return all(
            allowance.covers(int(rows.sum()), len(rows), is_sample=is_sample)
            for allowance, rows in self.differing.items()
        )

    @property
    def how(self) -> str:
        """How the rows differ, in the terms of the rules that they broke."""
        if self.mismatches:
            return "; ".join(self.mismatches)
        ways = [breach for breach in self.breaches if breach]
        if self.lowest_cosine < 1:
            ways.append(f"lowest cosine {self.lowest_cosine:.6g}")
        if _ELEMENTS in self.breaches and self.max_abs_error:
            ways.append(f"largest error {self.max_abs_error:.3g}")
        ways += [
            f"more than {allowance}"
            for allowance, rows in self.differing.items()
            if allowance.share and not allowance.covers(int(rows.sum()), len(rows))
        ]
        return "; ".join(ways)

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
    differing: dict[Allowance, Array] = {}
    for ours, theirs in pair_outputs(expected, received).items():
        if theirs is None:
            parts.append(_all_differ(len(expected[ours]), f"output {ours!r} is missing"))
        else:
            bounds = tolerance.of(ours, theirs)
            parts.append(compare_output(expected[ours], received[theirs], bounds, theirs))
        if tolerance.max_differing or tolerance.outputs:
            allowance = allowance_of(tolerance, ours, theirs or ours)
            differing[allowance] = parts[-1].differs | differing.get(allowance, False)
    whole = parts[0]
    if len(parts) > 1:
        differs = np.any([part.differs for part in parts], axis=0)
        whole = _combined(parts, differs, np.max([part.error for part in parts], axis=0))
    return replace(whole, differing=differing, outputs=dict(zip(expected, parts, strict=True)))


def allowance_of(tolerance: Tolerance, *names: str) -> Allowance:
    """The `max_differing` for an output that goes by any of these names."""
    key = tolerance.key_of(*names)
    if key is not None and (own := tolerance.outputs[key].max_differing):
        return Allowance(own, key)
    return Allowance(tolerance.max_differing or "0%")


def _combined(parts: Sequence[Comparison], differs: Array, error: Array) -> Comparison:
    return Comparison(
        differs,
        error,
        tuple(dict.fromkeys(mismatch for part in parts for mismatch in part.mismatches)),
        tuple(dict.fromkeys(breach for part in parts for breach in part.breaches)),
        min(part.lowest_cosine for part in parts),
    )


def in_sequence(parts: Sequence[Comparison]) -> Comparison:
    """One comparison from those of consecutive rows."""
    differs = np.concatenate([part.differs for part in parts])
    return _combined(parts, differs, np.concatenate([part.error for part in parts]))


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


def shapes_agree(ours: tuple[int, ...], theirs: tuple[int, ...]) -> bool:
    """Whether two rows have one shape. JSON writes an empty `[0, 4]` as `[]`, which is `[0]`.

    A single value may come as `[1, 1]`, from a model without a batch axis. One box in `[1, 4]`
    is not a flat 4.
    """
    if ours == theirs:
        return True
    short, long = sorted((ours, theirs), key=len)
    return (short, long) == ((), (1, 1)) or (short[-1:] == (0,) and long[: len(short)] == short)


def varies_by_row(output: Array) -> bool:
    """Whether each row holds an array or a list of its own, in place of one shape for all."""
    if output.dtype != object or output.ndim != 1:
        return False
    return not {list, np.ndarray}.isdisjoint(map(type, output))


def single_row(output: Array, row: int) -> Array:
    """One row as an output of its own, with that row's shape."""
    if not varies_by_row(part := output[row : row + 1]):
        return part
    return part[0][np.newaxis] if isinstance(part[0], np.ndarray) else as_column([part[0]])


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
    if is_ragged(output):
        values = (value for value in output if value is not None and value.size)
        output = next(values, np.empty(0))
    return {"O": "text", "U": "text", "S": "text", "b": "boolean"}.get(output.dtype.kind, "number")


def compare_output(
    expected: Array, received: Array, bounds: Closeness = DEFAULT_TOLERANCE, name: str = "output"
) -> Comparison:
    """Floats match within `bounds`, integers within `atol`, and the rest exactly.

    A missing value matches only a missing value. Shapes are never broadcast.
    """
    count = len(expected)
    if len(received) == count > 0 and (varies_by_row(expected) or varies_by_row(received)):
        return _row_by_row(expected, received, bounds, name)
    if len(received) != count:
        return _all_differ(count, f"{name!r} has {len(received):,} answers, not {count:,}")
    if not shapes_agree(row_shape(expected), row_shape(received)):
        return _all_differ(count, f"{name!r} holds {_form(received)} a row, not {_form(expected)}")
    return _compare_stacked(expected, received, bounds, name)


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
        parts.append(Comparison(np.ones(1, bool), np.full(1, np.inf), (), (_SHAPE,)))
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


def _compare_stacked(expected: Array, received: Array, bounds: Closeness, name: str) -> Comparison:
    count, width = len(expected), math.prod(expected.shape[1:])
    expected, received = expected.reshape(count, width), received.reshape(count, width)
    if count > 1 and expected.size > BLOCK_ELEMENTS:
        step = max(1, BLOCK_ELEMENTS // width)
        blocks = (slice(start, start + step) for start in range(0, count, step))
        return in_sequence(
            [_compare_stacked(expected[rows], received[rows], bounds, name) for rows in blocks]
        )
    mismatches: tuple[str, ...] = ()
    kinds = kind_of(expected), kind_of(received)
    if "text" in kinds or kinds[0] != kinds[1]:
        error, differs = _objects_apart(expected, received, bounds)
        both_present = ~missing(expected) & ~missing(received)
        if kinds[0] != kinds[1] and differs[both_present].all() and both_present.any():
            mismatches = (f"{name!r} holds {kinds[1]}, not {kinds[0]}",)
    else:
        error, differs = _numbers_apart(expected, received, bounds)
    differs, error = by_row(differs), error.max(axis=1, initial=0.0)
    if bounds.has_vector_rule and width > 1 and count and kinds == ("number", "number"):
        ours, theirs = vectors.as_vectors(expected), vectors.as_vectors(received)
        return _as_vectors(ours, theirs, bounds, Comparison(differs, error))
    return Comparison(differs, error, mismatches, (_ELEMENTS,) if differs.any() else ())


def _as_vectors(
    expected: Array, received: Array, bounds: Closeness, elementwise: Comparison
) -> Comparison:
    """Apply `min_cosine` and `top_k`. A row that neither could fail keeps the element-wise rule."""
    judged, lowest = np.zeros(len(expected), bool), 1.0
    broken = {"null, NaN or infinity is in other places": np.isinf(elementwise.error)}
    if bounds.min_cosine is not None:
        cosine = vectors.cosines(expected, received)
        judged |= ~np.isnan(cosine)
        broken[f"the cosine is under min_cosine = {bounds.min_cosine}"] = under = (
            cosine < bounds.min_cosine
        )
        lowest = float(cosine[under].min(initial=1.0))
    if (k := bounds.top_k) is not None and k < expected.shape[1]:
        ranked = vectors.has_ranking(expected)
        judged |= ranked
        moved = ranked & ~vectors.same_top(expected, received, k)
        broken[f"the highest positions differ (top_k = {k})"] = moved
    elif k is not None and bounds.min_cosine is None:
        too_short = f"top_k = {k} needs a longer vector, so rtol and atol apply"
        broken[too_short] = elementwise.differs
    broken[_ELEMENTS] = elementwise.differs & (bounds.is_elementwise | ~judged)
    breaches = tuple(rule for rule, rows in broken.items() if rows.any())
    differs = np.any(list(broken.values()), axis=0)
    return Comparison(differs, elementwise.error, (), breaches, lowest)


def _all_differ(count: int, mismatch: str) -> Comparison:
    return Comparison(np.ones(count, bool), np.full(count, np.inf), (mismatch,))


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
    """For answers that mix text with numbers, or whose rows differ in length."""
    if isinstance(expected, bool) != isinstance(received, bool):  # Python holds that True == 1.
        return math.inf, True
    if not isinstance(expected, dict | list) and expected == received:
        return 0.0, False
    if isinstance(expected, dict) and isinstance(received, dict):
        if expected.keys() != received.keys():
            return math.inf, True
        expected, received = list(expected.values()), [received[key] for key in expected]
    if isinstance(expected, list) and isinstance(received, list) and len(expected) == len(received):
        apart = [_values_apart(*pair, bounds) for pair in zip(expected, received, strict=True)]
        return max((error for error, _ in apart), default=0.0), any(differs for _, differs in apart)
    if isinstance(expected, int | float) and isinstance(received, int | float):
        error, differs = _numbers_apart(as_column([expected]), as_column([received]), bounds)
        return float(error[0]), bool(differs[0])
    return math.inf, True
