"""A socket and its HTTP parser.

It uses callbacks because a greenlet switch would double the cost of a request.
"""

import _socket
import errno
import fcntl
import os
import ssl
import termios
from collections.abc import Callable
from contextlib import suppress
from time import monotonic

import gevent

from harness.clients.transport.proxy import END_OF_HEAD, LONGEST_HEAD, require_tunnel
from harness.errors import ConnectionLost, LimitExceeded, Unreachable
from harness.load.generator.senders.base import Call
from harness.load.wire.base import Parts, ProtocolError, Wire

_READ_BYTES = 2**16
_MOST_PARTS = 1024  # IOV_MAX


class Connection:
    """Calls `changed` after each event. By then `error` is set if it has closed."""

    def __init__(
        self,
        address: tuple[str, int],
        tls: tuple[ssl.SSLContext, str] | None,
        wire: Wire[Call],
        changed: Callable[["Connection", float], None],
        give_up: Callable[[Exception], None],
        tunnel_request: bytes = b"",
    ) -> None:
        self._tunnel_request, self._tunnel_reply = tunnel_request, b""
        self.wire, self._changed, self._give_up = wire, changed, give_up
        self.host, self.number = address[0], 0
        """It gets its number with its first call."""
        self.connected = self.listed = self.usable = False
        self.error: Exception | None = None
        self.unread = False
        """Whether the server closed its end before our last bytes reached it."""
        self.reset = False
        """Whether it ended as TCP does when the server closes with bytes still unread."""
        self.active_at = monotonic()
        self.idle_s = 0.0
        """How long it had been idle when its latest call began."""
        self.unsent: Parts = ()
        self._tls: ssl.SSLObject | None = None
        if tls:
            self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
            self._tls = tls[0].wrap_bio(self._incoming, self._outgoing, server_hostname=tls[1])
        family = _socket.AF_INET6 if ":" in self.host else _socket.AF_INET
        self._socket = _socket.socket(family, _socket.SOCK_STREAM)
        self._socket.setblocking(False)
        self._socket.setsockopt(_socket.IPPROTO_TCP, _socket.TCP_NODELAY, 1)
        if (code := self._socket.connect_ex(address)) not in (0, errno.EINPROGRESS):
            self._socket.close()
            raise OSError(code, os.strerror(code))
        loop = gevent.get_hub().loop
        self._reader = loop.io(self._socket.fileno(), 1)
        self._writer = loop.io(self._socket.fileno(), 2)
        self._writer.start(self._handle, self._on_connected)

    def flush(self) -> None:
        """Send what the wire has, as far as the socket takes it."""
        if self.unsent or not self.connected or self.error:
            return
        while parts := self.wire.take_parts():
            if self._tls is not None:
                self._tls.write(b"".join(parts))
                parts = (self._outgoing.read(),)
            if not self._send(parts):
                return

    def close(self, error: Exception, *, clean: bool = False) -> None:
        if self.error is None:
            self.error = error
            for watcher in (self._reader, self._writer):
                watcher.stop()
                watcher.close()
            self._socket.close()
            self.wire.close(error, clean=clean)

    def _send(self, parts: Parts) -> bool:
        try:
            if len(parts) > 1:
                sent = self._socket.sendmsg(parts[:_MOST_PARTS])
            elif (sent := self._socket.send(parts[0])) == len(parts[0]):
                return True
        except BlockingIOError:
            sent = 0
        except OSError:
            self.reset = True
            return True  # reading will tell more: the server may have answered before it closed
        for number, part in enumerate(parts):
            if sent < len(part):
                self.unsent = memoryview(part)[sent:], *parts[number + 1 :]
                self._writer.start(self._handle, self._on_writable)
                return False
            sent -= len(part)
        return True

    def _handle(self, event: Callable[[], None]) -> None:
        now = monotonic()
        try:
            try:
                event()
            except (ProtocolError, LimitExceeded) as error:
                self.close(error)
            except (BlockingIOError, ssl.SSLWantReadError):
                pass
            except OSError as error:
                self.reset = isinstance(error, ConnectionError)
                self._on_broken(error.strerror or repr(error))
            self._changed(self, now)
        except Exception as error:
            self._give_up(error)

    def _on_connected(self) -> None:
        self._writer.stop()
        if code := self._socket.getsockopt(_socket.SOL_SOCKET, _socket.SO_ERROR):
            raise OSError(code, os.strerror(code))
        if self._tunnel_request:
            self._reader.start(self._handle, self._on_tunnel_reply)
            self._send((self._tunnel_request,))
        else:
            self._begin()

    def _on_tunnel_reply(self) -> None:
        """Takes no more than the proxy's reply, since an HTTP/2 server may speak first."""
        come = self._socket.recv(_READ_BYTES, _socket.MSG_PEEK)
        head, end, _ = (self._tunnel_reply + come).partition(END_OF_HEAD)
        self._tunnel_reply += self._socket.recv(len(head + end) - len(self._tunnel_reply))
        if end or not come or len(head) > LONGEST_HEAD:
            require_tunnel(self._tunnel_reply)
            self._reader.stop()
            self._begin()

    def _begin(self) -> None:
        if self._tls is None:
            self.connected = True
            self._reader.start(self._handle, self._on_readable)
        else:
            self._reader.start(self._handle, self._on_readable_tls)
            self._shake_hands(self._tls)

    def _on_writable(self) -> None:
        self._writer.stop()
        parts, self.unsent = self.unsent, ()
        self._send(parts)

    def _on_readable(self) -> None:
        if data := self._socket.recv(_READ_BYTES):
            self.wire.feed(data)
        else:
            self._on_end()

    def _on_readable_tls(self) -> None:
        assert self._tls is not None
        if not (data := self._socket.recv(_READ_BYTES)):
            return self._on_end()
        self._incoming.write(data)
        if not self.connected:
            self._shake_hands(self._tls)
        while self._incoming.pending or self._tls.pending():
            if not (data := self._tls.read(_READ_BYTES)):
                return self._on_end()
            self.wire.feed(data)
        return None

    def _shake_hands(self, tls: ssl.SSLObject) -> None:
        try:
            tls.do_handshake()
            self.connected = True
        finally:
            self._send((*self.unsent, self._outgoing.read()))

    def _on_end(self) -> None:
        with suppress(OSError):  # only Linux says how many sent bytes were never acknowledged
            self.unread = any(fcntl.ioctl(self._socket.fileno(), termios.TIOCOUTQ, bytes(4)))
        self._on_broken("closed by the server", clean=True)

    def _on_broken(self, cause: str, *, clean: bool = False) -> None:
        if self.connected and self.wire.greeted:
            self.close(
                ConnectionLost.because("the connection broke", cause),
                clean=clean,
            )
        else:
            self.close(Unreachable.because("cannot connect", cause))
