"""What the two wire protocols share."""

import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, Generic, TypeAlias, TypeVar

from harness.errors import CallError, MalformedReply, too_large

C = TypeVar("C")
Head: TypeAlias = dict[bytes, bytes]
"""A reply's headers, by lower-case name."""
Reply: TypeAlias = tuple[bytes, Head]
"""A successful reply's body and headers. A class would be slower."""
Listener: TypeAlias = Callable[[C, Head, bytes], None]
"""Is given each piece of a successful reply's body as it arrives. It must not raise."""
Result: TypeAlias = Reply | Exception
Parts: TypeAlias = Sequence[bytes | memoryview]
"""Bytes to send one after another. A large body stays a part of its own, so it is never copied."""
JOINED_BYTES = 16_384
"""Up to this size, copying a body costs less than sending it as a separate part."""


def as_reply(body: bytes, headers: Mapping[str, str]) -> Reply:
    """A stock client's reply, in the form that the tuned one gives."""
    return body, {
        name.encode(): text.encode("latin-1", "replace") for name, text in headers.items()
    }


class ProtocolError(MalformedReply):
    """Our own HTTP code found fault, so the stock client must agree before a server is blamed."""

    code = "protocol-error"


class NotTaken(CallError):
    """The server turned a request away unread, as it may. It is safe to send again."""

    code = "not-taken"
    took_others = False
    """Whether it took earlier requests on that connection, so that this one's turn will come."""


class Wire(ABC, Generic[C]):
    """One connection's state. A call is any object; it comes back in `ended` exactly once."""

    def __init__(self, reply_bytes: int) -> None:
        self.reply_bytes = reply_bytes
        self.ended: list[tuple[C, Result]] = []
        self.room = 0
        """How many more calls it can take now."""
        self.greeted = False
        """Whether the protocol's opening is over."""
        self.closing = False
        """Whether it will never take another call."""

    @abstractmethod
    def start(self, call: C, message: Any) -> None:
        """Begin a call, with a message from the protocol's `encode`."""

    @abstractmethod
    def take_parts(self) -> Parts:
        """The next bytes to send, if any."""

    @abstractmethod
    def feed(self, data: bytes) -> None:
        """Read bytes, split anywhere. Raises if the whole connection is no longer usable."""

    @abstractmethod
    def close(self, error: Exception, *, clean: bool = False) -> None:
        """End every call with `error`. `clean` says that the server ended its data in order."""

    @abstractmethod
    def calls(self) -> list[C]:
        """Those in flight."""

    @abstractmethod
    def cancel(self, calls: set[C], error: Exception) -> None:
        """End these calls with `error`."""

    @abstractmethod
    def held_bytes(self) -> int:
        """The size of the replies that are not complete yet."""


def inflate(data: bytes, reply_bytes: int) -> bytes | Exception:
    """A gzip or deflate body."""
    inflater = zlib.decompressobj(zlib.MAX_WBITS | 32)
    try:
        body = inflater.decompress(data, reply_bytes + 1)
    except zlib.error as error:
        return ProtocolError.because(
            "the reply's compression is broken", error, code="broken-compression"
        )
    if len(body) > reply_bytes:
        return too_large(reply_bytes)
    return (
        body
        if inflater.eof
        else ProtocolError.because(
            "the reply's compressed data is cut short", code="broken-compression"
        )
    )


def inflated(pieces: Iterator[bytes], head: Head, reply_bytes: int) -> Iterator[bytes]:
    """The pieces of a body that may be compressed. The wire finds a broken one at its end."""
    if not is_compressed(head):
        yield from pieces
        return
    inflater, room = zlib.decompressobj(zlib.MAX_WBITS | 32), reply_bytes + 1
    for piece in pieces:
        with suppress(zlib.error):
            plain = inflater.decompress(piece, room)
            if not (room := room - len(plain)):
                raise too_large(reply_bytes)
            yield plain


def is_compressed(head: Head) -> bool:
    return head.get(b"content-encoding", b"").strip().lower() not in (b"", b"identity")
