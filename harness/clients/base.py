"""The one interface in front of every protocol."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from time import monotonic, sleep
from typing import Any, ClassVar, Self

import numpy as np
import orjson

from harness import replies
from harness.clients import batching, status
from harness.clients.discovery import Description, Draft, Inquiry, Route
from harness.clients.quota import Backoff
from harness.clients.status import accepted
from harness.clients.stream import EventStream, as_one, with_text_joined
from harness.clients.transport.auth import address_of
from harness.clients.transport.exchange import STILL_OPEN, Exchange, Request, Response, latest
from harness.clients.transport.grpc import GrpcTransport
from harness.clients.transport.http import RestTransport
from harness.clients.transport.secrets import hide_query
from harness.clients.transport.spread import CONNECTIONS, ConnectionSpread
from harness.codecs import outputs, strict_json
from harness.codecs.outputs import Prediction
from harness.data import Dataset
from harness.errors import CallError, CannotEncode, Refused, StreamFailed, Withheld
from harness.payloads import Tags
from harness.rows import Answers, Rows, row_bytes
from harness.target import Endpoint, Target
from harness.target.data import Input

_ROWS_PER_TRIAL = 4096


@dataclass(frozen=True)
class Encodable:
    """The part of a dataset that an encoding can represent."""

    data: Dataset
    encoding: str
    skipped: int
    reason: str
    """Why the first skipped row was skipped."""


class Client(ABC):
    """Talks to one endpoint. Safe to share between threads.

    A call raises Unreachable, TimedOut, Refused or MalformedReply, and is never retried.
    """

    readiness_calls: ClassVar[tuple[str, ...]] = ("",)
    """What `ready` can ask about. A protocol with one such call leaves it unnamed."""
    batchable_faults: ClassVar[tuple[str, ...]] = ("absent-column", "wrong-type")
    """The faults that `bad_pair` can put in a request."""
    takes_feedback: ClassVar[bool] = False
    binds_by_name: ClassVar[bool] = False
    """Whether the protocol itself matches inputs by name, so that their order cannot matter."""
    has_usual_encoding: ClassVar[bool] = True
    """If not, `harness init` always writes down the encoding that worked."""
    disruptive = False
    """Set it to let `send` make calls that are known to harm some servers."""
    waits_for_quota = False
    """Set it to make `send` wait out a rate limit. It gives that up once a wait was in vain."""

    on_exchange: Callable[[Exchange], None] | None = None
    """Set it to be told of each call that `send` or `stream` makes, whatever its outcome."""

    def __init__(self, target: Target, endpoint: Endpoint, *, anonymous: bool = False) -> None:
        self.target, self.endpoint = target, endpoint
        self.address = address_of(endpoint, target.timeout, anonymous=anonymous)
        hide_query((endpoint.ready_path or "").partition("?")[2])
        kind = GrpcTransport if endpoint.is_grpc else RestTransport
        self.transport: GrpcTransport | RestTransport = kind(
            self.address, target.timeout, target.limits
        )
        self._spread: ConnectionSpread | None = None
        self._waited_in_vain = False
        self.reply_bytes_per_row = 0
        """The most so far."""
        self.streams = target.streams and endpoint.traits.can_stream
        """Whether predictions go through a stream. `Target.streamed` gives such a target."""

    @property
    def codec(self) -> Self:
        """Encodes requests and decodes replies."""
        return self

    def _tell(self) -> Exchange | None:
        if (exchange := latest()) and self.on_exchange:
            self.on_exchange(exchange)
        return exchange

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
            predictions.append(self.read(self.send(request), len(part)))
        if len(groups) == 1:
            return predictions[0]
        answers = batching.in_row_order([each.outputs for each in predictions], groups)
        return replace(predictions[-1], outputs=answers)

    def prepare(
        self,
        rows: Rows | Dataset,
        encoding: str | None = None,
        *,
        tags: Tags | None = None,
        request_id: str | None = None,
    ) -> Request:
        """Encode a prediction request. Give a Dataset for its `inputs` to count."""
        data = batching.stacked(_as_dataset(rows))
        if self.target.missing.skip and (incomplete := data.rows.incomplete()).any():
            why = "[missing] says to skip rows with a missing value"
            raise CannotEncode(why, np.flatnonzero(incomplete).tolist())
        if len(data) > 1 and not self.target.batch_axis:
            raise CannotEncode("with batch_axis = false, a request holds one row")
        if len(data) > 1 and self.streams:
            raise CannotEncode("a streamed request holds one row")
        encoding, tags = (
            encoding or self.endpoint.encodings[0],
            {**self.parameters(data), **(tags or {})},
        )
        request = self._encode(data.rows, data.inputs, encoding, tags, request_id)
        return replace(request, row_count=len(data))

    def parameters(self, data: Dataset) -> Tags:
        """What a request for these rows carries beside any tags, in the same place."""
        return {}

    def send(self, request: Request, timeout: float | None = None) -> Response:
        """The reply, whatever its status. A stream is read to its end, and is then the body."""
        if not self.disruptive:
            self.require_harmless(request, timeout)
        try:
            return self._send(request, timeout)
        except CallError as error:
            error.exchange = latest()
            raise
        finally:
            self._tell()

    def _send(self, request: Request, timeout: float | None) -> Response:
        send = self._send_streamed if request.streams else (self._spread or self.transport).send
        response, backoff = send(request, timeout), Backoff()
        while (
            self.waits_for_quota
            and not self._waited_in_vain
            and status.has_status(response, status.RATE_LIMITED)
        ):
            if (pause_s := backoff.next_pause(response.retry_after_s)) is None:
                self._waited_in_vain = True
            else:
                sleep(pause_s)
                response = send(request, timeout)
        if request.row_count and response.ok:
            per_row = len(response.body) // request.row_count
            self.reply_bytes_per_row = max(self.reply_bytes_per_row, per_row)
        return response

    @contextmanager
    def stream(self, *requests: Request, timeout: float | None = None) -> Iterator[EventStream]:
        """The events that answer a request from `prepare`, or several on one gRPC call.

        Leaving the block before the stream's end cancels it.
        """
        first, *others = requests
        if not first.streams or (others and not self.endpoint.is_grpc):
            raise CannotEncode(f"{self.endpoint.name} cannot send these requests on one stream")
        if not self.disruptive:
            self.require_harmless(first, timeout)
        request = replace(first, later=tuple(other.body for other in others))
        began = monotonic()
        with (self._spread or self.transport).stream(request, timeout) as (head, pieces):
            exchange = self._tell()
            assert exchange
            if not (head.ok or head.status == STILL_OPEN):
                exchange.response = replace(head, body=head.body + b"".join(pieces))
                accepted(exchange.response)
            pieces = self._until_status(self._stream_pieces(head, pieces), exchange)
            stream = EventStream(pieces, self._events, self.target.limits, began, exchange)
            try:
                yield stream
            finally:
                assert exchange.response
                if exchange.response.ok or exchange.response.status == STILL_OPEN:
                    body = self._stream_body(stream.pieces)
                    exchange.response = replace(exchange.response, body=body)

    def _until_status(self, pieces: Iterator[bytes], exchange: Exchange) -> Iterator[bytes]:
        """gRPC's status follows the last message."""
        yield from pieces
        assert exchange.response
        accepted(exchange.response)

    def _send_streamed(self, request: Request, timeout: float | None) -> Response:
        try:
            with self.stream(request, timeout=timeout) as stream:
                for _ in stream:
                    pass
        except StreamFailed:
            raise
        except Refused:
            pass  # The reply has that status.
        exchange = latest()
        assert exchange and exchange.response
        return exchange.response

    def read_events(self, events: Iterable[Prediction]) -> Prediction:
        """As `read`, for the events of one row."""
        prediction = self._as_one(events)
        prediction.outputs = self.select(prediction, self.target.outputs, 1)
        return prediction

    def _as_one(self, events: Iterable[Prediction]) -> Prediction:
        whole = as_one(events)
        whole.outputs = self._with_absent(whole.outputs)
        if self.target.stream and self.target.stream.join_text:
            whole.outputs = {name: with_text_joined(flat) for name, flat in whole.outputs.items()}
        if self.target.batch_axis:
            whole.outputs = {name: flat[np.newaxis] for name, flat in whole.outputs.items()}
        return whole

    def _with_absent(self, streamed: Answers) -> Answers:
        """These outputs, and an empty one for each that the model has and no event held."""
        return streamed

    def _stream_pieces(self, head: Response, pieces: Iterator[bytes]) -> Iterator[bytes]:
        """The pieces, unless `head` shows that they are not a stream."""
        return pieces

    def _events(self, pieces: Iterable[bytes]) -> Iterator[Prediction]:
        """Decode the chunks of a stream's body, or its gRPC messages."""
        raise NotImplementedError

    def _stream_body(self, pieces: Sequence[bytes]) -> bytes:
        """The pieces as one body that `_decode` can read."""
        return b"".join(pieces)

    def require_harmless(self, request: Request, timeout: float | None = None) -> None:
        """Raise Withheld if the call could harm this server. It may make harmless calls to see."""
        return

    def read(self, response: Response, row_count: int) -> Prediction:
        """The target's outputs, one entry per row. No I/O."""
        try:
            prediction = self.decode(response, row_count)
            prediction.outputs = self.select(prediction, self.target.outputs, row_count)
        except CallError as error:
            error.exchange = response.exchange
            raise
        prediction.exchange = response.exchange
        return prediction

    def select(self, prediction: Prediction, wanted: Mapping[str, str], row_count: int) -> Answers:
        """The wanted outputs of a decoded reply, one entry per row."""
        return outputs.select(
            prediction,
            wanted,
            row_count,
            unbatched=self.takes_one_row,
            batch_axis=self.target.batch_axis,
        )

    def decode(self, response: Response, row_count: int) -> Prediction:
        """Every output, named and shaped as the server sent it."""
        return self._decode(accepted(response), row_count)

    def encodable(self, data: Dataset, encoding: str | None = None) -> Encodable:
        """The rows that `encoding` can carry; without one, for the first that carries any."""
        reason = ""
        size = 1 if self._fits_one_row else min(_ROWS_PER_TRIAL, self._rows_in_budget(data))
        for candidate in [encoding] if encoding else self.endpoint.encodings:
            kept = []
            for fit in batching.split(data, size):
                while len(fit):
                    try:
                        self.prepare(data.take(fit), candidate)
                        break
                    except CannotEncode as error:
                        reason = reason or str(error)
                        unfit = slice(None) if error.positions is None else error.positions
                        fit = np.delete(fit, unfit)
                kept += fit.tolist()
            if kept:
                skipped = len(data) - len(kept)
                return Encodable(
                    data.take(sorted(kept)), candidate, skipped, reason if skipped else ""
                )
        raise CannotEncode(f"{self.endpoint.name} can carry no row of {data.name}: {reason}")

    @property
    def takes_one_row(self) -> bool:
        """Whether no request holds a second row. The target alone says so, without I/O."""
        return self.target.max_batch == 1 or self._fits_one_row

    @property
    def _fits_one_row(self) -> bool:
        lone = set(self.endpoint.encodings) & set(self.endpoint.traits.one_row_encodings)
        return bool(lone) or not self.target.batch_axis or self.streams

    def row_limit(self, data: Dataset) -> int:
        """The most rows that the model takes in one request."""
        return 1 if self.takes_one_row else self.target.max_batch

    def max_batch(self, data: Dataset) -> int:
        """The most of these rows to put in one request: the model's limit, or ours in bytes."""
        limit = self.row_limit(data)
        return limit if limit <= 2 else min(limit, self._rows_in_budget(data))

    def _rows_in_budget(self, data: Dataset) -> int:
        """At least two, so that the batch checks still have a batch to test."""
        inputs, answers = (
            int(row_bytes(columns).max(initial=1)) if columns else 0
            for columns in (data.rows.columns, data.expected)
        )
        per_row = inputs + max(answers, self.reply_bytes_per_row)
        return max(2, int(self.target.limits.batch_mb * 2**20) // per_row)

    def sends_names(self, data: Dataset, encoding: str) -> bool:
        """Whether each of several columns travels with its name."""
        return len(data.rows.names) > 1

    def ready(self, timeout: float | None = None, call: str = "") -> bool | None:
        """Whether the server says that it is ready. None where there is no way to ask.

        `call` is one of `readiness_calls`. The first is the default, and `ready_path` replaces it.
        """
        usual = self.readiness_calls[0]
        try:
            if self.endpoint.ready_path and call in ("", usual):
                return self.send(Request(self.endpoint.ready_path, method="GET"), timeout).ok
            return self._ready(timeout, call or usual)
        except Withheld as withheld:
            return False if withheld.refusal else None
        except CallError:
            return False

    def bad_pair(self, data: Dataset, sound: Request, fault: str) -> tuple[Request, Request] | None:
        """Two bad requests that look sound enough for a server to batch them with good ones.

        `sound` is a valid request for `data`. None if these rows cannot carry the fault.
        """
        columns = dict(batching.stacked(data).rows.columns)
        numeric = next((name for name, column in columns.items() if column.dtype != object), None)
        if fault == "wrong-type" and numeric:
            rows = Rows(columns | {numeric: ["no number"] * len(data)})
        elif fault == "absent-column" and len(columns) > 1:
            rows = data.rows.select(list(columns)[1:])
        else:
            return None
        return (bad := self.prepare(rows)), bad

    def feedback(
        self,
        reward: float,
        routing: Mapping[str, int],
        request_id: str | None = None,
        *,
        asked: Request | None = None,
    ) -> Request:
        """A reward for the reply that had this routing and id, to the request `asked`."""
        raise CannotEncode(f"{self.endpoint.protocol} has no call for feedback")

    @classmethod
    def routes(cls, path: str) -> list[Route]:
        """Where the protocol may be served, given the path of the address that a user typed."""
        return [Route(path.rstrip("/"))]

    def describe(self, inquiry: Inquiry) -> Description | None:
        """What the metadata says, if read-only calls show that the server speaks this protocol."""
        return None

    def guesses(self, about: Description, data: Dataset) -> Iterator[Draft]:
        """Keys with which the server may take these rows, in the order for `init` to try them."""
        if self.has_usual_encoding:
            yield Draft()
        for encoding in self.endpoint.traits.encodings:
            yield Draft(endpoint={"encodings": [encoding]})

    def guesses_after(self, refusal: Response, data: Dataset) -> Iterator[Draft]:
        """Keys that a refusal of these rows points to."""
        return iter(())

    def other_routes(self) -> list[str]:
        """The routes that the server says take a POST, to name if the given one does not."""
        return []

    def outputs_on_request(self, answered: Sequence[str]) -> list[str]:
        """Outputs that a reply may hold only if the request names them."""
        return []

    @classmethod
    def init_advice(cls, refusal: str) -> str:
        """What to give `init`, if this refusal asks for something that cannot be guessed."""
        return ""

    def close(self) -> None:
        self.transport.close()
        if self._spread:
            self._spread.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def get(self, route: str) -> Request:
        """A GET below the endpoint's prefix."""
        return Request(self.address.prefix + route + self.address.query, method="GET")

    def post(self, route: str, document: Any) -> Request:
        """A JSON POST below the endpoint's prefix."""
        path = self.address.prefix + route + self.address.query
        return Request(path, orjson.dumps(document), {"content-type": "application/json"})

    def call(self, method: str, message: Any, reply_class: Any) -> Request:
        """A gRPC call of `package.Service/Method`."""
        body, classes = message.SerializeToString(), (type(message), reply_class)
        return Request(f"{self.address.prefix}/{method}", body, message_classes=classes)

    def fetch(self, request: Request, timeout: float | None = None) -> Any:
        """The JSON or protobuf message of a successful reply."""
        body = accepted(self.send(request, timeout)).body
        if request.message_classes:
            return replies.parse_proto(request.message_classes[1], body)
        return strict_json.parse(body, self.target.limits)

    @abstractmethod
    def _encode(
        self,
        rows: Rows,
        inputs: Sequence[Input],
        encoding: str,
        tags: Tags | None,
        request_id: str | None,
    ) -> Request: ...

    @abstractmethod
    def _decode(self, response: Response, row_count: int) -> Prediction: ...

    def _ready(self, timeout: float | None, call: str) -> bool | None:
        return None


def _as_dataset(rows: Rows | Dataset) -> Dataset:
    return rows if isinstance(rows, Dataset) else Dataset("", rows)
