"""Reaches every replica: a balancer picks one for each connection, and a name may list several."""

import copy
import itertools
import math
import socket
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from typing import TypeVar

from harness.clients.transport.address import Address
from harness.clients.transport.grpc import GrpcTransport
from harness.clients.transport.http import RestTransport
from harness.errors import Unreachable
from harness.exchange import Opened, Request, Response

CONNECTIONS = 8
"""The fewest that requests are spread over, unless the user says otherwise."""
RESOLVE_EVERY_S = 1.0
_TRIAL_S = 1.0
_RETRY_DEAD_S = 10.0
Transport = GrpcTransport | RestTransport
T = TypeVar("T")


class Peers:
    """The addresses of a name that take connections. `localhost` often has one that does not."""

    def __init__(self, host: str, port: int, *, resolves: bool = True) -> None:
        self._host, self._port = host, port
        self._dead_until: dict[str, float] = {}
        self._resolved_at = -RESOLVE_EVERY_S if resolves else math.inf
        self.hosts: list[str] = []
        """Empty until the name has been resolved."""

    def refresh(self) -> None:
        """Resolves the name again if that is due. The old addresses stay if no new one works."""
        if (now := time.monotonic()) < self._resolved_at + RESOLVE_EVERY_S:
            return
        self._resolved_at = now
        with suppress(OSError, UnicodeError):
            found = socket.getaddrinfo(self._host, self._port, type=socket.SOCK_STREAM)
            hosts = sorted({str(entry[4][0]) for entry in found})
            if len(hosts) > 1:
                hosts = [host for host in hosts if self._dead_until.get(host, 0) <= now]
                with ThreadPoolExecutor(32) as pool:
                    hosts = list(itertools.compress(hosts, pool.map(self._is_alive, hosts)))
            self.hosts = hosts or self.hosts

    def drop(self, host: str) -> bool:
        """Leaves out for a while an address that took no connection. False if there is no other."""
        if not (others := [other for other in self.hosts if other != host]):
            return False
        self.hosts, self._dead_until[host] = others, time.monotonic() + _RETRY_DEAD_S
        return True

    def _is_alive(self, host: str) -> bool:
        try:
            if host not in self.hosts:
                socket.create_connection((host, self._port), _TRIAL_S).close()
        except OSError:
            self._dead_until[host] = time.monotonic() + _RETRY_DEAD_S
            return False
        return True


class ConnectionSpread:
    """Deals requests out in turn to several transports, each with a connection of its own."""

    def __init__(
        self, address: Address, count: int, open_transport: Callable[[Address], Transport]
    ) -> None:
        self._address, self._count, self._open = address, count, open_transport
        # Behind a proxy, the name is for the proxy to resolve.
        self._peers = Peers(address.host, address.port, resolves=not address.proxy)
        self._lock = threading.Lock()
        self._transports: dict[tuple[int, str], Transport] = {}
        self._turns = itertools.count()
        self.used: list[str] = []
        """The address of each connection so far."""
        self.most_streams = math.inf
        """A connection that has so many open streams misses its turn, if another has fewer."""
        self._streams: Counter[int] = Counter()

    @property
    def width(self) -> int:
        """How many requests it takes to use every connection."""
        return max(self._count, len(self._peers.hosts))

    def widen(self, count: int) -> None:
        """From now on, use at least so many connections."""
        self._count = max(self._count, count)

    def resolve(self) -> None:
        """Resolves the name if that is due. Call it first to keep that out of a timed `send`."""
        with self._lock:
            self._peers.refresh()

    def send(self, request: Request, timeout: float | None = None) -> Response:
        return self._on_next(lambda _, transport: transport.send(request, timeout))

    @contextmanager
    def stream(self, request: Request, timeout: float | None = None) -> Iterator[Opened]:
        with ExitStack() as stack:

            def open_on(turn: int, transport: Transport) -> Opened:
                self._count_stream(turn, +1)
                stack.callback(self._count_stream, turn, -1)
                return stack.enter_context(transport.stream(request, timeout))

            yield self._on_next(open_on)

    def _count_stream(self, turn: int, change: int) -> None:
        with self._lock:
            self._streams[turn] += change

    def _on_next(self, call: Callable[[int, Transport], T]) -> T:
        while True:
            turn, host, transport = self._next()
            try:
                return call(turn, transport)
            except Unreachable:  # it was never sent, so another address may have it
                if not self._peers.drop(host):
                    raise

    def close(self) -> None:
        for transport in self._transports.values():
            transport.close()

    def _next(self) -> tuple[int, str, Transport]:
        self.resolve()
        with self._lock:
            for _ in range(self.width):
                turn = next(self._turns) % self.width
                if self._streams[turn] < self.most_streams:
                    break
            hosts = self._peers.hosts or [self._address.host]
            host = hosts[turn % len(hosts)]
            if (turn, host) not in self._transports:
                address = copy.copy(self._address)
                self.used.append(host)
                address.host, address.connection = host, len(self.used)
                self._transports[turn, host] = self._open(address)
            return turn, host, self._transports[turn, host]
