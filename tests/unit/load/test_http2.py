"""The HTTP/2 core against the h2 library as its server, and against frames written by hand."""

import gzip
import itertools
import struct

import h2.config
import h2.connection
import h2.events
import hpack
import pytest
from h2.settings import SettingCodes
from hypothesis import given
from hypothesis import strategies as st

from harness.errors import ConnectionLost, LimitExceeded, Refused, TimedOut
from harness.load.wire import grpc_messages
from harness.load.wire import http2 as h
from harness.load.wire.base import NotTaken, ProtocolError
from harness.load.wire.http2 import Http2, frame
from tests.support.load import bodies_of, pieces
from tests.support.strategies import quick

HEAD = [(":status", "200"), ("content-type", "application/grpc")]


def message(body, **metadata):
    return grpc_messages.encode("http", "here", "/a.B/C", metadata, body)


def framed(body, compressed=0):
    return struct.pack(">BI", compressed, len(body)) + body


class Echo:
    """h2 raises if the client oversteps a window, a frame size or the limit on streams."""

    def __init__(self, wire, **limits):
        self.wire, self.bodies, self.headers, self.resets = wire, {}, [], []
        self.h2 = h2.connection.H2Connection(h2.config.H2Configuration(client_side=False))
        self.h2.initiate_connection()
        self.h2.update_settings({SettingCodes[name]: value for name, value in limits.items()})

    def exchange(self, sizes=None, answer=True):
        sizes = itertools.cycle(sizes or [2**30])
        while True:
            sent = b"".join(self.wire.take_parts())
            for event in self.h2.receive_data(sent):
                self.on(event, answer)
            if not (reply := self.h2.data_to_send()) and not sent:
                return
            for piece in pieces(reply, sizes):
                self.wire.feed(piece)

    def on(self, event, answer):
        if isinstance(event, h2.events.RequestReceived):
            self.headers.append(dict(event.headers))
            self.bodies[event.stream_id] = bytearray()
        elif isinstance(event, h2.events.DataReceived):
            self.bodies[event.stream_id] += event.data
            self.h2.acknowledge_received_data(event.flow_controlled_length, event.stream_id)
        elif isinstance(event, h2.events.StreamReset):
            self.resets.append(event.stream_id)
        elif isinstance(event, h2.events.StreamEnded) and answer:
            self.h2.send_headers(event.stream_id, HEAD)
            for piece in pieces(self.bodies[event.stream_id], itertools.repeat(16_000)):
                self.h2.send_data(event.stream_id, piece, pad_length=event.stream_id % 3 or None)
            self.h2.send_headers(event.stream_id, [("grpc-status", "0")], end_stream=True)


def echoed(bodies, sizes=None, **limits):
    server = Echo(wire := Http2(2**26), **limits)
    server.exchange(sizes)
    waiting = list(enumerate(bodies))
    while waiting:
        assert wire.room
        while waiting and wire.room:
            call, body = waiting.pop()
            wire.start(call, message(body))
        server.exchange(sizes)
    assert not wire.calls()
    return [result for _, result in sorted(bodies_of(wire))]


@quick
@given(
    bodies=st.lists(st.binary(max_size=300), min_size=1, max_size=8),
    sizes=st.lists(st.integers(1, 40), min_size=1, max_size=8),
    window=st.sampled_from([2, 7, 100, 65_535]),
    streams=st.integers(1, 5),
)
def test_replies_survive_any_split_window_and_stream_limit(bodies, sizes, window, streams):
    limits = {"INITIAL_WINDOW_SIZE": window, "MAX_CONCURRENT_STREAMS": streams}
    assert echoed(bodies, sizes, **limits) == bodies


@pytest.mark.parametrize(
    "limits", [{}, {"INITIAL_WINDOW_SIZE": 2**24, "MAX_FRAME_SIZE": 2**20, "HEADER_TABLE_SIZE": 0}]
)
def test_messages_of_several_megabytes_share_the_connection_window(limits):
    bodies = [bytes([n]) * (3 * 2**20 + n) for n in range(2)] + [b"small"]
    assert echoed(bodies, [50_001], **limits) == bodies


def test_large_metadata_goes_out_with_continuation():
    server = Echo(wire := Http2(100))
    server.exchange()
    wire.start("call", message(b"x", token="t" * 40_000))
    server.exchange()
    assert server.headers[0][b"token"] == b"t" * 40_000
    assert bodies_of(wire) == [("call", b"x")]


def test_a_cancelled_call_is_reset_and_frees_its_stream():
    server = Echo(wire := Http2(100), MAX_CONCURRENT_STREAMS=1)
    server.exchange()
    wire.start("call", message(b"x"))
    server.exchange(answer=False)
    assert wire.room == 0
    wire.cancel({"call"}, late := TimedOut())
    server.exchange()
    assert (bodies_of(wire), wire.room, server.resets) == ([("call", late)], 1, [1])


