"""One bearer token, renewed before it expires and when a server refuses it."""

import threading
import time
from collections.abc import Callable
from typing import Protocol, TypeVar

from harness.clients import status
from harness.errors import CallError, HarnessError, LimitExceeded, Refused

T = TypeVar("T")

ASSUMED_LIFE_S = 300.0
# These two are shares of a token's life, so that none expires on its way to the server.
_RENEW_AT = 0.75
_LAST_USE_AT = 0.9  # while the renewal fails or is still under way
_LAST_SECOND_PAUSES_S = (0.25,) * 5
_REST_S = 1.0


class Grantor(Protocol):
    name: str
    """What messages call it."""
    key: str
    """Its key in the target file."""

    def grant(self) -> tuple[str, float]:
        """A token and the seconds that it has left, or a CallError."""


def may_mean_expiry(outcome: object) -> bool:
    """Some hosts refuse an expired token with 403. A 407 is about a proxy's password."""
    return status.has_status(outcome, status.UNAUTHORIZED - {407})


class TokenSource:
    def __init__(self, grantor: Grantor) -> None:
        self.grantor = grantor
        self._token, self._renew_at, self._rests_until = "", 0.0, 0.0
        self.expires_at = 0.0
        """When the latest token must no longer be sent, on time.monotonic."""
        self._lock = threading.Lock()

    def token(self) -> str:
        if time.monotonic() < self._renew_at:
            return self._token
        # While one caller renews, the others go on with the token that is still good.
        if self._lock.acquire(blocking=time.monotonic() >= self.expires_at):
            try:
                self._renew()
            finally:
                self._lock.release()
        return self._token

    def replace(self, refused: str) -> bool:
        """Get another token in place of one that a server refused. False if there is none."""
        with self._lock:
            if refused == self._token and time.monotonic() >= self._rests_until:
                self._renew_at = self.expires_at = 0.0
                self._renew()
                if refused == self._token:
                    self.rest()
            return refused != self._token

    def rest(self) -> None:
        """A new token did not help. A server that refuses all must not cost one for each call."""
        self._rests_until = time.monotonic() + _REST_S

    def run(self, call: Callable[[], T], on_renewal: Callable[[], None] = lambda: None) -> T:
        """What `call` returns or raises. If its token is refused, it runs again with a new one."""
        token = self.token()
        outcome = _outcome_of(call)
        if may_mean_expiry(outcome) and self.replace(token):
            on_renewal()
            if may_mean_expiry(outcome := _outcome_of(call)):
                self.rest()
        if isinstance(outcome, Refused):
            raise outcome
        return outcome

    def _renew(self) -> None:
        if time.monotonic() < self._renew_at:
            return
        try:
            self._token, asked_at, life = self._fetch_with_time_left()
        except (CallError, LimitExceeded) as error:
            if (left := self.expires_at - time.monotonic()) <= 0:
                sentence = f"no token from {self.grantor.name}"
                advice = f"check the endpoint's `{self.grantor.key}`"
                raise HarnessError(
                    error.reason.within(sentence, code="no-token", advice=advice)
                ) from None
            self._renew_at = self.expires_at - (left / 2 if left > 1 else 0)
        else:
            self._renew_at = asked_at + life * _RENEW_AT
            self.expires_at = asked_at + life * _LAST_USE_AT

    def _fetch_with_time_left(self) -> tuple[str, float, float]:
        """A token, when it was asked for, and its life.

        Spring's issuer, or a command with a cache, repeats a token with the time that remains, down
        to 0, and grants the next only once it has expired. One that goes on saying 0 has no limit.
        """
        for pause_s in (0, *_LAST_SECOND_PAUSES_S):
            if pause_s:
                time.sleep(pause_s)
            asked_at = time.monotonic()
            token, life = self.grantor.grant()
            if life:
                break
        return token, asked_at, life or ASSUMED_LIFE_S


def _outcome_of(call: Callable[[], T]) -> T | Refused:
    try:
        return call()
    except Refused as refusal:
        return refusal
