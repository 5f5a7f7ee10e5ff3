"""Ways for a server to misbehave. Each takes the peer and the protocol's family."""

import functools
import gzip
import json
import zlib

from harness.protos import inference, seldon
from tests.integration.hostile.listeners import GRPC_HEAD, frame, message
from tests.support.fakes.serving import Reply

BILLIONS = [2_000_000_000, 2]
PAGE = b"<!DOCTYPE html><html><body><h1>Sign in</h1>\x1b[2J<script>alert(1)</script></body></html>"
_MEGABYTE = b" " * 2**20
_CHUNKED = {"transfer-encoding": "chunked"}
REST, GRPC = {}, {}


def rest(fault):
    REST[fault.__name__.removesuffix("_rest")] = fault
    return fault


def grpc(fault):
    GRPC[fault.__name__.removesuffix("_grpc")] = fault
    return fault


@functools.cache
def bomb():
    """4 GB of spaces in 4 MB of gzip. A full flush makes the block repeatable."""
    packer = zlib.compressobj(9, wbits=31)
    first, block = (packer.compress(_MEGABYTE) + packer.flush(zlib.Z_FULL_FLUSH) for _ in "12")
    return first + block * 4095


@rest
@grpc
def never_answers(peer, family):
    """The connection stays open, and further calls are read too."""


@rest
@grpc
def dies(peer, family):
    peer.listener.close()


@rest
@grpc
def hangs_up(peer, family):
    peer.hang_up()


@rest
def drips_head(peer, family):
    peer.write(b"HTTP/1.1 200 OK\r\nx-slow: ")
    while True:
        peer.write(b"z")
        peer.pause()


@rest
def drips_rest(peer, family):
    peer.head({"content-length": 10_000})
    while True:
        peer.write(b" ")
        peer.pause()


@rest
def resets_rest(peer, family):
    peer.head({"content-length": 10_000})
    peer.write(b'{"outputs": [')
    peer.reset()


@rest
def stops_short_rest(peer, family):
    peer.head({"content-length": 10_000})
    peer.write(b"{}")
    peer.hang_up()


@rest
def endless_body_rest(peer, family):
    peer.head(_CHUNKED)
    while True:
        peer.write(b"100000\r\n" + _MEGABYTE + b"\r\n")


@rest
def endless_unframed_body(peer, family):
    peer.head({"connection": "close"})
    while True:
        peer.write(_MEGABYTE)


@rest
def endless_head_rest(peer, family):
    peer.write(b"HTTP/1.1 200 OK\r\n")
    while True:
        peer.write(b"x-more: " + b"z" * 1000 + b"\r\n")


@rest
def claims_terabytes(peer, family):
    peer.head({"content-length": 2**42})


@rest
def negative_chunk(peer, family):
    peer.head(_CHUNKED)
    peer.write(b"-1\r\n")
    while True:
        peer.write(_MEGABYTE)


@rest
def compression_bomb_rest(peer, family):
    peer.answer(Reply(200, bomb(), {"content-encoding": "gzip"}))


@functools.cache
def _bomb_in_gzip():
    return gzip.compress(bomb())


@rest
def double_compression_bomb(peer, family):
    peer.answer(Reply(200, _bomb_in_gzip(), {"content-encoding": "gzip, gzip"}))


@functools.cache
def _empty_lists():
    return gzip.compress(b"[" + b"[]," * 20_000_000 + b"[]]", 1)


@rest
def value_bomb(peer, family):
    """Valid JSON under the size limit, which would take two gigabytes once parsed."""
    peer.answer(Reply(200, _empty_lists(), {"content-encoding": "gzip"}))


@rest
def broken_compression_rest(peer, family):
    peer.answer(Reply(200, b"{}", {"content-encoding": "gzip"}))


@rest
def deep_nesting_rest(peer, family):
    peer.answer(Reply(200, b"[" * 100_000 + b"]" * 100_000))


def _shaped_json(family, shape, values):
    documents = {
        "v2": {"outputs": [{"name": "score", "datatype": "FP64", "shape": shape, "data": values}]},
        "seldon": {"data": {"tensor": {"shape": shape, "values": values}}},
    }
    frame = {"predictions": {"columns": ["p"], "index": shape, "data": [values]}}
    return Reply(200, json.dumps(documents.get(family, frame)).encode())


