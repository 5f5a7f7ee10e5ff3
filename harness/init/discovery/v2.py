"""How `init` finds a V2 server and its model."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any
from urllib.parse import unquote

from google.protobuf.empty_pb2 import Empty
from google.protobuf.message import DecodeError
from google.protobuf.unknown_fields import UnknownFieldSet

from harness._util.text import sanitize
from harness.clients.seldon.executor import GuardedClient
from harness.clients.status import NOT_FOUND, has_status
from harness.clients.v2 import V2Client, V2RestClient
from harness.clients.v2.codec import tensor_specs
from harness.data import Dataset
from harness.errors import HarnessError
from harness.init.discovery import v2_metadata
from harness.init.discovery.base import (
    Description,
    Discovery,
    Draft,
    Inquiry,
    Match,
    Route,
    text_at,
)
from harness.protos import inference
from harness.reasons import Reason
from harness.target.base import suggestion
from harness.target.data import Input

_OWN_ROUTE = re.compile(
    r"/v2(?:/health/\w+|/models"
    r"(?:/(?P<model>[^/]+)(?:/versions/(?P<version>[^/]+))?(?:/infer|/ready)?)?)?$"
)


class V2Discovery(Discovery, ABC):
    binds_by_name = True
    client: V2Client

    def describe(self, inquiry: Inquiry) -> Description | None:
        about = inquiry.ask(self.client, self.client.bare_codec.request("ServerMetadata"))
        is_v2 = "name" in about and bool(about.keys() & {"version", "extensions", "platform"})
        is_v2 = is_v2 or (isinstance(self.client, GuardedClient) and self.client.has_met_executor)
        if not (is_v2 or inquiry.model):
            return None
        model, version = inquiry.model or self._only_model(inquiry), self.target.version
        request = self.client.bare_codec.request("ModelMetadata", model, version)
        metadata = inquiry.ask(self.client, request)
        if not (is_v2 or ("name" in metadata and metadata.keys() & {"inputs", "platform"})):
            return None
        server = f"{text_at(about, 'name')} {text_at(about, 'version')}".strip()
        if has_status(inquiry.refusals.get(request.path), NOT_FOUND):
            others = [name for name in self._models(inquiry) if name != model]
            # TorchServe has no such route, so only a prediction shows whether the model exists.
            if not (others or re.search(r"(?i)(?<!/)model", inquiry.refusals[request.path].detail)):
                return Description(model, server)
            wanted = repr(model) + (f" of version {version!r}" if version else "")
            advice = suggestion(model, others) if others else "check --model and --version"
            raise HarnessError(
                Reason(
                    "no-such-model",
                    f"{inquiry.url} has no model {wanted}",
                    advice=f"{sanitize(advice)}",
                )
            )
        with type(self.client)(
            self.target.model_copy(update={"model": model}), self.endpoint
        ) as own:
            extensions = about.get("extensions")
            has_config = isinstance(extensions, list) and v2_metadata.CONFIG_EXTENSION in extensions
            config = type(self)(own)._config(inquiry) if has_config else None
            found = v2_metadata.description(own.codec.signature.inputs, _outputs(metadata), config)
        return replace(found, model=model, server=server)

    @abstractmethod
    def _config(self, inquiry: Inquiry) -> v2_metadata.Config | None:
        """From Triton's model configuration extension."""

    def guesses(self, about: Description, data: Dataset) -> Iterator[Draft]:
        parameters, batch_axis = self.target.parameters, self.target.batch_axis
        for tensors in v2_metadata.guesses(about, data, parameters, batch_axis=batch_axis):
            yield from (tensors | encoding for encoding in self._encodings_to_try())

    def _encodings_to_try(self) -> list[Draft]:
        return [Draft(), *(Draft(endpoint={"encodings": [e]}) for e in self.endpoint.encodings[1:])]

    def outputs_on_request(self, answered: Sequence[str]) -> list[str]:
        names = self.client.codec.signature.output_names or v2_metadata.UNDECLARED_OUTPUTS
        return [name for name in names if name not in answered]

    @classmethod
    def advice(cls, refusal: str) -> str:
        return v2_metadata.parameter_advice(refusal)

    def _only_model(self, inquiry: Inquiry) -> str:
        models = self._models(inquiry)
        if len(models) == 1:
            return models[0]
        which = f"hosts {sanitize(', '.join(models))}" if models else "does not list its models"
        raise HarnessError(
            Reason(
                "which-model",
                f"{inquiry.url} speaks V2 and {which}",
                advice="name one with --model",
            )
        )

    def _models(self, inquiry: Inquiry) -> list[str]:
        """V2 has no such call. MLServer and Triton have a repository index, and KServe a list."""
        with suppress(DecodeError, TypeError, KeyError, UnicodeDecodeError):
            if self.endpoint.is_grpc:
                method = "inference.GRPCInferenceService/RepositoryIndex"
                index = inquiry.fetch(
                    self.client, self.client.bare_codec.call(method, Empty(), Empty)
                )
                # An entry of the index starts with a name and a version, as this message does.
                entries: Any = () if index is None else UnknownFieldSet(index)
                names = [inference.ModelReadyRequest.FromString(e.data).name for e in entries]
            elif index := inquiry.fetch(
                self.client, self.client.bare_codec.post("/v2/repository/index", {})
            ):
                names = [entry["name"] for entry in index]
            else:
                names = inquiry.ask(self.client, self.client.get("/v2/models"))["models"]
            return sorted({name for name in names if name and isinstance(name, str)})
        return []


class V2RestDiscovery(V2Discovery):
    client: V2RestClient

    @classmethod
    def routes(cls, path: str) -> list[Route]:
        path = path.rstrip("/")
        if not (own := _OWN_ROUTE.search(path)):
            return [Route(path)]
        named = {key: unquote(part) for key, part in own.groupdict().items() if part}
        route = Route(path[: own.start()], Match.OWN_ROUTE, target_keys=named)
        # A bare /v2 may also be the prefix of an ingress.
        return [route, Route(path)] if own[0] == "/v2" else [route]

    def _config(self, inquiry: Inquiry) -> v2_metadata.Config | None:
        document = inquiry.ask(
            self.client, self.client.get(f"{self.client.bare_codec.model_route()}/config")
        )
        return v2_metadata.Config.from_json(document)

    def _encodings_to_try(self) -> list[Draft]:
        """Binary data costs a server far less than JSON does."""
        binary = (
            [Draft(endpoint={"encodings": ["binary"]})] if self.client.codec.lists_binary else []
        )
        return [*binary, Draft()]


class V2GrpcDiscovery(V2Discovery):
    def _config(self, inquiry: Inquiry) -> v2_metadata.Config | None:
        # Its request has the same two fields as this one.
        asked = inference.ModelReadyRequest(name=self.target.model, version=self.target.version)
        call = self.client.bare_codec.call(
            "inference.GRPCInferenceService/ModelConfig", asked, Empty
        )
        reply = inquiry.fetch(self.client, call)
        return None if reply is None else v2_metadata.Config.from_proto(reply)


def _outputs(metadata: dict[str, Any]) -> Sequence[Input]:
    with suppress(ValueError, TypeError, KeyError, AttributeError):
        return tensor_specs(metadata["outputs"])
    return ()
