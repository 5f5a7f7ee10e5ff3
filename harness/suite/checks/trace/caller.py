"""A caller who sends requests within traces of its own, and looks for them among the spans."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

from harness._util.polling import wait_until
from harness.clients import Client, Request, Response
from harness.clients.status import accepted
from harness.clients.transport.trace_context import TraceContext
from harness.reasons import Reason
from harness.receivers import Span, SpanStore
from harness.suite.check import Context, Inconclusive
from harness.target.tracing import Propagation, Tracing

CALLS = 3
"""Of each kind, so that no verdict rests on one lost span or one coincidence."""


@dataclass(frozen=True)
class TracedCall:
    context: TraceContext
    propagation: Propagation
    response: Response
    start_s: float
    end_s: float
    """Both are since the epoch, as a span's start is."""


def with_headers(request: Request, headers: dict[str, str]) -> Request:
    return replace(request, headers={**request.headers, **headers})


class Caller:
    """There is one for each endpoint."""

    def __init__(self, ctx: Context[Client], tracing: Tracing, store: SpanStore) -> None:
        self._ctx, self.tracing, self.store = ctx, tracing, store
        self._calls: list[TracedCall] = []

    def predict(
        self, propagation: Propagation | None = None, *, sampled: bool = True
    ) -> TracedCall:
        """A valid request. Each has the next row, since a cache's answer may make no span."""
        rows, client = self._ctx.rows(), self._ctx.client
        request = client.prepare(rows.data.take([len(self._calls) % len(rows.data)]), rows.encoding)
        call = self.send(client, request, propagation, sampled=sampled)
        if call.propagation == self.tracing.propagation:
            accepted(call.response)
        return call

    def send(
        self,
        client: Client,
        request: Request,
        propagation: Propagation | None = None,
        *,
        sampled: bool = True,
    ) -> TracedCall:
        context = TraceContext(sampled=sampled)
        propagation = propagation or self.tracing.propagation
        self.store.watch(context.trace_id)
        start_s = time.time()
        response = client.send(with_headers(request, context.headers(propagation)))
        self._calls.append(call := TracedCall(context, propagation, response, start_s, time.time()))
        return call

    def spans(self, call: TracedCall) -> list[Span]:
        return self.store.spans(call.context.trace_id)

    def child(self, call: TracedCall) -> Span | None:
        """The span right below the caller's. Zipkin's tracers share the caller's span instead."""
        ours, may_share = call.context.span_id, call.propagation != "traceparent"
        for span in self.spans(call):
            if span.parent_id == ours or (may_share and span.span_id == ours):
                return span
        return None

    def await_earlier_spans(self) -> None:
        """Return once the spans of every call so far would have arrived, if it made any.

        Sampled calls show that. It takes two rounds, because a server's other processes may export
        at other moments, and a whole period of export lies between the rounds' arrivals.
        """
        self._await_sentinels()
        self._await_sentinels()

    def _await_sentinels(self) -> None:
        sentinels = [self.predict() for _ in range(CALLS)]
        if not wait_until(lambda: all(map(self.child, sentinels)), self.tracing.wait):
            raise Inconclusive(
                Reason(
                    "no-spans",
                    f"some sampled calls had no span after {self.tracing.wait:g} s, so a missing "
                    "span proves nothing",
                    advice="have the server sample as its caller does, or raise `wait` in "
                    "[tracing]",
                )
            )

    def began_new_traces(self, calls: Sequence[TracedCall]) -> bool:
        """Whether traces that are not ours began during these calls, and hardly by chance."""
        since_s = calls[0].start_s
        starts = [start_s for start_s in self.store.new_traces() if start_s >= since_s]
        hits = sum(any(_is_during(call, start_s) for start_s in starts) for call in calls)
        strangers = sum(not any(_is_during(call, s) for call in self._calls) for s in starts)
        busy_s = sum(call.end_s - call.start_s for call in self._calls if call.start_s >= since_s)
        idle_s = max(max([self._calls[-1].end_s, *starts]) - since_s - busy_s, 1e-6)
        by_chance = strangers / idle_s * sum(call.end_s - call.start_s for call in calls)
        return hits >= CALLS and by_chance < hits / 20


def _is_during(call: TracedCall, moment_s: float) -> bool:
    return call.start_s <= moment_s <= call.end_s