@rest
def huge_shape_rest(peer, family):
    peer.answer(_shaped_json(family, BILLIONS, [0.5]))


@rest
def huge_empty_shape_rest(peer, family):
    peer.answer(_shaped_json(family, [BILLIONS[0], 0], []))


@rest
def html_page_rest(peer, family):
    peer.answer(Reply(200, PAGE, {"content-type": "text/html"}))


@rest
def not_http(peer, family):
    peer.write(b"220 mail.example ESMTP\r\n")
    peer.hang_up()


@grpc
def drips_grpc(peer, family):
    peer.head()
    peer.data(message(b"", size=10_000))
    while True:
        peer.data(b" ")
        peer.pause()


@grpc
def resets_grpc(peer, family):
    peer.head()
    peer.data(message(b"half", size=10_000))
    peer.reset()


@grpc
def resets_stream(peer, family):
    peer.head()
    peer.reset_stream(2)


@grpc
def stops_short_grpc(peer, family):
    peer.head()
    peer.data(message(b"half", size=10_000))
    peer.trailers()


@grpc
def no_message(peer, family):
    peer.head()
    peer.trailers()


@grpc
def no_status(peer, family):
    peer.head()
    peer.data(message(b""), end=True)


@grpc
def endless_body_grpc(peer, family):
    peer.head()
    peer.data(message(b"", size=2**32 - 1))
    while True:
        peer.data(_MEGABYTE)


@grpc
def endless_messages(peer, family):
    peer.head()
    while True:
        peer.data(message(_MEGABYTE[: 2**16]))


@grpc
def endless_head_grpc(peer, family):
    peer.write(frame(1, 0, peer.stream, b"\x88"))
    while True:
        peer.write(frame(9, 0, peer.stream, (b"\x00\x01x\x7e" + b"z" * 126) * 100))


@grpc
def compression_bomb_grpc(peer, family):
    peer.head([*GRPC_HEAD, ("grpc-encoding", "gzip")])
    peer.data(message(bomb(), compressed=True))
    peer.trailers()


@grpc
def broken_compression_grpc(peer, family):
    peer.head([*GRPC_HEAD, ("grpc-encoding", "gzip")])
    peer.data(message(b"not gzip", compressed=True))
    peer.trailers()


def _field(number, body):
    size, varint = len(body), bytearray()
    while size > 127:
        varint.append(size & 127 | 128)
        size >>= 7
    return bytes([number << 3 | 2, *varint, size]) + body


@grpc
def deep_nesting_grpc(peer, family):
    value = b""
    for _ in range(2000):
        value = _field(6, _field(1, value))  # a Value holding a list of one Value
    groups = b"\x7b" * 100_000 + b"\x7c" * 100_000  # V2 has no recursive message
    peer.answer(Reply("OK", _field(6, value) if family == "seldon" else groups))


def _shaped_proto(family, shape, values):
    if family == "seldon":
        reply = seldon.SeldonMessage(data={"tensor": {"shape": shape, "values": values}})
    else:
        output = {"name": "score", "datatype": "FP64", "shape": shape}
        reply = inference.ModelInferResponse(
            outputs=[output | {"contents": {"fp64_contents": values}}]
        )
    return Reply("OK", reply.SerializeToString())


@grpc
def huge_shape_grpc(peer, family):
    peer.answer(_shaped_proto(family, BILLIONS, [0.5]))


@grpc
def huge_empty_shape_grpc(peer, family):
    peer.answer(_shaped_proto(family, [BILLIONS[0], 0], []))


@grpc
def html_page_grpc(peer, family):
    peer.head([(":status", "200"), ("content-type", "text/html")])
    peer.data(PAGE, end=True)


@grpc
def broken_protobuf(peer, family):
    peer.answer(Reply("OK", b"\x0a\xff\xff\xff\xff\x0f"))


@grpc
def broken_frames(peer, family):
    peer.write(frame(4, 0, 0, b"odd"))  # SETTINGS come in sixes


@grpc
def broken_header_block(peer, family):
    peer.write(frame(1, 4, peer.stream, b"\xff\xff\xff\x7f"))  # an index past the table


@grpc
def cut_header_block(peer, family):
    peer.write(frame(1, 4, peer.stream, b"\x88\x40"))  # fuzzing found that this panics a decoder


@grpc
def oversized_frame(peer, family):
    peer.write(b"\xff" * 64)
