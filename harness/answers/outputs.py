"""The shapes and rows of outputs, and which received output answers an expected one."""

from collections.abc import Mapping

import numpy as np

from harness._util.text import sanitize
from harness.answers.structure.fields import are_tuples
from harness.codecs.paths import with_paths
from harness.errors import TargetError
from harness.rows import Array, as_column, cells, find_name, is_ragged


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


def answering(expected: Mapping[str, Array], received: Mapping[str, Array]) -> dict[str, Array]:
    """The received outputs that answer an expected one."""
    received = with_paths(expected, received)
    return {name: received[name] for name in pair_outputs(expected, received).values() if name}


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


def kind_of(output: Array) -> str:
    """`number`, `boolean` or `text`. JSON cannot tell an integer from a float, so nor does this."""
    if is_ragged(output):
        values = (value for value in output if value is not None and value.size)
        output = next(values, np.empty(0))
    return {"O": "text", "U": "text", "S": "text", "b": "boolean"}.get(output.dtype.kind, "number")
