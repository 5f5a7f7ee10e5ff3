"""Listening for the moment at which a server says that it is ready, and testing its word."""

import threading
import time
from dataclasses import dataclass

from harness.clients import Client
from harness.clients.v2 import V2GrpcClient
from harness.errors import CallError, Refused
from harness.protos import inference
from harness.suite.kit.attempts import Attempt, Questions, attempt
from harness.target import Endpoint, Target

_POLL_S = 0.01
_ASK_S = 5.0
_CONFIRMATIONS = 5
"""Each on a new connection, since one worker may be ready before the others."""
_RATE_LIMITED = (429, "RESOURCE_EXHAUSTED")


def signals(target: Target, endpoint: Endpoint) -> list[str]:
    """Cases: V2 has a readiness call for the server as well as for the model."""
    return ["model", "server"] if endpoint.family == "v2" else [""]


def says_ready(client: Client, signal: str, timeout: float | None = None) -> bool:
    if signal != "server":
        return bool(client.ready(timeout))
    try:
        if isinstance(client, V2GrpcClient):
            asked = client.rpc("ServerReady", inference.ServerReadyRequest())
            return bool(client.fetch(asked, timeout).ready)
        return client.send(client.get("/v2/health/ready"), timeout).ok
    except CallError:
        return False


@dataclass
class Watch:
    """Asks one readiness call over and over, and sends a prediction after every yes."""

    questions: Questions
    signal: str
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
            if says_ready(client, self.signal, _ASK_S):
                self.ready_s = self.ready_s or time.monotonic() - began
                made = attempt(client, self.questions[self.asked])
                if made.ending == "answered":
                    self.answered, failures = self.answered + 1, 0
                elif not (
                    isinstance(made.problem, Refused) and made.problem.status in _RATE_LIMITED
                ):
                    failures += 1
                if made.ending == "wrong" or failures >= self.strikes:
                    self.disproof = made
                    return
            else:
                failures = 0
            if stopping.wait(_POLL_S):
                return
