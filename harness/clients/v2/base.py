"""What the REST and the gRPC client of V2 share."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from io import BytesIO
from types import MappingProxyType
from typing import Any

import numpy as np
import orjson
from google.protobuf.empty_pb2 import Empty
from google.protobuf.message import DecodeError
from google.protobuf.unknown_fields import UnknownFieldSet

from harness._util.text import sanitize
from harness.clients import batching
from harness.clients.base import Client
from harness.clients.discovery import (
    Description,
    Draft,
    Inquiry,
    lacks_batch,
    text_at,
)
from harness.clients.seldon_executor import GuardedClient
from harness.clients.status import NOT_FOUND, has_status
from harness.clients.transport.exchange import Request, Response, unrecorded
from harness.clients.v2 import discovery
from harness.codecs import binary_data, layout
from harness.codecs.outputs import Prediction, wire_names
from harness.codecs.tensors import DATATYPES, Tensor
from harness.data import Dataset
from harness.errors import (
    ConnectionLost,
    HarnessError,
    MalformedReply,
    Refused,
    TargetError,
)
from harness.payloads import Tags
from harness.protos import inference
from harness.rows import Answers, Rows
from harness.target.base import suggestion
from harness.target.data import Input
from harness.target.stream import Dialect

SERVER_ROUTES = {
    "ServerLive": "/v2/health/live",
    "ServerReady": "/v2/health/ready",
    "ServerMetadata": "/v2",
}


@dataclass(frozen=True)
class Signature:
    """What the model's metadata declares. Empty where it is absent or unreadable."""

    inputs: tuple[Input, ...] = ()
    output_names: tuple[str, ...] = ()
    output_datatypes: tuple[str, ...] = ()


