"""HTTP on requests, with one deadline for the whole call, a size limit and no retries."""

import http.client
import io
import re
import socket
import ssl
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import requests
import urllib3
from requests.adapters import HTTPAdapter

from harness._util.text import sanitize
from harness.clients.status import BUSY, answered
from harness.clients.transport.address import Address
from harness.clients.transport.proxy import is_from_proxy
from harness.clients.transport.tls import SEE_TRUST, refuse_if_tls
from harness.errors import (
    CallError,
    ConnectionLost,
    MalformedReply,
    TimedOut,
    Unreachable,
    shown_by,
    too_large,
)
from harness.exchange import ACCEPT_ENCODING, Opened, Request, Response
from harness.target.model import Limits

# A server may close an idle connection at any moment. Reusing only fresh ones avoids that race
# without a retry.
_REUSE_WITHIN_S = 0.5
# Some close after every reply without saying so. None is reused until one has stayed open so long.
_PROOF_OF_KEEP_ALIVE_S = 0.1
_PIECE = 2**16
_HTTP2_SETTINGS = re.compile(r"\x00\x00.\x04\x00\x00\x00\x00\x00", re.DOTALL)
_call = threading.local()


def _time_left(deadline: float) -> float:
    if (left := deadline - time.monotonic()) <= 0:
        raise TimeoutError
    return left


class _DeadlineReader(io.RawIOBase):
    """A socket's timeout restarts with every byte, so a dripping reply would never hit it."""

    def __init__(self, sock: socket.socket) -> None:
        self._sock, self._raw, self._deadline = sock, sock.makefile("rb", 0), _call.deadline

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int | None:
        self._sock.settimeout(_time_left(self._deadline))
        return self._raw.readinto(buffer)

    def close(self) -> None:
        self._raw.close()
        super().close()


class _DeadlineResponse(http.client.HTTPResponse):
    def __init__(self, sock: socket.socket, *args: Any, **kwargs: Any) -> None:
        super().__init__(sock, *args, **kwargs)
        self.fp.close()
        self.fp = io.BufferedReader(_DeadlineReader(sock))

    def _read_status(self) -> tuple[str, int, str]:
        """Skips every interim reply, such as a CDN's 103. Python itself skips only 100."""
        while True:
            line: tuple[str, int, str] = super()._read_status()  # type: ignore[misc]
            if not 102 <= line[1] < 200:
                return line
            http.client.parse_headers(self.fp)


class _Plain(urllib3.connection.HTTPConnection):
    response_class = _DeadlineResponse

    def _new_conn(self) -> socket.socket:
        if not _call.address.proxy:
            return super()._new_conn()
        try:
            sock: socket.socket = _call.address.open_socket(_time_left(_call.deadline))
        except OSError as error:
            raise urllib3.exceptions.NewConnectionError(self, "no way through the proxy") from error
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return sock

    def send(self, data: Any) -> None:
        """In pieces, so that a server that reads slowly meets the same deadline."""
        if self.sock is None:
            self.connect()
        for start in range(0, len(data), _PIECE):
            self.sock.settimeout(_time_left(_call.deadline))
            super().send(data[start : start + _PIECE])


class _Secure(_Plain, urllib3.connection.HTTPSConnection):
    def connect(self) -> None:
        try:
            super().connect()
        except (TimeoutError, ConnectionError) as error:
            raise ssl.SSLError(ssl.SSL_ERROR_SSL, f"the handshake broke off: {error}") from None


class _Adapter(HTTPAdapter):
    def __init__(self, tls: dict[str, Any]) -> None:
        super().__init__()
        self.last_connection: Any = None
        self._pool: Any = None
        self.init_poolmanager(1, 1, **tls)

    def get_connection_with_tls_context(self, *args: Any, **kwargs: Any) -> Any:
        if self._pool is None:  # An adapter serves one origin, and a closed one is not used again.
            self._pool = super().get_connection_with_tls_context(*args, **kwargs)
            self._pool.ConnectionCls = _Secure if self._pool.scheme == "https" else _Plain
        return self._pool

    def request_url(self, *args: Any, **kwargs: Any) -> str:
        return str(_call.target)

    def cert_verify(self, *args: Any, **kwargs: Any) -> None:
        """The SSL context verifies. Left alone, requests would add its own CAs to it."""


@lru_cache(64)
def _prepared(method: str, url: str) -> requests.PreparedRequest:
    """Parsing the URL anew would add a fifth to the cost of a call."""
    prepared = requests.PreparedRequest()
    prepared.prepare_method(method)
    prepared.prepare_url(url, None)
    return prepared


