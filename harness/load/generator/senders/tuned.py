"""The tuned sender: a pool of our own connections."""

import copy
import errno
import itertools
import math
from collections import deque
from collections.abc import Callable
from time import monotonic
from typing import Any

import gevent
from gevent.event import Event

from harness.clients import Client
from harness.clients.transport.grpc import is_our_deadline
from harness.clients.transport.spread import CONNECTIONS, RESOLVE_EVERY_S, Peers
from harness.clients.transport.tokens import may_mean_expiry
from harness.errors import ConnectionLost, HarnessError, Refused, Unreachable, too_large
from harness.load.generator.senders.base import (
    MOST_CONNECTIONS,
    Call,
    Ended,
    OutOfSockets,
    Sender,
    TraceHeaders,
)
from harness.load.generator.senders.connection import Connection
from harness.load.messages import Job
from harness.load.wire import grpc_messages, http1
from harness.load.wire.base import Listener, NotTaken, Wire
from harness.load.wire.http1 import Http1
from harness.load.wire.http2 import Http2
from harness.reasons import Reason

_MOST_OPENING = 64
_MOST_BURST = 4
_MOST_TURNED_AWAY = 20
_UNUSED_S = 0.1  # a server with blocking workers stalls on a connection that brings no request
_IDLE_RACE_S = 0.5
# A proxy may stop reading an idle connection well before it closes it, as Envoy does.
_MOST_IDLE_S = 0.75
_SPREAD_AGAIN_S = 5.0
_PROMISE_S = 0.25  # a call waits no longer for a new connection while older ones are free
_BACKOFF_S = 1.0
_SIGNATURE_S = 2.0  # AWS allows minutes, which are better left for the skew between clocks
_REPLIES_HELD = 2  # times the limit on one reply, for all unfinished replies together
_OUR_ERRORS = {errno.EMFILE, errno.ENFILE, errno.EADDRNOTAVAIL, errno.ENOBUFS, errno.ENOMEM}
_DONE = ConnectionLost.because("closed by the generator")


