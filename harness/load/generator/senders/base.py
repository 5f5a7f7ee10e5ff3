"""What the load loop and its two kinds of sender share."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable
from typing import TypeAlias

from harness._util.text import own_fault
from harness.errors import HarnessError, TimedOut
from harness.load.wire.base import Result

MOST_CONNECTIONS = 10_000
_MOST_WAITING = 200_000


class Call:
    __slots__ = ("connection", "due", "renewed", "request", "sent", "turned_away")

    def __init__(self, request: int, due: float, sent: float) -> None:
        self.request, self.due, self.turned_away, self.connection = request, due, 0, 0
        self.renewed = False
        """Whether it has been sent again with a new token."""
        self.sent = sent
        """When the generator released the call, after any wait that a limit of ours caused."""


Ended: TypeAlias = list[tuple[Call, Result]]
TraceHeaders: TypeAlias = Callable[[Call], dict[str, str]]
"""Gives the headers that make a call part of a trace, or none."""


class OutOfSockets(Exception):
    """We could open no further connection, so the server never saw the request."""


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
        self.is_capped = False
        """Whether the waiting calls wait because no further connection is allowed."""
        self._waited = 0
        self._new_connections: list[tuple[int, str]] = []
        self.timeout, self.settle, self.give_up = timeout, settle, give_up
        self.timed_out = TimedOut.because(f"no complete reply within {timeout:g} s")

    @abstractmethod
    def dispatch(self) -> None:
        """Send as many of the waiting calls as there is room for."""

    def take_news(self) -> tuple[list[tuple[int, str]], int]:
        """The connections first used, and the count of calls held up, since this was last asked."""
        news = self._new_connections, self._waited
        self._new_connections, self._waited = [], 0
        return news

    def _excuse_wait(self, call: Call, now: float) -> None:
        """The wait for one of our connections becomes generator lag."""
        call.sent = now
        self._waited += 1

    def expire(self, sent_before: float, now: float) -> None:
        """End the calls that are past their deadline."""
        late: Ended = []
        waiting = self.waiting
        while waiting and (waiting[0].sent < sent_before or len(waiting) > _MOST_WAITING):
            is_ours = self.is_capped or waiting[0].sent >= sent_before
            self._waited += is_ours
            late.append((waiting.popleft(), OutOfSockets() if is_ours else self.timed_out))
        if late:
            self.settle(late, now)

    @abstractmethod
    def close(self) -> list[Call]:
        """Stop for good. Returns the calls that had not ended."""