class RestTransport:
    def __init__(self, address: Address, timeout: float, limits: Limits) -> None:
        self._address, self._timeout, self._limits = address, timeout, limits
        self._tls: dict[str, Any] = {}
        if address.secure:
            self._tls = {
                "ssl_context": address.ssl_context(),
                "server_hostname": address.server_name,
            }
        self._idle: list[tuple[float, _Adapter]] = []
        self._lock = threading.Lock()
        self._has_answered = self._keeps_alive = False

    def send(self, request: Request, timeout: float | None = None) -> Response:
        """The reply, whatever its status."""
        # Closing the buffer frees a flood at once. The error's traceback would keep it alive.
        with self.stream(request, timeout) as (exchange, head, chunks), io.BytesIO() as body:
            body.writelines(chunks)
            response = answered(exchange, head.status, head.headers, body.getvalue())
            if head.status == 400 and b"HTTPS" in response.body:  # as nginx and Go put it
                refuse_if_tls(self._address, _call.deadline)
        return response

    def close(self) -> None:
        with self._lock:
            while self._idle:
                self._idle.pop()[1].close()

    @contextmanager
    def stream(self, request: Request, timeout: float | None = None) -> Iterator[Opened]:
        """The exchange, the reply without its body, and the body's pieces as they arrive."""
        address, timeout = self._address, timeout or self._timeout
        headers = ACCEPT_ENCODING | address.headers() | dict(request.headers)
        url = f"{'https' if address.secure else 'http'}://{address.host_and_port}{request.path}"
        prepared = _prepared(request.method, url).copy()
        path = re.sub("^/+", "/", prepared.path_url)  # as requests does
        target, headers = address.request_head(request.method, path, headers, request.body)
        prepared.prepare_headers(headers)
        prepared.prepare_body(request.body or None, None)
        exchange = address.begin(request)
        adapter = self._borrow()
        _call.deadline, _call.address, _call.target = time.monotonic() + timeout, address, target
        try:
            # The adapter alone follows no redirect, and reads no proxy setting or .netrc.
            with shown_by(exchange), self._failures(timeout):
                reply = adapter.send(prepared, stream=True, timeout=timeout)
            self._has_answered, adapter.last_connection = True, reply.raw.connection
            with reply, shown_by(exchange):
                names = {name.lower(): value for name, value in reply.headers.items()}
                if address.forwarder and is_from_proxy(reply.status_code, reply.reason, names):
                    answer = sanitize(f"{reply.status_code} {reply.reason}", 80)
                    raise address.unreachable(f"the proxy answered {answer}")
                head = exchange.answered(reply.status_code, names, b"")
                yield exchange, head, self._chunks(reply, timeout)
        except BaseException:
            adapter.close()
            raise
        if head.ok or head.status in BUSY:
            with self._lock:
                self._idle.append((time.monotonic(), adapter))
        else:  # servers often close after any other error, without saying so
            adapter.close()

    def _borrow(self) -> _Adapter:
        with self._lock:
            self._look_for_keep_alive()
            while self._keeps_alive and self._idle:
                since, adapter = self._idle.pop()
                if time.monotonic() - since < _REUSE_WITHIN_S:
                    return adapter
                adapter.close()
        return _Adapter(self._tls)

    def _look_for_keep_alive(self) -> None:
        while self._idle and not self._keeps_alive:
            since, oldest = self._idle[0]
            if time.monotonic() - since < _PROOF_OF_KEEP_ALIVE_S:
                return
            self._keeps_alive = bool(oldest.last_connection and oldest.last_connection.is_connected)
            if not self._keeps_alive:
                self._idle.pop(0)[1].close()

    def _chunks(self, reply: requests.Response, timeout: float) -> Iterator[bytes]:
        if (reply.raw.length_remaining or 0) > self._limits.reply_bytes:
            raise too_large(self._limits.reply_bytes)
        size = 0
        with self._failures(timeout):
            while chunk := reply.raw.read1(_PIECE, decode_content=True):
                size += len(chunk)
                if size > self._limits.reply_bytes:
                    raise too_large(self._limits.reply_bytes)
                yield chunk

    @contextmanager
    def _failures(self, timeout: float) -> Iterator[None]:
        try:
            yield
        except (OSError, urllib3.exceptions.HTTPError, http.client.HTTPException) as error:
            failure = _explain(error, self._address, timeout)
            if isinstance(failure, MalformedReply) and not self._has_answered:
                refuse_if_tls(self._address, _call.deadline)
            raise failure from None


def _cause(error: BaseException) -> BaseException | None:
    """Only what is named or wrapped: the context may be what our caller is busy handling."""
    wrapped = (argument for argument in error.args if isinstance(argument, BaseException))
    return error.__cause__ or next(wrapped, None)


def _explain(error: BaseException, address: Address, timeout: float) -> CallError:
    chain = [error]
    while inner := _cause(chain[-1]):
        chain.append(inner)
    root = chain[-1]
    cause = sanitize(getattr(root, "strerror", None) or repr(root), 200)

    def caused_by(*kinds: type[BaseException]) -> bool:
        return any(isinstance(link, kinds) for link in chain)

    if caused_by(urllib3.exceptions.ConnectTimeoutError):  # also a refusal and an unknown host
        return address.unreachable(cause)
    if caused_by(TimeoutError, urllib3.exceptions.TimeoutError):
        return TimedOut.because(
            f"no complete reply from {address.origin} within {round(timeout, 2):g} s"
        )
    if caused_by(ssl.SSLCertVerificationError):
        return Unreachable.because(
            f"{address.origin} is not trusted", cause, code="not-trusted", advice=SEE_TRUST
        )
    if isinstance(error, requests.exceptions.SSLError):
        return Unreachable.because(
            f"no TLS session with {address.origin}",
            cause,
            code="wrong-scheme",
            advice="is it plain http://?",
        )
    if caused_by(urllib3.exceptions.DecodeError):
        return MalformedReply.because(
            "the reply's compression is broken", cause, code="broken-compression"
        )
    if caused_by(http.client.RemoteDisconnected):
        return ConnectionLost.because(f"{address.origin} closed the connection without a reply")
    if isinstance(root, http.client.BadStatusLine) and _HTTP2_SETTINGS.match(root.args[0]):
        return Unreachable.because(
            f"{address.origin} speaks only HTTP/2", code="wrong-port", advice="is it the gRPC port?"
        )
    if "ended prematurely" in cause:  # urllib3 has no class for a body that lacks its last chunk
        return ConnectionLost.because(
            f"{address.origin} closed the connection before the reply's end"
        )
    if caused_by(ConnectionError, http.client.IncompleteRead, urllib3.exceptions.SSLError):
        return ConnectionLost.because(f"{address.origin} broke the connection", cause)
    return MalformedReply.because(
        f"{address.origin} did not answer in HTTP/1.1", cause, code="not-http"
    )
