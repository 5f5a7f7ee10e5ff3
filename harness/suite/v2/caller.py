"""The six V2 calls in terms that REST and gRPC share, so that a check is written once."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from harness import payloads, replies
from harness.clients import Request, Response
from harness.clients.v2 import V2Client, V2GrpcClient, V2RestClient
from harness.codecs import strict_json
from harness.codecs.outputs import Prediction
from harness.codecs.strict_json import expect, optional
from harness.codecs.tensors import Tensor
from harness.errors import CallError, MalformedReply, Refused
from harness.payloads import Tags
from harness.protos import inference
from harness.replies import read_parameters
from harness.suite.check import Unsupported, Violation
from harness.suite.v2 import binary

UNKNOWN = "harness-no-such-name"


class Observed(Violation):
    """Ends a check that found nothing to hold the server to. The message is only recorded."""

    def __init__(self, message: str) -> None:
        super().__init__(message, level="observed")


@dataclass(frozen=True)
class Infer:
    """An inference request. `encoding` is json, binary, typed or raw."""

    inputs: Sequence[Tensor]
    encoding: str
    model: str
    version: str | None = None
    outputs: Sequence[str] = ()
    id: str | None = None
    parameters: Tags = field(default_factory=dict)
    input_parameters: Tags = field(default_factory=dict)
    output_parameters: Tags = field(default_factory=dict)
    edit: Callable[[Any], object] | None = None
    """Changes the JSON document or the protobuf message just before it is sent."""


@dataclass(frozen=True)
class Reply:
    prediction: Prediction
    output_parameters: dict[str, dict[str, Any]]
    message: Any
    """The JSON document or the protobuf message."""


class Caller:
    def __init__(self, client: V2Client) -> None:
        self.client, self.target = client, client.target
        self.is_rest = not client.endpoint.is_grpc

    def server_call(self, route: str, method: str) -> Response:
        """A call without arguments, given as its route and its gRPC method."""
        client = self.client
        if isinstance(client, V2GrpcClient):
            return client.send(client.rpc(method, getattr(inference, f"{method}Request")()))
        return client.send(client.get(route))

    def model_call(self, method: str, model: str, version: str | None) -> Response:
        """`ModelMetadata` or `ModelReady`."""
        client = self.client
        if isinstance(client, V2GrpcClient):
            asked = getattr(inference, f"{method}Request")(name=model, version=version)
            return client.send(client.rpc(method, asked))
        assert isinstance(client, V2RestClient)
        route = client.model_route(model, version) + "/ready" * (method == "ModelReady")
        return client.send(client.get(route))

    def says_yes(self, response: Response, method: str) -> bool:
        """The answer to a health call."""
        key = "live" if method == "ServerLive" else "ready"
        if isinstance(self.client, V2RestClient):
            return self.client.says_yes(response, key)
        reply_class = getattr(inference, f"{method}Response")
        return response.ok and bool(getattr(replies.parse_proto(reply_class, response.body), key))

    def server_metadata(self) -> dict[str, Any]:
        response = self.server_call("/v2", "ServerMetadata")
        if self.is_rest and not response.ok:  # the prose has /v2, the OpenAPI file /v2/
            response = self.server_call("/v2/", "ServerMetadata")
        return self._document(response, "ServerMetadata")

    def metadata(self, version: str | None = None) -> dict[str, Any]:
        """The model's metadata, in the form of its JSON."""
        version = version or self.target.version
        response = self.model_call("ModelMetadata", self.target.model, version)
        wants_version = response.status == 400 and b"version" in response.body.lower()
        if wants_version and not version:
            raise Unsupported("the server gives metadata only by version; add `version`")
        return self._document(response, "ModelMetadata")

    def lacks_model(self) -> bool:
        """Whether neither the metadata nor the readiness call knows the target's model."""
        model, version = self.target.model, self.target.version
        if self.model_call("ModelMetadata", model, version).status not in (404, "NOT_FOUND"):
            return False
        ready = self.model_call("ModelReady", model, version)
        return ready.status != 503 and not self.says_yes(ready, "ModelReady")

    def lists_binary_extension(self) -> bool:
        try:
            return binary.EXTENSION in optional(self.server_metadata().get("extensions"), list, "")
        except (Refused, MalformedReply):
            return False

    def listed_versions(self) -> list[str]:
        """Empty where the metadata is faulty, which is for the metadata checks to report."""
        try:
            listed = optional(self.metadata().get("versions"), list, "`versions`")
        except (Refused, MalformedReply):
            return []
        return [version for version in listed if version and isinstance(version, str)]

    def request(self, infer: Infer) -> Request:
        client = self.client
        if isinstance(client, V2GrpcClient):
            return client.rpc("ModelInfer", _as_message(infer))
        assert isinstance(client, V2RestClient)
        route = f"{client.model_route(infer.model, infer.version)}/infer"
        if infer.encoding == "binary":
            return binary.request(client.get(route).path, _as_document(infer), infer.inputs)
        return client.post(route, _as_document(infer))

    def send(self, infer: Infer, **changes: Any) -> Response:
        return self.client.send(self.request(replace(infer, **changes)))

    def ask(self, infer: Infer, **changes: Any) -> Reply:
        return self.read(self.send(infer, **changes))

    def read(self, response: Response) -> Reply:
        """Raises Refused or MalformedReply unless this is an inference response."""
        self.client.accepted(response)
        if self.is_rest:
            document, prediction = binary.decode(response, self.target.limits)
            parameters = {
                output["name"]: optional(output.get("parameters"), dict, "an output's `parameters`")
                for output in document["outputs"]
            }
            return Reply(prediction, parameters, document)
        message = replies.parse_proto(inference.ModelInferResponse, response.body)
        parameters = {output.name: read_parameters(output.parameters) for output in message.outputs}
        return Reply(replies.v2_proto(message), parameters, message)

    def json_object(self, response: Response) -> dict[str, Any] | None:
        """The body, if it is a JSON object."""
        try:
            return expect(strict_json.parse(response.body, self.target.limits), dict, "the body")
        except CallError:
            return None

    def require_error_body(self, response: Response) -> None:
        if not isinstance((self.json_object(response) or {}).get("error"), str):
            raise Violation(
                f"the body of the {response.status} reply has no `error` string",
                expected='{"error": "..."}',
                received=response.body[:300].decode(errors="replace") or "no body",
            )

    def _document(self, response: Response, method: str) -> dict[str, Any]:
        require_200(self.client.accepted(response))
        if self.is_rest:
            return expect(strict_json.parse(response.body, self.target.limits), dict, "the reply")
        message = replies.parse_proto(getattr(inference, f"{method}Response"), response.body)
        if method == "ServerMetadata":
            listed = list(message.extensions)
            return {"name": message.name, "version": message.version, "extensions": listed}
        tensors = {
            side: [
                {"name": tensor.name, "datatype": tensor.datatype, "shape": list(tensor.shape)}
                for tensor in getattr(message, side)
            ]
            for side in ("inputs", "outputs")
        }
        versions = list(message.versions)
        return {"name": message.name, "platform": message.platform, "versions": versions} | tensors


