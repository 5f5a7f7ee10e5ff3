"""Loopback HTTP and gRPC listeners that hand each call to a function."""

import json
import select
import ssl
import sys
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import grpc


@dataclass
class Call:
    method: str
    path: str
    headers: dict
    body: bytes
    is_cancelled: Callable[[], bool] = lambda: False


@dataclass
class Reply:
    """`status` is a number for HTTP and a code's name for gRPC. An iterable body is chunked."""

    status: int | str
    body: bytes | Iterable[bytes] = b""
    headers: dict = field(default_factory=dict)


class Hangup(Exception):
    """Raise in a handler, or in a streamed body, to cut the HTTP connection."""


class Abort(Exception):
    """Raise with a code's name and its details, in a streamed body, to fail the gRPC call."""


def json_reply(document, status=200, **headers):
    return Reply(
        status, json.dumps(document).encode(), {"content-type": "application/json"} | headers
    )


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        headers = {name.lower(): value for name, value in self.headers.items()}
        try:
            self._send(
                self.server.answer(Call(self.command, self.path, headers, body, self._has_left))
            )
        except (Hangup, ConnectionError):
            self.close_connection = True

    do_GET = do_PUT = do_DELETE = do_POST

    def _has_left(self):
        # A caller who waits for its reply sends nothing, so what can be read is its hanging up.
        return bool(select.select([self.connection], [], [], 0)[0])

    def _send(self, reply):
        self.send_response(reply.status)
        is_whole = isinstance(reply.body, bytes)
        framing = (
            {"content-length": len(reply.body)} if is_whole else {"transfer-encoding": "chunked"}
        )
        for name, value in (framing | reply.headers).items():
            self.send_header(name, str(value))
        self.end_headers()
        if is_whole:
            self.wfile.write(reply.body)
            return
        for chunk in reply.body:
            self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))
        self.wfile.write(b"0\r\n\r\n")

    def log_message(self, *args):
        pass


class _HttpServer(ThreadingHTTPServer):
    request_queue_size = 256
    block_on_close = False

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), ConnectionError):
            super().handle_error(request, client_address)


@contextmanager
def http_server(answer, pki=None):
    """Yields the url at which `answer(Call) -> Reply` is served.

    With the folder of `pki.certificates`, it speaks TLS and demands a client certificate.
    """
    with _HttpServer(("127.0.0.1", 0), _Handler) as server:
        if pki:
            context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=pki / "ca.pem")
            context.load_cert_chain(pki / "server.pem", pki / "server.key")
            context.verify_mode = ssl.CERT_REQUIRED
            server.socket = context.wrap_socket(server.socket, server_side=True)
        server.answer = answer
        threading.Thread(target=server.serve_forever, args=(0.5,), daemon=True).start()
        try:
            yield f"http{'s' if pki else ''}://127.0.0.1:{server.server_port}"
        finally:
            server.socket.shutdown(2)  # wakes the loop, which would otherwise sleep out its poll
            server.shutdown()


class _EveryMethod(grpc.GenericRpcHandler):
    def __init__(self, answer):
        self.answer = answer

    def service(self, details):
        def handle(body, context):
            headers = dict(details.invocation_metadata)
            reply = self.answer(
                Call("POST", details.method, headers, body, lambda: not context.is_active())
            )
            context.set_trailing_metadata(tuple(reply.headers.items()))
            if reply.status != "OK":
                context.abort(grpc.StatusCode[reply.status], reply.body.decode())
            return reply.body

        def handle_stream(bodies, context):
            try:
                yield from handle(bodies, context)
            except Abort as abort:
                context.abort(grpc.StatusCode[abort.args[0]], abort.args[1])

        if "Stream" in details.method:  # The call's body and the reply's are then iterables.
            return grpc.stream_stream_rpc_method_handler(handle_stream)
        return grpc.unary_unary_rpc_method_handler(handle)


@contextmanager
def grpc_server(answer, pki=None, most_streams=None):
    """Yields the url at which `answer(Call) -> Reply` is served, for every method."""
    options = [("grpc.max_receive_message_length", -1), ("grpc.so_reuseport", 0)]
    options += [("grpc.max_concurrent_streams", most_streams)] if most_streams else []
    server = grpc.server(ThreadPoolExecutor(32), [_EveryMethod(answer)], options=options)
    if pki:
        key, cert, ca = ((pki / n).read_bytes() for n in ("server.key", "server.pem", "ca.pem"))
        credentials = grpc.ssl_server_credentials([(key, cert)], ca, require_client_auth=True)
        port = server.add_secure_port("127.0.0.1:0", credentials)
    else:
        port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    try:
        yield f"grpc{'s' if pki else ''}://127.0.0.1:{port}"
    finally:
        server.stop(0)
