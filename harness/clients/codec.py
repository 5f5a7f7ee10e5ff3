"""How a protocol writes rows into a request, and reads answers from a reply. No I/O."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
import orjson

from harness import replies
from harness.clients import batching
from harness.clients.status import accepted
from harness.codecs import outputs, strict_json
from harness.codecs.events import as_one, with_text_joined
from harness.codecs.outputs import Prediction
from harness.data import Dataset
from harness.errors import CannotEncode, shown_by
from harness.exchange import Request, Response
from harness.payloads import Tags
from harness.reasons import NO_REASON, Reason
from harness.rows import Answers, Rows, cells, row_bytes
from harness.target import Endpoint, Target

_ROWS_PER_TRIAL = 4096


@dataclass(frozen=True)
class Encodable:
    """The part of a dataset that an encoding can represent."""

    data: Dataset
    encoding: str
    skipped: int
    reason: Reason
    """Why the first skipped row was skipped."""


@dataclass(frozen=True)
class Codec(ABC):
    """A protocol needs only `_encode` and `_decode`. Their bodies may be any bytes."""

    target: Target
    endpoint: Endpoint
    url_path: str
    prefix: str
    """What precedes every route: the url's path, and any gateway's route."""
    query: str
    has_free_replies: ClassVar[bool] = False
    """Whether the server's author chooses a reply's fields, so that not all need be answers."""

    @abstractmethod
    def _encode(self, data: Dataset, encoding: str, tags: Tags, request_id: str | None) -> Request:
        """The request for rows that can share one. Raises CannotEncode rather than change them."""

    @abstractmethod
    def _decode(self, response: Response, row_count: int) -> Prediction:
        """The outputs in a successful reply."""

    def encode(
        self,
        data: Dataset,
        encoding: str | None = None,
        tags: Tags | None = None,
        request_id: str | None = None,
    ) -> Request:
        data = batching.stacked(data)
        if self.target.missing.skip and (incomplete := data.rows.incomplete()).any():
            why = Reason("missing-value", "[missing] says to skip rows with a missing value")
            raise CannotEncode(why, np.flatnonzero(incomplete).tolist())
        if len(data) > 1 and (self.streams or not self.target.batch_axis):
            which = "a streamed" if self.target.batch_axis else "with batch_axis = false, a"
            raise CannotEncode.because(f"{which} request holds one row", code="one-row-only")
        tags = {**self.parameters(data), **(tags or {})}
        request = self._encode(data, encoding or self.endpoint.encodings[0], tags, request_id)
        return replace(request, row_count=len(data))

    def parameters(self, data: Dataset) -> Tags:
        """What a request for these rows carries beside any tags, in the same place."""
        return {}

    def decode(self, response: Response, row_count: int) -> Prediction:
        """Every output, named and shaped as the server sent it."""
        with shown_by(exchange := response.exchange):
            prediction = self._decode(accepted(response), row_count)
        prediction.exchange = exchange
        return prediction

    def read(self, response: Response, row_count: int) -> Prediction:
        """The target's outputs, one entry per row."""
        prediction = self.decode(response, row_count)
        prediction.outputs = self.select(prediction, self.target.outputs, row_count)
        return prediction

    def read_whole(self, response: Response, row_count: int) -> Prediction:
        """As `read`, and it fills in `left_out`. Load has no time for that."""
        decoded = self.decode(response, row_count)
        judged = self.select(decoded, self.target.outputs, row_count)
        left_out = self._left_out(decoded, row_count)
        return replace(decoded, outputs=judged, left_out=left_out, document=None)

    def _left_out(self, decoded: Prediction, row_count: int) -> dict[str, Any]:
        wanted = self.target.outputs.values()
        if not wanted or len(decoded.outputs) == 1:
            return {}
        rest = {name: array for name, array in decoded.outputs.items() if name not in wanted}
        return {name: cells(np.atleast_1d(array)) for name, array in rest.items()}

    def select(self, prediction: Prediction, wanted: Mapping[str, str], row_count: int) -> Answers:
        """The wanted outputs of a decoded reply, one entry per row."""
        with shown_by(prediction.exchange):
            return outputs.select(
                prediction,
                wanted,
                row_count,
                unbatched=self.takes_one_row,
                batch_axis=self._replies_with_rows,
            )

    @property
    def _replies_with_rows(self) -> bool:
        return self.target.batch_axis

    def encodable(self, data: Dataset, encoding: str | None = None) -> Encodable:
        """The rows that `encoding` can carry; without one, for the first that carries any."""
        reason = NO_REASON
        size = 1 if self._fits_one_row else min(_ROWS_PER_TRIAL, self.rows_in_budget(data))
        for candidate in [encoding] if encoding else self.endpoint.encodings:
            kept = []
            for fit in batching.split(data, size):
                while len(fit):
                    try:
                        self.encode(data.take(fit), candidate)
                        break
                    except CannotEncode as error:
                        reason = reason or error.reason
                        unfit = slice(None) if error.positions is None else error.positions
                        fit = np.delete(fit, unfit)
                kept += fit.tolist()
            if kept:
                skipped = len(data) - len(kept)
                return Encodable(
                    data.take(sorted(kept)), candidate, skipped, reason if skipped else NO_REASON
                )
        raise CannotEncode(reason.within(f"{self.endpoint.name} can carry no row of {data.name}"))

    @property
    def takes_one_row(self) -> bool:
        """Whether no request holds a second row. The target alone says so."""
        return self.target.max_batch == 1 or self._fits_one_row

    @property
    def _fits_one_row(self) -> bool:
        lone = set(self.endpoint.encodings) & set(self.endpoint.traits.one_row_encodings)
        return bool(lone) or not self.target.batch_axis or self.streams

    def row_limit(self, data: Dataset) -> int:
        """The most rows that the model takes in one request."""
        return 1 if self.takes_one_row else self.target.max_batch

    def rows_in_budget(self, data: Dataset, reply_bytes_per_row: int = 0) -> int:
        """How many fit in `batch_mb`. At least two, so that the batch checks have a batch."""
        inputs, answers = (
            int(row_bytes(columns).max(initial=1)) if columns else 0
            for columns in (data.rows.columns, data.expected)
        )
        per_row = inputs + max(answers, reply_bytes_per_row)
        return max(2, int(self.target.limits.batch_mb * 2**20) // per_row)

    def sends_names(self, data: Dataset, encoding: str) -> bool:
        """Whether each of several columns travels with its name."""
        return len(data.rows.names) > 1

    def readiness_requests(self, call: str) -> list[Request]:
        """How to ask whether the server is ready. Each is sent if the one before gets a 404."""
        return []

    def says_ready(self, response: Response, call: str) -> bool | None:
        return response.ok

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
        return (bad := self.encode(Dataset("", rows))), bad

    def feedback(
        self,
        reward: float,
        routing: Mapping[str, int],
        request_id: str | None = None,
        *,
        asked: Request | None = None,
    ) -> Request:
        """A reward for the reply that had this routing and id, to the request `asked`."""
        raise CannotEncode.because(
            f"{self.endpoint.protocol} has no call for feedback", code="no-feedback"
        )

    @property
    def streams(self) -> bool:
        """Whether predictions go through a stream. `Target.streamed` gives such a target."""
        return self.target.streams and self.endpoint.traits.can_stream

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

    def stream_pieces(self, head: Response, pieces: Iterator[bytes]) -> Iterator[bytes]:
        """The pieces, unless `head` shows that they are not a stream."""
        return pieces

    def events(self, pieces: Iterable[bytes]) -> Iterator[Prediction]:
        """Decode the chunks of a stream's body, or its gRPC messages."""
        raise NotImplementedError

    def stream_body(self, pieces: Sequence[bytes]) -> bytes:
        """The pieces as one body that `_decode` can read."""
        return b"".join(pieces)

    def get(self, route: str) -> Request:
        """A GET below the endpoint's prefix."""
        return Request(self.prefix + route + self.query, method="GET")

    def post(self, route: str, document: Any) -> Request:
        """A JSON POST below the endpoint's prefix."""
        path = self.prefix + route + self.query
        return Request(path, orjson.dumps(document), {"content-type": "application/json"})

    def call(self, method: str, message: Any, reply_class: Any) -> Request:
        """A gRPC call of `package.Service/Method`."""
        body, classes = message.SerializeToString(), (type(message), reply_class)
        return Request(f"{self.prefix}/{method}", body, message_classes=classes)

    def free_reply(self, response: Response) -> Any:
        """For a codec that `has_free_replies`: the whole reply as JSON, whatever its status."""
        raise NotImplementedError

    def parse(self, response: Response, message_class: Any = None) -> Any:
        """The JSON of a successful reply, or its protobuf message of this class."""
        with shown_by(response.exchange):
            body = accepted(response).body
            if message_class:
                return replies.parse_proto(message_class, body)
            return strict_json.parse(body, self.target.limits)
