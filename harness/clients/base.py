"""Sends requests to one endpoint. What they hold is for the protocol's codec to say."""

import pkgutil
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Self, TypeVar

from harness.clients import batching
from harness.clients.codec import Codec
from harness.clients.retries import Retries
from harness.clients.stream import EventStream, StreamClient
from harness.clients.transport.auth import address_of
from harness.clients.transport.grpc import GrpcTransport
from harness.clients.transport.http import RestTransport
from harness.clients.transport.secrets import hide_constants
from harness.clients.transport.spread import CONNECTIONS, ConnectionSpread, Transport
from harness.codecs.outputs import Prediction
from harness.data import Dataset
from harness.errors import CallError, CannotEncode, Withheld, telling_failure
from harness.exchange import Exchange, Request, Response
from harness.payloads import Tags
from harness.rows import Rows
from harness.target import Endpoint, Target

_MOST_UNCOMPARED = 1000
T = TypeVar("T")


class Client:
    """Talks to one endpoint. Safe to share between threads.

    A call raises Unreachable, TimedOut, Refused or MalformedReply, each with its `exchange`.
    """

    readiness_calls: ClassVar[tuple[str, ...]] = ("",)
    """What `ready` can ask about. A protocol with one such call leaves it unnamed."""
    batchable_faults: ClassVar[tuple[str, ...]] = ("absent-column", "wrong-type")
    """The faults that the codec's `bad_pair` can put in a request."""
    takes_feedback: ClassVar[bool] = False
    disruptive = False
    """Set it to let `send` make calls that are known to harm some servers."""
    retries: Retries | None = None
    """Set it to have `send` and `predict` repeat a request whose failure may pass."""
    on_exchange: Callable[[Exchange], None] | None = None
    """Set it to be told of each call of the caller's, but not of the client's own."""
    renews_tokens = True
    """Whether a call whose token is refused is made again with a new one."""

    def __init__(self, target: Target, endpoint: Endpoint, *, anonymous: bool = False) -> None:
        self.target, self.endpoint = target, endpoint
        self.address = address = address_of(
            endpoint, target.timeout, anonymous=anonymous, file=target.file
        )
        hide_constants(target, endpoint)
        kind = GrpcTransport if endpoint.is_grpc else RestTransport
        self.transport: Transport = kind(address, target.timeout, target.limits)
        self.bare_codec: Codec = pkgutil.resolve_name(endpoint.traits.codec)(
            target, endpoint, address.path, address.prefix, address.query
        )
        """It knows nothing of the server's metadata, which only predictions need."""
        self.streams = self.bare_codec.streams
        self.reply_bytes_per_row = 0
        """The largest that any reply had so far. `max_batch` keeps batches small by it."""
        self.uncompared: dict[str, None] = {}
        """The paths of the fields that replies had so far, and that no judged output holds."""
        self._spread: ConnectionSpread | None = None

    @property
    def codec(self) -> Codec:
        """Encodes requests and decodes replies. Getting it may fetch the model's metadata, once."""
        return self.bare_codec

    def keep_codec(self) -> None:
        """From now on, getting `codec` calls no server. It is for a caller that only reads."""

    def spread(self, connections: int = CONNECTIONS) -> ConnectionSpread:
        """From now on, `send` takes turns among so many connections, and among all addresses."""
        kind, target = type(self.transport), self.target
        self._spread = ConnectionSpread(
            self.address, connections, lambda address: kind(address, target.timeout, target.limits)
        )
        return self._spread

    def predict(
        self,
        rows: Rows | Dataset,
        encoding: str | None = None,
        *,
        tags: Tags | None = None,
        request_id: str | None = None,
    ) -> Prediction:
        """Send the rows in one request, or in one for each group of them that can be stacked."""
        data = _as_dataset(rows)
        groups = batching.split(data, 1) if self.streams else batching.groups(data)
        predictions = []
        for group in groups:
            part = data if len(groups) == 1 else data.take(group)
            try:
                request = self.prepare(part, encoding, tags=tags, request_id=request_id)
            except CannotEncode as error:
                error.positions = error.positions and group[error.positions].tolist()
                raise
            predictions.append(self.read(self._call(request, None, is_valid=True), len(part)))
        if len(groups) == 1:
            return predictions[0]
        answers = batching.in_row_order([each.outputs for each in predictions], groups)
        return replace(predictions[-1], outputs=answers, left_out={})

    def read(self, response: Response, row_count: int) -> Prediction:
        """The target's outputs. What else the reply holds is noted for the report."""
        prediction = self.codec.read_whole(response, row_count)
        if len(self.uncompared) < _MOST_UNCOMPARED:
            self.uncompared = self.uncompared | dict.fromkeys(prediction.left_out)
        return prediction

    def prepare(
        self,
        rows: Rows | Dataset,
        encoding: str | None = None,
        *,
        tags: Tags | None = None,
        request_id: str | None = None,
    ) -> Request:
        """Encode a prediction request. Give a Dataset for its `inputs` to count."""
        return self.codec.encode(_as_dataset(rows), encoding, tags, request_id)

    def max_batch(self, data: Dataset) -> int:
        """The most of these rows to put in one request: the model's limit, or ours in bytes."""
        if (limit := self.codec.row_limit(data)) <= 2:
            return limit
        return min(limit, self.codec.rows_in_budget(data, self.reply_bytes_per_row))

    def send(self, request: Request, timeout: float | None = None) -> Response:
        """The reply, whatever its status. A stream is read to its end, and is then the body."""
        return self._call(request, timeout, is_valid=False)

    @contextmanager
    def stream(self, *requests: Request, timeout: float | None = None) -> Iterator[EventStream]:
        """The events that answer a request from `prepare`, or several on one gRPC call.

        Leaving the block before the stream's end cancels it.
        """
        first, *others = requests
        if not first.streams or (others and not self.endpoint.is_grpc):
            why = f"{self.endpoint.name} cannot send these requests on one stream"
            raise CannotEncode.because(why, code="cannot-stream")
        if not self.disruptive:
            self.require_harmless(first, timeout)
        request = replace(first, later=tuple(other.body for other in others))
        with ExitStack() as stack:

            def begin() -> EventStream:
                return stack.enter_context(self._stream_client().open(request, timeout))

            yield self._persist(begin)

    def get(self, route: str) -> Request:
        """A GET below the endpoint's prefix."""
        return self.bare_codec.get(route)

    def fetch(self, request: Request, timeout: float | None = None) -> Any:
        """The JSON or protobuf message of a successful reply."""
        _, reply_class = request.message_classes or (None, None)
        return self.bare_codec.parse(self.send(request, timeout), reply_class)

    def ready(self, timeout: float | None = None, call: str = "") -> bool | None:
        """Whether the server says that it is ready. None where there is no way to ask.

        `call` is one of `readiness_calls`. The first is the default, and `ready_path` replaces it.
        """
        usual = self.readiness_calls[0]
        try:
            if self.endpoint.ready_path and call in ("", usual):
                return self.send(Request(self.endpoint.ready_path, method="GET"), timeout).ok
            response = None
            for request in self.bare_codec.readiness_requests(call or usual):
                self.require_harmless(request, timeout)  # Polling must never be what ends a server.
                if (response := self.send(request, timeout)).status != 404:
                    break
            return self.bare_codec.says_ready(response, call or usual) if response else None
        except Withheld as withheld:
            return False if withheld.refusal else None
        except CallError:
            return False

    def require_harmless(self, request: Request, timeout: float | None = None) -> None:
        """Raise Withheld if the call could harm this server. It may make harmless calls to see."""

    def close(self) -> None:
        self.transport.close()
        if self._spread:
            self._spread.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _call(self, request: Request, timeout: float | None, *, is_valid: bool) -> Response:
        if not self.disruptive:
            self.require_harmless(request, timeout)
        send = partial(self._send_once, request, timeout, self._tell)
        response = self._persist(send, is_valid=is_valid)
        if request.row_count and response.ok:
            per_row = len(response.body) // request.row_count
            self.reply_bytes_per_row = max(self.reply_bytes_per_row, per_row)
        return response

    def _send_once(
        self, request: Request, timeout: float | None, tell: Callable[[Exchange], None]
    ) -> Response:
        if request.streams:
            response = self._stream_client().send(request, timeout)
        else:
            with telling_failure(tell):
                response = (self._spread or self.transport).send(request, timeout)
            if exchange := response.exchange:
                tell(exchange)
        self._note_reply(request, response)
        return response

    def _side_call(self, request: Request, timeout: float | None = None) -> Response:
        """A harmless call that the client makes for itself. It is no evidence for the caller."""
        return self._persist(partial(self._send_once, request, timeout, lambda _: None))

    def _persist(self, call: Callable[[], T], *, is_valid: bool = False) -> T:
        if self.address.tokens and self.renews_tokens:
            call = partial(self.address.tokens.run, call)
        return self.retries.run(call, is_valid=is_valid) if self.retries else call()

    def _stream_client(self) -> StreamClient:
        transport = self._spread or self.transport
        return StreamClient(self.codec, transport, self._tell, self._note_event)

    def _tell(self, exchange: Exchange) -> None:
        if self.on_exchange:
            self.on_exchange(exchange)

    def _note_reply(self, request: Request, response: Response) -> None:
        """For a subclass that learns about the server from its replies."""

    def _note_event(self, event: Prediction) -> None:
        """As `_note_reply`, for each event of a stream."""


def _as_dataset(rows: Rows | Dataset) -> Dataset:
    return rows if isinstance(rows, Dataset) else Dataset("", rows)
