"""A reply that comes as events, and what a streamed row's answer is."""

import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from harness._util.text import counted
from harness.clients.transport.exchange import Exchange
from harness.codecs.outputs import Prediction
from harness.errors import LimitExceeded, TimedOut
from harness.rows import Array, concatenate
from harness.target.model import Limits

_EVENT_BYTES = 256
"""What a decoded event takes in memory at the least, however small it is on the wire."""


@dataclass(frozen=True)
class Event:
    prediction: Prediction
    """Its outputs are named and shaped as the server sent them."""
    at: float
    """When it was read, by `time.monotonic`."""


class EventStream:
    """The events of one call. Iterate to get each as it arrives, and again to go on from there.

    The iteration ends only if the stream ended well. Otherwise it raises what any call raises.
    """

    def __init__(
        self,
        pieces: Iterable[bytes],
        decode: Callable[[Iterable[bytes]], Iterator[Prediction]],
        limits: Limits,
        began: float,
        exchange: Exchange,
    ) -> None:
        self.exchange = exchange
        self.began = self._read_at = began
        """When the call was made, by `time.monotonic`."""
        self.ended: float | None = None
        """When the stream ended well."""
        self.pieces: list[bytes] = []
        """What has been read: chunks of an HTTP body, or gRPC messages."""
        self._events = self._timed(decode(self._kept(pieces)), limits)

    def __iter__(self) -> Iterator[Event]:
        return self._events

    def _kept(self, pieces: Iterable[bytes]) -> Iterator[bytes]:
        for piece in pieces:
            self._read_at = time.monotonic()
            self.pieces.append(piece)
            yield piece

    def _timed(self, predictions: Iterator[Prediction], limits: Limits) -> Iterator[Event]:
        count, latest_at = 0, self.began
        try:
            for prediction in predictions:
                if count * _EVENT_BYTES > limits.reply_bytes:
                    raise LimitExceeded(
                        f"the stream has more events than fit in {limits.reply_mb:g} MB; "
                        "if that is intended, raise `reply_mb` in [limits]"
                    )
                count, latest_at = count + 1, self._read_at
                yield Event(prediction, latest_at)
        except TimedOut:
            if not count:
                raise
            raise TimedOut(
                f"no complete reply within the timeout, which is for the whole stream: "
                f"{counted(count, 'event')} came in {latest_at - self.began:.2f} s, and it was "
                f"still open after {time.monotonic() - self.began:.2f} s"
            ) from None
        self.ended = time.monotonic()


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
        whole.id = event.id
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
