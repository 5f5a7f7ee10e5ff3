"""Asks an address what it is, with read-only calls."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from google.protobuf import empty_pb2, json_format
from google.protobuf.message import DecodeError
from google.protobuf.unknown_fields import UnknownFieldSet

from harness._util.text import sanitize
from harness.clients import Client, Request, connect
from harness.clients.preflight import wants_credentials
from harness.clients.seldon import SeldonClient
from harness.clients.v2 import V2Client, V2GrpcClient, V2RestClient
from harness.errors import CallError, HarnessError, MalformedReply, Refused, TimedOut, Unreachable
from harness.init.address import Address, Table
from harness.init.features import Feature, from_seldon, from_v2
from harness.protos import inference
from harness.target import make_target
from harness.target.base import suggestion
from harness.target.data import Input

_SELDON_METADATA = {"inputs", "graphinputs", "platform", "versions"}
GIVE_CREDENTIALS = (
    "it wants credentials, or other ones; see --bearer-env, --api-key-env, --oauth-url and --cert"
)


@dataclass
class Found:
    """An endpoint, and what its metadata says."""

    endpoint: Table
    model: str = ""
    server: str = ""
    features: list[Feature] = field(default_factory=list)
    inputs: tuple[Input, ...] = ()


class Survey:
    def __init__(self, address: Address, model: str, version: str | None, timeout: str) -> None:
        self.address, self._model, self._version, self._timeout = address, model, version, timeout
        self._silent: dict[bool, CallError] = {}
        """Why nothing answers, by whether it is gRPC."""
        self.refusals: dict[str, Refused] = {}

    def candidates(self) -> Iterator[Table]:
        """Those on a transport that has not been seen to be absent."""
        for endpoint in self.address.candidates:
            if _is_grpc(endpoint) not in self._silent:
                yield endpoint

    def identify(self) -> Found | None:
        """The first candidate that answers with its protocol's metadata."""
        for endpoint in self.candidates():
            try:
                with self._connect(endpoint, self._model or "unknown") as client:
                    if isinstance(client, V2Client) and (found := self._v2(client, endpoint)):
                        return found
                    if isinstance(client, SeldonClient):
                        metadata = self._ask(client, client.metadata_request())
                        if _SELDON_METADATA & metadata.keys():
                            name = _text(metadata, "name")
                            return Found(endpoint, name, features=from_seldon(metadata))
            except (Unreachable, TimedOut) as error:
                self._silent[_is_grpc(endpoint)] = error
        if not any(self.candidates()):
            raise self.failure("")
        return None

    def failure(self, otherwise: str) -> HarnessError:
        """The likeliest reason that no protocol was found."""
        for refusal in (*self.refusals.values(), *self._silent.values()):
            if wants_credentials(refusal):
                return HarnessError(f"{self.address.url} answered {refusal}; {GIVE_CREDENTIALS}")
        first = self._silent.get(_is_grpc(self.address.candidates[0]))
        if first and not self.refusals:
            return HarnessError(f"{first}".replace("`tls.ca`, `authority`", "--ca, --authority"))
        moved = [r for r in self.refusals.values() if r.detail.startswith("redirects to")]
        hint = f"; it {moved[0].detail}, and redirects are not followed" if moved else otherwise
        return HarnessError(f"found no model server at {self.address.url}{hint}")

    def _connect(self, endpoint: Table, model: str) -> Client:
        table = {"name": "init", "model": model, "version": self._version, "timeout": self._timeout}
        return connect(make_target(table | {"endpoints": [endpoint]}))

    def _fetch(self, client: Client, request: Request) -> Any:
        try:
            return client.fetch(request)
        except Refused as refusal:
            self.refusals[request.path] = refusal
        except MalformedReply as error:
            if wants_credentials(error):
                self._silent[client.endpoint.is_grpc] = error
        return None

    def _ask(self, client: Client, request: Request) -> dict[str, Any]:
        """The reply as a JSON object, or an empty one."""
        reply = self._fetch(client, request)
        if reply is not None and request.message_classes:
            with suppress(json_format.Error, ValueError):
                return {"platform": ""} | json_format.MessageToDict(reply)
        return reply if isinstance(reply, dict) else {}

    def _v2(self, client: V2Client, endpoint: Table) -> Found | None:
        if isinstance(client, V2GrpcClient):
            request = client.rpc("ServerMetadata", inference.ServerMetadataRequest())
        else:
            request = client.get("/v2")
        about = self._ask(client, request)
        is_v2 = "name" in about and bool(about.keys() & {"version", "extensions", "platform"})
        if not (is_v2 or self._model):
            return None
        model = self._model or self._only_model(client)
        with self._connect(endpoint, model) as own:
            assert isinstance(own, V2RestClient | V2GrpcClient)
            if isinstance(own, V2GrpcClient):
                asked = inference.ModelMetadataRequest(name=model, version=self._version)
                request = own.rpc("ModelMetadata", asked)
            else:
                request = own.get(own.model_route())
            metadata = self._ask(own, request)
            if not (is_v2 or ("name" in metadata and metadata.keys() & {"inputs", "platform"})):
                return None
            refusal = self.refusals.get(request.path)
            if refusal and refusal.status in (404, "NOT_FOUND"):
                others = [name for name in self._models(own) if name != model]
                wanted = repr(model) + (f" of version {self._version!r}" if self._version else "")
                advice = suggestion(model, others) if others else "check --model and --version"
                raise HarnessError(f"{self.address.url} has no model {wanted}; {sanitize(advice)}")
            inputs = own.signature.inputs
        server = f"{_text(about, 'name')} {_text(about, 'version')}".strip()
        return Found(endpoint, model, server, from_v2(inputs), inputs)

    def _only_model(self, client: V2Client) -> str:
        models = self._models(client)
        if len(models) == 1:
            return models[0]
        which = f"hosts {sanitize(', '.join(models))}" if models else "does not list its models"
        raise HarnessError(f"{self.address.url} speaks V2 and {which}; name one with --model")

    def _models(self, client: V2Client) -> list[str]:
        """V2 has no such call. MLServer and Triton have a repository index, and KServe a list."""
        with suppress(DecodeError, TypeError, KeyError, UnicodeDecodeError):
            if client.endpoint.is_grpc:
                method = "inference.GRPCInferenceService/RepositoryIndex"
                index = self._fetch(client, client.call(method, empty_pb2.Empty(), empty_pb2.Empty))
                # An entry of the index starts with a name and a version, as this message does.
                entries: Any = () if index is None else UnknownFieldSet(index)
                names = [inference.ModelReadyRequest.FromString(e.data).name for e in entries]
            elif index := self._fetch(client, client.post("/v2/repository/index", {})):
                names = [entry["name"] for entry in index]
            else:
                names = self._ask(client, client.get("/v2/models"))["models"]
            return sorted({name for name in names if name and isinstance(name, str)})
        return []


def _is_grpc(endpoint: Table) -> bool:
    return bool(endpoint["protocol"].endswith("grpc"))


def _text(metadata: dict[str, Any], key: str) -> str:
    value = metadata.get(key)
    return sanitize(value, 80) if isinstance(value, str) else ""
