"""Two sides' answers to the same rows, output by output."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

import numpy as np

from harness.answers.compare import (
    Comparison,
    compare_output,
    kind_of,
    pair_outputs,
    row_shape,
    shapes_agree,
    single_row,
    varies_by_row,
)
from harness.data.recording import RowOutcomes
from harness.rows import Array, by_row, missing
from harness.target.model import Tolerance


@dataclass(frozen=True)
class Pair:
    name: str
    new_name: str | None
    places: Array
    old: Array
    new: Array | None
    comparison: Comparison
    change: str | None
    """A difference of type or shape, or the lack of the output."""


def pairs(
    old: RowOutcomes,
    new: RowOutcomes,
    count: int,
    tolerance: Tolerance,
    varying: Collection[str] = (),
) -> Iterator[Pair]:
    """For the rows that both sides answered. The outputs in `varying` have no one shape."""
    (old_part, old_offset), (new_part, new_offset) = old.locate(count), new.locate(count)
    both = (old_part >= 0) & (new_part >= 0)
    for ours, theirs in sorted(set(zip(old_part[both], new_part[both], strict=True))):
        places = np.flatnonzero((old_part == ours) & (new_part == theirs))
        old_answers, new_answers = old.parts[ours][1], new.parts[theirs][1]
        for name, new_name in pair_outputs(old_answers, new_answers).items():
            before = old_answers[name][old_offset[places]]
            after = None if new_name is None else new_answers[new_name][new_offset[places]]
            if name in varying and not varies_by_row(before):
                before = np.fromiter((before[row, ...] for row in range(len(places))), object)
            change = _change(name, before, after)
            if after is None or change:
                comparison = Comparison(np.ones(len(places), bool), np.full(len(places), np.inf))
            else:
                bounds = tolerance.of(name, new_name or name)
                comparison = compare_output(before, after, bounds, name)
                change = next(iter(comparison.mismatches), None)
            yield Pair(name, new_name, places, before, after, comparison, change)


def has_value(output: Array) -> Array:
    """Which rows hold anything but null and NaN."""
    if varies_by_row(output):
        return np.array([not missing(single_row(output, row)).all() for row in range(len(output))])
    return by_row(~missing(output))


def _change(name: str, old: Array, new: Array | None) -> str | None:
    if new is None:
        return f"output {name!r} is missing from NEW"
    if varies_by_row(old) or varies_by_row(new):
        return None
    kinds = _kind(old), _kind(new)
    if not shapes_agree(row_shape(old), row_shape(new)) or (all(kinds) and kinds[0] != kinds[1]):
        return f"output {name!r} changed from {_form(old)} to {_form(new)} per row"
    return None


def _kind(output: Array) -> str | None:
    """None where the values show no one kind. They are then compared one by one."""
    if output.dtype != object:
        return kind_of(output) if has_value(output).any() else None
    kinds = set(map(type, output.ravel().tolist())) - {type(None)}
    return "text" if kinds and kinds <= {str, bytes} else None


def _form(output: Array) -> str:
    kind = {"text": "string", None: "value"}.get(_kind(output), _kind(output))
    shape = row_shape(output)
    return f"{' x '.join(map(str, shape))} {kind}s" if shape else f"one {kind}"
