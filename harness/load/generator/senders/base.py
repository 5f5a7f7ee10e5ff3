"""What the load loop and its two kinds of sender share."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable
from typing import TypeAlias

from harness._util.text import own_fault
from harness.errors import HarnessError, TimedOut
from harness.load.wire.base import Result

MOST_HTTP_CONNECTIONS = 1000
_MOST_WAITING = 200_000
_CROWDED_OUT = TimedOut(f"still no free connection or stream, with {_MOST_WAITING:,} waiting")


class Call:
    __slots__ = ("due", "request", "sent", "turned_away")

    def __init__(self, request: int, due: float, sent: float) -> None:
        self.request, self.due, self.turned_away = request, due, 0
        self.sent = sent
        """When the generator released the call. Any later wait counts against the server."""


Ended: TypeAlias = list[tuple[Call, Result]]


class OutOfSockets(Exception):
    """This machine could not open another connection, so the server never saw the request."""


def explained(error: Exception) -> str:
    """Why a worker cannot go on."""
    return str(error) if isinstance(error, HarnessError) else own_fault(error)


class Sender(ABC):
    """Sends the calls put in `waiting`, and hands each to `settle` with the time of its end."""

    def __init__(
        self,
        timeout: float,
        settle: Callable[[Ended, float], None],
        give_up: Callable[[Exception], None],
    ) -> None:
        self.waiting: deque[Call] = deque()
        self.resent = 0
        self.timeout, self.settle, self.give_up = timeout, settle, give_up
        self.timed_out = TimedOut(f"no complete reply within {timeout:g} s")

    @abstractmethod
    def dispatch(self) -> None:
        """Send as many of the waiting calls as there is room for."""

    def expire(self, sent_before: float, now: float) -> None:
        """End the calls that are past their deadline."""
        late: Ended = []
        while self.waiting and self.waiting[0].sent < sent_before:
            late.append((self.waiting.popleft(), self.timed_out))
        while len(self.waiting) > _MOST_WAITING:
            late.append((self.waiting.popleft(), _CROWDED_OUT))
        if late:
            self.settle(late, now)

    @abstractmethod
    def close(self) -> list[Call]:
        """Stop for good. Returns the calls that had not ended."""