class TunedSender(Sender):
    def __init__(
        self,
        client: Client,
        job: Job,
        timeout: float,
        settle: Callable[[Ended, float], None],
        give_up: Callable[[Exception], None],
        trace: TraceHeaders | None = None,
        listener: Listener[Call] | None = None,
    ) -> None:
        super().__init__(timeout, settle, give_up)
        client.keep_codec()
        self._trace, self._listener = trace, listener
        self._address, self._requests = client.address, job.workload.requests
        self._is_grpc = client.endpoint.is_grpc
        self._reply_bytes = client.target.limits.reply_bytes
        self._count, asked = job.workload.count, job.plan.connections
        self._most = asked or MOST_CONNECTIONS
        self._least = asked if asked and self._is_grpc else CONNECTIONS
        self._burst = min(_MOST_BURST, math.ceil((job.plan.concurrency or 1) / self._least))
        """Calls that are ready together may share a write, up to a connection's share of them."""
        self._first_hop = self._address.proxy or self._address
        self._peers = self._find_peers()
        self._turns, self._numbers = itertools.count(), itertools.count(1)
        self._spread_over, self._spread_after = self._wanted(), 0.0
        self._promised: dict[Connection, Call] = {}
        """Calls that wait for a new HTTP/1.1 connection, which would otherwise stay unused."""
        self._tls = None
        if self._address.secure:
            context = self._address.ssl_context()
            context.set_alpn_protocols(["h2" if self._is_grpc else "http/1.1"])
            self._tls = context, self._address.server_name
        self._connections: set[Connection] = set()
        self._opening: set[Connection] = set()
        self._draining: set[Connection] = set()
        self._free: deque[Connection] = deque()
        """They take turns, so that even a low rate reaches every replica."""
        self._most_served = 0
        self._lifetime = math.inf
        """After how many replies the server closes a connection without saying so."""
        self._closes_after = {500}  # uvicorn closes after a crash, without saying so
        self._opened = 0
        self._refused: Ended = []
        """Calls whose token was refused. They wait to hear whether there is another."""
        self._was_refused = Event()
        self._encode(self._address.headers())
        self._expires_at = self._address.headers_expire_at
        self._renewal = gevent.spawn(self._follow_credentials)
        self._resolver = gevent.spawn(self._follow_name)
        if self._is_grpc:
            self._spread()

    def dispatch(self) -> None:
        if self._expires_at != math.inf and monotonic() > self._expires_at:
            return
        waiting, free, messages = self.waiting, self._free, self._messages
        if waiting and len(self._connections) - len(self._draining) < self._spread_over:
            self._spread()
        while waiting and free:
            connection = free.popleft()
            wire = connection.wire
            if wire.room and not connection.unsent:
                if not connection.number:
                    connection.number = next(self._numbers)
                    self._new_connections.append((connection.number, connection.host))
                share = 1
                if wire.room > 1 and (count := len(waiting)) > 1:
                    even = math.ceil(count / (len(free) + 1))
                    share = min(wire.room, count, max(even, self._burst))
                for _ in range(share):
                    call = waiting.popleft()
                    call.connection = connection.number
                    if self.is_capped:
                        self._excuse_wait(call, monotonic())
                    wire.start(call, messages[call.request] or self._message(call))
                connection.flush()
                now = monotonic()
                connection.idle_s, connection.active_at = now - connection.active_at, now
            if wire.room and not connection.unsent:
                free.append(connection)
            else:
                connection.listed = False
        self.is_capped = False
        if waiting:
            self._open_more()

    def expire(self, sent_before: float, now: float) -> None:
        self._excuse_wait_for_token(now)
        for connection in [c for c in self._promised if now - c.active_at > _PROMISE_S]:
            self.waiting.appendleft(self._promised.pop(connection))
        super().expire(sent_before, now)
        held = 0
        for connection in list(self._connections):
            wire = connection.wire
            held += wire.held_bytes()
            calls = wire.calls()
            if late := {call for call in calls if call.sent < sent_before}:
                wire.cancel(late, self.timed_out)
            elif not connection.usable and connection.active_at < sent_before:
                connection.close(self.timed_out)
            elif isinstance(wire, Http1) and connection.usable and not calls:
                self._close_if_idle(connection, wire, now)
            if late or connection.error:
                self._on_change(connection, now)
        if held > _REPLIES_HELD * self._reply_bytes:
            raise too_large(self._reply_bytes)

    def close(self) -> list[Call]:
        self._renewal.kill(block=False)
        self._resolver.kill(block=False)
        unfinished = [*self.waiting, *self._promised.values(), *(c for c, _ in self._refused)]
        self.waiting.clear()
        while self._connections:
            connection = self._connections.pop()
            unfinished += connection.wire.calls()
            connection.close(_DONE)
        return unfinished

    def _close_if_idle(self, connection: Connection, wire: Http1[Call], now: float) -> None:
        if now - connection.active_at > (_MOST_IDLE_S if wire.served else _UNUSED_S):
            connection.close(_DONE)
            # At a low rate, replacing each at once would put a handshake in every latency.
            if wire.served and self._opened >= self._spread_over:
                self._spread_after = now + _SPREAD_AGAIN_S

    def _on_change(self, connection: Connection, now: float) -> None:
        wire = connection.wire
        if self._is_grpc:
            connection.flush()
        ended, wire.ended = wire.ended, []
        if connection in self._promised and (connection.connected or wire.closing):
            self.waiting.appendleft(self._promised.pop(connection))
        if not connection.usable and connection.connected and wire.greeted:
            connection.usable, connection.active_at = True, now
            self._opening.discard(connection)
        if isinstance(wire, Http1) and ended:
            self._note_reuse(connection, wire, ended, now)
        if wire.closing:
            self._retire(connection, ended)
        elif wire.room and connection.usable and not connection.listed:
            connection.listed = True
            if connection.number:
                self._free.append(connection)
            else:
                self._free.appendleft(connection)
        for _, result in ended:
            if type(result) is not tuple:
                ended = self._sort_failures(ended, now)
                break
        if ended:
            self.settle(ended, now)
        self.dispatch()

    def _note_reuse(
        self, connection: Connection, wire: Http1[Call], ended: Ended, now: float
    ) -> None:
        """HTTP/1.1 lets a server close between requests, which can cross with our next one."""
        call, result = ended[0]
        if type(result) is ConnectionLost and wire.served and not wire.received:
            at_once = now - connection.active_at < _IDLE_RACE_S
            crossed = wire.served == 1 or connection.unread or connection.reset
            spent = at_once and crossed and wire.served >= self._most_served
            number, status = wire.last_refusal
            if follows_refusal := at_once and number == wire.served:
                self._closes_after.add(status)
            had_idled = at_once and connection.idle_s > _IDLE_RACE_S
            if connection.unread or spent or had_idled or follows_refusal:
                ended[0] = call, NotTaken(result.reason)
            if spent and not follows_refusal and connection.idle_s <= _IDLE_RACE_S:
                self._lifetime = wire.served
        elif wire.served > self._most_served:
            self._most_served = wire.served
        # A reply that overtakes its request leaves the rest of that request in the way.
        if wire.served >= self._lifetime or connection.unsent:
            wire.room, wire.closing = 0, True
        connection.active_at = now

    def _retire(self, connection: Connection, ended: Ended) -> None:
        if connection.wire.calls():
            self._draining.add(connection)
            return
        connection.close(_DONE)
        for group in (self._connections, self._opening, self._draining):
            group.discard(connection)
        if connection.listed:
            connection.listed = False
            self._free.remove(connection)
        if not connection.usable and connection.error is not self.timed_out:
            assert connection.error is not None
            ended += self._on_failed_connect(connection.host, connection.error)

    def _on_failed_connect(self, host: str, error: Exception) -> Ended:
        """One failed connection is one failed HTTP request, but gRPC calls share theirs.

        No call fails while another address, or another gRPC connection, can take it.
        """
        self._spread_after = monotonic() + _BACKOFF_S
        if not isinstance(error, OutOfSockets) and self._peers.drop(host):
            return []
        if self._is_grpc and len(self._connections) > len(self._opening) + len(self._draining):
            return []
        count = len(self.waiting) if self._is_grpc else min(1, len(self.waiting))
        return [(self.waiting.popleft(), error) for _ in range(count)]

    def _sort_failures(self, ended: Ended, now: float) -> Ended:
        """Requeues the calls that were not taken, and ends an echoed deadline as a timeout."""
        kept: Ended = []
        for call, result in reversed(ended):
            if type(result) is NotTaken and call.turned_away < _MOST_TURNED_AWAY:
                call.turned_away += not result.took_others
                self.resent += 1
                self.waiting.appendleft(call)
            elif type(result) is Refused and is_our_deadline(
                result.status, now - call.sent, self.timeout
            ):
                kept.append((call, self.timed_out))
            elif self._address.tokens and may_mean_expiry(result):
                self._refused.append((call, result))
                self._was_refused.set()
            else:
                kept.append((call, result))
        return kept

    def _wanted(self) -> int:
        return min(self._most, max(self._least, len(self._peers.hosts)))

    def _spread(self) -> None:
        """Opens connections that the load does not need, because each may reach another replica."""
        if monotonic() < self._spread_after:
            return
        lacking = self._spread_over - len(self._connections) + len(self._draining)
        if self._is_grpc:
            for _ in range(lacking):
                self._open()
        # An unused connection is first in turn, and must get its call before another is opened.
        elif self._free and self._free[0].number and (connection := self._open()) and self.waiting:
            self._promised[connection] = self.waiting.popleft()

    def _open_more(self) -> None:
        """Opens connections for the calls that wait, as far as our limit allows."""
        wanted = min(len(self.waiting) + len(self._promised), _MOST_OPENING)
        if self._is_grpc:
            usable = self._connections - self._opening - self._draining
            # A connection with streams to spare is only waiting for the server to read.
            if any(connection.wire.room for connection in usable):
                return
            wanted = min(wanted, CONNECTIONS) if monotonic() > self._spread_after else 0
            wanted = wanted if usable else max(wanted, 1)
        allowed = self._most - len(self._connections) + len(self._draining)
        self.is_capped = allowed <= 0 and not self._opening
        for _ in range(min(wanted - len(self._opening), allowed)):
            self._open()

    def _open(self) -> Connection | None:
        hosts = self._peers.hosts
        host = hosts[next(self._turns) % len(hosts)]
        limit, listener = self._reply_bytes, self._listener
        wire: Wire[Call] = (
            Http2(limit, listener) if self._is_grpc else Http1(limit, self._closes_after, listener)
        )
        peer, tunnel = (host, self._first_hop.port), self._address.tunnel
        connect = tunnel.tunnel_request(self._address.host_and_port) if tunnel else b""
        try:
            connection = Connection(peer, self._tls, wire, self._on_change, self.give_up, connect)
        except OSError as error:
            kind = OutOfSockets if error.errno in _OUR_ERRORS else Unreachable
            failed = self._on_failed_connect(
                host, kind(Reason("unreachable", "cannot connect", error.strerror))
            )
            self._waited += len(failed) if kind is OutOfSockets else 0
            self.settle(failed, monotonic())
            return None
        self._opened += 1
        self._connections.add(connection)
        self._opening.add(connection)
        return connection

    def _find_peers(self) -> Peers:
        peers = Peers(self._first_hop.host, self._first_hop.port)
        peers.refresh()
        address = copy.copy(self._address)
        if peers.hosts and not address.proxy:
            address.host = peers.hosts[0]
        try:
            with address.open_socket(self.timeout) as trial:
                peers.hosts = peers.hosts or [trial.getpeername()[0]]
        except OSError as error:
            raise HarnessError(address.unreachable(error.strerror or error).reason) from None
        return peers

    def _follow_name(self) -> None:
        """Resolving blocks, so it is done ahead of the next connection that needs it."""
        while True:
            gevent.sleep(RESOLVE_EVERY_S)
            self._peers.refresh()
            self._spread_over = self._wanted()

    def _encode(self, headers: dict[str, str]) -> None:
        self._headers, self._encoded_at = headers, monotonic()
        self._framed: list[Any] = [None] * self._count
        self._messages = [None] * self._count if self._trace else self._framed
        """What `dispatch` may send as it is. With tracing, each call goes through `_message`."""

    def _message(self, call: Call) -> Any:
        message = self._framed[call.request] or self._frame(call.request)
        if self._trace and (headers := self._trace(call)):
            return (grpc_messages if self._is_grpc else http1).with_headers(message, headers)
        return message

    def _frame(self, number: int) -> Any:
        """A request as it travels. This is done at its first send, so that the start is quick."""
        address, request = self._address, self._requests[number]
        if self._is_grpc:
            scheme = "https" if address.secure else "http"
            metadata = {"grpc-timeout": f"{math.ceil(self.timeout)}S"} | self._headers
            metadata |= request.headers
            self._framed[number] = grpc_messages.encode(
                scheme, address.authority, request.path, metadata, request.body
            )
        else:
            path, headers = address.request_head(
                "POST", request.path, self._headers | dict(request.headers), request.body
            )
            self._framed[number] = http1.encode(address.authority, path, headers, request.body)
        return self._framed[number]

    def _follow_credentials(self) -> None:
        try:
            while True:
                self._was_refused.wait(0.1)
                self._replace_refused_token()
                is_old = self._address.signer and monotonic() > self._encoded_at + _SIGNATURE_S
                if (headers := self._address.headers()) != self._headers or is_old:
                    self._encode(headers)
                self._excuse_wait_for_token(monotonic())
                self._expires_at = self._address.headers_expire_at
                if self._refused:
                    self._resend_refused(monotonic())
        except Exception as error:
            self.give_up(error)

    def _replace_refused_token(self) -> None:
        tokens = self._address.tokens
        is_current = any(
            call.sent >= self._encoded_at and not call.renewed for call, _ in self._refused
        )
        if tokens and is_current:
            self._expires_at = 0.0  # Nothing is sent meanwhile.
            tokens.replace(self._headers["authorization"].removeprefix("Bearer "))

    def _resend_refused(self, now: float) -> None:
        """A call that went with an earlier token gets one more try, and its wait is our lag."""
        assert self._address.tokens
        refused, self._refused, failed = self._refused, [], []
        self._was_refused.clear()
        for call, refusal in reversed(refused):
            if call.renewed:
                self._address.tokens.rest()
            if call.renewed or call.sent >= self._encoded_at:
                failed.append((call, refusal))
            else:
                call.renewed, call.sent = True, now
                self.resent += 1
                self.waiting.appendleft(call)
        self.settle(failed, now)
        self.dispatch()

    def _excuse_wait_for_token(self, now: float) -> None:
        """Nothing is sent with an expired token, and the wait for the next is generator lag."""
        if now > self._expires_at:
            for call in self.waiting:
                call.sent = now
