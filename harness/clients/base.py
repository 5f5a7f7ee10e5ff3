"""The one interface in front of every protocol."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import orjson

from harness import replies
from harness._util.text import sanitize
from harness.clients.discovery import Description, Inquiry, Route
from harness.clients.transport.auth import address_of
from harness.clients.transport.exchange import Request, Response
from harness.clients.transport.grpc import GrpcTransport
from harness.clients.transport.http import RestTransport
from harness.clients.transport.secrets import hide_query
from harness.codecs import outputs, strict_json
from harness.codecs.outputs import Prediction
from harness.data import Dataset
from harness.errors import CallError, CannotEncode, Refused, Withheld
from harness.payloads import Tags
from harness.rows import Rows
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
    """If not, `harness init` tries every encoding, and writes down the one that worked."""
    disruptive = False
    """Set it to let `send` make calls that are known to harm some servers."""

    def __init__(self, target: Target, endpoint: Endpoint, *, anonymous: bool = False) -> None:
        self.target, self.endpoint = target, endpoint
        self.address = address_of(endpoint, target.timeout, anonymous=anonymous)
        hide_query((endpoint.ready_path or "").partition("?")[2])
        self.access = self.address  # The released name.
        kind = GrpcTransport if endpoint.is_grpc else RestTransport
        self.transport: GrpcTransport | RestTransport = kind(
            self.address, target.timeout, target.limits
        )

    def predict(
        self,
        rows: Rows | Dataset,
        encoding: str | None = None,
        *,
        tags: Tags | None = None,
        request_id: str | None = None,
    ) -> Prediction:
        """Send the rows in one request."""
        request = self.prepare(rows, encoding, tags=tags, request_id=request_id)
        return self.read(self.send(request), len(rows))

    def prepare(
        self,
        rows: Rows | Dataset,
        encoding: str | None = None,
        *,
        tags: Tags | None = None,
        request_id: str | None = None,
    ) -> Request:
        """Encode a prediction request. Give a Dataset for its `inputs` to count."""
        inputs: Sequence[Input] = ()
        if isinstance(rows, Dataset):
            inputs, rows = rows.inputs, rows.rows
        if self.target.missing.skip and (incomplete := rows.incomplete()).any():
            why = "[missing] says to skip rows with a missing value"
            raise CannotEncode(why, np.flatnonzero(incomplete).tolist())
        return self._encode(rows, inputs, encoding or self.endpoint.encodings[0], tags, request_id)

    def send(self, request: Request, timeout: float | None = None) -> Response:
        """The reply, whatever its status."""
        if not self.disruptive:
            self.require_harmless(request, timeout)
        return self.transport.send(request, timeout)

    def require_harmless(self, request: Request, timeout: float | None = None) -> None:
        """Raise Withheld if the call could harm this server. It may make harmless calls to see."""
        return

    def read(self, response: Response, row_count: int) -> Prediction:
        """The target's outputs, one entry per row. No I/O."""
        prediction = self.decode(response, row_count)
        prediction.outputs = outputs.select(
            prediction, self.target.outputs, row_count, unbatched=self.target.max_batch == 1
        )
        return prediction

    def decode(self, response: Response, row_count: int) -> Prediction:
        """Every output, named and shaped as the server sent it."""
        return self._decode(self.accepted(response), row_count)

    def encodable(self, data: Dataset, encoding: str | None = None) -> Encodable:
        """The rows that `encoding` can carry; without one, for the first that carries any."""
        reason = ""
        for candidate in [encoding] if encoding else self.endpoint.encodings:
            kept = []
            for start in range(0, len(data), _ROWS_PER_TRIAL):
                fit = np.arange(start, min(start + _ROWS_PER_TRIAL, len(data)))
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
                return Encodable(data.take(kept), candidate, skipped, reason if skipped else "")
        raise CannotEncode(f"{self.endpoint.name} can carry no row of {data.name}: {reason}")

    carriable = encodable
    """The released name."""

    def max_batch(self, data: Dataset) -> int:
        """The most of these rows that one request may hold."""
        return self.target.max_batch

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
        columns = dict(data.rows.columns)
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

    def close(self) -> None:
        self.transport.close()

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
        body = self.accepted(self.send(request, timeout)).body
        if request.message_classes:
            return replies.parse_proto(request.message_classes[1], body)
        return strict_json.parse(body, self.target.limits)

    @staticmethod
    def accepted(response: Response) -> Response:
        """The response, or Refused if its status is not a success."""
        if response.ok:
            return response
        elsewhere = response.headers.get("location")
        detail = f"redirects to {elsewhere}" if elsewhere else response.body
        raise Refused(response.status, sanitize(detail, 300), response.retry_after_s)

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
