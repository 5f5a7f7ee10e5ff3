"""The client side of HTTP/2 (RFC 9113), as far as gRPC calls of one request need it."""

import struct
from typing import Generic

from harness._util.text import sanitize
from harness.errors import ConnectionLost, too_large
from harness.load.wire import grpc_messages
from harness.load.wire.base import C, Listener, NotTaken, Parts, ProtocolError, Result, Wire
from harness.load.wire.header_blocks import MOST_HEADER_BYTES, HeaderReader

DATA, HEADERS, PRIORITY, RST_STREAM, SETTINGS, PUSH_PROMISE = range(6)
PING, GOAWAY, WINDOW_UPDATE, CONTINUATION = range(6, 10)
END_STREAM, ACK, END_HEADERS, PADDED, HAS_PRIORITY = 1, 1, 4, 8, 32
TABLE_SIZE, ENABLE_PUSH, MAX_STREAMS, INITIAL_WINDOW, MAX_FRAME = range(1, 6)
REFUSED_STREAM, CANCEL = 7, 8
PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
LARGEST = 2**31 - 1
MOST_STREAMS = 4096

_HEAD = struct.Struct(">IBI")  # the length and the type share the first word
_SETTING, _WORD = struct.Struct(">HI"), struct.Struct(">I")
_DEFAULT_WINDOW, _DEFAULT_FRAME = 65_535, 16_384
_SEND_BYTES = 2**20
_MOST_UNSENT_FRAMES = 100_000
_FIXED_SIZES = {PRIORITY: 5, RST_STREAM: 4, PING: 8, WINDOW_UPDATE: 4}
_ACCUSATIONS = {
    1: "PROTOCOL_ERROR",
    3: "FLOW_CONTROL_ERROR",
    5: "STREAM_CLOSED",
    6: "FRAME_SIZE_ERROR",
    9: "COMPRESSION_ERROR",
}


def frame(kind: int, flags: int, stream_id: int, payload: bytes = b"") -> bytes:
    return _HEAD.pack(len(payload) << 8 | kind, flags, stream_id) + payload


class _Stream(Generic[C]):
    __slots__ = ("call", "data", "head", "rest", "unsent", "window")
    unsent: memoryview
    rest: memoryview | None
    """What follows `unsent`."""
    window: int

    def __init__(self, call: C) -> None:
        self.call = call
        self.data = bytearray()
        self.head: dict[bytes, bytes] | None = None


