"""A decoded reply, and the outputs in it that a target judges, under the target's names."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from harness._util.text import counted, sanitize
from harness.errors import MalformedReply, TargetError, WrongRowCount
from harness.exchange import Exchange
from harness.reasons import Reason
from harness.rows import Answers, Array

UNNAMED = "output"
"""The name given to the one output of a protocol that names none."""

_ONE_COLUMN = re.compile(r"(.+)\[(\d+)\]")


@dataclass
class Prediction:
    outputs: Answers
    tags: dict[str, Any] = field(default_factory=dict)
    model_name: str | None = None
    model_version: str | None = None
    id: str | None = None
    """V2's request id, or Seldon's puid."""
    column_names: list[str] = field(default_factory=list)
    """Seldon's `names`, for the second axis of its output."""
    routing: dict[str, int] = field(default_factory=dict)
    exchange: Exchange | None = field(default=None, compare=False, repr=False)
    """The call that brought it, for a result to quote."""
    document: Any = field(default=None, compare=False, repr=False)
    """The reply's JSON, where that may hold more than the outputs."""
    left_out: dict[str, Any] = field(default_factory=dict, compare=False, repr=False)
    """By path, the reply's fields that are in no judged output. `Codec.read_whole` fills it."""


def wire_names(wanted: Mapping[str, str]) -> list[str]:
    """The outputs to ask for: `scores[1]` is a column of `scores`."""
    names = (match[1] if (match := _ONE_COLUMN.fullmatch(n)) else n for n in wanted.values())
    return list(dict.fromkeys(names))


def select(
    prediction: Prediction,
    wanted: Mapping[str, str],
    row_count: int,
    *,
    unbatched: bool = False,
    batch_axis: bool = True,
) -> Answers:
    """One entry per row for each wanted output, or for all of them if none is named.

    An `unbatched` model takes one row, and may leave that axis out of an output. Without
    `batch_axis` it always does, so [1, 4] is one box and not the row's four numbers.
    """
    if not batch_axis:
        whole = {name: array[np.newaxis] for name, array in prediction.outputs.items()}
        prediction = replace(prediction, outputs=whole)
    outputs = prediction.outputs
    if wanted:
        alone = len(wire_names(wanted)) == 1
        outputs = {ours: _find(prediction, theirs, alone) for ours, theirs in wanted.items()}
    if not outputs:
        raise MalformedReply.because("the reply holds no output")
    if unbatched:
        outputs = {
            n: a if a.shape[:1] == (1,) else a.reshape(1, *a.shape) for n, a in outputs.items()
        }
    for name, array in outputs.items():
        if array.shape[:1] == (row_count,):
            continue
        problem = f"output {sanitize(repr(name), 80)} has shape {list(array.shape)}"
        problem += f" for {counted(row_count, 'row')}"
        if not wanted and any(other.shape[:1] == (row_count,) for other in outputs.values()):
            raise TargetError(
                Reason(
                    "not-per-row",
                    problem,
                    advice="if it is not per row, list the others under `outputs`",
                )
            )
        raise WrongRowCount.because(problem)
    return outputs


def _find(prediction: Prediction, name: str, alone: bool) -> Array:
    outputs = prediction.outputs
    if name in outputs:
        return outputs[name]
    if name in prediction.column_names and UNNAMED in outputs:
        return _column(outputs[UNNAMED], prediction.column_names.index(name), name)
    if match := _ONE_COLUMN.fullmatch(name):
        return _column(_find(prediction, match[1], alone), int(match[2]), name)
    if alone and outputs.keys() == {UNNAMED} and prediction.model_name is None:
        return outputs[UNNAMED]
    raise MalformedReply.because(
        f"the reply has no output {name!r}, which `outputs` asks for; it has "
        f"{sanitize(', '.join(map(str, [*outputs, *prediction.column_names])), 200)}",
        code="no-such-output",
    )


def _column(array: Array, position: int, name: str) -> Array:
    if array.ndim < 2 or position >= array.shape[1]:
        raise MalformedReply.because(
            f"{name!r} is outside an output of shape {list(array.shape)}", code="no-such-output"
        )
    return array[:, position]
