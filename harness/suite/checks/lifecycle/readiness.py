"""Listening for the moment at which a server says that it is ready, and testing its word."""

import threading
import time
from dataclasses import dataclass

from harness.clients import Client, client_class, status
from harness.suite.kit.attempts import Attempt, ValidRequests
from harness.target import Endpoint, Target

_POLL_S = 0.01
_ASK_S = 5.0
_CONFIRMATIONS = 5
"""Each is made on a new connection, since one worker may be ready before the others."""


def readiness_calls(target: Target, endpoint: Endpoint) -> tuple[str, ...]:
    """The cases of a check of readiness."""
    return client_class(endpoint.protocol).readiness_calls


@dataclass
class Watch:
    """Asks one readiness call over and over, and sends a prediction after every yes."""

    requests: ValidRequests
    call: str
    deadline: float
    """That of each call."""
    strikes: int = 1
    """How many predictions in a row must fail after a yes to disprove it."""
    asked: int = 0
    ready_s: float | None = None
    """When it first said yes."""
    disproof: Attempt | None = None
    answered: int = 0

    def run(self, client: Client, stopping: threading.Event, *, until_stopped: bool) -> None:
        began, failures = time.monotonic(), 0
        while until_stopped or self.answered < _CONFIRMATIONS:
            client.close()
            self.asked += 1
            if client.ready(min(_ASK_S, self.deadline), self.call):
                self.ready_s = self.ready_s or time.monotonic() - began
                made = self.requests[self.asked].attempt(client, self.deadline)
                if made.ending == "answered":
                    self.answered, failures = self.answered + 1, 0
                elif not status.has_status(made.problem, status.RATE_LIMITED):
                    failures += 1
                if made.ending == "wrong" or failures >= self.strikes:
                    self.disproof = made
                    return
            else:
                failures = 0
            if stopping.wait(_POLL_S):
                return
