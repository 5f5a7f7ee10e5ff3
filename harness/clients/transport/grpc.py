"""gRPC on grpcio, bytes in and bytes out, with a deadline.

A call is sent again only if the server never took it, as after a graceful GOAWAY.
"""

import queue
import re
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import grpc

from harness._util.text import sanitize
from harness.clients.status import answered
from harness.clients.transport.address import Address, grpc_metadata
from harness.clients.transport.proxy import unread_variable_advice
from harness.clients.transport.tls import SEE_TRUST, refuse_if_tls
from harness.errors import (
    ConnectionLost,
    LimitExceeded,
    MalformedReply,
    TimedOut,
    Unreachable,
    shown_by,
    too_large,
)
from harness.exchange import STILL_OPEN, Exchange, Opened, Request, Response
from harness.target.model import Limits

# grpcio reports its own troubles with the same codes as the server's. Only the text differs.
_NO_CONNECTION = re.compile(r"failed to connect to all addresses|errors resolving|DNS resolution")
_BROKEN_CONNECTION = re.compile(
    r"Socket closed|Stream removed|(recv|send)msg:|Connection reset by peer|Broken pipe"
    r"|Received RST_STREAM|GOAWAY received|Cancelling all calls|End of TCP stream"
)
_NOT_GRPC = re.compile(
    r"(Stream removed \()?(Failed parsing HTTP/2|No status received|Data frame with END_STREAM"
    r"|Unable to decompress|Decompression failed|received (\w+ )?metadata size exceeds)"
)
_OUR_LIMIT = re.compile(r"(Stream removed \()?(CLIENT: )?Received message larger than max")
_OUR_LIMIT_UNPACKED = "Decompressed message larger than max"
_HINTS = {
    "http1": "is it the REST port?",
    "CERTIFICATE_VERIFY_FAILED|Peer name|Hostname Verification": SEE_TRUST,
    "WRONG_VERSION_NUMBER|[Hh]andshake": "is it plain grpc://?",
}
# A server that enforces our deadline may report it a moment before we would.
_NEARLY = 0.9
_GRACE_S = 1.0
_MESSAGE_HEAD = 5


def is_our_deadline(status: int | str, waited_s: float, timeout: float) -> bool:
    """Whether this status only says that our own deadline has passed, and so is no reply."""
    return status == "DEADLINE_EXCEEDED" and waited_s > timeout * _NEARLY


def _call_within(method: Any, body: bytes, metadata: Any, timeout: float) -> Any:
    """The reply and its call. Raises queue.Empty if grpcio misses the deadline.

    grpcio reads on the calling thread, and endless header frames hold that thread for good.
    """
    outcomes: queue.Queue[Any] = queue.Queue()

    def run() -> None:
        try:
            outcomes.put(method.with_call(body, timeout=timeout, metadata=metadata))
        except Exception as error:
            outcomes.put(error)

    threading.Thread(target=run, daemon=True).start()
    outcome = outcomes.get(timeout=timeout + _GRACE_S)
    if isinstance(outcome, Exception):
        raise outcome
    return outcome


def _read_in_thread(call: Any, most_bytes: int) -> queue.Queue[bytes | Exception | None]:
    """Each message, and then None or an error. As above, grpcio may miss the deadline."""
    arrivals: queue.Queue[bytes | Exception | None] = queue.Queue()

    def run() -> None:
        size = 0
        try:
            for message in call:
                if (size := size + _MESSAGE_HEAD + len(message)) > most_bytes:
                    raise too_large(most_bytes)
                arrivals.put(message)
            arrivals.put(None)
        except Exception as error:
            arrivals.put(error)

    threading.Thread(target=run, daemon=True).start()
    return arrivals


def _keep_reply(call: Any, body: bytes, exchange: Exchange) -> Response:
    pairs = [*(call.initial_metadata() or ()), *(call.trailing_metadata() or ())]
    headers = {name: value for name, value in pairs if isinstance(value, str)}
    return answered(exchange, call.code().name, headers, body)


