"""Sends each call as a stream on our own connections, and decodes its events as they arrive."""

from collections.abc import Callable, Iterator
from functools import partial

from greenlet import getcurrent, greenlet

from harness.clients import Client
from harness.clients.stream import EventStream
from harness.errors import TimedOut
from harness.load.checking.checker import StreamedReply
from harness.load.generator.senders.base import Call, Ended, TraceHeaders
from harness.load.generator.senders.stream_times import StreamTimes
from harness.load.generator.senders.tuned import TunedSender
from harness.load.messages import Job
from harness.load.wire import grpc_messages
from harness.load.wire.base import Head, Result, inflated

Arrival = bytes | Result
"""A piece of a body, or how the call ended."""
Attempt = tuple[Call, bool]
"""A call that is sent again with a new token begins a new stream."""


class TunedStreamSender(TunedSender):
    """The codec pulls a stream's pieces, while the wire pushes them. So each stream is decoded in
    a greenlet, which runs only while the wire hands it something."""

    def __init__(
        self,
        times: StreamTimes,
        client: Client,
        job: Job,
        timeout: float,
        settle: Callable[[Ended, float], None],
        give_up: Callable[[Exception], None],
        trace: TraceHeaders | None = None,
    ) -> None:
        self._times, self._client = times, client
        self._readers: dict[Attempt, greenlet] = {}
        self._outcomes: dict[Attempt, Result] = {}
        finish = partial(self._finish, settle)
        super().__init__(client, job, timeout, finish, give_up, trace, self._hand_over)

    def close(self) -> list[Call]:
        for reader in self._readers.values():
            reader.parent = getcurrent()
            reader.throw()
        return super().close()

    def _finish(self, settle: Callable[[Ended, float], None], ended: Ended, now: float) -> None:
        settle([(call, self._outcome(call, result)) for call, result in ended], now)

    def _outcome(self, call: Call, result: Result) -> Result:
        attempt = call, call.renewed
        if attempt in self._readers or isinstance(result, tuple | TimedOut):
            self._hand_over(call, {}, result)
            del self._readers[attempt]
        return self._outcomes.pop(attempt, result)

    def _hand_over(self, call: Call, head: Head, arrival: Arrival) -> None:
        if (reader := self._readers.get(attempt := (call, call.renewed))) is None:
            self._readers[attempt] = reader = greenlet(partial(self._read, call, head))
        if not reader.dead:  # An event may have ended it early.
            reader.parent = getcurrent()
            reader.switch(arrival)

    def _read(self, call: Call, head: Head, arrival: Arrival) -> None:
        codec, reader, attempt = self._client.codec, getcurrent(), (call, call.renewed)

        def arrivals() -> Iterator[bytes]:
            nonlocal arrival
            while isinstance(arrival, bytes):
                yield arrival
                assert reader.parent is not None
                arrival = reader.parent.switch()
            if isinstance(arrival, Exception):
                # Calls that time out share one error, which would collect their tracebacks.
                raise TimedOut(arrival.reason) if type(arrival) is TimedOut else arrival

        try:
            exchange = self._address.begin(self._requests[call.request])
            headers = {name.decode("latin-1"): v.decode("latin-1") for name, v in head.items()}
            if self._is_grpc:
                pieces = grpc_messages.split(arrivals(), self._reply_bytes)
            else:
                pieces = inflated(arrivals(), head, self._reply_bytes)
            pieces = codec.stream_pieces(exchange.answered(200, headers, b""), pieces)
            stream = EventStream(pieces, codec.events, codec.target.limits, call.sent, exchange)
            events = []
            with self._times.timing(call) as note:
                for event in stream:
                    events.append(event.prediction)
                    note(event.at)
            # The decoder may have stopped at an event that marks the end, before the call has.
            fields = arrival[1] if isinstance(arrival, tuple) else head
            reply = StreamedReply((codec.stream_body(stream.pieces), fields))
            self._outcomes[attempt] = reply
            reply.events = events
        except Exception as error:
            self._outcomes[attempt] = error
