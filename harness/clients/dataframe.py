"""DataFrame JSON: a frame posted to one route, as the target declares it."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from harness.clients.discovery import Match, Route
from harness.clients.json import JsonClient, Labels
from harness.clients.status import accepted
from harness.clients.transport.exchange import Request, Response
from harness.clients.transport.http import RestTransport
from harness.codecs import json_lines, strict_json
from harness.codecs.outputs import Prediction
from harness.errors import MalformedReply, TargetError
from harness.payloads import Tags
from harness.rows import Rows
from harness.target.data import Input

__all__ = ["DataFrameClient", "Labels"]


class DataFrameClient(JsonClient):
    answers_bare = False

    @classmethod
    def routes(cls, path: str) -> list[Route]:
        return [Route(path, Match.WHOLE_PATH)]

    def read_labelled(self, response: Response, labels: Labels) -> Prediction:
        """As `read`. The reply may keep the rows' labels, or number the rows from 0."""
        document = self.document(accepted(response))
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
                accepted(replace(head, body=b"".join(chunks)))
            yield from json_lines.parse(chunks, self.target.limits)

    def read_lines(self, lines: Sequence[Any], labels: Labels) -> Prediction:
        """The lines of a stream as one reply."""
        answers = json_lines.join(lines, list(map(str, labels)), self.endpoint.reply_path)
        return self._selected({self._column_name: answers}, labels, self._column_name)

    def _spell_bytes(self, rows: Rows) -> Rows:
        return rows  # The contract has no form for bytes, so such rows are not sent.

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
        document = self.document(response)
        prediction = self._answers(document, range(row_count), self.endpoint.reply_path)
        if tags := response.headers.get("x-tags"):
            document = strict_json.parse(tags.encode("latin-1", "replace"), self.target.limits)
            prediction.tags = strict_json.expect(document, dict, "the x-tags header")
        prediction.id = response.headers.get("x-request-id")
        return prediction

    def _selected(self, document: Any, labels: Labels, path: str | None) -> Prediction:
        try:
            prediction = self._answers(document, labels, path)
        except MalformedReply:
            prediction = self._answers(document, range(len(labels)), path)
        prediction.outputs = self.select(prediction, self.target.outputs, len(labels))
        return prediction