class GrpcTransport:
    def __init__(self, address: Address, timeout: float, limits: Limits) -> None:
        self._address, self._timeout, self._limits = address, timeout, limits
        self._channel: grpc.Channel | None = None
        self._lock = threading.Lock()
        self._has_answered = False

    def send(self, request: Request, timeout: float | None = None) -> Response:
        """The reply, whatever its status."""
        timeout = timeout or self._timeout
        metadata = grpc_metadata(self._address.headers() | dict(request.headers))
        exchange = self._address.begin(request)
        method: Any = self._connected().unary_unary(request.path)
        started = time.monotonic()
        with shown_by(exchange):
            try:
                body, call = _call_within(method, request.body, metadata, timeout)
            except queue.Empty:
                self._channel = None  # closing it would wait for the call
                raise self._timed_out(timeout) from None
            except grpc.RpcError as error:
                call, body = error, self._details(error, started, timeout)
            self._has_answered = True
            if body is None:
                raise MalformedReply.because(
                    f"{self._address.origin} sent the status OK but no whole message"
                )
        return _keep_reply(call, body, exchange)

    @contextmanager
    def stream(self, request: Request, timeout: float | None = None) -> Iterator[Opened]:
        """A reply without a status, and the messages as they arrive. Leaving cancels the call.

        Once the messages have ended, the exchange has the status.
        """
        timeout = timeout or self._timeout
        metadata = grpc_metadata(self._address.headers() | dict(request.headers))
        exchange = self._address.begin(request)
        method: Any = self._connected().stream_stream(request.path)
        started = time.monotonic()
        call = method(iter((request.body, *request.later)), timeout=timeout, metadata=metadata)
        arrivals = _read_in_thread(call, self._limits.reply_bytes)

        def next_message() -> bytes | None:
            try:
                arrival = arrivals.get(
                    timeout=max(0, started + timeout + _GRACE_S - time.monotonic())
                )
            except queue.Empty:
                self._channel = None  # closing it would wait for the call
                raise self._timed_out(timeout) from None
            if isinstance(arrival, grpc.RpcError):
                _keep_reply(call, self._details(arrival, started, timeout), exchange)
                arrival = None
            elif isinstance(arrival, Exception):
                raise arrival
            elif arrival is None:
                _keep_reply(call, b"", exchange)
            self._has_answered = True
            return arrival

        def messages(message: bytes | None) -> Iterator[bytes]:
            while message is not None:
                yield message
                message = next_message()

        try:
            with shown_by(exchange):
                first = next_message()  # only now does it show whether there is a connection
                head = exchange.response or exchange.answered(STILL_OPEN, {}, b"")
                yield exchange, head, messages(first)
        finally:
            call.cancel()

    def close(self) -> None:
        with self._lock:
            channel, self._channel = self._channel, None
        if channel is not None:
            channel.close()

    def _timed_out(self, timeout: float) -> TimedOut:
        # grpcio does not say whether it ever had a connection.
        may_lack_proxy = not (self._has_answered or self._address.proxy)
        return TimedOut.because(
            f"no reply from {self._address.origin} within {round(timeout, 2):g} s",
            advice=unread_variable_advice() if may_lack_proxy else "",
        )

    def _details(self, call: Any, started: float, timeout: float) -> bytes:
        """The text of a failed call's status, if the server sent that status."""
        try:
            self._raise_unless_sent_by_server(call, started, timeout)
        except (Unreachable, MalformedReply, LimitExceeded):
            # The old one may wait out a back-off, or put the next call on a dying connection.
            self._channel = None
            raise
        return str(call.details() or "").encode(errors="replace")

    def _raise_unless_sent_by_server(self, call: Any, started: float, timeout: float) -> None:
        code, details, origin = call.code().name, call.details() or "", self._address.origin
        if is_our_deadline(code, time.monotonic() - started, timeout):
            raise self._timed_out(timeout) from None
        is_our_limit = _OUR_LIMIT.match(details) and str(self._limits.reply_bytes) in details
        if is_our_limit or details.startswith(_OUR_LIMIT_UNPACKED):
            raise too_large(self._limits.reply_bytes) from None
        if code == "UNAVAILABLE" and _NO_CONNECTION.match(details):
            if not self._has_answered and "Connection refused" not in details:
                refuse_if_tls(self._address, started + timeout)
            cause = sanitize(details.rpartition("last error: ")[2], 240)
            hint = next((h for sign, h in _HINTS.items() if re.search(sign, details)), "")
            kind = "not-trusted" if hint == SEE_TRUST else "unreachable"
            raise self._address.unreachable(cause, code=kind, advice=hint) from None
        if _NOT_GRPC.match(details):
            cause = sanitize(details, 160)
            raise MalformedReply.because(
                f"{origin} did not answer in gRPC", cause, code="not-grpc"
            ) from None
        if _BROKEN_CONNECTION.match(details):
            raise ConnectionLost.because(
                f"{origin} broke the connection", sanitize(details, 240)
            ) from None

    def _connected(self) -> grpc.Channel:
        with self._lock:
            if self._channel is None:
                self._channel = self._new_channel()
            return self._channel

    def _new_channel(self) -> grpc.Channel:
        address = self._address
        options: list[tuple[str, Any]] = [
            # With no retry policy, grpcio repeats only the calls that the server never took, and
            # only those that fit this buffer.
            ("grpc.per_rpc_retry_buffer_size", 2**31 - 1),
            ("grpc.primary_user_agent", address.user_agent),  # grpcio ignores it as metadata
            ("grpc.enable_http_proxy", 0),
            ("grpc.service_config_disable_resolution", 1),
            ("grpc.use_local_subchannel_pool", 1),
            ("grpc.default_authority", address.authority),
            ("grpc.max_receive_message_length", self._limits.reply_bytes),
            ("grpc.max_metadata_size", 2**20),
        ]
        if proxy := address.proxy:  # With `grpc.http_proxy`, no_proxy would still be obeyed.
            options.append(("grpc.http_connect_server", address.host_and_port))
            options += [("grpc.http_connect_headers", ":".join(h)) for h in proxy.headers.items()]
        peer = (proxy or address).host_and_port
        if not address.secure:
            return grpc.insecure_channel(peer, options)
        address.ssl_context()  # names the cause of a bad file, which grpcio would only log
        tls = address.tls
        files = (tls.key or tls.cert, tls.cert)
        pems = (path.read_bytes() if path else None for path in files)
        options.append(("grpc.ssl_target_name_override", address.server_name))
        credentials = grpc.ssl_channel_credentials(address.trusted_roots() or None, *pems)
        return grpc.secure_channel(peer, credentials, options)
