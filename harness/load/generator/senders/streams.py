"""Sends each call as a stream, through the stock clients, and times its events."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from math import nan
from time import monotonic

import gevent
import numpy as np

from harness.clients import Client, Request
from harness.errors import CallError, HarnessError, TimedOut
from harness.load.checking.checker import StreamedReply
from harness.load.figures.waits import reading_s, waits_of
from harness.load.generator.senders.base import Call, Ended, TraceHeaders
from harness.load.generator.senders.stock import StockSender
from harness.load.generator.senders.stream_limit import streams_on_a_connection
from harness.load.generator.stalls import Stalls
from harness.load.messages import WAIT, Job
from harness.load.wire.base import Reply, as_reply
from harness.rows import Array

_MOST_GRPC_CONNECTIONS = 512
_EVENTS_IN_A_TURN = 32


class StreamSender(StockSender):
    _stalls: Stalls

    def __init__(
        self,
        client: Client,
        job: Job,
        timeout: float,
        settle: Callable[[Ended, float], None],
        give_up: Callable[[Exception], None],
        trace: TraceHeaders | None = None,
    ) -> None:
        with suppress(CallError, HarnessError):
            _ = client.codec  # Events are read by the model's metadata, which this fetches.
        super().__init__(client, job, timeout, settle, give_up, trace)
        self._may_widen = client.endpoint.is_grpc and not job.plan.connections
        if client.endpoint.is_grpc:
            # Past the server's limit for a connection, grpcio queues a stream without telling us.
            self._spread.most_streams = limit = streams_on_a_connection(client.address)
            self._most = min(self._most, limit * (job.plan.connections or _MOST_GRPC_CONNECTIONS))
        self._waits: list[Array] = []
        self.reading_s: dict[Call, float] = {}
        """For a stream that has just ended, the part of its time that our reading could explain."""
        with suppress(CallError, HarnessError):  # It may call the server, which no stream awaits.
            client.require_harmless(job.workload.requests[0])

    def watch_for_stalls(self, allow: Callable[[float, float], float]) -> None:
        """Call this as the run begins."""
        self._stalls = Stalls(allow)

    def dispatch(self) -> None:
        if self._may_widen:
            streams = min(len(self._in_flight) + len(self.waiting), self._most)
            half_full = int(2 * streams / self._spread.most_streams) + 1
            self._spread.widen(min(half_full, _MOST_GRPC_CONNECTIONS))
        super().dispatch()

    def take_waits(self, zero: float) -> bytes:
        """Those of the streams that have ended since this was last asked."""
        waits, self._waits = np.concatenate([np.empty(0, WAIT), *self._waits]), []
        waits["due"] -= zero
        waits["arrived"] -= zero
        return waits.tobytes()

    def close(self) -> list[Call]:
        self._stalls.close()
        return super().close()

    def _exchange(self, call: Call, request: Request, timeout: float) -> Reply:
        events, times, lags, timed_out = [], [], [], False
        try:
            with self._client.stream(replace(request, streams=True), timeout=timeout) as stream:
                for event in stream:
                    events.append(event.prediction)
                    times.append(event.at)
                    lags.append(self._stalls.lag_s())
                    if not len(events) % _EVENTS_IN_A_TURN:  # a fast stream must not starve others
                        gevent.sleep(0)
        except TimedOut:
            timed_out = True
            raise
        finally:
            lag_s = self._stalls.lag_s()
            if timed_out:  # without its last wait, a stream that hangs would improve the figures
                times.append(monotonic())
                lags.append(lag_s)
            if times:
                self._waits.append(waits := waits_of(call.due, call.sent, times, lags))
                self.reading_s[call] = reading_s(waits) + lag_s
                if timed_out:
                    waits["arrived"][-1] = nan
        exchange = stream.exchange
        assert exchange.response
        call.connection = exchange.connection
        reply = StreamedReply(as_reply(exchange.response.body, exchange.response.headers))
        reply.events = events
        return reply
