"""The HTTP/1.1 core, with its replies split anywhere."""

import gzip
import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.errors import ConnectionLost, LimitExceeded
from harness.load.wire.base import ProtocolError
from harness.load.wire.http1 import Http1, encode
from tests.support.load import bodies_of, pieces
from tests.support.strategies import quick

OK = b"HTTP/1.1 200 OK\r\n"


def sized(body, head=OK):
    return head + b"Content-Length: %d\r\n\r\n" % len(body) + body


def chunked(body):
    chunks = b"".join(b"%x;x=y\r\n%s\r\n" % (len(c), c) for c in pieces(body, itertools.repeat(7)))
    return OK + b"transfer-encoding: chunked\r\n\r\n" + chunks + b"0\r\nx-trailer: 1\r\n\r\n"


FORMS = [
    sized,
    chunked,
    lambda body: b"HTTP/1.1 100 Continue\r\n\r\n" + sized(body),
    lambda body: sized(gzip.compress(body), OK + b"Content-Encoding: gzip\r\n"),
]


def asked(reply, limit=1000):
    wire = Http1(limit)
    wire.start("call", [b"request"])
    wire.feed(reply)
    return wire


def test_a_request_is_plain_http():
    assert b"".join(encode("h:1", "/p?q", {"x-a": "b"}, b"{}")) == (
        b"POST /p?q HTTP/1.1\r\nhost: h:1\r\naccept-encoding: identity\r\nx-a: b\r\n"
        b"content-length: 2\r\n\r\n{}"
    )


@quick
@given(
    replies=st.lists(st.tuples(st.sampled_from(FORMS), st.binary(max_size=60)), min_size=1),
    sizes=st.lists(st.integers(1, 30), min_size=1, max_size=6),
)
def test_one_connection_reads_reply_after_reply_however_split(replies, sizes):
    wire, sizes = Http1(1000), itertools.cycle(sizes)
    for call, (form, body) in enumerate(replies):
        assert wire.room == 1
        wire.start(call, [b"request"])
        assert (b"".join(wire.take_parts()), b"".join(wire.take_parts()), wire.room) == (
            b"request",
            b"",
            0,
        )
        for piece in pieces(form(body), sizes):
            wire.feed(piece)
    assert bodies_of(wire) == [(call, body) for call, (_, body) in enumerate(replies)]


@pytest.mark.parametrize("head", [OK + b"Connection: close\r\n", b"HTTP/1.0 200 OK\r\n"])
def test_a_connection_that_will_close_is_not_reused(head):
    wire = asked(sized(b"yes", head))
    assert (bodies_of(wire), wire.room, wire.closing) == ([("call", b"yes")], 0, True)


@pytest.mark.parametrize(
    ("reply", "clean", "whole"),
    [
        (OK + b"\r\nyes", True, True),
        (OK + b"\r\nyes", False, False),
        (sized(b"yes!")[:-1], True, False),
        (chunked(b"yes")[:-19], True, False),
        (OK, True, False),
    ],
)
def test_closing_ends_a_reply_only_if_nothing_else_frames_it(reply, clean, whole):
    (wire := asked(reply)).close(lost := ConnectionLost(), clean=clean)
    assert bodies_of(wire) == [("call", b"yes" if whole else lost)]


@pytest.mark.parametrize("status", [302, 404, 503])
def test_any_other_status_is_a_refusal(status):
    [(_, refusal)] = asked(sized(b"why\x1b", b"HTTP/1.1 %d No\r\n" % status)).ended
    assert (refusal.status, refusal.detail) == (status, "why\\x1b")


def test_a_reply_that_nobody_asked_for_retires_the_connection():
    wire = asked(sized(b"yes") + sized(b"", b"HTTP/1.1 408 Timeout\r\n"))
    assert (bodies_of(wire), wire.closing) == ([("call", b"yes")], True)


def test_headers_are_read_as_the_stock_client_reads_them():
    reply = chunked(b"yes").replace(OK, OK + b"X-A: 1\r\nx-a: 2\r\n")
    headers = {b"x-a": b"1, 2", b"transfer-encoding": b"chunked"}
    assert asked(reply).ended == [("call", (b"yes", headers))]


def test_limits_hold():
    with pytest.raises(LimitExceeded):
        asked(OK + b"\r\n" + bytes(1001))
    with pytest.raises(ProtocolError, match="headers are larger"):
        asked(OK + b"x: y\r\n" * 200_000)
    assert type(asked(FORMS[-1](bytes(5000))).ended[0][1]) is LimitExceeded


def test_other_protocols_are_a_protocol_error():
    with pytest.raises(ProtocolError, match=r"not HTTP/1.1"):
        asked(b"\x15\x03\x01\x00\x02\x02\x50")


def test_a_reply_announced_as_too_large_is_refused_before_it_arrives():
    wire = Http1(1000)
    wire.start("call", [b""])
    with pytest.raises(LimitExceeded):
        wire.feed(b"HTTP/1.1 200 OK\r\nContent-Length: 1001\r\n\r\n{")


def test_a_large_body_is_sent_without_a_copy():
    wire, body = Http1(100), bytes(600_000)
    wire.start("call", encode("h", "/", {}, body))
    assert wire.take_parts()[-1] is body


@pytest.mark.parametrize(("status", "room"), [(429, 1), (503, 1), (500, 0)])
def test_a_connection_outlives_a_refusal_unless_the_server_is_known_to_close_it(status, room):
    (wire := Http1(1000, closes_after={500})).start("call", ())
    wire.feed(sized(b"", b"HTTP/1.1 %d No\r\n" % status))
    assert (wire.room, wire.closing, wire.last_refusal) == (room, not room, (1, status))
