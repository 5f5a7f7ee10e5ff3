"""DataFrame JSON: a frame posted to one route, as the target declares it."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import orjson

from harness import payloads, replies
from harness.clients.base import Client
from harness.clients.discovery import Match, Route
from harness.clients.transport.exchange import Request, Response
from harness.clients.transport.http import RestTransport
from harness.codecs import json_lines, outputs, strict_json
from harness.codecs.outputs import UNNAMED, Prediction
from harness.errors import MalformedReply, TargetError
from harness.payloads import Tags
from harness.rows import Answers, Rows
from harness.target.data import Input

Labels = Sequence[str | int]


class DataFrameClient(Client):
    has_usual_encoding = False

    @classmethod
    def routes(cls, path: str) -> list[Route]:
        return [Route(path, Match.WHOLE_PATH)]

    @property
    def path(self) -> str:
        """The endpoint's own route."""
        return self.address.path or "/"

    def frame(
        self, rows: Rows, orient: str, *, labels: Labels | None = None, path: str | None = None
    ) -> Request:
        """A request to the endpoint's route, or to another on its host."""
        body = orjson.dumps(payloads.dataframe_json(rows, orient, labels=labels))
        route = (path or self.path) + self.address.query
        return Request(route, body, {"content-type": "application/json"})

    def read_labelled(self, response: Response, labels: Labels) -> Prediction:
        """As `read`. The reply may keep the rows' labels, or number the rows from 0."""
        document = strict_json.parse(self.accepted(response).body, self.target.limits)
        return self._selected(document, labels, self.endpoint.reply_path)

    def predict_stream(self, rows: Rows, orient: str | None = None) -> Prediction:
        """Send the rows to the streaming route. A stream that ends early is an error."""
        if (path := self.target.dataframe.stream_path) is None:
            raise TargetError("streaming needs `stream_path` in [dataframe]")
        request = self.frame(rows, orient or self.endpoint.encodings[0], path=path)
        return self.read_lines(list(self.lines(request)), range(len(rows)))

    def lines(self, request: Request, timeout: float | None = None) -> Iterator[Any]:
        """Each line of a streamed reply, as it arrives."""
        assert isinstance(self.transport, RestTransport)
        with self.transport.stream(request, timeout) as (head, chunks):
            if not head.ok:
                self.accepted(replace(head, body=b"".join(chunks)))
            yield from json_lines.parse(chunks, self.target.limits)

    def read_lines(self, lines: Sequence[Any], labels: Labels) -> Prediction:
        """The lines of a stream as one reply."""
        answers = json_lines.join(lines, list(map(str, labels)), self.endpoint.reply_path)
        return self._selected({self._column_name: answers}, labels, self._column_name)

    @property
    def _column_name(self) -> str:
        return (self.endpoint.reply_path or "").rpartition(".")[2] or "predictions"

    def _encode(
        self,
        rows: Rows,
        inputs: Sequence[Input],
        encoding: str,
        tags: Tags | None,
        request_id: str | None,
    ) -> Request:
        request = self.frame(rows, encoding)
        headers = dict(request.headers)
        if tags:
            headers["x-tags"] = json.dumps(dict(tags))  # escapes to ASCII, as a header needs
        if request_id:
            headers["x-request-id"] = request_id
        return replace(request, headers=headers)

    def _decode(self, response: Response, row_count: int) -> Prediction:
        limits = self.target.limits
        document = strict_json.parse(response.body, limits)
        prediction = self._answers(document, range(row_count), self.endpoint.reply_path)
        if tags := response.headers.get("x-tags"):
            document = strict_json.parse(tags.encode("latin-1", "replace"), limits)
            prediction.tags = strict_json.expect(document, dict, "the x-tags header")
        prediction.id = response.headers.get("x-request-id")
        return prediction

    def _answers(self, document: Any, labels: Labels, path: str | None) -> Prediction:
        prediction = replies.dataframe_json(document, list(map(str, labels)), path)
        # A lone column is named after its place in the reply, which `outputs` need not know.
        name, wanted = self._column_name, outputs.wire_names(self.target.outputs)
        if prediction.outputs.keys() == {name} and wanted and name not in wanted:
            prediction.outputs = {UNNAMED: prediction.outputs[name]}
        return prediction

    def _selected(self, document: Any, labels: Labels, path: str | None) -> Prediction:
        try:
            prediction = self._answers(document, labels, path)
        except MalformedReply:
            prediction = self._answers(document, range(len(labels)), path)
        prediction.outputs = self.select(prediction, self.target.outputs, len(labels))
        return prediction

    def select(self, prediction: Prediction, wanted: Mapping[str, str], row_count: int) -> Answers:
        # A frame has rows, whatever `batch_axis` says of the model behind it.
        return outputs.select(prediction, wanted, row_count, unbatched=self.takes_one_row)
