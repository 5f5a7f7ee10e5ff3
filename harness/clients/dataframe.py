"""DataFrame JSON: a frame posted to one route, as the target declares it."""

import json
from collections.abc import Sequence

import orjson

from harness import payloads, replies, strict_json
from harness.clients.base import Client
from harness.clients.exchange import Request, Response
from harness.payloads import Tags
from harness.replies import Prediction
from harness.rows import Rows
from harness.sections.data import Input


class DataFrameClient(Client):
    def _encode(
        self,
        rows: Rows,
        inputs: Sequence[Input],
        encoding: str,
        tags: Tags | None,
        request_id: str | None,
    ) -> Request:
        headers = {"content-type": "application/json"}
        if tags:
            headers["x-tags"] = json.dumps(dict(tags))  # escapes to ASCII, as a header needs
        if request_id:
            headers["x-request-id"] = request_id
        body = orjson.dumps(payloads.dataframe_json(rows, encoding))
        return Request((self.access.path or "/") + self.access.query, body, headers)

    def _decode(self, response: Response, row_count: int) -> Prediction:
        limits = self.target.limits
        prediction = replies.dataframe_json(
            strict_json.parse(response.body, limits),
            [str(label) for label in range(row_count)],
            self.endpoint.reply_path,
        )
        if tags := response.headers.get("x-tags"):
            document = strict_json.parse(tags.encode("latin-1", "replace"), limits)
            prediction.tags = strict_json.expect(document, dict, "the x-tags header")
        prediction.id = response.headers.get("x-request-id")
        return prediction

    def _ready(self, timeout: float | None) -> None:
        return None