def require_200(response: Response) -> None:
    if response.ok and response.status not in (200, "OK"):
        raise Violation("success has another status", expected=200, received=response.status)


def _as_document(infer: Infer) -> dict[str, Any]:
    is_binary = infer.encoding == "binary"
    document = payloads.v2_json(
        () if is_binary else infer.inputs,
        outputs=infer.outputs,
        request_id=infer.id,
        tags=infer.parameters,
    )
    if is_binary:
        document["inputs"] = binary.entries(infer.inputs)
    for side, values in (("inputs", infer.input_parameters), ("outputs", infer.output_parameters)):
        for entry in document.get(side, ()) if values else ():
            entry.setdefault("parameters", {}).update(values)
    if infer.edit:
        infer.edit(document)
    return document


def _as_message(infer: Infer) -> Any:
    message = payloads.v2_proto(
        infer.inputs,
        infer.model,
        raw=infer.encoding == "raw",
        version=infer.version,
        outputs=infer.outputs,
        request_id=infer.id,
        tags=infer.parameters,
    )
    for entry in message.inputs:
        payloads.set_parameters(entry.parameters, infer.input_parameters)
    for entry in message.outputs:
        payloads.set_parameters(entry.parameters, infer.output_parameters)
    if infer.edit:
        infer.edit(message)
    return message
