"""What is particular to HTTP/1.1 and to gRPC."""

import gzip
import socket
import threading
from contextlib import closing, contextmanager

import pytest

from harness.clients import Request, connect
from harness.clients.transport import http
from harness.errors import LimitExceeded, Refused, TimedOut, Unreachable
from harness.target import Target
from tests.integration.hostile.listeners import (
    GRPC_HEAD,
    Http1,
    Http2,
    Listener,
    Peer,
    frame,
    message,
)
from tests.support.fakes.serving import Reply, grpc_server, http_server

CALL = Request("/a.B/C", b"question")


def client_at(url, **keys):
    protocol = "seldon-grpc" if url.startswith("grpc") else "seldon-rest"
    return connect(Target(name="t", endpoints=[{"protocol": protocol, "url": url}], **keys))


@contextmanager
def scripted(peer_class, handle, **keys):
    scheme = "grpc" if peer_class is Http2 else "http"
    with (
        closing(Listener(peer_class, handle)) as listener,
        client_at(f"{scheme}://127.0.0.1:{listener.port}", **keys) as client,
    ):
        yield client, listener


def test_a_redirect_is_a_refusal_that_says_where_to():
    moved = Reply(307, b"", {"location": "/elsewhere"})
    with (
        scripted(Http1, lambda peer, _: peer.answer(moved)) as (client, _),
        pytest.raises(Refused, match="HTTP 307: redirects to /elsewhere"),
    ):
        client.fetch(CALL)


def test_interim_replies_are_skipped():
    def handle(peer, call):
        peer.head({}, 100)
        peer.head({"link": "</a>"}, 103)
        peer.answer(Reply(200, b"[1]"))

    with scripted(Http1, handle) as (client, _):
        assert client.fetch(CALL) == [1]


def test_a_compressed_reply_is_read():
    packed = gzip.compress(b"answer")

    def over_grpc(peer, call):
        peer.head([*GRPC_HEAD, ("grpc-encoding", "gzip")])
        peer.data(message(packed, compressed=True))
        peer.trailers()

    def over_http(peer, call):
        peer.answer(Reply(200, packed, {"content-encoding": "gzip"}))

    for peer_class, handle in ((Http1, over_http), (Http2, over_grpc)):
        with scripted(peer_class, handle) as (client, _):
            assert client.send(CALL).body == b"answer"


@pytest.mark.parametrize(("reuse_within", "connections"), [(60, 1), (0, 3)])
def test_only_a_fresh_connection_is_used_again(monkeypatch, reuse_within, connections):
    monkeypatch.setattr(http, "_REUSE_WITHIN_S", reuse_within)
    monkeypatch.setattr(http, "_PROOF_OF_KEEP_ALIVE_S", 0)
    with scripted(Http1, lambda peer, _: peer.answer(Reply(200, b"1"))) as (client, listener):
        assert [client.fetch(CALL) for _ in range(3)] == [1, 1, 1]
        assert listener.connections == connections


def test_a_server_may_close_after_each_reply_without_saying_so(monkeypatch):
    def handle(peer, call):
        peer.answer(Reply(200, b"1"))
        peer.pause()  # so the next call would always be on its way already
        peer.hang_up()

    monkeypatch.setattr(http, "_PROOF_OF_KEEP_ALIVE_S", 10)  # for a busy machine
    with scripted(Http1, handle) as (client, listener):
        assert [client.fetch(CALL) for _ in range(5)] == [1] * 5
        assert listener.connections == 5


def test_a_stream_gives_each_piece_as_it_arrives():
    first_was_read = threading.Event()

    def pieces():
        yield b"one"
        first_was_read.wait(30)
        yield b"two"

    with (
        http_server(lambda _: Reply(200, pieces())) as url,
        client_at(url) as client,
        client.transport.stream(CALL) as (_, head, chunks),
    ):
        assert (head.status, next(chunks)) == (200, b"one")
        first_was_read.set()
        assert list(chunks) == [b"two"]


def test_the_deadline_covers_a_request_that_is_read_slowly():
    class Sipper(Peer):
        def next_call(self):
            while self._receive():
                self.pause()

    with scripted(Sipper, None) as (client, _), pytest.raises(TimedOut, match=r"within 0\.3 s"):
        client.send(Request("/", b" " * 2**25), 0.3)


def test_an_error_being_handled_does_not_colour_the_next_one():
    with scripted(Http1, lambda peer, _: peer.write(b"nonsense\r\n")) as (client, _):
        try:
            raise TimeoutError
        except TimeoutError:
            with pytest.raises(Exception, match="did not answer in HTTP"):
                client.send(CALL)


@pytest.mark.parametrize(("serve", "ok"), [(http_server, 200), (grpc_server, "OK")])
def test_the_size_limit_is_exact_and_adjustable(serve, ok):
    with serve(lambda call: Reply(ok, b" " * int(call.body))) as url:
        with client_at(url, limits={"reply_mb": 5}) as client:  # past grpcio's own 4 MB
            assert len(client.send(Request("/a.B/C", b"%d" % (5 * 2**20))).body) == 5 * 2**20
            with pytest.raises(LimitExceeded, match="larger than 5 MB"):
                client.send(Request("/a.B/C", b"%d" % (5 * 2**20 + 1)))
        with client_at(url) as client:
            assert client.send(Request("/a.B/C", b"%d" % (5 * 2**20 + 1))).ok


@pytest.mark.parametrize(
    ("code", "details"),
    [
        ("DEADLINE_EXCEEDED", "the model took too long"),
        ("RESOURCE_EXHAUSTED", "SERVER: Received message larger than max (5000000 vs. 4194304)"),
        ("UNAVAILABLE", "upstream connect error: Connection reset by peer"),
    ],
)
def test_a_status_from_the_server_is_not_taken_for_our_own_trouble(code, details):
    with grpc_server(lambda _: Reply(code, details.encode())) as url, client_at(url) as client:
        response = client.send(CALL)
    assert (response.status, response.body) == (code, details.encode())


@pytest.mark.parametrize("size", [8, 2**20])
def test_a_call_that_a_goaway_passed_over_is_sent_again(size):
    def handle(peer, call):
        if peer.listener.connections == 1:
            peer.write(frame(7, 0, 0, bytes(8)))  # GOAWAY: no stream was taken
        else:
            peer.answer(Reply("OK", b"here"))

    with scripted(Http2, handle) as (client, _):
        assert client.send(Request("/a.B/C", bytes(size))).body == b"here"


def test_a_call_that_the_server_took_is_not_sent_again():
    calls = []
    with (
        grpc_server(lambda call: calls.append(call) or Reply("UNAVAILABLE")) as url,
        client_at(url) as client,
    ):
        assert (client.send(CALL).status, len(calls)) == ("UNAVAILABLE", 1)


def test_grpc_connects_as_soon_as_the_server_is_there():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        port = reserved.getsockname()[1]
        client = client_at(f"grpc://127.0.0.1:{port}")
        with pytest.raises(Unreachable):
            client.send(CALL)
    answer = Reply("OK", b"here")
    with client, closing(Listener(Http2, lambda peer, _: peer.answer(answer), port=port)):
        assert client.send(CALL).body == b"here"


def test_swapped_ports_are_named():
    with grpc_server(None) as grpc_url, closing(Listener(Http1, None)) as plain:
        urls = {"gRPC": grpc_url.replace("grpc", "http"), "REST": f"grpc://127.0.0.1:{plain.port}"}
        for kind, url in urls.items():
            with client_at(url) as client, pytest.raises(Unreachable, match=f"the {kind} port"):
                client.send(CALL)