def opened(*bodies, settings=b"", limit=1000):
    wire = Http2(limit)
    assert wire.room == 0
    wire.feed(frame(h.SETTINGS, 0, 0, settings))
    assert b"".join(wire.take_parts()).endswith(frame(h.SETTINGS, h.ACK, 0))
    for call, body in enumerate(bodies or [b"x"]):
        wire.start(call, message(body))
    b"".join(wire.take_parts())
    return wire


def block(*fields):
    return hpack.Encoder().encode(fields)


def reply(data, stream=1, trailers=(("grpc-status", "0"),), head=HEAD):
    return (
        frame(h.HEADERS, h.END_HEADERS, stream, block(*head))
        + frame(h.DATA, 0, stream, data)
        + frame(h.HEADERS, h.END_HEADERS | h.END_STREAM, stream, block(*trailers))
    )


def result_of(data):
    (wire := opened()).feed(data)
    [(_, result)] = bodies_of(wire)
    return result


@quick
@given(sizes=st.lists(st.integers(1, 12), min_size=1, max_size=6), cut=st.integers(0, 10))
def test_padding_priority_continuation_and_unknown_frames_are_read(sizes, cut):
    head = block(*HEAD)
    data = (
        frame(h.HEADERS, h.PADDED | h.HAS_PRIORITY, 1, b"\2" + bytes(5) + head[:cut] + b"\0\0")
        + frame(h.CONTINUATION, 0, 1, b"")
        + frame(h.CONTINUATION, h.END_HEADERS, 1, head[cut:])
        + frame(0xF0, 0, 0, b"an extension")
        + frame(h.DATA, h.PADDED, 1 + 2**31, b"\1" + framed(b"yes") + b"\0")
        + frame(h.HEADERS, h.END_STREAM, 1, b"")
        + frame(h.CONTINUATION, h.END_HEADERS, 1, block(("grpc-status", "0")))
    )
    wire = opened()
    for piece in pieces(data, itertools.cycle(sizes)):
        wire.feed(piece)
    assert bodies_of(wire) == [(0, b"yes")]


def test_a_server_that_keeps_its_dynamic_table_is_not_misread():
    wire, encoder = opened(*[b"x"] * 4), hpack.Encoder()
    for stream, status in zip((1, 3, 5, 7), "3355", strict=True):
        trailers = encoder.encode([(":status", "200"), ("grpc-status", status)])
        wire.feed(frame(h.HEADERS, h.END_HEADERS | h.END_STREAM, stream, trailers))
    assert [r.status for _, r in bodies_of(wire)] == ["INVALID_ARGUMENT"] * 2 + ["NOT_FOUND"] * 2


def test_a_reply_comes_with_its_initial_and_trailing_metadata():
    (wire := opened()).feed(reply(framed(b"yes"), trailers=[("grpc-status", "0"), ("x-a", "b")]))
    [(_, (_, headers))] = wire.ended
    assert (headers[b"content-type"], headers[b"x-a"]) == (b"application/grpc", b"b")


def test_trailers_alone_carry_a_refusal():
    fields = block(*HEAD, ("grpc-status", "14"), ("grpc-message", "caf%C3%A9%1B"))
    refusal = result_of(frame(h.HEADERS, h.END_HEADERS | h.END_STREAM, 1, fields))
    assert (refusal.status, refusal.detail) == ("UNAVAILABLE", "café\\x1b")


def test_a_proxys_error_page_is_a_refusal():
    head = frame(h.HEADERS, h.END_HEADERS, 1, block((":status", "502")))
    refusal = result_of(head + frame(h.DATA, h.END_STREAM, 1, b"<html>"))
    assert (type(refusal), refusal.status) == (Refused, 502)


def test_a_compressed_message_is_inflated_within_the_limit():
    assert result_of(reply(framed(gzip.compress(b"yes"), 1))) == b"yes"
    assert type(result_of(reply(framed(gzip.compress(bytes(5000)), 1)))) is LimitExceeded
    assert type(result_of(reply(framed(bytes(5000))))) is LimitExceeded


@pytest.mark.parametrize(
    "data",
    [reply(b""), reply(framed(b"a") * 2), reply(framed(b"abc")[:-1]), reply(framed(b"a"), 1, HEAD)],
)
def test_success_needs_one_whole_message_and_a_status(data):
    assert type(result_of(data)) is ProtocolError


@pytest.mark.parametrize(("code", "kind"), [(7, NotTaken), (2, ConnectionLost), (1, ProtocolError)])
def test_a_reset_ends_one_stream(code, kind):
    wire = opened(b"a", b"b")
    wire.feed(frame(h.RST_STREAM, 0, 1, struct.pack(">I", code)) + reply(framed(b"b"), 3))
    assert [type(result) for _, result in bodies_of(wire)] == [kind, bytes]


