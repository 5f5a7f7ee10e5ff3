"""Sends each call as a stream, through the stock clients, and times its events."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

import gevent

from harness.clients import Client, Request
from harness.errors import CallError, HarnessError
from harness.load.checking.checker import StreamedReply
from harness.load.generator.senders.base import Call, Ended, TraceHeaders
from harness.load.generator.senders.stock import StockSender
from harness.load.generator.senders.stream_limit import streams_on_a_connection
from harness.load.generator.senders.stream_times import StreamTimes
from harness.load.messages import Job
from harness.load.wire.base import Reply, as_reply

_MOST_GRPC_CONNECTIONS = 512
_EVENTS_IN_A_TURN = 32


class StockStreamSender(StockSender):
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
        super().__init__(client, job, timeout, settle, give_up, trace)
        self._may_widen = client.endpoint.is_grpc and not job.plan.connections
        if client.endpoint.is_grpc:
            # Past the server's limit for a connection, grpcio queues a stream without telling us.
            self._spread.most_streams = limit = streams_on_a_connection(client.address)
            self._most = min(self._most, limit * (job.plan.connections or _MOST_GRPC_CONNECTIONS))
        self._times = times
        with suppress(CallError, HarnessError):  # It may call the server, which no stream awaits.
            client.require_harmless(job.workload.requests[0])

    def dispatch(self) -> None:
        if self._may_widen:
            streams = min(len(self._in_flight) + len(self.waiting), self._most)
            half_full = int(2 * streams / self._spread.most_streams) + 1
            self._spread.widen(min(half_full, _MOST_GRPC_CONNECTIONS))
        super().dispatch()

    def _exchange(self, call: Call, request: Request, timeout: float) -> Reply:
        events = []
        with (
            self._times.timing(call) as note,
            self._client.stream(replace(request, streams=True), timeout=timeout) as stream,
        ):
            for event in stream:
                events.append(event.prediction)
                note(event.at)
                if not len(events) % _EVENTS_IN_A_TURN:  # A fast stream must not starve others.
                    gevent.sleep(0)
        exchange = stream.exchange
        assert exchange.response
        call.connection = exchange.connection
        reply = StreamedReply(as_reply(exchange.response.body, exchange.response.headers))
        reply.events = events
        return reply
