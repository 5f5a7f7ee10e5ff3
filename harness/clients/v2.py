"""The Open Inference Protocol, over REST and gRPC."""

import re
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any
from urllib.parse import quote

from harness import payloads, replies
from harness._util.text import sanitize
from harness.clients.base import Client
from harness.clients.transport.exchange import Request, Response
from harness.codecs import layout, strict_json
from harness.codecs.outputs import Prediction, wire_names
from harness.codecs.tensors import Tensor
from harness.data import Dataset
from harness.errors import CannotEncode, ConnectionLost, MalformedReply, Refused, TargetError
from harness.payloads import Tags
from harness.protos import inference
from harness.rows import Rows
from harness.target.base import suggestion
from harness.target.data import Input

_WANTS_VERSION = re.compile(
    rb"(?i)version\W+(is |was )?(required|missing|needed|must be|not (given|specified))"
    rb"|\b(name|give|specify|provide|missing|needs?|requires?) (a |the )?(model.)?version"
)


@dataclass(frozen=True)
class Signature:
    """What the model's metadata declares. Empty where it is absent or unreadable."""

    inputs: tuple[Input, ...] = ()
    output_names: tuple[str, ...] = ()


class V2Client(Client):
    @cached_property
    def signature(self) -> Signature:
        """Fetched once. Faults in the metadata are for the protocol checks to report."""
        try:
            signature = self._signature()
        except ConnectionLost:
            raise
        except (Refused, MalformedReply, ValueError, TypeError, KeyError, AttributeError):
            return Signature()
        is_sound = all(size >= -1 for spec in signature.inputs for size in spec.shape or ())
        return signature if is_sound else Signature()

    def tensors(self, data: Dataset) -> list[Tensor]:
        """The rows as the model's input tensors."""
        return self._tensors(data.rows, data.inputs)

    def max_batch(self, data: Dataset) -> int:
        fixed_at_one = any(spec.shape and spec.shape[0] == 1 for spec in self._inputs(data.inputs))
        return 1 if fixed_at_one else self.target.max_batch

    def sends_names(self, data: Dataset, encoding: str) -> bool:
        return len(self._inputs(data.inputs) or layout.own_inputs(data.rows)) > 1

    def _inputs(self, named: Sequence[Input]) -> Sequence[Input]:
        return named or self.signature.inputs

    def _tensors(self, rows: Rows, named: Sequence[Input]) -> list[Tensor]:
        inputs = self._inputs(named)
        for spec in inputs:
            if spec.shape and spec.shape[0] not in (-1, 1):
                raise TargetError(
                    f"input {spec.name!r} has shape {list(spec.shape)}, whose first axis is not "
                    "a batch of any size; describe it with `inputs` in [[data]]"
                )
        null = not self.endpoint.is_grpc
        return layout.input_tensors(rows, inputs, self.target.missing, null=null)

    def wanted_outputs(self) -> list[str]:
        wanted = wire_names(self.target.outputs)
        for name in wanted:
            if (declared := self.signature.output_names) and name not in declared:
                advice = sanitize(suggestion(name, declared))
                raise TargetError(f"`outputs` names {name!r}, which the model lacks; {advice}")
        return wanted

    @abstractmethod
    def _signature(self) -> Signature: ...


class V2RestClient(V2Client):
    def model_route(self, model: str | None = None, version: str | None = None) -> str:
        """The route of this model, or of the target's."""
        if model is None:
            model, version = self.target.model, version or self.target.version
        route = f"/v2/models/{quote(model, safe='')}"
        return f"{route}/versions/{quote(version, safe='')}" if version else route

    def send(self, request: Request, timeout: float | None = None) -> Response:
        """REST may refuse a prediction that names no version, so that is the target's fault."""
        response = super().send(request, timeout)
        if (
            response.status in (400, 422)
            and not self.target.version
            and request.path == self.get(f"{self.model_route()}/infer").path
            and _WANTS_VERSION.search(response.body)
        ):
            raise TargetError(
                f"the server wants a model version ({sanitize(response.body, 120)}); "
                "add `version` to the target file"
            )
        return response

    def _signature(self) -> Signature:
        metadata = self.fetch(self.get(self.model_route()))
        return Signature(
            tuple(
                Input(name=spec["name"], datatype=spec["datatype"], shape=spec.get("shape"))
                for spec in metadata.get("inputs") or ()
            ),
            tuple(str(spec["name"]) for spec in metadata.get("outputs") or ()),
        )

    def _encode(
        self,
        rows: Rows,
        inputs: Sequence[Input],
        encoding: str,
        tags: Tags | None,
        request_id: str | None,
    ) -> Request:
        if encoding != "json":
            raise CannotEncode(f"v2-rest has no encoding {encoding!r}; use json")
        tensors, outputs = self._tensors(rows, inputs), self.wanted_outputs()
        document = payloads.v2_json(tensors, outputs=outputs, request_id=request_id, tags=tags)
        return self.post(f"{self.model_route()}/infer", document)

    def _decode(self, response: Response, row_count: int) -> Prediction:
        return replies.v2_json(strict_json.parse(response.body, self.target.limits))

    def _ready(self, timeout: float | None) -> bool:
        return self.says_yes(self.send(self.get(f"{self.model_route()}/ready"), timeout), "ready")

    def says_yes(self, response: Response, key: str) -> bool:
        """The answer to a health call. No status is laid down for "no", so 200 may carry it."""
        if not response.ok:
            return False
        try:
            body = strict_json.parse(response.body, self.target.limits)
        except MalformedReply:
            return True
        # The specification's prose gives the ready reply the key `live`.
        return not isinstance(body, dict) or body.get(key, body.get("live")) is not False


class V2GrpcClient(V2Client):
    def rpc(self, method: str, message: Any) -> Request:
        """A call of one of the six methods, such as `ModelInfer`."""
        reply_class = getattr(inference, f"{method}Response")
        return self.call(f"inference.GRPCInferenceService/{method}", message, reply_class)

    def _signature(self) -> Signature:
        asked = inference.ModelMetadataRequest(name=self.target.model, version=self.target.version)
        metadata = self.fetch(self.rpc("ModelMetadata", asked))
        return Signature(
            tuple(
                Input(name=spec.name, datatype=spec.datatype, shape=tuple(spec.shape))
                for spec in metadata.inputs
            ),
            tuple(spec.name for spec in metadata.outputs),
        )

    def _encode(
        self,
        rows: Rows,
        inputs: Sequence[Input],
        encoding: str,
        tags: Tags | None,
        request_id: str | None,
    ) -> Request:
        if encoding not in ("typed", "raw"):
            raise CannotEncode(f"v2-grpc has no encoding {encoding!r}; use typed or raw")
        message = payloads.v2_proto(
            self._tensors(rows, inputs),
            self.target.model,
            raw=encoding == "raw",
            version=self.target.version,
            outputs=self.wanted_outputs(),
            request_id=request_id,
            tags=tags,
        )
        return self.rpc("ModelInfer", message)

    def _decode(self, response: Response, row_count: int) -> Prediction:
        return replies.v2_proto(replies.parse_proto(inference.ModelInferResponse, response.body))

    def _ready(self, timeout: float | None) -> bool:
        asked = inference.ModelReadyRequest(name=self.target.model, version=self.target.version)
        return bool(self.fetch(self.rpc("ModelReady", asked), timeout).ready)