def test_goaway_lets_taken_streams_finish_and_hands_back_the_rest():
    wire = opened(b"a", b"b")
    wire.feed(frame(h.GOAWAY, 0, 0, struct.pack(">II", 1, 0)) + reply(framed(b"a")))
    assert [(call, type(result)) for call, result in bodies_of(wire)] == [(1, NotTaken), (0, bytes)]
    assert (wire.closing, wire.room) == (True, 0)


def test_a_goaway_that_accuses_us_is_not_put_down_to_the_server():
    wire = opened()
    wire.feed(frame(h.GOAWAY, 0, 0, struct.pack(">II", 0, 9)))
    wire.close(ConnectionLost())
    assert type(bodies_of(wire)[0][1]) is ProtocolError


def test_a_ping_is_answered():
    (wire := opened()).feed(frame(h.PING, 0, 0, b"12345678") + frame(h.PING, h.ACK, 0, bytes(8)))
    assert b"".join(wire.take_parts()) == frame(h.PING, h.ACK, 0, b"12345678")


def test_a_smaller_initial_window_is_taken_from_open_streams():
    wire = opened(bytes(95), settings=struct.pack(">HI", h.INITIAL_WINDOW, 60))
    wire.feed(frame(h.SETTINGS, 0, 0, struct.pack(">HI", h.INITIAL_WINDOW, 20)))
    b"".join(wire.take_parts())
    wire.feed(frame(h.WINDOW_UPDATE, 0, 1, struct.pack(">I", 45)))
    assert b"".join(wire.take_parts()) == frame(h.DATA, 0, 1, bytes(5))


def test_an_early_reply_stops_the_rest_of_the_request():
    wire = opened(bytes(100_000))
    wire.feed(reply(b"", 1, [("grpc-status", "8")]) + frame(h.WINDOW_UPDATE, 0, 0, b"\0\1\0\0"))
    assert b"".join(wire.take_parts()) == frame(h.RST_STREAM, 0, 1, struct.pack(">I", h.CANCEL))


def test_the_receive_window_is_topped_up_even_for_ended_streams():
    wire = opened()
    wire.cancel({0}, TimedOut())
    b"".join(wire.take_parts())
    wire.unacknowledged_bytes = h.LARGEST // 2
    wire.feed(frame(h.DATA, 0, 1, b"late"))
    assert b"".join(wire.take_parts()) == frame(
        h.WINDOW_UPDATE, 0, 0, struct.pack(">I", h.LARGEST // 2 + 4)
    )


def test_a_connection_retires_before_its_stream_ids_run_out():
    wire = opened()
    wire.next_id = h.LARGEST
    wire.start(1, message(b"x"))
    assert (wire.closing, wire.room) == (True, 0)


@pytest.mark.parametrize(
    "data",
    [
        frame(h.DATA, 0, 1, b"before its headers"),
        frame(h.DATA, 0, 9, b"never opened"),
        frame(h.DATA, 0, 1, bytes(16_385)),
        frame(h.HEADERS, h.END_HEADERS, 1, b"\x40"),
        frame(h.HEADERS, h.END_HEADERS | h.PADDED, 1, b"\x05a"),
        frame(h.HEADERS, 0, 1) + frame(h.PING, 0, 0, bytes(8)),
        frame(h.HEADERS, 0, 1) + frame(h.CONTINUATION, 0, 1, bytes(16_384)) * 65,
        frame(h.CONTINUATION, h.END_HEADERS, 1),
        frame(h.PUSH_PROMISE, h.END_HEADERS, 1, bytes(4)),
        frame(h.PING, 0, 0, b"short"),
        frame(h.PING, 0, 0, bytes(8)) * 100_001,
        frame(h.SETTINGS, 0, 0, b"odd"),
        frame(h.SETTINGS, 0, 0, struct.pack(">HI", h.MAX_FRAME, 0)),
        frame(h.WINDOW_UPDATE, 0, 0, bytes(4)),
        frame(h.GOAWAY, 0, 0, b"cut"),
    ],
    ids=itertools.count(),
)
def test_broken_frames_are_a_protocol_error(data):
    with pytest.raises(ProtocolError):
        opened().feed(data)


def test_an_http1_server_is_named_as_such():
    with pytest.raises(ProtocolError, match=r"does not speak HTTP/2: HTTP/1.1 400"):
        Http2(100).feed(b"HTTP/1.1 400 Bad Request\r\n")


def test_a_large_body_is_sent_without_a_copy():
    Echo(wire := Http2(100)).exchange()
    wire.start("call", message(body := bytes(60_000)))
    views = [part for part in wire.take_parts() if getattr(part, "obj", None) is body]
    assert sum(map(len, views)) > len(body) - 16_384
