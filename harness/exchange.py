"""A request and its reply as they travel: the evidence for a result. Plain data."""

import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from email.utils import mktime_tz, parsedate_tz
from typing import Any

ACCEPT_ENCODING = {"accept-encoding": "identity"}
"""Every command sends this unless the endpoint has its own, so that all get the same replies.
Unpacking would slow the load generator."""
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
    address: Any = field(default=None, compare=False, repr=False)
    """The transport's `Address`, with the credentials. Only the copy in an exchange has it."""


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
    sent_as: int | str | None = None
    """The status that travelled, where a gateway sent another than it meant."""

    def __repr__(self) -> str:
        # pytest prints a failing call's arguments, and a server may echo a credential.
        return f"<Response {self.status}, {len(self.body):,} bytes>"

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
        if self.request is None:
            return None
        return Exchange(self.origin, self.request, self, None, self.connection)


@dataclass
class Exchange:
    origin: str
    request: Request
    response: Response | None = None
    wrong_row: int | None = None
    """The place in the request of the row with the worst answer, which a quotation must keep."""
    connection: int = 0
    """Which connection of a `ConnectionSpread` carried it, counted from 1. Otherwise 0."""

    def answered(
        self,
        status: int | str,
        headers: Mapping[str, str],
        body: bytes,
        meant: int | str | None = None,
    ) -> Response:
        """Keep this reply, and return it. `meant` is the status that it stands for."""
        self.response = Response(
            meant or status,
            headers,
            body,
            self.origin,
            self.request,
            self.connection,
            None if meant in (None, status) else status,
        )
        return self.response


Opened = tuple[Exchange, Response, Iterator[bytes]]
"""A call whose reply is still arriving: its exchange, the reply so far, and the pieces to come."""