class Http2(Wire[C]):
    def __init__(self, reply_bytes: int, listener: Listener[C] | None = None) -> None:
        """With a listener, a reply may hold any number of messages."""
        super().__init__(reply_bytes)
        self._listener = listener
        self._read = grpc_messages.read_ending if listener else grpc_messages.read
        # No reply may be as large as these windows, so only the connection's needs topping up.
        ours = (TABLE_SIZE, 0), (ENABLE_PUSH, 0), (INITIAL_WINDOW, LARGEST)
        settings = b"".join(_SETTING.pack(*setting) for setting in ours)
        self._out: list[bytes | memoryview] = [PREFACE, frame(SETTINGS, 0, 0, settings)]
        self._out.append(frame(WINDOW_UPDATE, 0, 0, _WORD.pack(LARGEST - _DEFAULT_WINDOW)))
        self.unacknowledged_bytes = 0
        self.next_id = 1
        self._streams: dict[int, _Stream[C]] = {}
        self._sending: dict[int, _Stream[C]] = {}
        self._window = self._initial_window = _DEFAULT_WINDOW
        self._frame_bytes, self._most_streams = _DEFAULT_FRAME, MOST_STREAMS
        self._rest = b""
        self._headers = HeaderReader()
        self._open_block: tuple[int, int, bytearray] | None = None
        self._farewell: Exception | None = None

    def start(self, call: C, message: grpc_messages.Message) -> None:
        block, body, rest = message
        stream_id, size, limit = self.next_id, len(body), self._frame_bytes
        self._streams[stream_id] = stream = _Stream(call)
        self.next_id += 2
        self.room -= 1
        if self.next_id > LARGEST:
            self.room, self.closing = 0, True
        if len(block) <= limit:
            self._out += _HEAD.pack(len(block) << 8 | HEADERS, END_HEADERS, stream_id), block
        else:
            for at in range(0, len(block), limit):
                kind, flags = CONTINUATION if at else HEADERS, at + limit >= len(block)
                self._out.append(frame(kind, flags * END_HEADERS, stream_id, block[at:][:limit]))
        if size <= self._window and size <= self._initial_window and not (rest or self._sending):
            self._window -= size
            self._out += _HEAD.pack(size << 8, END_STREAM, stream_id), body
        else:
            stream.unsent, stream.rest, stream.window = memoryview(body), rest, self._initial_window
            self._sending[stream_id] = stream

    def take_parts(self) -> Parts:
        out = self._out
        if self._sending and self._window > 0:
            self._frame_unsent_data()
            self._out = []
            return out
        if not out:
            return ()
        self._out = []
        return (b"".join(out),)

    def _frame_unsent_data(self) -> None:
        budget = _SEND_BYTES
        for stream_id, stream in list(self._sending.items()):
            while (size := min(self._frame_bytes, self._window, stream.window, budget)) > 0:
                piece, stream.unsent = stream.unsent[:size], stream.unsent[size:]
                if not stream.unsent and stream.rest:
                    stream.unsent, stream.rest = stream.rest, None
                flags = 0 if stream.unsent else END_STREAM
                self._out += _HEAD.pack(len(piece) << 8 | DATA, flags, stream_id), piece
                self._window -= len(piece)
                stream.window -= len(piece)
                budget -= len(piece)
                if not stream.unsent:
                    del self._sending[stream_id]
                    break

    def feed(self, data: bytes) -> None:
        data = self._rest + data
        at, end, unpack = 0, len(data), _HEAD.unpack_from
        while end - at >= 9:
            word, flags, stream_id = unpack(data, at)
            kind, after = word & 0xFF, at + 9 + (word >> 8)
            if not self.greeted and (kind != SETTINGS or flags & ACK):
                raise ProtocolError.because(
                    "the server does not speak HTTP/2", sanitize(data[:80]), code="not-http2"
                )
            if word >> 8 > _DEFAULT_FRAME:
                raise ProtocolError.because(
                    f"an HTTP/2 frame of {word >> 8:,} bytes is over the limit"
                )
            if after > end:
                break
            payload, at = data[at + 9 : after], after
            stream_id &= LARGEST
            if self._open_block is not None or kind == CONTINUATION:
                self._on_continuation(kind, flags, stream_id, payload)
            elif kind == HEADERS:
                self._on_headers(flags, stream_id, payload)
            elif kind == DATA:
                self._on_data(flags, stream_id, payload)
            else:
                self._on_control(kind, flags, stream_id, payload)
        self._rest = data[at:]
        if len(self._out) > _MOST_UNSENT_FRAMES:
            raise ProtocolError.because(
                "the server floods the connection with frames and reads no answer"
            )
        self._count_room()

    def close(self, error: Exception, *, clean: bool = False) -> None:
        self.ended += [(stream.call, self._farewell or error) for stream in self._streams.values()]
        self._streams.clear()
        self._sending.clear()
        self.room, self.closing = 0, True

    def calls(self) -> list[C]:
        return [stream.call for stream in self._streams.values()]

    def cancel(self, calls: set[C], error: Exception) -> None:
        for stream_id, stream in list(self._streams.items()):
            if stream.call in calls:
                self._end(stream_id, error, reset=True)
        self._count_room()

    def held_bytes(self) -> int:
        return sum(len(stream.data) for stream in self._streams.values())

    def _count_room(self) -> None:
        is_open = self.greeted and not self.closing
        self.room = max(0, self._most_streams - len(self._streams)) if is_open else 0

    def _end(self, stream_id: int, result: Result, *, reset: bool = False) -> None:
        self.ended.append((self._streams.pop(stream_id).call, result))
        if self._sending.pop(stream_id, None) is not None or reset:
            self._out.append(frame(RST_STREAM, 0, stream_id, _WORD.pack(CANCEL)))

    def _require_known(self, stream_id: int) -> None:
        """Frames may still arrive for a stream that has ended, but not for one never opened."""
        if stream_id >= self.next_id or not stream_id & 1:
            raise ProtocolError.because(
                f"the server used stream {stream_id}, which was never opened"
            )

    def _on_data(self, flags: int, stream_id: int, payload: bytes) -> None:
        self.unacknowledged_bytes += len(payload)
        if self.unacknowledged_bytes > LARGEST // 2:
            self._out.append(frame(WINDOW_UPDATE, 0, 0, _WORD.pack(self.unacknowledged_bytes)))
            self.unacknowledged_bytes = 0
        stream = self._streams.get(stream_id)
        if stream is None:
            return self._require_known(stream_id)
        if stream.head is None:
            raise ProtocolError.because("a reply's data came before its headers")
        stream.data += (piece := _unpadded(payload) if flags & PADDED else payload)
        if self._listener and stream.head.get(b":status") == b"200":
            self._listener(stream.call, stream.head, piece)
        if len(stream.data) > self.reply_bytes + 5:
            self._end(stream_id, too_large(self.reply_bytes), reset=True)
        elif flags & END_STREAM:
            self._end(stream_id, self._read(stream.head, stream.data, {}, 0))
        return None

    def _on_headers(self, flags: int, stream_id: int, payload: bytes) -> None:
        if flags & PADDED:
            payload = _unpadded(payload)
        if flags & HAS_PRIORITY:
            payload = payload[5:]
        if flags & END_HEADERS:
            self._on_block(flags, stream_id, payload)
        else:
            self._open_block = flags, stream_id, bytearray(payload)

    def _on_continuation(self, kind: int, flags: int, stream_id: int, payload: bytes) -> None:
        if self._open_block is None or kind != CONTINUATION or stream_id != self._open_block[1]:
            raise ProtocolError.because(
                "a header block and its CONTINUATION frames do not fit together"
            )
        first_flags, _, block = self._open_block
        block += payload
        if len(block) > MOST_HEADER_BYTES:
            raise ProtocolError.because("the reply's headers are larger than 1 MB")
        if flags & END_HEADERS:
            self._open_block = None
            self._on_block(first_flags, stream_id, bytes(block))

    def _on_block(self, flags: int, stream_id: int, block: bytes) -> None:
        fields = self._headers.read(block)  # even if the stream has ended: it may change the table
        stream = self._streams.get(stream_id)
        if stream is None:
            self._require_known(stream_id)
        elif flags & END_STREAM:
            head = stream.head or fields  # a failure may come as trailers alone
            self._end(stream_id, self._read(head, stream.data, fields, self.reply_bytes))
        else:
            stream.head = fields

    def _on_control(self, kind: int, flags: int, stream_id: int, payload: bytes) -> None:
        misplaced = stream_id and kind in (SETTINGS, PING, GOAWAY)
        if (
            misplaced
            or kind == PUSH_PROMISE
            or len(payload) != _FIXED_SIZES.get(kind, len(payload))
        ):
            raise ProtocolError.because(
                f"an HTTP/2 frame of type {kind} is malformed or out of place"
            )
        if kind == WINDOW_UPDATE:
            self._on_window_update(stream_id, _WORD.unpack(payload)[0] & LARGEST)
        elif kind == PING and not flags & ACK:
            self._out.append(frame(PING, ACK, 0, payload))
        elif kind == SETTINGS and not flags & ACK:
            self._on_settings(payload)
        elif kind == GOAWAY:
            self._on_goaway(payload)
        elif kind == RST_STREAM:
            self._require_known(stream_id)
            if stream_id in self._streams:
                self._sending.pop(stream_id, None)
                self._end(stream_id, _ended_by("RST_STREAM", _WORD.unpack(payload)[0]))

    def _on_window_update(self, stream_id: int, increment: int) -> None:
        if not stream_id:
            self._window += increment
        elif stream_id in self._sending:
            self._sending[stream_id].window += increment
        if not increment or self._window > LARGEST:
            raise ProtocolError.because(f"the server sent the impossible window update {increment}")

    def _on_settings(self, payload: bytes) -> None:
        if len(payload) % _SETTING.size:
            raise ProtocolError.because("a SETTINGS frame is cut short")
        for key, value in _SETTING.iter_unpack(payload):
            if key == MAX_STREAMS:
                self._most_streams = min(value, MOST_STREAMS)
            elif key == INITIAL_WINDOW and value <= LARGEST:
                for stream in self._sending.values():
                    stream.window += value - self._initial_window
                self._initial_window = value
            elif key == MAX_FRAME and _DEFAULT_FRAME <= value < 2**24:
                self._frame_bytes = value
            elif key in (INITIAL_WINDOW, MAX_FRAME):
                raise ProtocolError.because(
                    f"the server's setting {key} has the impossible value {value}"
                )
        self._out.append(frame(SETTINGS, ACK, 0))
        self.greeted = True

    def _on_goaway(self, payload: bytes) -> None:
        if len(payload) < 8:
            raise ProtocolError.because("a GOAWAY frame is cut short")
        last_taken, code = struct.unpack_from(">II", payload)
        self.closing = True
        if code:
            self._farewell = _ended_by(f"GOAWAY {sanitize(payload[8:], 80)}".strip(), code)
        accused = isinstance(self._farewell, ProtocolError)
        not_taken = NotTaken.because("the server keeps closing connections with GOAWAY")
        not_taken.took_others = bool(last_taken & LARGEST)
        for stream_id in [n for n in self._streams if n > last_taken & LARGEST and not accused]:
            self._sending.pop(stream_id, None)
            self._end(stream_id, not_taken)


def _unpadded(payload: bytes) -> bytes:
    if not payload or payload[0] >= len(payload):
        raise ProtocolError.because("an HTTP/2 frame has more padding than room for it")
    return payload[1 : len(payload) - payload[0]]


def _ended_by(what: str, code: int) -> Exception:
    if code in _ACCUSATIONS:
        return ProtocolError.because(f"the server sent {what} with {_ACCUSATIONS[code]}")
    if code == REFUSED_STREAM and what == "RST_STREAM":
        return NotTaken.because("the server keeps refusing the stream")
    return ConnectionLost.because(f"the server sent {what} with code {code}")
