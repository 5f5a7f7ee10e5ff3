"""The one retry policy. A single refusal is not yet a fact about a server."""

import threading
from collections import Counter
from collections.abc import Callable
from time import sleep
from typing import TypeVar

from harness._util.text import counted
from harness.clients import status
from harness.errors import CallError, ConnectionLost, Refused, Unreachable
from harness.exchange import Response
from harness.reasons import Reason

T = TypeVar("T")

_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 0.2, 5.0
QUOTA_S = 75.0
"""The most that one request waits for a rate limit. It outlasts a quota counted by the minute."""
BUSY_S = 3.1
"""The same for a busy server. A gateway's rate limit looks like one, and ends when we slow down."""
BRIEF_S = 0.7
"""The same for a lost connection or a missing route, as while replicas are being replaced."""
_MAY_BE_BRIEF = status.TRANSIENT | status.NOT_FOUND | status.CREDENTIALS_REFUSED


class Retries:
    """Sends a request again while its failure may pass, and counts how often that helped.

    A client that has one as `retries` passes each call of `send` through `run`, and each request of
    `predict` through `run` with `is_valid`. Threads may share it.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self.overcome: Counter[str] = Counter()
        """For each kind of failure, how many requests met it and were then answered."""
        self.rows_may_be_unknown = False
        """Set it once a 404 has proved to be about a row, so that no other waits for its route."""
        self._waited_in_vain = False
        self._answered = 0

    def run(self, call: Callable[[], T], *, is_valid: bool = False) -> T:
        """What `call` returns or raises in the end. It may return a refusal as a `Response`.

        Any request is repeated while the server says "not now". One that `is_valid` is also
        repeated after a failure that a bad request could have caused. After a wait in vain, no
        request waits until one has been answered, so that a dead server costs the time only once.
        """
        pause_s, waited_s, first = _FIRST_PAUSE_S, 0.0, None
        shared_s = 0.0
        while True:
            try:
                outcome: T | CallError = call()
            except CallError as error:
                outcome = error
            is_about_rows = self.rows_may_be_unknown and status.has_status(
                outcome, status.NOT_FOUND
            )
            if is_about_rows or not (patience_s := _patience_s(outcome, is_valid)):
                self._settle(outcome, first)
                break
            first = first or outcome
            wait_s = max(getattr(outcome, "retry_after_s", None) or 0.0, pause_s)
            if self._waited_in_vain or waited_s + wait_s > min(patience_s + shared_s, QUOTA_S):
                self._waited_in_vain = True
                break
            answered = self._answered
            sleep(wait_s)
            if self._answered > answered and status.has_status(outcome, status.BUSY):
                shared_s += 2 * wait_s  # Our other callers kept the rate up, so this was no pause.
            waited_s, pause_s = waited_s + wait_s, min(2 * pause_s, _LONGEST_PAUSE_S)
        if isinstance(outcome, CallError):
            raise outcome
        return outcome

    def _settle(self, outcome: object, first_failure: object) -> None:
        if first_failure:
            self.count(first_failure)
        if not isinstance(outcome, CallError) and getattr(outcome, "ok", True):
            self._waited_in_vain = False
            self._answered += 1

    def count(self, failure: object) -> None:
        """Count a failure that did not come again when its request was repeated."""
        kind = "a lost connection"
        if isinstance(failure, Response | Refused):
            kind = f"{'HTTP' if isinstance(failure.status, int) else 'gRPC'} {failure.status}"
        with self._lock:
            self.overcome[kind] += 1

    def note(self) -> Reason | None:
        return retried(self.overcome)


def retried(overcome: Counter[str]) -> Reason | None:
    """Says how often a request had to be sent again, if ever."""
    if not overcome:
        return None
    kinds = ", ".join(f"{count:,} after {kind}" for kind, count in overcome.most_common())
    requests = counted(overcome.total(), "request")
    return Reason("retried", f"{requests} had to be retried ({kinds})")


def is_rate_limit(outcome: object) -> bool:
    """Whether the server asks us to slow down, by its status or by naming a time to come back."""
    names_a_time = getattr(outcome, "retry_after_s", None) is not None
    statuses = status.TRANSIENT if names_a_time else status.RATE_LIMITED
    return status.has_status(outcome, statuses)


def may_pass(outcome: object) -> bool:
    """Whether a valid request's failure says nothing about its rows."""
    return isinstance(outcome, Unreachable | ConnectionLost) or status.has_status(
        outcome, _MAY_BE_BRIEF
    )


def _patience_s(outcome: object, is_valid: bool) -> float:
    if is_rate_limit(outcome):
        return QUOTA_S
    if status.has_status(outcome, status.BUSY):
        return BUSY_S
    return BRIEF_S if is_valid and may_pass(outcome) else 0.0
