"""HTTP on requests, with one deadline for the whole call, a size limit and no retries."""

import http.client
import io
import socket
import ssl
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import requests
import urllib3
from requests.adapters import HTTPAdapter

from harness.clients.access import Access
from harness.clients.exchange import Exchange, Request, Response, remember
from harness.errors import (
    CallError,
    ConnectionLost,
    LimitExceeded,
    MalformedReply,
    TimedOut,
    Unreachable,
)
from harness.sections.model import Limits
from harness.text import shown

# A server may close an idle connection at any moment. Reusing only fresh ones avoids that race
# without a retry.
_REUSE_WITHIN_S = 0.5
_call = threading.local()


def too_large(limits: Limits) -> LimitExceeded:
    return LimitExceeded(
        f"the reply is larger than {limits.reply_mb:g} MB; "
        "if that is intended, raise `reply_mb` in [limits]"
    )


class _DeadlineReader(io.RawIOBase):
    """A socket's timeout restarts with every byte, so a dripping reply would never hit it."""

    def __init__(self, sock: socket.socket) -> None:
        self._sock, self._raw, self._deadline = sock, sock.makefile("rb", 0), _call.deadline

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int | None:
        if (left := self._deadline - time.monotonic()) <= 0:
            raise TimeoutError
        self._sock.settimeout(left)
        return self._raw.readinto(buffer)

    def close(self) -> None:
        self._raw.close()
        super().close()


class _DeadlineResponse(http.client.HTTPResponse):
    def __init__(self, sock: socket.socket, *args: Any, **kwargs: Any) -> None:
        super().__init__(sock, *args, **kwargs)
        self.fp.close()
        self.fp = io.BufferedReader(_DeadlineReader(sock))


class _Plain(urllib3.connection.HTTPConnection):
    response_class = _DeadlineResponse


class _Secure(urllib3.connection.HTTPSConnection):
    response_class = _DeadlineResponse


class _Adapter(HTTPAdapter):
    def __init__(self, tls: dict[str, Any]) -> None:
        super().__init__()
        self.init_poolmanager(1, 1, **tls)

    def get_connection_with_tls_context(self, *args: Any, **kwargs: Any) -> Any:
        pool: Any = super().get_connection_with_tls_context(*args, **kwargs)
        pool.ConnectionCls = _Secure if pool.scheme == "https" else _Plain
        return pool

    def cert_verify(self, *args: Any, **kwargs: Any) -> None:
        """The SSL context verifies. Left alone, requests would add its own CAs to it."""


class RestTransport:
    def __init__(self, access: Access, timeout: float, limits: Limits) -> None:
        self._access, self._timeout, self._limits = access, timeout, limits
        self._tls: dict[str, Any] = {}
        if access.secure:
            self._tls = {"ssl_context": access.ssl_context(), "server_hostname": access.server_name}
        self._idle: list[tuple[float, _Adapter]] = []
        self._lock = threading.Lock()

    def send(self, request: Request, timeout: float | None = None) -> Response:
        """The reply, whatever its status."""
        with self._open(request, timeout) as (exchange, head, chunks):
            exchange.response = replace(head, body=b"".join(chunks))
        return exchange.response

    @contextmanager
    def stream(
        self, request: Request, timeout: float | None = None
    ) -> Iterator[tuple[Response, Iterator[bytes]]]:
        """The reply without its body, and the body's pieces as they arrive."""
        with self._open(request, timeout) as (_, head, chunks):
            yield head, chunks

    def close(self) -> None:
        with self._lock:
            while self._idle:
                self._idle.pop()[1].close()

    @contextmanager
    def _open(
        self, request: Request, timeout: float | None
    ) -> Iterator[tuple[Exchange, Response, Iterator[bytes]]]:
        access, timeout = self._access, timeout or self._timeout
        headers = {"host": access.authority, "accept-encoding": "gzip"} | access.headers()
        prepared = requests.Request(
            request.method, access.origin + request.path, headers | dict(request.headers)
        ).prepare()
        prepared.prepare_body(request.body or None, None)
        remember(exchange := Exchange(access.origin, request))
        adapter = self._borrow()
        _call.deadline = time.monotonic() + timeout
        try:
            # The adapter alone follows no redirect, and reads no proxy setting or .netrc.
            with self._failures(timeout):
                reply = adapter.send(prepared, stream=True, timeout=timeout)
            with reply:
                names = {name.lower(): value for name, value in reply.headers.items()}
                exchange.response = head = Response(reply.status_code, names, b"")
                yield exchange, head, self._chunks(reply, timeout)
        except BaseException:
            adapter.close()
            raise
        if head.ok:
            with self._lock:
                self._idle.append((time.monotonic(), adapter))
        else:  # servers often close after an error, without saying so
            adapter.close()

    def _borrow(self) -> _Adapter:
        with self._lock:
            while self._idle:
                since, adapter = self._idle.pop()
                if time.monotonic() - since < _REUSE_WITHIN_S:
                    return adapter
                adapter.close()
        return _Adapter(self._tls)

    def _chunks(self, reply: requests.Response, timeout: float) -> Iterator[bytes]:
        size = 0
        with self._failures(timeout):
            while chunk := reply.raw.read1(2**16, decode_content=True):
                size += len(chunk)
                if size > self._limits.reply_bytes:
                    raise too_large(self._limits)
                yield chunk

    @contextmanager
    def _failures(self, timeout: float) -> Iterator[None]:
        try:
            yield
        except (OSError, urllib3.exceptions.HTTPError, http.client.HTTPException) as error:
            raise _explain(error, self._access, timeout) from None


def _explain(error: BaseException, access: Access, timeout: float) -> CallError:
    chain = [error]
    while inner := chain[-1].__cause__ or chain[-1].__context__:
        chain.append(inner)
    cause = shown(getattr(chain[-1], "strerror", None) or repr(chain[-1]), 200)

    def caused_by(*kinds: type[BaseException]) -> bool:
        return any(isinstance(link, kinds) for link in chain)

    if caused_by(urllib3.exceptions.ConnectTimeoutError):  # also a refusal and an unknown host
        return Unreachable(f"cannot connect to {access.origin}: {cause}")
    if caused_by(TimeoutError, urllib3.exceptions.TimeoutError):
        return TimedOut(f"no complete reply from {access.origin} within {timeout:g} s")
    if caused_by(ssl.SSLCertVerificationError):
        return Unreachable(f"{access.origin} is not trusted ({cause}); see `tls.ca`, `authority`")
    if isinstance(error, requests.exceptions.SSLError):
        return Unreachable(f"no TLS session with {access.origin} ({cause}); is it plain http://?")
    if caused_by(urllib3.exceptions.DecodeError):
        return MalformedReply(f"the reply's compression is broken: {cause}")
    if caused_by(ConnectionError, http.client.IncompleteRead, urllib3.exceptions.SSLError):
        return ConnectionLost(f"{access.origin} broke the connection: {cause}")
    return MalformedReply(f"{access.origin} did not answer in HTTP/1.1: {cause}")
