"""Callers in threads, bounded in number and in time."""

import threading
from collections.abc import Callable, Sequence
from functools import partial
from itertools import count
from typing import Self

from harness._util.polling import wait_until
from harness.clients import Client, connect
from harness.errors import TimedOut
from harness.suite.kit.attempts import Attempt, Attempts, ValidRequests

_LINE_UP_S = 5.0
_STEADY_CALLERS = 4
_STEADY_PAUSE_S = 0.01


class Callers:
    """Leaving the block asks the callers to stop, waits for them, and raises what they raised."""

    def __init__(self) -> None:
        self.stopping = threading.Event()
        self._threads: list[threading.Thread] = []
        self._errors: list[Exception] = []
        self._lined_up, self._all_there = count(1), threading.Event()

    def add(self, like: Client, work: Callable[[Client], object]) -> None:
        """Run `work` with a connection of its own to the same endpoint."""

        def run() -> None:
            try:
                with connect(like.target, like.endpoint) as client:
                    work(client)
            except Exception as error:
                self._errors.append(error)
                self.stopping.set()

        # It is a daemon, so that Ctrl-C does not wait for a call to time out.
        self._threads.append(thread := threading.Thread(target=run, daemon=True))
        thread.start()

    def add_steady_load(self, like: Client, requests: ValidRequests) -> Attempts:
        """Add a few callers who keep asking until the block ends."""
        attempts, numbers = Attempts(), count()

        def keep_asking(client: Client) -> None:
            while not self.stopping.wait(_STEADY_PAUSE_S):
                attempts.add(requests[next(numbers)].attempt(client))

        for _ in range(_STEADY_CALLERS):
            self.add(like, keep_asking)
        return attempts

    def heed(self, made: Attempt) -> Attempt:
        """Stop the callers if this request timed out, since each further one might wait as long."""
        if isinstance(made.problem, TimedOut):
            self.stopping.set()
        return made

    def line_up(self, callers: int) -> None:
        """Each caller waits here until so many have arrived, so that they start together."""
        if next(self._lined_up) == callers:
            self._all_there.set()
        self._all_there.wait(_LINE_UP_S)

    @property
    def is_done(self) -> bool:
        return not any(thread.is_alive() for thread in self._threads)

    def wait(self, seconds: float) -> None:
        """Give the callers this long to finish by themselves."""
        wait_until(lambda: self.is_done or self.stopping.is_set(), seconds, 0.005)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *exception: object) -> None:
        self.stopping.set()
        if kind is None or issubclass(kind, Exception):
            for thread in self._threads:
                thread.join()
        if self._errors and kind is None:
            raise self._errors[0]


def call_together(
    like: Client, firsts: Sequence[int], calls: int, attempt: Callable[[int, Client], Attempt]
) -> None:
    """A caller for each of `firsts` makes so many attempts, numbered from there."""

    def call(first: int, client: Client) -> None:
        callers.line_up(len(firsts))
        for number in range(first, first + calls):
            if attempt(number, client).ending == "lost":
                return  # Each further call might wait for a whole deadline.

    with Callers() as callers:
        for first in firsts:
            callers.add(like, partial(call, first))
