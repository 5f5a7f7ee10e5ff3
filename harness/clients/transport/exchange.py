"""A request and its reply as they travel, and the memory of the latest pair."""

import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from email.utils import mktime_tz, parsedate_tz
from typing import TYPE_CHECKING, Any

from harness._util.text import sanitize

if TYPE_CHECKING:
    from harness.clients.transport.address import Address

STILL_OPEN = "(no status yet)"
"""Stands for the status of a gRPC stream that has not ended."""


@dataclass(frozen=True)
class Request:
    path: str
    """The whole path: prefix and route, or prefix and gRPC method."""
    body: bytes = b""
    headers: Mapping[str, str] = field(default_factory=dict)
    """Those of this request alone. The endpoint's and the credentials are added on sending."""
    method: str = "POST"
    message_classes: tuple[Any, Any] | None = None
    """gRPC: the request's and the reply's, so that a failure can show them as text."""
    row_count: int = field(default=0, compare=False)
    """How many rows a prediction request holds."""
    streams: bool = False
    """Whether the reply comes as a stream of events."""
    later: tuple[bytes, ...] = ()
    """The messages that follow `body` on a gRPC stream."""
    address: "Address | None" = field(default=None, compare=False, repr=False)
    """Where it went, and with which credentials. Only the copy in an exchange has it."""


@dataclass(frozen=True)
class Response:
    status: int | str
    """The HTTP status, or the name of the gRPC code."""
    headers: Mapping[str, str]
    """With lower-case names. Includes gRPC's trailing metadata."""
    body: bytes
    """For a failed gRPC call, its details."""
    origin: str = field(default="", compare=False)
    request: Request | None = field(default=None, compare=False)
    """What this answers, so that a reply is all the evidence that a result needs."""
    connection: int = field(default=0, compare=False)
    """As in its exchange."""

    def __repr__(self) -> str:
        # pytest prints a failing call's arguments, and a server may echo a credential.
        return f"<Response {self.status}: {sanitize(self.body, 200)}>"

    @property
    def ok(self) -> bool:
        return self.status == "OK" if isinstance(self.status, str) else 200 <= self.status < 300

    @property
    def retry_after_s(self) -> float | None:
        """The wait that `Retry-After` asks for, as seconds or as a date (RFC 9110, 10.2.3)."""
        text = self.headers.get("retry-after", "").strip()
        if text.replace(".", "", 1).isdecimal():
            return float(text)
        with suppress(ValueError, OverflowError):
            if date := parsedate_tz(text):
                return max(0.0, mktime_tz(date) - time.time())
        return None

    @property
    def exchange(self) -> "Exchange | None":
        return self.request and Exchange(self.origin, self.request, self, None, self.connection)


@dataclass
class Exchange:
    origin: str
    request: Request
    response: Response | None = None
    wrong_row: int | None = None
    """The place in the request of the row with the worst answer, which a quotation must keep."""
    connection: int = 0
    """Which connection of a `ConnectionSpread` carried it, counted from 1. Otherwise 0."""

    def answered(self, status: int | str, headers: Mapping[str, str], body: bytes) -> Response:
        """Keep this reply, and return it."""
        self.response = Response(status, headers, body, self.origin, self.request, self.connection)
        return self.response


_latest = threading.local()


def latest() -> Exchange | None:
    """This thread's last call."""
    exchange: Exchange | None = getattr(_latest, "exchange", None)
    return exchange


def begin(address: "Address", request: Request) -> Exchange:
    """The exchange of a request that is about to be sent. It is the latest from now on."""
    sent = replace(request, address=address)
    remember(exchange := Exchange(address.origin, sent, connection=address.connection))
    return exchange


def remember(exchange: Exchange | None) -> None:
    _latest.exchange = exchange


@contextmanager
def unrecorded() -> Iterator[None]:
    """The call before this block stays the latest, unless the block raises."""
    before = latest()
    yield
    remember(before)
