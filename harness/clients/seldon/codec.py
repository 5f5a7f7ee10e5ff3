"""Seldon Core's v1 messages, over REST and gRPC."""

from collections.abc import Mapping
from typing import Any

import orjson
from google.protobuf import json_format

from harness import payloads, replies
from harness.clients.codec import Codec
from harness.codecs import strict_json
from harness.codecs.outputs import Prediction
from harness.data import Dataset
from harness.exchange import Request, Response
from harness.payloads import Tags
from harness.protos import seldon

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


def lacks_node(response: Response) -> bool:
    """Whether this is the executor's refusal of a name that is not in its graph."""
    return response.status == "UNKNOWN" and response.body.startswith(b"Failed to find model")


class SeldonCodec(Codec):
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


class SeldonRestCodec(SeldonCodec):
    def _encode(self, data: Dataset, encoding: str, tags: Tags, request_id: str | None) -> Request:
        message = payloads.seldon_json(
            data.rows, encoding, tags=tags, batch_axis=self.target.batch_axis
        )
        if request_id:
            message.setdefault("meta", {})["puid"] = request_id
        return self.request("predict", message)

    def _decode(self, response: Response, row_count: int) -> Prediction:
        return replies.seldon_json(strict_json.parse(response.body, self.target.limits))

    def readiness_requests(self, call: str) -> list[Request]:
        # Not /health/status, which runs the model's metrics hook and so would skew its counts.
        # The executor has no ping, and the second call asks its whole graph.
        return [self.get("/health/ping"), self.get("/api/v1.0/health/status")]


class SeldonGrpcCodec(SeldonCodec):
    def _encode(self, data: Dataset, encoding: str, tags: Tags, request_id: str | None) -> Request:
        message = payloads.seldon_proto(
            data.rows, encoding, tags=tags, batch_axis=self.target.batch_axis
        )
        if request_id:
            message.meta.puid = request_id
        method = f"seldon.protos.{self.endpoint.service}/Predict"
        return self.call(method, message, seldon.SeldonMessage)

    def _decode(self, response: Response, row_count: int) -> Prediction:
        return replies.seldon_proto(replies.parse_proto(seldon.SeldonMessage, response.body))

    def readiness_requests(self, call: str) -> list[Request]:
        # There is no health call, and metadata is the cheapest that reaches the model.
        return [self.metadata_request()]

    def says_ready(self, response: Response, call: str) -> bool | None:
        # The executor answers only if `model` names a node of its graph.
        return None if response.status == "UNIMPLEMENTED" or lacks_node(response) else response.ok
