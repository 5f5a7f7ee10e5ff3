"""What the REST and the gRPC codec of V2 share."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from io import BytesIO
from typing import Any, Self

import numpy as np
import orjson

from harness._util.text import sanitize
from harness.clients import batching
from harness.clients.codec import Codec
from harness.codecs import binary_data, layout
from harness.codecs.outputs import Prediction, wire_names
from harness.codecs.tensors import DATATYPES, Tensor
from harness.data import Dataset
from harness.errors import (
    TargetError,
)
from harness.exchange import Request, Response
from harness.payloads import Tags
from harness.reasons import Reason
from harness.rows import Answers
from harness.target.base import suggestion
from harness.target.data import Input
from harness.target.stream import Dialect

SERVER_ROUTES = {
    "ServerLive": "/v2/health/live",
    "ServerReady": "/v2/health/ready",
    "ServerMetadata": "/v2",
}
_READINESS = {"model": "ModelReady", "server": "ServerReady"}


@dataclass(frozen=True)
class Signature:
    """What the model's metadata declares. Empty where it is absent or unreadable."""

    inputs: tuple[Input, ...] = ()
    output_names: tuple[str, ...] = ()
    output_datatypes: tuple[str, ...] = ()

    @classmethod
    def declared_in(cls, metadata: dict[str, Any]) -> Self:
        """Faults in the metadata are for the protocol checks to report."""
        with suppress(ValueError, TypeError, KeyError, AttributeError):
            inputs, outputs = tensor_specs(metadata.get("inputs")), metadata.get("outputs") or ()
            if all(size >= -1 for spec in inputs for size in spec.shape or ()):
                names = tuple(str(spec["name"]) for spec in outputs)
                return cls(inputs, names, tuple(str(spec.get("datatype")) for spec in outputs))
        return cls()


def tensor_specs(listed: Any) -> tuple[Input, ...]:
    return tuple(
        Input(name=spec["name"], datatype=spec["datatype"], shape=spec.get("shape"))
        for spec in listed or ()
    )


