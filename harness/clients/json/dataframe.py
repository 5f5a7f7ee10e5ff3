"""DataFrame JSON: a frame posted to one route, as the target declares it."""

import json
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from harness.clients.json.codec import JsonCodec, Labels
from harness.clients.status import accepted
from harness.codecs import json_lines, strict_json
from harness.codecs.outputs import Prediction
from harness.data import Dataset
from harness.errors import MalformedReply, shown_by
from harness.exchange import Request, Response
from harness.payloads import Tags
from harness.rows import Rows


class DataFrameCodec(JsonCodec):
    answers_bare = reads_quoted = False

    def read_labelled(self, response: Response, labels: Labels) -> Prediction:
        """As `read`. The reply may keep the rows' labels, or number the rows from 0."""
        document = self.document(accepted(response))
        with shown_by(response.exchange):
            prediction = self._selected(document, labels, self.endpoint.reply_path)
        prediction.exchange = response.exchange
        return prediction

    def read_lines(self, lines: Sequence[Any], labels: Labels) -> Prediction:
        """The lines of a stream as one reply."""
        answers = json_lines.join(lines, list(map(str, labels)), self.endpoint.reply_path)
        return self._selected({self._column_name: answers}, labels, self._column_name)

    def _spell_bytes(self, rows: Rows) -> Rows:
        return rows  # The contract has no form for bytes, so such rows are not sent.

    def _encode(self, data: Dataset, encoding: str, tags: Tags, request_id: str | None) -> Request:
        request = self.frame(data.rows, encoding, omits=data.omits)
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
