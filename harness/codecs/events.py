"""What a streamed row's answer is."""

from collections.abc import Iterable

import numpy as np

from harness.codecs.outputs import Prediction
from harness.rows import Array, concatenate


def as_one(events: Iterable[Prediction]) -> Prediction:
    """One row's events as one reply: for each output, their elements in order, on one axis.

    Shapes and the borders between events are not part of the answer, since not every dialect sends
    shapes and a server may put several tokens in one event.
    """
    parts: dict[str, list[Array]] = {}
    whole = Prediction({})
    for event in events:
        for name, values in event.outputs.items():
            parts.setdefault(name, []).append(values.ravel())
        whole.tags |= event.tags
        whole.model_name, whole.model_version = event.model_name, event.model_version
        whole.id, whole.exchange = event.id, event.exchange
    whole.outputs = {name: _joined(pieces) for name, pieces in parts.items()}
    return whole


def with_text_joined(flat: Array) -> Array:
    """The pieces of a text as one element. They are joined as bytes, since a token may end within
    a character. Any other output stays as it is."""
    if flat.dtype != object:
        return flat
    pieces = flat.tolist()
    if not all(isinstance(piece, str | bytes) for piece in pieces):
        return flat
    whole = b"".join(piece.encode() if isinstance(piece, str) else piece for piece in pieces)
    try:
        return np.array([whole.decode()], object)
    except UnicodeDecodeError:
        return np.array([whole], object)


def _joined(pieces: list[Array]) -> Array:
    """An empty piece may lack a type, and would then turn integers into floats."""
    return concatenate([piece for piece in pieces if np.size(piece)] or pieces, axis=0)
