"""What can go wrong, sorted by whose fault it is."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Self

from harness.exchange import Exchange
from harness.reasons import UNSORTED, Reason


class Explained(Exception):
    """An exception whose message is a `Reason`. Plain text counts as a quotation throughout."""

    exchange: Exchange | None = None
    """The call that showed it, if one did."""
    code = UNSORTED
    """The code that `because` gives its reason, unless it is told another."""

    @classmethod
    def because(
        cls, sentence: str, quote: object = "", *, code: str = "", advice: str = ""
    ) -> Self:
        """Short for `cls(Reason(...))`."""
        return cls(Reason(code or cls.code, sentence, quote, advice=advice))

    @property
    def reason(self) -> Reason:
        return Reason.of(self.args[0] if self.args else "")

    def __str__(self) -> str:
        return str.__str__(self.reason)


class HarnessError(Explained):
    """The run cannot be made as asked. Never the server's fault; the message says what to do."""


class TargetError(HarnessError):
    """A target file is wrong, or does not fit its server."""


class DataError(HarnessError):
    """A file of rows cannot be read as it stands."""


class CannotEncode(HarnessError):
    """The encoding cannot carry these rows unchanged: those at `positions`, or else any of them."""

    code = "cannot-encode"

    def __init__(self, reason: str, positions: Sequence[int] | None = None) -> None:
        super().__init__(reason)
        self.positions = positions


class Withheld(HarnessError):
    """A call was not sent, since it could harm the server and the run is not disruptive."""

    def __init__(self, reason: str, refusal: "Refused | None" = None) -> None:
        super().__init__(reason)
        self.refusal = refusal
        """The reply that left it unknown whether the call is safe, if that is the reason."""


class LimitExceeded(HarnessError):
    """A reply passed one of the target's `[limits]`, so it was not read to its end."""


def past_limit(sentence: str, key: str = "reply_mb") -> LimitExceeded:
    advice = f"if that is intended, raise `{key}` in [limits]"
    return LimitExceeded(Reason("limit-exceeded", sentence, advice=advice))


def too_large(reply_bytes: int) -> LimitExceeded:
    return past_limit(f"the reply is larger than {round(reply_bytes / 2**20, 4):g} MB")


class ServerFailed(HarnessError):
    """The one HarnessError that is the server's fault, so it exits with 1: the server failed every
    valid request, and the run could not begin."""


class CallError(Explained):
    """A call brought no usable answer."""


class Unreachable(CallError):
    """No connection was made, so the server saw nothing."""

    code = "unreachable"


class TimedOut(CallError):
    """The deadline passed before the reply was complete."""

    code = "timed-out"


class Refused(CallError):
    """The server answered with an error status: an HTTP number or the name of a gRPC code."""

    def __init__(
        self,
        status: int | str,
        detail: str,
        retry_after_s: float | None = None,
        sent_as: int | str | None = None,
    ) -> None:
        super().__init__(status, detail)
        self.status = status
        self.detail = detail
        self.retry_after_s = retry_after_s
        """How long the server asks its caller to wait, if it says."""
        self.sent_as = sent_as
        """The status that travelled, where a gateway sent another than it meant."""

    @property
    def reason(self) -> Reason:
        kind = "HTTP" if isinstance(self.status, int) else "gRPC"
        wrapper = f" (sent as {self.sent_as})" if self.sent_as else ""
        return Reason("refused", f"{kind} {self.status}{wrapper}", self.detail)


class StreamFailed(Refused):
    """A stream holds an error in place of an event. That has no status of its own, so `status` is
    the one for an unknown failure."""

    @property
    def reason(self) -> Reason:
        return Reason("stream-failed", "the stream ended in an error", self.detail)


class MalformedReply(CallError):
    """The reply is not what the protocol allows."""

    code = "malformed-reply"


class WrongRowCount(MalformedReply):
    """A success holds more or fewer answers than the request had rows. That is a wrong answer."""

    code = "wrong-row-count"


class NoAnswersAtPath(MalformedReply):
    """The reply has nothing at `reply_path`. In the very first reply, the path is at fault."""

    code = "no-answers-at-path"


class ConnectionLost(MalformedReply):
    """The connection broke before the reply was complete."""

    code = "connection-lost"


@contextmanager
def shown_by(exchange: Exchange | None) -> Iterator[None]:
    """A call that fails in this block carries `exchange`, unless it has one already."""
    try:
        yield
    except (CallError, LimitExceeded) as error:
        error.exchange = error.exchange or exchange
        raise


@contextmanager
def telling_failure(tell: Callable[[Exchange], None]) -> Iterator[None]:
    """Hand `tell` the exchange of a call that fails in this block."""
    try:
        yield
    except Explained as error:
        if error.exchange:
            tell(error.exchange)
        raise
