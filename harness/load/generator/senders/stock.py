"""The stock sender: requests and grpcio, a greenlet to each call in flight."""

import resource
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from time import monotonic

import gevent
from gevent.pool import Group

from harness.clients import Client, Request
from harness.clients.status import accepted
from harness.clients.transport.spread import CONNECTIONS
from harness.errors import Explained
from harness.load.generator.senders.base import MOST_CONNECTIONS, Call, Ended, Sender, TraceHeaders
from harness.load.messages import Job
from harness.load.wire.base import Reply, Result, as_reply

_SHARE_OF_FILES = 0.75


@cache
def let_grpc_yield() -> None:
    """Without this, grpcio runs one call at a time, and its latencies still look normal."""
    from grpc.experimental import gevent as grpc_gevent

    grpc_gevent.init_gevent()


class StockSender(Sender):
    def __init__(
        self,
        client: Client,
        job: Job,
        timeout: float,
        settle: Callable[[Ended, float], None],
        give_up: Callable[[Exception], None],
        trace: TraceHeaders | None = None,
    ) -> None:
        super().__init__(timeout, settle, give_up)
        client.keep_codec()
        self._trace = trace
        client.renews_tokens = False  # `_send` does, and keeps the wait out of the server's time.
        self._client, self._requests = client, job.workload.requests
        self._most, asked = MOST_CONNECTIONS, job.plan.connections
        if client.endpoint.is_grpc:
            let_grpc_yield()
            self._spread = client.spread(asked or CONNECTIONS)
        else:
            # The stock client would report our own lack of files as an unreachable server.
            files = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
            self._most = min(asked or self._most, max(1, int(files * _SHARE_OF_FILES)))
            self._spread = client.spread(min(self._most, CONNECTIONS))
        self._reported = 0
        self._in_flight: set[Call] = set()
        self._greenlets = Group()

    def dispatch(self) -> None:
        while self.waiting and len(self._in_flight) < self._most:
            self._in_flight.add(call := self.waiting.popleft())
            if self.is_capped:
                self._excuse_wait(call, monotonic())
            self._greenlets.spawn(self._send, call, monotonic())
        self.is_capped = bool(self.waiting)

    def take_news(self) -> tuple[list[tuple[int, str]], int]:
        self._new_connections = list(enumerate(self._spread.used, 1))[self._reported :]
        self._reported = len(self._spread.used)
        return super().take_news()

    def close(self) -> list[Call]:
        unfinished = [*self.waiting, *self._in_flight]
        self.waiting.clear()
        self._in_flight.clear()
        self._greenlets.kill(timeout=1)
        return unfinished

    def _exchange(self, call: Call, request: Request, timeout: float) -> Reply:
        response = self._client.send(request, timeout)
        call.connection = response.connection
        return as_reply(response.body, accepted(response).headers)

    def _begin_again(self, call: Call) -> None:
        call.sent = monotonic()
        self.resent += 1

    def _send(self, call: Call, spawned_at: float) -> None:
        result: Result
        try:
            request = self._requests[call.request]
            if self._trace and (headers := self._trace(call)):
                request = replace(request, headers={**request.headers, **headers})
            self._spread.resolve()
            self._client.address.headers()
            call.sent += monotonic() - spawned_at  # a wait for any of these is our lag
            left = max(call.sent + self.timeout - monotonic(), 0.001)
            send, tokens = partial(self._exchange, call, request, left), self._client.address.tokens
            result = tokens.run(send, partial(self._begin_again, call)) if tokens else send()
        except gevent.GreenletExit:
            return
        except Exception as error:
            result = error
            if isinstance(error, Explained) and error.exchange:
                call.connection = error.exchange.connection
        if call in self._in_flight:
            self._in_flight.remove(call)
            self.settle([(call, result)], monotonic())
            self.dispatch()
