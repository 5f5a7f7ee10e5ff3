"""Notices that a model was replaced during a run, by sending its first requests again."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple, Self

from harness.answers.compare import compare
from harness.asking.asker import Asker, version_of
from harness.asking.replicas import CONNECTIONS
from harness.clients import Client
from harness.codecs.outputs import Prediction
from harness.errors import CallError, HarnessError
from harness.exchange import Exchange, Request
from harness.reasons import Reason

_MOST_REQUESTS, _MOST_ROWS, _MOST_BYTES = 24, 256, 2**20
_BUDGET_S = 10.0
"""For sending the first requests again, and as much for confirming what that showed."""
_FEWEST_CONFIRMATIONS = 3
_ADVICE = "if a new version was being rolled out, run again now that it has taken over"


class Replacement(NamedTuple):
    reason: Reason
    is_named: bool
    """Whether the replies name two versions. If not, the server may have lost its state."""
    exchange: Exchange | None
    """An early request, with the answer that it gets now."""


class FirstAnswers:
    """The first few answered requests of one client."""

    def __init__(self, client: Client) -> None:
        self._client, self._rows, self._bytes = client, 0, 0
        self._kept: list[Exchange] = []

    @contextmanager
    def listening(self, asker: Asker | None = None) -> Iterator[Self]:
        """Every prediction that the client sends in this block must be a valid one. If they all
        come from one `asker`, it may work on any thread."""
        before, thread = self._client.on_exchange, threading.current_thread()

        def tell(exchange: Exchange) -> None:
            # Requests that overlap come from other threads, and may have been mixed up.
            if threading.current_thread() is thread or (asker and not asker.has_overlapped):
                self._keep(exchange)
            if before:
                before(exchange)

        self._client.on_exchange = tell
        try:
            yield self
        finally:
            self._client.on_exchange = before

    def _keep(self, exchange: Exchange) -> None:
        request, response = exchange.request, exchange.response
        has_room = (
            len(self._kept) < _MOST_REQUESTS
            and self._rows < _MOST_ROWS
            and self._bytes < _MOST_BYTES
        )
        if has_room and request.row_count and response and response.ok:
            self._kept.append(exchange)
            self._rows += request.row_count
            self._bytes += len(request.body) + len(response.body)

    def replacement(self) -> Replacement | None:
        """The change, if it is a lasting one. Random answers and replicas that disagree are not."""
        changed: list[tuple[Request, Prediction, Prediction]] = []
        deadline = time.monotonic() + _BUDGET_S
        # A server that fails now is for the caller to report.
        with suppress(CallError, HarnessError):
            for number, kept in enumerate(self._kept[:]):
                if number > 1 and time.monotonic() > deadline:
                    break
                assert kept.response
                then = self._client.codec.read(kept.response, kept.request.row_count)
                if not self._agree(then, now := self._ask(kept.request)):
                    changed.append((kept.request, then, now))
                # One changed answer alone may be a slip of the server's.
                is_named = version_of(then) != version_of(now)
                if is_named or len(changed) > 1:
                    request, then, now = changed[-1 if is_named else 0]
                    return _described(then, now) if self._lasts(request, now) else None
        return None

    def _lasts(self, request: Request, now: Prediction) -> bool:
        deadline = time.monotonic() + _BUDGET_S
        for number in range(CONNECTIONS):
            if number >= _FEWEST_CONFIRMATIONS and time.monotonic() > deadline:
                break
            self._client.close()  # A new connection may lead to another replica.
            if not self._agree(now, self._ask(request)):
                return False
        return True

    def _ask(self, request: Request) -> Prediction:
        return self._client.codec.read(self._client.send(request), request.row_count)

    def _agree(self, one: Prediction, other: Prediction) -> bool:
        target = self._client.target
        return version_of(one) == version_of(other) and (
            not target.deterministic or compare(one.outputs, other.outputs, target.tolerance).same
        )


def _described(then: Prediction, now: Prediction) -> Replacement:
    old, new = version_of(then), version_of(now)
    if old != new:
        sentence = "the model was replaced during the run, so the answers are of two versions"
        quote = f"first {old or 'an unnamed one'}, and then {new or 'an unnamed one'}"
        reason = Reason("model-replaced", sentence, quote, advice=_ADVICE)
        return Replacement(reason, True, now.exchange)
    sentence = (
        "the model changed during the run: its first requests now get other answers every time, "
        "though its replies name no other version"
    )
    return Replacement(Reason("model-changed", sentence, old, advice=_ADVICE), False, now.exchange)
