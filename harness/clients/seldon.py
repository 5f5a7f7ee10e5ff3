"""Seldon Core's v1 protocol, over REST and gRPC."""

from collections.abc import Mapping, Sequence
from typing import Any

import orjson
from google.protobuf import json_format

from harness import payloads, replies
from harness.clients.base import Client
from harness.clients.transport.exchange import Request, Response
from harness.codecs import strict_json
from harness.codecs.outputs import Prediction
from harness.payloads import Tags
from harness.protos import seldon
from harness.rows import Rows
from harness.target.data import Input

# A method is known by its route in the internal API. These are its gRPC service and name.
_INTERNAL = {
    "predict": "Model/Predict",
    "send-feedback": "Model/SendFeedback",
    "route": "Router/Route",
    "aggregate": "Combiner/Aggregate",
    "transform-input": "Transformer/TransformInput",
    "transform-output": "OutputTransformer/TransformOutput",
}
_EXTERNAL_ROUTES = {"predict": "/api/v1.0/predictions", "send-feedback": "/api/v1.0/feedback"}
_REQUEST_MESSAGES = {"send-feedback": "Feedback", "aggregate": "SeldonMessageList"}


class SeldonClient(Client):
    """What REST and gRPC share. Messages are given in protobuf's JSON form."""

    def request(self, method: str, document: Mapping[str, Any], service: str = "") -> Request:
        """A call of `predict`, `route` and so on, by the usual service unless another is named."""
        if not service and method in _EXTERNAL_ROUTES and self.endpoint.service == "Seldon":
            service = "Seldon"
        if not self.endpoint.is_grpc:
            route = _EXTERNAL_ROUTES[method] if service == "Seldon" else f"/{method}"
            return self.post(route, document)
        usual, _, name = _INTERNAL[method].partition("/")
        message_class = getattr(seldon, _REQUEST_MESSAGES.get(method, "SeldonMessage"))
        message = json_format.ParseDict(dict(document), message_class())
        return self.call(f"seldon.protos.{service or usual}/{name}", message, seldon.SeldonMessage)

    def feedback(
        self,
        reward: float,
        routing: Mapping[str, int],
        request_id: str | None = None,
        *,
        asked: Request | None = None,
    ) -> Request:
        """A reward for the reply that had this routing and puid, to the request `asked`."""
        meta = {"routing": dict(routing)} | ({"puid": request_id} if request_id else {})
        document = {"response": {"meta": meta}, "reward": reward}
        if not self.endpoint.is_grpc:
            about = {"request": orjson.Fragment(asked.body)} if asked else {}
            return self.request("send-feedback", document | about)
        message = json_format.ParseDict(document, seldon.Feedback())
        if asked:
            message.request.ParseFromString(asked.body)
        method = f"seldon.protos.{self.endpoint.service}/SendFeedback"
        return self.call(method, message, seldon.SeldonMessage)

    def metadata_request(self) -> Request:
        is_external = self.endpoint.service == "Seldon"
        if not self.endpoint.is_grpc:
            return self.get("/api/v1.0/metadata" if is_external else "/metadata")
        # Model/Metadata takes Empty, which on the wire is any message without fields.
        asked = seldon.SeldonModelMetadataRequest(name=self.target.model if is_external else "")
        method = "Seldon/ModelMetadata" if is_external else "Model/Metadata"
        return self.call(f"seldon.protos.{method}", asked, seldon.SeldonModelMetadata)


class SeldonRestClient(SeldonClient):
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
        return self.request("predict", message)

    def _decode(self, response: Response, row_count: int) -> Prediction:
        return replies.seldon_json(strict_json.parse(response.body, self.target.limits))

    def _ready(self, timeout: float | None, call: str) -> bool:
        # Not /health/status, which runs the model's metrics hook and so would skew its counts.
        return self.send(self.get("/health/ping"), timeout).ok


class SeldonGrpcClient(SeldonClient):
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

    def _ready(self, timeout: float | None, call: str) -> bool | None:
        # There is no health call, and metadata is the cheapest that reaches the model.
        response = self.send(self.metadata_request(), timeout)
        return None if response.status == "UNIMPLEMENTED" else response.ok