class V2Client(Client):
    """What REST and gRPC share. A call goes by its gRPC name, such as `ModelReady`, on both."""

    readiness_calls = ("model", "server")
    batchable_faults = ("absent-column", "false-shape")
    binds_by_name = True
    _undeclared: Sequence[str] = ()
    """The names under `outputs` that the metadata lacks."""
    _streamed_before: MappingProxyType[str, Any] | dict[str, Any] = MappingProxyType({})
    """The outputs that streams have held so far, for a model whose metadata lists none."""

    @abstractmethod
    def request(self, method: str, model: str | None = None, version: str | None = None) -> Request:
        """Any call but `ModelInfer`. One about a model is about the target's, unless given one."""

    @abstractmethod
    def says_yes(self, response: Response, method: str) -> bool:
        """The answer to `ServerLive`, `ServerReady` or `ModelReady`."""

    @abstractmethod
    def document(self, response: Response, method: str) -> dict[str, Any]:
        """The reply to `ServerMetadata` or `ModelMetadata`, in the form of its JSON."""

    def ask(self, method: str, model: str | None = None, version: str | None = None) -> Response:
        """Send `request(...)`, and return the reply whatever its status."""
        return self.send(self.request(method, model, version))

    def _ready(self, timeout: float | None, call: str) -> bool:
        method = "ServerReady" if call == "server" else "ModelReady"
        request = self.request(method)
        self.require_harmless(request, timeout)  # Polling must never be what ends a server.
        return self.says_yes(self.send(request, timeout), method)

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

    def describe(self, inquiry: Inquiry) -> Description | None:
        about = inquiry.ask(self, self.request("ServerMetadata"))
        is_v2 = "name" in about and bool(about.keys() & {"version", "extensions", "platform"})
        is_v2 = is_v2 or (isinstance(self, GuardedClient) and self.has_met_executor)
        if not (is_v2 or inquiry.model):
            return None
        model, version = inquiry.model or self._only_model(inquiry), self.target.version
        request = self.request("ModelMetadata", model, version)
        metadata = inquiry.ask(self, request)
        if not (is_v2 or ("name" in metadata and metadata.keys() & {"inputs", "platform"})):
            return None
        if has_status(inquiry.refusals.get(request.path), NOT_FOUND):
            others = [name for name in self._models(inquiry) if name != model]
            wanted = repr(model) + (f" of version {version!r}" if version else "")
            advice = suggestion(model, others) if others else "check --model and --version"
            raise HarnessError(f"{inquiry.url} has no model {wanted}; {sanitize(advice)}")
        with type(self)(self.target.model_copy(update={"model": model}), self.endpoint) as own:
            extensions = about.get("extensions")
            has_config = isinstance(extensions, list) and discovery.CONFIG_EXTENSION in extensions
            config = own._config(inquiry) if has_config else None
            found = discovery.description(own.signature.inputs, _outputs(metadata), config)
        server = f"{text_at(about, 'name')} {text_at(about, 'version')}".strip()
        return replace(found, model=model, server=server)

    @abstractmethod
    def _config(self, inquiry: Inquiry) -> discovery.Config | None:
        """From Triton's model configuration extension."""

    def guesses(self, about: Description, data: Dataset) -> Iterator[Draft]:
        parameters, batch_axis = self.target.parameters, self.target.batch_axis
        for tensors in discovery.guesses(about, data, parameters, batch_axis=batch_axis):
            yield from (tensors | encoding for encoding in self._encodings_to_try())

    def _encodings_to_try(self) -> list[Draft]:
        return [Draft(), *(Draft(endpoint={"encodings": [e]}) for e in self.endpoint.encodings[1:])]

    def outputs_on_request(self, answered: Sequence[str]) -> list[str]:
        names = self.signature.output_names or discovery.UNDECLARED_OUTPUTS
        return [name for name in names if name not in answered]

    @classmethod
    def init_advice(cls, refusal: str) -> str:
        return discovery.parameter_advice(refusal)

    def _only_model(self, inquiry: Inquiry) -> str:
        models = self._models(inquiry)
        if len(models) == 1:
            return models[0]
        which = f"hosts {sanitize(', '.join(models))}" if models else "does not list its models"
        raise HarnessError(f"{inquiry.url} speaks V2 and {which}; name one with --model")

    def _models(self, inquiry: Inquiry) -> list[str]:
        """V2 has no such call. MLServer and Triton have a repository index, and KServe a list."""
        with suppress(DecodeError, TypeError, KeyError, UnicodeDecodeError):
            if self.endpoint.is_grpc:
                method = "inference.GRPCInferenceService/RepositoryIndex"
                index = inquiry.fetch(self, self.call(method, Empty(), Empty))
                # An entry of the index starts with a name and a version, as this message does.
                entries: Any = () if index is None else UnknownFieldSet(index)
                names = [inference.ModelReadyRequest.FromString(e.data).name for e in entries]
            elif index := inquiry.fetch(self, self.post("/v2/repository/index", {})):
                names = [entry["name"] for entry in index]
            else:
                names = inquiry.ask(self, self.get("/v2/models"))["models"]
            return sorted({name for name in names if name and isinstance(name, str)})
        return []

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

    def tensors(self, data: Dataset, encoding: str | None = None) -> list[Tensor]:
        """The rows as the model's input tensors."""
        return self._tensors(
            batching.stacked(data).rows, data.inputs, encoding or self.endpoint.encodings[0]
        )

    def parameters(self, data: Dataset) -> Tags:
        own = {} if data.parameters is None or not len(data) else data.parameters[0]
        return self.target.parameters | own

    def row_limit(self, data: Dataset) -> int:
        fixed_at_one = any(spec.shape and spec.shape[0] == 1 for spec in self._inputs(data.inputs))
        return 1 if fixed_at_one else super().row_limit(data)

    def sends_names(self, data: Dataset, encoding: str) -> bool:
        return len(self._inputs(data.inputs) or layout.own_inputs(data.rows)) > 1

    def _inputs(self, named: Sequence[Input]) -> Sequence[Input]:
        return named or self.signature.inputs

    def _tensors(self, rows: Rows, named: Sequence[Input], encoding: str) -> list[Tensor]:
        inputs = self._inputs(named)
        for spec in inputs:
            if spec.shape and lacks_batch(spec) and self.target.batch_axis:
                raise TargetError(
                    f"input {spec.name!r} has shape {list(spec.shape)}, whose first axis is not "
                    f"a batch of any size; if the model has no batch axis, {layout.NO_BATCH_AXIS}, "
                    "or else describe it with `inputs` in [[data]]"
                )
        return layout.input_tensors(
            rows,
            inputs,
            self.target.missing,
            null=encoding == "json",
            batch_axis=self.target.batch_axis,
        )

    def wanted_outputs(self) -> list[str]:
        """The outputs to ask for. None, which brings all, if the metadata lacks one of them: a
        reply may spell a name otherwise, and a server may refuse one that it did not declare."""
        wanted = wire_names(self.target.outputs)
        declared = self.signature.output_names if wanted else ()
        self._undeclared = [name for name in wanted if declared and name not in declared]
        return [] if self._undeclared else wanted

    def select(self, prediction: Prediction, wanted: Mapping[str, str], row_count: int) -> Answers:
        for name in self._undeclared:
            if name not in prediction.outputs:
                advice = sanitize(suggestion(name, prediction.outputs))
                raise TargetError(f"`outputs` names {name!r}, which the model lacks; {advice}")
        return super().select(prediction, wanted, row_count)

    @property
    def dialect(self) -> Dialect | None:
        """That of the stream which predictions go through, if they do."""
        return self.target.stream.dialect if self.streams and self.target.stream else None

    @cached_property
    def output_datatypes(self) -> dict[str, str]:
        with unrecorded():
            declared = self.signature
        return dict(zip(declared.output_names, declared.output_datatypes, strict=True))

    def _with_absent(self, streamed: Answers) -> Answers:
        self._streamed_before = self._streamed_before | {n: a.dtype for n, a in streamed.items()}
        dtypes = {
            name: DATATYPES.get(datatype, DATATYPES["FP32"]).dtype
            for name, datatype in self.output_datatypes.items()
        } | self._streamed_before
        if not streamed:
            dtypes = dict.fromkeys(wire_names(self.target.outputs), np.dtype(float)) | dtypes
        if not dtypes:
            raise TargetError(
                "a stream had no events, and the model's metadata does not name its outputs; "
                "list them under `outputs`"
            )
        return streamed | {n: np.empty(0, t) for n, t in dtypes.items() if n not in streamed}

    def _signature(self) -> Signature:
        metadata = self.document(self.ask("ModelMetadata"), "ModelMetadata")
        return Signature(
            tuple(
                Input(name=spec["name"], datatype=spec["datatype"], shape=spec.get("shape"))
                for spec in metadata.get("inputs") or ()
            ),
            tuple(str(spec["name"]) for spec in metadata.get("outputs") or ()),
            tuple(str(spec.get("datatype")) for spec in metadata.get("outputs") or ()),
        )


def _outputs(metadata: dict[str, Any]) -> list[Input]:
    with suppress(ValueError, TypeError, KeyError, AttributeError):
        return [
            Input(name=spec["name"], datatype=spec["datatype"], shape=spec.get("shape"))
            for spec in metadata["outputs"]
        ]
    return []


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
