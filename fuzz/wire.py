"""The tuned load client's HTTP/1.1 and HTTP/2, fed any bytes in place of a server's."""

import gzip
from collections.abc import Callable
from typing import Any

from harness.errors import CallError, ConnectionLost, LimitExceeded
from harness.load.wire import grpc_messages, http1, http2
from harness.load.wire.base import Reply, Wire
from harness.load.wire.http2 import frame

_REPLY_BYTES = 256
_PACKED = gzip.compress(b"answer" * 9, mtime=0)

HTTP1_SEEDS = [
    b"\x01HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\n{}",
    b"\x02HTTP/1.1 100 Continue\r\n\r\nHTTP/1.0 503 Busy\r\nconnection: close\r\n\r\nbusy",
    b"\x03HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n2;a=b\r\n{}\r\n0\r\nx: y\r\n\r\n",
    b"\x04HTTP/1.1 200 OK\r\ncontent-encoding: gzip\r\n\r\n" + _PACKED,
    b"\x05HTTP/1.1 101 Switching\r\nconnection: upgrade\r\nupgrade: h2c\r\n\r\n",
]

_HEAD = frame(http2.HEADERS, http2.END_HEADERS, 1, b"\x88\x5f\x10application/grpc")
_STATUS = b"\x40\x0bgrpc-status\x010"
_TRAILERS = frame(http2.HEADERS, http2.END_HEADERS | http2.END_STREAM, 1, _STATUS)
HTTP2_SEEDS = [
    b"\x01" + _HEAD + frame(http2.DATA, 0, 1, b"\0\0\0\0\x02ok") + _TRAILERS,
    b"\x02" + _HEAD + frame(http2.DATA, 0, 1, b"\1\0\0\0%c" % len(_PACKED) + _PACKED) + _TRAILERS,
    b"\x03"
    + frame(http2.HEADERS, http2.END_STREAM | http2.PADDED, 3, b"\x01\x3f\xe1\x1f\x88\0")
    + frame(http2.CONTINUATION, http2.END_HEADERS, 3, _STATUS + b"\xbe\x00\x81\x1f\x81\x1f"),
    b"\x04"
    + frame(http2.SETTINGS, 0, 0, b"\0\3\0\0\0\1\0\4\0\0\0\x08\0\5\0\1\0\0")
    + frame(http2.WINDOW_UPDATE, 0, 5, b"\0\1\0\0")
    + frame(http2.PING, 0, 0, bytes(8))
    + frame(http2.RST_STREAM, 0, 3, b"\0\0\0\7")
    + frame(http2.GOAWAY, 0, 0, b"\0\0\0\1\0\0\0\0bye"),
]


def _answers(wire: Wire[int], data: bytes, piece: int) -> dict[int, Reply]:
    """The replies that were delivered. Whatever arrives, each call ends exactly once."""
    started = wire.calls()
    try:
        for start in range(0, len(data), piece):
            wire.feed(data[start : start + piece])
            wire.take_parts()
    except (CallError, LimitExceeded) as error:
        wire.close(error)
    else:
        wire.close(ConnectionLost("closed"), clean=True)
    assert sorted(call for call, _ in wire.ended) == started
    assert (wire.calls(), wire.held_bytes(), wire.room) == ([], 0, 0)
    for _, result in wire.ended:
        assert isinstance(result, tuple | CallError | LimitExceeded)
        assert not isinstance(result, tuple) or len(result[0]) <= _REPLY_BYTES
    return {call: result for call, result in wire.ended if isinstance(result, tuple)}


def _however_split(opened: Callable[[], Any], data: bytes) -> None:
    piece, data = sum(data[:1]) + 1, data[1:]
    assert _answers(opened(), data, piece) == _answers(opened(), data, len(data) + 1)


def _http1() -> Wire[int]:
    wire: Wire[int] = http1.Http1(_REPLY_BYTES)
    wire.start(0, http1.encode("host", "/", {}, b"{}"))
    return wire


def _http2() -> Wire[int]:
    wire: Wire[int] = http2.Http2(_REPLY_BYTES)
    wire.feed(frame(http2.SETTINGS, 0, 0))
    for call, size in enumerate((1, 1, 70_000)):  # the last one waits for the window
        wire.start(call, grpc_messages.encode("http", "host", "/a.B/C", {}, bytes(size)))
    wire.take_parts()
    return wire


def http1_replies(data: bytes) -> None:
    _however_split(_http1, data)


def http2_frames(data: bytes) -> None:
    _however_split(_http2, data)


def header_blocks(data: bytes) -> None:
    """Framed for the fuzzer, which would otherwise spend its time keeping lengths right."""
    first, _, second = data[:8000].partition(b"\xfe\xfe")
    ended = http2.END_HEADERS | http2.END_STREAM
    frames = frame(http2.HEADERS, ended, 1, first) + frame(http2.HEADERS, ended, 3, second)
    _answers(_http2(), frames, len(frames))


HEADER_SEEDS = [b"\x88" + _STATUS + b"\xfe\xfe\x3f\xe1\x1f\xbe\x00\x81\x1f\x81\x1f"]
