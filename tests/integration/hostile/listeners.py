"""HTTP/1.1 and HTTP/2 on bare loopback sockets, so that a handler can write any bytes it likes."""

import contextlib
import socket
import struct
import threading

import grpc
from h2 import events
from h2.config import H2Configuration
from h2.connection import H2Connection
from h2.exceptions import H2Error

from tests.support.fakes.serving import Call

GRPC_HEAD = [(":status", "200"), ("content-type", "application/grpc")]


class Listener:
    """Hands each connection's calls to `handle(peer, call)`, on a thread of the connection's."""

    def __init__(self, peer_class, handle, tls=None, port=0):
        self.stopped = threading.Event()
        self._peer_class, self._handle, self._tls = peer_class, handle, tls
        self._socket = socket.create_server(("127.0.0.1", port), backlog=256)
        self._open = set()
        self.port = self._socket.getsockname()[1]
        self.connections = 0
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self):
        """As when the process dies: nothing listens, and every connection ends."""
        self.stopped.set()
        for sock in (self._socket, *self._open.copy()):
            with contextlib.suppress(OSError):
                sock.shutdown(socket.SHUT_RDWR)
        self._socket.close()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                sock, _ = self._socket.accept()
                self.connections += 1
                threading.Thread(target=self._serve, args=(sock,), daemon=True).start()

    def _serve(self, sock):
        with contextlib.suppress(OSError, H2Error), sock:
            sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            with self._tls.wrap_socket(sock, server_side=True) if self._tls else sock as inner:
                self._open.add(inner)
                try:
                    peer = self._peer_class(inner, self)
                    while not self.stopped.is_set():
                        self._handle(peer, peer.next_call())
                finally:
                    self._open.discard(inner)


class Peer:
    def __init__(self, sock, listener):
        self.sock, self.listener, self._unread = sock, listener, b""

    def write(self, data):
        self.sock.sendall(data)

    def pause(self):
        if self.listener.stopped.wait(0.05):
            raise ConnectionError

    def hang_up(self):
        raise ConnectionError

    def reset(self):
        self.sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.hang_up()

    def _receive(self):
        return self.sock.recv(2**16) or self.hang_up()


class Http1(Peer):
    def next_call(self):
        while b"\r\n\r\n" not in self._unread:
            self._unread += self._receive()
            if not self._unread[:1].isalpha() or self._unread.startswith(b"PRI "):
                self.write(b"HTTP/1.1 400 Bad Request\r\ncontent-length: 0\r\n\r\n")
                self.hang_up()
        head, _, self._unread = self._unread.partition(b"\r\n\r\n")
        first, *lines = head.decode("latin-1").split("\r\n")
        headers = {n.lower(): v.strip() for n, _, v in (line.partition(":") for line in lines)}
        size = int(headers.get("content-length", 0))
        while len(self._unread) < size:
            self._unread += self._receive()
        body, self._unread = self._unread[:size], self._unread[size:]
        return Call(*first.split()[:2], headers, body)

    def head(self, headers, status=200):
        lines = [f"HTTP/1.1 {status} Status", *(f"{n}: {v}" for n, v in headers.items()), "", ""]
        self.write("\r\n".join(lines).encode())

    def answer(self, reply):
        body = reply.body if isinstance(reply.body, bytes) else b"".join(reply.body)
        self.head(reply.headers | {"content-length": len(body)}, reply.status)
        self.write(body)


class Http2(Peer):
    """`head`, `data` and `trailers` go to the stream of the latest call."""

    def __init__(self, sock, listener):
        super().__init__(sock, listener)
        self.h2 = H2Connection(H2Configuration(client_side=False, header_encoding="utf-8"))
        self.h2.initiate_connection()
        self._calls, self._complete, self.stream = {}, [], 0
        self._flush()

    def next_call(self):
        while not self._complete:
            self._read()
        self.stream = self._complete.pop(0)
        call = self._calls.pop(self.stream)
        call.body = call.body[5:]
        return call

    def head(self, headers=GRPC_HEAD, end=False):
        self.h2.send_headers(self.stream, headers, end_stream=end)
        self._flush()

    def data(self, data, end=False):
        rest = memoryview(data)
        while rest:
            while not (room := self.h2.local_flow_control_window(self.stream)):
                self._read()
            size = min(room, self.h2.max_outbound_frame_size)
            self.h2.send_data(self.stream, bytes(rest[:size]))
            rest = rest[size:]
            self._flush()
        if end:
            self.h2.end_stream(self.stream)
            self._flush()

    def trailers(self, code=0, headers=()):
        self.head([("grpc-status", str(code)), *headers], end=True)

    def reset_stream(self, code):
        self.h2.reset_stream(self.stream, code)
        self._flush()

    def answer(self, reply):
        self.head()
        if reply.status == "OK":
            self.data(message(reply.body))
        details = [] if reply.status == "OK" else [("grpc-message", ascii(reply.body)[2:-1])]
        self.trailers(grpc.StatusCode[reply.status].value[0], [*details, *reply.headers.items()])

    def _flush(self):
        self.write(self.h2.data_to_send())

    def _read(self):
        for event in self.h2.receive_data(self._receive()):
            if isinstance(event, events.RequestReceived):
                headers = dict(event.headers)
                self._calls[event.stream_id] = Call("POST", headers[":path"], headers, b"")
            elif isinstance(event, events.DataReceived):
                self._calls[event.stream_id].body += event.data
                self.h2.acknowledge_received_data(event.flow_controlled_length, event.stream_id)
            elif isinstance(event, events.StreamEnded):
                self._complete.append(event.stream_id)
        self._flush()


def message(body, *, size=None, compressed=False):
    """gRPC's framing of one message."""
    return struct.pack(">?I", compressed, len(body) if size is None else size) + body


def frame(kind, flags, stream, payload):
    return len(payload).to_bytes(3) + struct.pack(">BBI", kind, flags, stream) + payload
