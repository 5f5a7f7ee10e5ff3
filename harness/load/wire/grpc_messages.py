"""gRPC's own layer: a request's headers and framing, and the meaning of a reply."""

import struct
from collections.abc import Iterator, Mapping
from typing import TypeAlias
from urllib.parse import unquote_to_bytes

from harness._util.text import sanitize
from harness.codecs.gateways import refusal
from harness.load.wire.base import JOINED_BYTES, Head, ProtocolError, Result, inflate
from harness.load.wire.header_blocks import further_fields, header_block

Message: TypeAlias = tuple[bytes, bytes, memoryview | None]
"""A header block, the start of the framed message, and the rest of it if it is large."""

_PREFIX = struct.Struct(">BI")
_CODES = (
    "OK", "CANCELLED", "UNKNOWN", "INVALID_ARGUMENT", "DEADLINE_EXCEEDED", "NOT_FOUND",
    "ALREADY_EXISTS", "PERMISSION_DENIED", "RESOURCE_EXHAUSTED", "FAILED_PRECONDITION", "ABORTED",
    "OUT_OF_RANGE", "UNIMPLEMENTED", "INTERNAL", "UNAVAILABLE", "DATA_LOSS", "UNAUTHENTICATED",
)  # fmt: skip
_CODE_NAMES = {b"%d" % number: name for number, name in enumerate(_CODES)}


def encode(
    scheme: str, authority: str, path: str, metadata: Mapping[str, str], body: bytes
) -> Message:
    """A request that any stream of any connection can send."""
    fields = {":method": "POST", ":scheme": scheme, ":path": path, ":authority": authority}
    fields |= {"content-type": "application/grpc", "te": "trailers", **metadata}
    joined = JOINED_BYTES - _PREFIX.size
    start, rest = _PREFIX.pack(0, len(body)) + body[:joined], memoryview(body)[joined:]
    return header_block(tuple(fields.items())), start, rest or None


def with_headers(message: Message, metadata: Mapping[str, str]) -> Message:
    """A message from `encode`, with further metadata for one call."""
    block, start, rest = message
    return block + further_fields(metadata), start, rest


def read(
    head: dict[bytes, bytes], data: bytearray, trailers: dict[bytes, bytes], reply_bytes: int
) -> Result:
    """The one message of a finished stream, with its initial and trailing metadata."""
    status = trailers.get(b"grpc-status")
    if status != b"0":
        return _failure(head.get(b":status", b""), data, status, trailers)
    if len(data) >= 5:
        compressed, size = _PREFIX.unpack_from(data)
        if size == len(data) - 5 and compressed < 2:
            del data[:5]
            body = inflate(bytes(data), reply_bytes) if compressed else bytes(data)
            return (body, head | trailers) if isinstance(body, bytes) else body
    return ProtocolError.because("the reply is not one gRPC message", sanitize(bytes(data[:80])))


def read_ending(head: Head, data: bytearray, trailers: Head, reply_bytes: int) -> Result:
    """The metadata of a finished stream whose messages were read as they arrived."""
    if (status := trailers.get(b"grpc-status")) != b"0":
        return _failure(head.get(b":status", b""), data, status, trailers)
    return b"", head | trailers


def split(pieces: Iterator[bytes], reply_bytes: int) -> Iterator[bytes]:
    """The messages in the pieces of a reply's data."""
    data, room = bytearray(), reply_bytes
    for piece in pieces:
        data += piece
        while len(data) >= _PREFIX.size:
            compressed, size = _PREFIX.unpack_from(data)
            if len(data) < (end := _PREFIX.size + size) or compressed > 1:
                break
            message = bytes(data[_PREFIX.size : end])
            del data[:end]
            if isinstance(plain := inflate(message, room) if compressed else message, Exception):
                raise plain
            room = max(room - len(plain), 1)
            yield plain
    if data:
        raise ProtocolError.because("the reply has a broken message", sanitize(bytes(data[:80])))


def _failure(
    http_status: bytes, data: bytearray, status: bytes | None, trailers: Mapping[bytes, bytes]
) -> Exception:
    if status is not None:
        detail = unquote_to_bytes(trailers.get(b"grpc-message", b"")[:1000])
        return refusal(_CODE_NAMES.get(status, "UNKNOWN"), trailers, detail)
    if len(http_status) == 3 and http_status.isdigit() and http_status != b"200":
        return refusal(int(http_status), trailers, bytes(data[:1000]))
    return ProtocolError.because("the reply has no grpc-status", sanitize(bytes(data[:80])))
