"""Seldon Core's v1 protocol, over REST and gRPC."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import orjson
from google.protobuf import json_format

from harness import payloads, replies
from harness.clients.base import Client
from harness.clients.discovery import Description, Feature, Inquiry, Match, Route, text_at
from harness.clients.seldon_executor import NO_SUCH_MODEL, GuardedClient, lacks_node
from harness.clients.transport.exchange import Request, Response
from harness.codecs import strict_json
from harness.codecs.outputs import Prediction
from harness.codecs.tensors import DATATYPES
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
_OWN_ROUTE = re.compile(r"/api/v(?:1\.0|0\.1)(?:/predictions|/metadata)?$")
_METADATA_KEYS = {"inputs", "graphinputs", "platform", "versions"}


class SeldonClient(Client):
    """What REST and gRPC share. Messages are given in protobuf's JSON form."""

    takes_feedback = True

    def describe(self, inquiry: Inquiry) -> Description | None:
        metadata = inquiry.ask(self, self.metadata_request())
        if not _METADATA_KEYS & metadata.keys():
            # The executor refuses a name that is not in its graph, which still shows the protocol.
            is_executor = isinstance(self, GuardedClient) and self.has_met_executor
            return Description() if is_executor else None
        return Description(text_at(metadata, "name"), features=_features(metadata))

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


class SeldonRestClient(SeldonClient):
    @classmethod
    def routes(cls, path: str) -> list[Route]:
        path = path.rstrip("/")
        own = _OWN_ROUTE.search(path)
        return [
            Route(path[: own.start()], Match.OWN_ROUTE) if own else Route(path),
            Route(path.removesuffix("/predict"), Match.LAST_RESORT, {"service": "Model"}),
        ]

    def _encode(
        self,
        rows: Rows,
        inputs: Sequence[Input],
        encoding: str,
        tags: Tags | None,
        request_id: str | None,
    ) -> Request:
        message = payloads.seldon_json(rows, encoding, tags=tags, batch_axis=self.target.batch_axis)
        if request_id:
            message.setdefault("meta", {})["puid"] = request_id
        return self.request("predict", message)

    def _decode(self, response: Response, row_count: int) -> Prediction:
        return replies.seldon_json(strict_json.parse(response.body, self.target.limits))

    def _ready(self, timeout: float | None, call: str) -> bool:
        # Not /health/status, which runs the model's metrics hook and so would skew its counts.
        response = self.send(self.get("/health/ping"), timeout)
        if response.status == 404:  # The executor has no ping, and this asks its whole graph.
            response = self.send(self.get("/api/v1.0/health/status"), timeout)
        return response.ok


class SeldonGrpcClient(SeldonClient, GuardedClient):
    def _executor_probes(self) -> list[Request]:
        asked = seldon.SeldonModelMetadataRequest(name=NO_SUCH_MODEL)
        # The executor serves only the first of these services.
        methods = ("seldon.protos.Seldon/ModelMetadata", "seldon.protos.Model/Metadata")
        return [self.call(method, asked, seldon.SeldonModelMetadata) for method in methods]

    @classmethod
    def routes(cls, path: str) -> list[Route]:
        path = path.rstrip("/")
        return [Route(path), Route(path, Match.LAST_RESORT, {"service": "Model"})]

    def _encode(
        self,
        rows: Rows,
        inputs: Sequence[Input],
        encoding: str,
        tags: Tags | None,
        request_id: str | None,
    ) -> Request:
        message = payloads.seldon_proto(
            rows, encoding, tags=tags, batch_axis=self.target.batch_axis
        )
        if request_id:
            message.meta.puid = request_id
        method = f"seldon.protos.{self.endpoint.service}/Predict"
        return self.call(method, message, seldon.SeldonMessage)

    def _decode(self, response: Response, row_count: int) -> Prediction:
        return replies.seldon_proto(replies.parse_proto(seldon.SeldonMessage, response.body))

    def _ready(self, timeout: float | None, call: str) -> bool | None:
        # There is no health call, and metadata is the cheapest that reaches the model.
        response = self.send(self.metadata_request(), timeout)
        # The executor answers only if `model` names a node of its graph.
        return None if response.status == "UNIMPLEMENTED" or lacks_node(response) else response.ok


def _features(metadata: dict[str, Any]) -> list[Feature]:
    """Empty unless the metadata, whose form is largely free, describes an array."""
    try:
        (spec,) = metadata.get("graphinputs") or metadata["inputs"]
        schema = spec.get("schema") or spec
        if spec.get("messagetype", "") not in ("", "ndarray", "tensor", "tftensor", "array"):
            return []
        if isinstance(names := schema.get("names"), list) and names:
            return [Feature(str(name)) for name in names]
        shape = tuple(int(size) for size in schema["shape"])
        datatype = spec["datatype"] if spec.get("datatype") in DATATYPES else "FP64"
    except (KeyError, ValueError, TypeError, AttributeError):
        return []
    has_batch = len(shape) > 1 and shape[0] in (-1, 1)
    return [Feature("input", datatype, shape[has_batch:])] if shape else []
