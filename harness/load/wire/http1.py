"""HTTP/1.1, one call at a time, parsed by httptools."""

from collections.abc import Container, Mapping
from typing import Any

import httptools

from harness._util.text import sanitize
from harness.codecs.gateways import refusal
from harness.errors import too_large
from harness.exchange import ACCEPT_ENCODING
from harness.load.wire.base import (
    JOINED_BYTES,
    C,
    Listener,
    Parts,
    ProtocolError,
    Wire,
    inflate,
    is_compressed,
)

_HEAD_BYTES = 2**20


def encode(authority: str, path: str, headers: Mapping[str, str], body: bytes) -> Parts:
    fields = {"host": authority, **ACCEPT_ENCODING, **headers}
    head = f"POST {path} HTTP/1.1\r\n{_lines(fields)}content-length: {len(body)}\r\n\r\n".encode()
    return (head + body,) if len(body) <= JOINED_BYTES else (head, body)


def with_headers(message: Parts, headers: Mapping[str, str]) -> Parts:
    """A message from `encode`, with further headers for one call."""
    head = bytes(message[0]).replace(b"\r\n", f"\r\n{_lines(headers)}".encode(), 1)
    return head, *message[1:]


def _lines(headers: Mapping[str, str]) -> str:
    return "".join(f"{name}: {value}\r\n" for name, value in headers.items())


class Http1(Wire[C]):
    def __init__(
        self,
        reply_bytes: int,
        closes_after: Container[int] = (),
        listener: Listener[C] | None = None,
    ) -> None:
        """`closes_after` holds the statuses after which the server closes without saying so."""
        super().__init__(reply_bytes)
        self._closes_after, self._listener = closes_after, listener
        self.last_refusal = 0, 0
        """Which of the replies it was, counted from 1, and its status."""
        self.room, self.greeted = 1, True
        self.served = 0
        """Complete replies so far."""
        self.received = 0
        """Bytes of the current reply."""
        self._call: C | None = None
        self._out: Parts = ()
        self._body = bytearray()
        self.on_body = self._pass_on if listener else self._body.extend
        self._fields: dict[bytes, bytes] = {}
        self._repeated: dict[bytes, list[bytes]] = {}
        self._in_body = False
        self._parser: Any = httptools.HttpResponseParser(self)  # looks up the on_ methods now

    def start(self, call: C, message: Parts) -> None:
        self._call, self._out, self.room, self.received = call, message, 0, 0

    def take_parts(self) -> Parts:
        out, self._out = self._out, ()
        return out

    def feed(self, data: bytes) -> None:
        self.received += len(data)
        try:
            self._parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade) as error:
            raise ProtocolError.because(
                f"the reply is not HTTP/1.1 ({error})", sanitize(data, 80), code="not-http"
            ) from None
        if self._call is not None:
            if max(len(self._body), self._announced_bytes()) > self.reply_bytes:
                raise too_large(self.reply_bytes)
            # Chunk sizes, trailers and interim replies count too, or they could go on for ever.
            if self.received > _HEAD_BYTES + 8 * len(self._body):
                raise ProtocolError.because("the reply's headers are larger than 1 MB")

    def close(self, error: Exception, *, clean: bool = False) -> None:
        fields = self._fields
        chunked = b"chunked" in fields.get(b"transfer-encoding", b"").lower()
        if clean and self._in_body and not chunked and b"content-length" not in fields:
            self.on_message_complete()
        self.room, self.closing = 0, True
        if self._call is not None:
            self.ended.append((self._call, error))
            self._call = None
        # The parser refers back to this object, so the body would wait for the collector.
        self._body.clear()

    def calls(self) -> list[C]:
        return [] if self._call is None else [self._call]

    def cancel(self, calls: set[C], error: Exception) -> None:
        if self._call in calls:
            self.close(error)

    def held_bytes(self) -> int:
        return len(self._body)

    def _announced_bytes(self) -> int:
        digits = self._fields.get(b"content-length", b"").strip().lstrip(b"0")
        return int(digits) if self._in_body and digits.isdigit() else 0

    def _pass_on(self, piece: bytes) -> None:
        self._body += piece
        if self._listener and self._call is not None and self._parser.get_status_code() < 300:
            self._listener(self._call, self._fields, piece)

    def on_header(self, name: bytes, value: bytes) -> None:
        if self._in_body:  # the stock client ignores trailers too
            return
        if (name := name.lower()) in self._fields:
            self._repeated.setdefault(name, [self._fields[name]]).append(value)
        else:
            self._fields[name] = value

    def on_headers_complete(self) -> None:
        self._in_body = True
        while self._repeated:  # joined once, as joining each would take quadratic time
            name, values = self._repeated.popitem()
            self._fields[name] = b", ".join(values)

    def on_message_complete(self) -> None:
        status, call, body = self._parser.get_status_code(), self._call, bytes(self._body)
        fields, self._fields = self._fields, {}
        self._body.clear()
        self._in_body = False
        if status < 200:
            return
        if call is None:  # such as a 408 before an idle connection is closed
            self.room, self.closing = 0, True
            return
        result: bytes | Exception = body
        if len(body) > self.reply_bytes:
            result = too_large(self.reply_bytes)
        elif b"content-encoding" in fields and is_compressed(fields):
            result = inflate(body, self.reply_bytes)
        if status >= 300:
            result = refusal(status, fields, result if type(result) is bytes else b"")
            self.last_refusal = self.served + 1, status
        self._call = None
        self.served += 1
        self.ended.append((call, (result, fields) if isinstance(result, bytes) else result))
        if (status < 300 or status not in self._closes_after) and self._parser.should_keep_alive():
            self.room = 1
        else:
            self.closing = True
