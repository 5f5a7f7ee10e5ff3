"""Seldon Core's v1 protocol, over REST and gRPC."""

from collections.abc import Sequence

from harness import payloads, replies, strict_json
from harness.clients.base import Client
from harness.clients.exchange import Request, Response
from harness.payloads import Tags
from harness.protos import seldon
from harness.replies import Prediction
from harness.rows import Rows
from harness.sections.data import Input


class SeldonRestClient(Client):
    def _encode(
        self,
        rows: Rows,
        inputs: Sequence[Input],
        encoding: str,
        tags: Tags | None,
        request_id: str | None,
    ) -> Request:
        message = payloads.seldon_json(rows, encoding, tags=tags)
        if request_id:
            message.setdefault("meta", {})["puid"] = request_id
        is_external = self.endpoint.service == "Seldon"
        return self.post("/api/v1.0/predictions" if is_external else "/predict", message)

    def _decode(self, response: Response, row_count: int) -> Prediction:
        return replies.seldon_json(strict_json.parse(response.body, self.target.limits))

    def _ready(self, timeout: float | None) -> bool:
        # Not /health/status, which runs the model's metrics hook and so would skew its counts.
        return self.send(self.get("/health/ping"), timeout).ok


class SeldonGrpcClient(Client):
    def _encode(
        self,
        rows: Rows,
        inputs: Sequence[Input],
        encoding: str,
        tags: Tags | None,
        request_id: str | None,
    ) -> Request:
        message = payloads.seldon_proto(rows, encoding, tags=tags)
        if request_id:
            message.meta.puid = request_id
        method = f"seldon.protos.{self.endpoint.service}/Predict"
        return self.call(method, message, seldon.SeldonMessage)

    def _decode(self, response: Response, row_count: int) -> Prediction:
        return replies.seldon_proto(replies.parse_proto(seldon.SeldonMessage, response.body))

    def _ready(self, timeout: float | None) -> bool:
        # There is no health call, and metadata is the cheapest that reaches the model.
        is_external = self.endpoint.service == "Seldon"
        method = "Seldon/ModelMetadata" if is_external else "Model/Metadata"
        asked = seldon.SeldonModelMetadataRequest()
        request = self.call(f"seldon.protos.{method}", asked, seldon.SeldonModelMetadata)
        return self.send(request, timeout).ok
