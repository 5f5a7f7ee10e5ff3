"""Unary gRPC on grpcio, bytes in and bytes out, with a deadline and no retries."""

import re
import threading
from typing import Any

import grpc

from harness.clients.access import Access
from harness.clients.exchange import Exchange, Request, Response, remember
from harness.clients.rest import too_large
from harness.errors import ConnectionLost, MalformedReply, TimedOut, Unreachable
from harness.sections.access import Tls
from harness.sections.model import Limits
from harness.text import shown

# grpcio reports its own troubles with the same codes as the server's. Only the text differs.
_NO_CONNECTION = re.compile(r"failed to connect to all addresses|errors resolving|DNS resolution")
_BROKEN_CONNECTION = re.compile(
    r"Socket closed|Stream removed|(recv|send)msg:|Connection reset by peer|Broken pipe"
    r"|Received RST_STREAM|GOAWAY received|Cancelling all calls|End of TCP stream"
)
_BROKEN_FRAMES = re.compile(r"Failed parsing HTTP/2|No status received|Unable to decompress")
_OUR_LIMIT = re.compile(r"^(CLIENT: |Stream removed \(CLIENT: )?Received message larger than max")


class GrpcTransport:
    def __init__(self, access: Access, timeout: float, limits: Limits) -> None:
        self._access, self._timeout, self._limits = access, timeout, limits
        self._channel: grpc.Channel | None = None
        self._lock = threading.Lock()

    def send(self, request: Request, timeout: float | None = None) -> Response:
        """The reply, whatever its status."""
        timeout = timeout or self._timeout
        metadata = tuple((self._access.headers() | dict(request.headers)).items())
        remember(exchange := Exchange(self._access.origin, request))
        method: Any = self._connected().unary_unary(request.path)
        try:
            body, call = method.with_call(request.body, timeout=timeout, metadata=metadata)
        except grpc.RpcError as error:
            call = error
            self._raise_unless_sent_by_server(call, timeout)
            body = (call.details() or "").encode(errors="replace")
        pairs = [*(call.initial_metadata() or ()), *(call.trailing_metadata() or ())]
        headers = {name: value for name, value in pairs if isinstance(value, str)}
        exchange.response = Response(call.code().name, headers, body or b"")
        return exchange.response

    def close(self) -> None:
        with self._lock:
            channel, self._channel = self._channel, None
        if channel is not None:
            channel.close()

    def _raise_unless_sent_by_server(self, call: Any, timeout: float) -> None:
        code, details, origin = call.code().name, call.details() or "", self._access.origin
        if code == "DEADLINE_EXCEEDED":
            raise TimedOut(f"no reply from {origin} within {timeout:g} s") from None
        if _OUR_LIMIT.search(details) and str(self._limits.reply_bytes) in details:
            raise too_large(self._limits) from None
        if code == "UNAVAILABLE" and _NO_CONNECTION.match(details):
            self._channel = None  # it would refuse calls until its back-off ends
            cause = shown(details.rpartition("last error: ")[2], 240)
            raise Unreachable(f"cannot connect to {origin}: {cause}") from None
        if _BROKEN_FRAMES.match(details):
            raise MalformedReply(f"{origin} broke HTTP/2: {shown(details, 240)}") from None
        if _BROKEN_CONNECTION.match(details):
            raise ConnectionLost(f"{origin} broke the connection: {shown(details, 240)}") from None

    def _connected(self) -> grpc.Channel:
        with self._lock:
            if self._channel is None:
                self._channel = self._new_channel()
            return self._channel

    def _new_channel(self) -> grpc.Channel:
        access = self._access
        host = f"[{access.host}]" if ":" in access.host else access.host
        options: list[tuple[str, Any]] = [
            ("grpc.enable_retries", 0),
            ("grpc.enable_http_proxy", 0),
            ("grpc.service_config_disable_resolution", 1),
            ("grpc.use_local_subchannel_pool", 1),
            ("grpc.default_authority", access.authority),
            ("grpc.max_receive_message_length", self._limits.reply_bytes),
            ("grpc.max_metadata_size", 2**20),
        ]
        if not access.secure:
            return grpc.insecure_channel(f"{host}:{access.port}", options)
        access.ssl_context()  # names the cause of a bad file, which grpcio would only log
        tls = access.endpoint.tls or Tls()
        files = (None, None) if access.anonymous else (tls.key or tls.cert, tls.cert)
        pems = (path.read_bytes() if path else None for path in (tls.ca, *files))
        options.append(("grpc.ssl_target_name_override", access.server_name))
        credentials = grpc.ssl_channel_credentials(*pems)
        return grpc.secure_channel(f"{host}:{access.port}", credentials, options)
