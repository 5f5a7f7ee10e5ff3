"""OTLP over HTTP, as protobuf or JSON, with or without gzip."""

import socket
import threading
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http import HTTPStatus

import httptools

from harness.receivers import otlp
from harness.receivers.polling import polling
from harness.receivers.spans import Span, SpanStore, Unreadable

_PATH = b"/v1/traces"
_JSON, _PROTOBUF = b"application/json", b"application/x-protobuf"
_MOST_CONNECTIONS = 64
_IDLE_S = 5.0
_GZIP = zlib.MAX_WBITS | 16


@contextmanager
def serving(bound: socket.socket, store: SpanStore) -> Iterator[None]:
    slots = threading.Semaphore(_MOST_CONNECTIONS)

    def answer(connection: socket.socket) -> None:
        try:
            with connection, suppress(OSError):
                _Export(store).answer(connection)
        finally:
            slots.release()

    def accept() -> None:
        connection, _ = bound.accept()
        if slots.acquire(blocking=False):
            threading.Thread(target=answer, args=(connection,), daemon=True).start()
        else:
            connection.close()

    bound.listen()
    with polling(bound, accept):
        yield


class _Export:
    """One request. The connection closes after it, so that no exporter holds on to a thread."""

    def __init__(self, store: SpanStore) -> None:
        self._store, self._url, self._body = store, b"", bytearray()
        self._is_json = self._is_gzip = self._is_complete = False

    def on_url(self, part: bytes) -> None:
        self._url += part

    def on_header(self, name: bytes, value: bytes) -> None:
        self._is_json |= name.lower() == b"content-type" and value.lower().startswith(_JSON)
        self._is_gzip |= (name.lower(), value.lower()) == (b"content-encoding", b"gzip")

    def on_body(self, part: bytes) -> None:
        self._body += part

    def on_message_complete(self) -> None:
        self._is_complete = True

    def answer(self, connection: socket.socket) -> None:
        connection.settimeout(_IDLE_S)
        status = self._receive(connection) or self._take()
        kind, body = (_JSON, b"{}") if self._is_json else (_PROTOBUF, b"")
        connection.sendall(
            b"HTTP/1.1 %d %s\r\nconnection: close\r\ncontent-type: %s\r\n"
            b"content-length: %d\r\n\r\n%s"
            % (status, status.phrase.encode(), kind, len(body), body)
        )

    def _receive(self, connection: socket.socket) -> HTTPStatus | None:
        """Read the request, or else return the status that refuses it."""
        parser, size = httptools.HttpRequestParser(self), 0
        while not self._is_complete:
            if not (data := connection.recv(2**16)):
                raise ConnectionError
            if (size := size + len(data)) > otlp.MOST_BYTES:
                return self._refuse(HTTPStatus.REQUEST_ENTITY_TOO_LARGE)
            try:
                parser.feed_data(data)
            except (httptools.HttpParserError, httptools.HttpParserUpgrade):
                return self._refuse(HTTPStatus.BAD_REQUEST)
        return None if self._url.partition(b"?")[0] == _PATH else self._refuse(HTTPStatus.NOT_FOUND)

    def _refuse(self, status: HTTPStatus) -> HTTPStatus:
        self._store.count_unreadable()
        return status

    def _take(self) -> HTTPStatus:
        is_read = self._store.take(bytes(self._body), self._read)
        return HTTPStatus.OK if is_read else HTTPStatus.BAD_REQUEST

    def _read(self, body: bytes) -> Iterator[Span]:
        if self._is_gzip:
            inflater = zlib.decompressobj(_GZIP)
            with suppress(zlib.error):
                body = inflater.decompress(body, otlp.MOST_BYTES)
            if not inflater.eof:
                raise Unreadable
        return otlp.read_json(body) if self._is_json else otlp.read_protobuf(body)
