"""Server-sent events, as the HTML standard defines them in section 9.2. No I/O."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from harness.errors import ConnectionLost

MEDIA_TYPE = "text/event-stream"
_BYTE_ORDER_MARK = b"\xef\xbb\xbf"
_DONE = b"[DONE]"


class Message(NamedTuple):
    type: bytes
    data: bytes


def parse(chunks: Iterable[bytes]) -> Iterator[Message]:
    """Each event that has data or a name, as soon as it is whole.

    `data: [DONE]` ends the stream. That is no part of the standard, but a widespread convention.

    A browser drops an event that the stream ends within. Here that is an error, since an answer
    would be short of it.
    """
    kind, data = b"", list[bytes]()
    for number, line in enumerate(_lines(chunks)):
        name, _, value = (line if number else line.removeprefix(_BYTE_ORDER_MARK)).partition(b":")
        if name == b"data":
            if value.strip() == _DONE and not data and kind != b"error":
                return
            data.append(value.removeprefix(b" "))
        elif name == b"event":
            kind = value.removeprefix(b" ")
        elif not line:
            if kind or any(map(bytes.strip, data)):
                yield Message(kind or b"message", b"\n".join(data))
            kind, data = b"", []
    if data or kind:
        raise _cut()


def _lines(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """A line ends in CR, LF or both, and a chunk may end between the two."""
    pending, follows_cr = bytearray(), False
    for chunk in filter(None, chunks):
        for piece in (chunk.removeprefix(b"\n") if follows_cr else chunk).splitlines(keepends=True):
            pending += piece
            if piece.endswith((b"\r", b"\n")):
                yield bytes(pending.rstrip(b"\r\n"))
                pending.clear()
        follows_cr = chunk.endswith(b"\r")
    if pending.partition(b":")[2].strip() == _DONE:
        yield bytes(pending)
    elif bytes(pending[:4]).removeprefix(_BYTE_ORDER_MARK)[:1] not in (b"", b":"):
        raise _cut()


def _cut() -> ConnectionLost:
    return ConnectionLost.because("the stream ended in the middle of an event")