@dataclass(frozen=True)
class V2Codec(Codec):
    """A call goes by its gRPC name, such as `ModelReady`, on both transports."""

    signature: Signature = field(default_factory=Signature)
    lists_binary: bool = False
    """Whether the server's metadata lists the binary tensor data extension."""
    streamed: Mapping[str, Any] = field(default_factory=dict)
    """The dtype of each output that streams have held, for a model whose metadata lists none."""

    @abstractmethod
    def request(self, method: str, model: str | None = None, version: str | None = None) -> Request:
        """Any call but `ModelInfer`. One about a model is about the target's, unless given one."""

    @abstractmethod
    def says_yes(self, response: Response, method: str) -> bool:
        """The answer to `ServerLive`, `ServerReady` or `ModelReady`."""

    @abstractmethod
    def document(self, response: Response, method: str) -> dict[str, Any]:
        """The reply to `ServerMetadata` or `ModelMetadata`, in the form of its JSON."""

    def readiness_requests(self, call: str) -> list[Request]:
        return [self.request(_READINESS[call])]

    def says_ready(self, response: Response, call: str) -> bool:
        return self.says_yes(response, _READINESS[call])

    def bad_pair(self, data: Dataset, sound: Request, fault: str) -> tuple[Request, Request] | None:
        if self.streams:  # No server puts streamed requests in one batch.
            return None
        if fault == "false-shape":
            if not self.target.batch_axis:
                return None
            # In one batch, a row too few and a row too many add up to the right number.
            return _claiming_rows(sound, -1), _claiming_rows(sound, +1)
        optional = {spec.name for spec in data.inputs if spec.optional}
        needed = [n for n, tensor in enumerate(self.tensors(data)) if tensor.name not in optional]
        return ((bad := _without_input(sound, needed[0])), bad) if needed else None

    def tensors(self, data: Dataset, encoding: str | None = None) -> list[Tensor]:
        """The rows as the model's input tensors."""
        inputs = self._inputs(data)
        for spec in inputs:
            if layout.lacks_batch(spec) and self.target.batch_axis:
                raise TargetError(
                    Reason(
                        "no-batch-axis",
                        f"input {spec.name!r} has shape {list(spec.shape or ())}, whose first "
                        "axis is not a batch of any size",
                        advice=f"if the model has no batch axis, {layout.NO_BATCH_AXIS}, "
                        "or else describe it with `inputs` in [[data]]",
                    )
                )
        return layout.input_tensors(
            batching.stacked(data).rows,
            inputs,
            self.target.missing,
            null=(encoding or self.endpoint.encodings[0]) == "json",
            batch_axis=self.target.batch_axis,
        )

    def parameters(self, data: Dataset) -> Tags:
        own = {} if data.parameters is None or not len(data) else data.parameters[0]
        return self.target.parameters | own

    def row_limit(self, data: Dataset) -> int:
        fixed_at_one = any(spec.shape and spec.shape[0] == 1 for spec in self._inputs(data))
        return 1 if fixed_at_one else super().row_limit(data)

    def sends_names(self, data: Dataset, encoding: str) -> bool:
        return len(self._inputs(data) or layout.own_inputs(data.rows)) > 1

    def _inputs(self, data: Dataset) -> Sequence[Input]:
        return data.inputs or self.signature.inputs

    def wanted_outputs(self) -> list[str]:
        """The outputs to ask for. None, which brings all, if the metadata lacks one of them: a
        reply may spell a name otherwise, and a server may refuse one that it did not declare."""
        return [] if self._undeclared else wire_names(self.target.outputs)

    @cached_property
    def _undeclared(self) -> list[str]:
        """The names under `outputs` that the metadata lacks."""
        declared = self.signature.output_names
        return [n for n in wire_names(self.target.outputs) if declared and n not in declared]

    def select(self, prediction: Prediction, wanted: Mapping[str, str], row_count: int) -> Answers:
        for name in self._undeclared:
            if name not in prediction.outputs:
                why = f"`outputs` names {name!r}, which the model lacks"
                advice = sanitize(suggestion(name, prediction.outputs))
                raise TargetError(Reason("no-such-output", why, advice=advice))
        return super().select(prediction, wanted, row_count)

    @property
    def dialect(self) -> Dialect | None:
        """That of the stream which predictions go through, if they do."""
        return self.target.stream.dialect if self.streams and self.target.stream else None

    @cached_property
    def output_datatypes(self) -> dict[str, str]:
        declared = self.signature
        return dict(zip(declared.output_names, declared.output_datatypes, strict=True))

    def _with_absent(self, streamed: Answers) -> Answers:
        dtypes = {
            name: DATATYPES.get(datatype, DATATYPES["FP32"]).dtype
            for name, datatype in self.output_datatypes.items()
        } | dict(self.streamed)
        if not streamed:
            dtypes = dict.fromkeys(wire_names(self.target.outputs), np.dtype(float)) | dtypes
        if not (dtypes or streamed):
            raise TargetError(
                Reason(
                    "unknown-outputs",
                    "a stream had no events, and the model's metadata does not name its outputs",
                    advice="list them under `outputs`",
                )
            )
        return streamed | {n: np.empty(0, t) for n, t in dtypes.items() if n not in streamed}


def _claiming_rows(request: Request, more: int) -> Request:
    def claim(entries: Any, raws: Any) -> None:
        for entry in entries:
            (entry["shape"] if isinstance(entry, dict) else entry.shape)[0] += more

    return _edited(request, claim)


def _without_input(request: Request, place: int) -> Request:
    def drop(entries: Any, raws: Any) -> None:
        del entries[place], raws[place : place + 1]

    return _edited(request, drop)


def _edited(request: Request, edit: Callable[[Any, Any], None]) -> Request:
    """`edit` changes the request's inputs, and the list of their raw bytes, in place."""
    if request.message_classes:
        message = request.message_classes[0].FromString(request.body)
        edit(message.inputs, message.raw_input_contents)
        return replace(request, body=message.SerializeToString())
    head, raw = binary_data.split(request.body, request.headers)
    document, rest = orjson.loads(head), BytesIO(raw)
    raws = [rest.read(binary_data.size_of(entry) or 0) for entry in document["inputs"]]
    edit(document["inputs"], raws)
    body, headers = binary_data.join(document, raws if raw else [])
    return replace(request, body=body, headers=headers)
