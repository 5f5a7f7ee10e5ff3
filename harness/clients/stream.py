"""Calls whose reply comes as events."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace

from harness._util.text import counted
from harness.clients.codec import Codec
from harness.clients.status import accepted, answered
from harness.clients.transport.spread import ConnectionSpread, Transport
from harness.codecs.outputs import Prediction
from harness.errors import Refused, StreamFailed, TimedOut, past_limit, shown_by, telling_failure
from harness.exchange import STILL_OPEN, Exchange, Request, Response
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
        with shown_by(self.exchange):
            try:
                for prediction in predictions:
                    if count * _EVENT_BYTES > limits.reply_bytes:
                        raise past_limit(
                            f"the stream has more events than fit in {limits.reply_mb:g} MB"
                        )
                    count, latest_at = count + 1, self._read_at
                    prediction.exchange = self.exchange
                    yield Event(prediction, latest_at)
            except TimedOut:
                if not count:
                    raise
                why = (
                    f"no complete reply within the timeout, which is for the whole stream: "
                    f"{counted(count, 'event')} came in {latest_at - self.began:.2f} s, and it was "
                    f"still open after {time.monotonic() - self.began:.2f} s"
                )
                raise TimedOut.because(why) from None
        self.ended = time.monotonic()


@dataclass(frozen=True)
class StreamClient:
    """Makes the streamed calls of a `Client`."""

    codec: Codec
    transport: Transport | ConnectionSpread
    on_exchange: Callable[[Exchange], None]
    on_event: Callable[[Prediction], None]

    @contextmanager
    def open(self, request: Request, timeout: float | None) -> Iterator[EventStream]:
        began = time.monotonic()
        with ExitStack() as stack:
            with telling_failure(self.on_exchange):
                exchange, head, pieces = stack.enter_context(
                    self.transport.stream(request, timeout)
                )
            self.on_exchange(exchange)
            if not _may_stream(head):
                accepted(
                    answered(exchange, head.status, head.headers, head.body + b"".join(pieces))
                )

            def decode(kept: Iterable[bytes]) -> Iterator[Prediction]:
                for event in self.codec.events(kept):
                    self.on_event(event)
                    yield event

            pieces = _until_status(self.codec.stream_pieces(head, pieces), exchange)
            stream = EventStream(pieces, decode, self.codec.target.limits, began, exchange)
            try:
                yield stream
            finally:
                if (reply := exchange.response) and _may_stream(reply):
                    exchange.response = replace(reply, body=self.codec.stream_body(stream.pieces))

    def send(self, request: Request, timeout: float | None) -> Response:
        """The reply, whatever its status. The whole stream is its body."""
        try:
            with self.open(request, timeout) as stream:
                for _ in stream:
                    pass
            exchange: Exchange | None = stream.exchange
        except StreamFailed:
            raise
        except Refused as refusal:
            exchange = refusal.exchange
        assert exchange and exchange.response
        return exchange.response


def _may_stream(reply: Response) -> bool:
    return reply.ok or reply.status == STILL_OPEN


def _until_status(pieces: Iterator[bytes], exchange: Exchange) -> Iterator[bytes]:
    """gRPC's status follows the last message."""
    yield from pieces
    assert exchange.response
    accepted(exchange.response)
