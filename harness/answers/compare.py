"""The one definition of "the same answer"."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from harness._util.text import sanitize
from harness.answers import vectors
from harness.answers.allowance import Allowance
from harness.answers.elements import numbers_apart, objects_apart, wrong_ids
from harness.answers.structure.fields import are_tuples, id_cells, role_of, whole_cells
from harness.answers.structure.lists import Lists, side_by_side
from harness.answers.structure.nested import Difference, Walker, compare_lists, difference, is_equal
from harness.answers.structure.rules import bounds_by_output
from harness.answers.vectors import ELEMENTS, SHAPE
from harness.codecs.paths import with_paths
from harness.errors import TargetError
from harness.rows import Array, as_column, cells, find_name, is_ragged, missing
from harness.target.model import Closeness, Tolerance

DEFAULT_TOLERANCE = Tolerance()
BLOCK_ELEMENTS = 2**18
"""Large outputs are compared this many elements at a time, to bound the memory for copies."""
_LONGEST_ID_LIST = 1000


@dataclass(frozen=True)
class Comparison:
    differs: Array
    """For each row, whether its answers differ."""
    error: Array
    """For each row, the largest absolute error. Infinite where only something else differs, such
    as a label or a shape."""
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
    details: dict[int, Difference] = field(default_factory=dict)
    """For one output, by row: what was found inside the answers that have structure."""

    @property
    def same(self) -> bool:
        return not self.differs.any()

    @property
    def changed(self) -> Array:
        """For one output, the rows that differ in more than the size of a number."""
        changed: Array = np.isinf(self.error)
        changed[[row for row, found in self.details.items() if found.is_changed]] = True
        return changed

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
        if ELEMENTS in self.breaches and self.max_abs_error:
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
    """Compare every expected output with its namesake, or with the only output there is. A name
    may also be a path into an output."""
    received = with_paths(expected, received)
    pairs = pair_outputs(expected, received)
    bounds = bounds_by_output(expected, received, pairs, tolerance)
    parts = {}
    for ours, theirs in pairs.items():
        if theirs is None:
            parts[ours] = _all_differ(len(expected[ours]), f"output {ours!r} is missing")
        else:
            is_exact = len(pairs) > 1 and _are_labels_beside_floats(
                ours, theirs, expected, tolerance
            )
            parts[ours] = compare_output(
                expected[ours], received[theirs], bounds[ours], theirs, is_exact=is_exact
            )
    whole = next(iter(parts.values()))
    if len(parts) > 1:
        error = np.max([part.error for part in parts.values()], axis=0)
        is_listed = any(part.details or bounds[name].top_k for name, part in parts.items())
        if is_listed or error.max(initial=0.0) >= 1:
            answers = {ours: received[theirs] for ours, theirs in pairs.items() if theirs}
            parts |= _as_one_list(expected, answers, bounds, parts)
            # A row whose label flipped keeps the error of its score.
            errors = np.array([part.error for part in parts.values()])
            numeric = np.where(np.isinf(errors), 0.0, errors).max(axis=0)
            error = np.where(numeric > 0, numeric, errors.max(axis=0))
        differs = np.any([part.differs for part in parts.values()], axis=0)
        whole = _combined(list(parts.values()), differs, error)
    differing: dict[Allowance, Array] = {}
    for ours, part in parts.items() if tolerance.max_differing or tolerance.outputs else ():
        allowance = allowance_of(tolerance, ours, pairs[ours] or ours)
        differing[allowance] = part.differs | differing.get(allowance, False)
    found = whole.differs, whole.error, whole.mismatches, whole.breaches, whole.lowest_cosine
    return Comparison(*found, differing, parts)


def _are_labels_beside_floats(
    ours: str, theirs: str, expected: Mapping[str, Array], tolerance: Tolerance
) -> bool:
    """The general `atol` was meant for the floats, so it must not excuse an output of integers."""
    return (
        expected[ours].dtype.kind in "iu"
        and expected[ours].ndim <= 2
        and role_of(ours) not in ("score", "measure")
        and tolerance.key_of(ours, theirs) is None
        and any(output.dtype.kind == "f" for output in expected.values())
    )


def _as_one_list(
    expected: Mapping[str, Array],
    received: Mapping[str, Array],
    bounds: Mapping[str, Closeness],
    parts: Mapping[str, Comparison],
) -> dict[str, Comparison]:
    """Judge anew the outputs that run side by side, such as `ids` and `scores`."""
    names = [name for name, output in received.items() if output.ndim > 1 or varies_by_row(output)]
    names = [name for name in names if len(received[name]) == len(expected[name])]
    if len(names) < 2:
        return {}
    keys = [n for n in names if expected[n].dtype.kind != "f" or whole_cells(expected[n][:1]).all()]
    ranked = [name for name in names if bounds[name].top_k]
    if not keys:
        return {}
    changed = np.any([parts[n].error > 0 for n in (*keys, *ranked)], axis=0)
    changed[[row for key in keys for row in parts[key].details]] = True
    details: dict[str, dict[int, Difference]] = {name: {} for name in names}
    for row in np.flatnonzero(changed).tolist():
        rows = [{n: single_row(side[n], row) for n in names} for side in (expected, received)]
        lengths = {rows[0][key].shape[1:2] for key in keys}
        alike = [name for name in names if rows[0][name].shape[1:2] in lengths]
        old, new = ({name: cells(side[name])[0] for name in alike} for side in rows)
        match_by = next((name for name in alike if bounds[name].match_by == name), None)
        if not (together := side_by_side(old, new, match_by)):
            continue
        lists = Lists(*({name: side[name] for name in together} for side in (old, new)))
        rules = bounds[match_by or lists.keys[0]]
        walkers = {name: Walker(bounds[name]) for name in together}
        compare_lists(lists, walkers, {name: name + "[{}]" for name in together}, rules)
        for name, walker in walkers.items():
            if name in ranked or not rules.top_k:  # One output's `top_k` excuses no other.
                details[name][row] = walker.found
    return {name: _revised(parts[name], found) for name, found in details.items() if found}


def _revised(first: Comparison, details: dict[int, Difference]) -> Comparison:
    """With these rows judged by their structure."""
    differs, error, rows = first.differs.copy(), first.error.copy(), list(details)
    differs[rows] = False
    breaches = dict.fromkeys(first.breaches if differs.any() else ())
    differs[rows] = [found.differs for found in details.values()]
    error[rows] = [found.error for found in details.values()]
    for found in details.values():
        breaches |= found.breaches
    lowest = min(first.lowest_cosine, *(found.lowest_cosine for found in details.values()))
    every = first.details | details
    return Comparison(differs, error, first.mismatches, tuple(breaches), lowest, details=every)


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
    """For each expected output, the received one that answers it, if any. A path is answered only
    once `with_paths` has added it."""
    if expected.keys() == received.keys():
        return {name: name for name in expected}
    has_paths = with_paths(expected, received) is not received
    if len(expected) == len(received) == 1 and not has_paths:
        return dict(zip(expected, received, strict=True))
    pairs = {name: find_name(name, received) for name in expected}
    if not (has_paths or any(pairs.values())):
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


def has_structure(output: Array) -> bool:
    """Whether its rows may hold records or ids, in which ties could excuse a difference."""
    if output.dtype == object:
        return output.ndim > 1 or not {dict, list, np.ndarray}.isdisjoint(map(type, output))
    return (output.ndim == 2 and output.dtype.kind in "iu") or bool(are_tuples(output[:1]).any())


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
    received = with_paths(expected, received)
    return {name: received[name] for name in pair_outputs(expected, received).values() if name}


def kind_of(output: Array) -> str:
    """`number`, `boolean` or `text`. JSON cannot tell an integer from a float, so nor does this."""
    if is_ragged(output):
        values = (value for value in output if value is not None and value.size)
        output = next(values, np.empty(0))
    return {"O": "text", "U": "text", "S": "text", "b": "boolean"}.get(output.dtype.kind, "number")


def compare_output(
    expected: Array,
    received: Array,
    bounds: Closeness = DEFAULT_TOLERANCE,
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
        return _all_differ(count, f"{name!r} has {len(received):,} answers, not {count:,}")
    is_text = expected.dtype == received.dtype == object and kind_of(expected) == "text"
    if is_text and is_equal(cells(expected), cells(received)):
        return Comparison(np.zeros(count, bool), np.zeros(count))
    if count and (varies_by_row(expected) or varies_by_row(received)):
        found = _row_by_row(expected, received, bounds, name)
    elif shapes_agree(row_shape(expected), row_shape(received)):
        found = _compare_stacked(expected, received, bounds, name, is_exact)
    else:
        return _all_differ(count, f"{name!r} holds {_form(received)} a row, not {_form(expected)}")
    is_settled = not (found.breaches or bounds.top_k or expected.dtype == object)
    if is_settled and (expected.ndim != 3 or found.error.max(initial=0.0) < 1):
        return found  # A wrong id among tuples is off by 1 at least.
    details = {}
    for row in _rows_with_structure(expected, found.error, bounds).tolist():
        old, new = (cells(side[row : row + 1])[0] for side in (expected, received))
        details[row] = difference(name, old, new, bounds)
    return _revised(found, details) if details else found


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
        error, differs = objects_apart(expected, received, bounds)
        both_present = ~missing(expected) & ~missing(received)
        if kinds[0] != kinds[1] and differs[both_present].all() and both_present.any():
            mismatches = (f"{name!r} holds {kinds[1]}, not {kinds[0]}",)
    else:
        error, differs = numbers_apart(expected, received, bounds)
    elements, differs, error = (
        error,
        np.asarray(differs.any(axis=1)),
        error.max(axis=1, initial=0.0),
    )
    if is_flat and "text" not in kinds and error.max(initial=0.0) >= 1:
        wrong = wrong_ids(expected, received, elements, bounds, name, is_exact)
        differs[wrong], error[wrong] = True, np.inf
    is_float = "f" in (expected.dtype.kind, received.dtype.kind)
    if bounds.has_vector_rule and width > 1 and count and is_float and kinds == ("number",) * 2:
        ours, theirs = vectors.as_vectors(expected), vectors.as_vectors(received)
        differs, breaches, lowest = vectors.judge(ours, theirs, bounds, differs, np.isinf(error))
        return Comparison(differs, error, (), breaches, lowest)
    return Comparison(differs, error, mismatches, (ELEMENTS,) if differs.any() else ())


def _all_differ(count: int, mismatch: str) -> Comparison:
    return Comparison(np.ones(count, bool), np.full(count, np.inf), (mismatch,))
