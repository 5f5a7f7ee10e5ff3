"""V2 over gRPC on Ray Serve's proxy. This is our adapter: Ray itself does not speak V2."""

import logging
from collections.abc import Awaitable, Callable
from typing import Any

import api_key
import grpc
from google.protobuf.message import DecodeError
from taxi_features import BadInput
from taxi_service import TaxiService
from v2_messages import message_class
from v2_models import EchoModel, Model, TaxiModel
from v2_tensors import read_inputs, write_outputs

_VERSION = "1"
_UNREADY = "unready"  # a probe model that never loads


class _Refusal(Exception):
    """Its arguments are a gRPC code and the details."""


def _rpc(
    handle: Callable[[Any, Any, Any], Awaitable[None]],
) -> Callable[[Any, bytes, Any], Awaitable[Any]]:
    """Ray runs the method that has an RPC's name. `handle` fills in the reply."""
    name = handle.__name__
    is_health = name.endswith(("Live", "Ready"))

    async def method(self: Any, body: bytes, grpc_context: Any) -> Any:
        reply = message_class(f"{name}Response")()
        shown = dict(grpc_context.invocation_metadata()).get("authorization", "")
        try:
            if not (is_health or api_key.admits(shown)):
                raise _Refusal(grpc.StatusCode.UNAUTHENTICATED, api_key.REFUSAL)
            await handle(self, message_class(f"{name}Request").FromString(body), reply)
            return reply
        except _Refusal as refusal:
            code, details = refusal.args
        except (BadInput, DecodeError) as error:
            code, details = grpc.StatusCode.INVALID_ARGUMENT, str(error)
        except Exception as error:  # Ray would send the caller a traceback, with our paths
            logging.getLogger("ray.serve").exception("%s failed", name)
            code, details = grpc.StatusCode.INTERNAL, f"{name} failed: {error!a:.200}"
        # Ray's context has no abort().
        grpc_context.set_code(code)
        grpc_context.set_details(details)
        return reply

    return method


class V2Adapter:
    def __init__(self, taxi: TaxiService) -> None:
        self._models: dict[str, Model] = {"taxi": TaxiModel(taxi), "echo": EchoModel()}

    @_rpc
    async def ServerLive(self, request: Any, reply: Any) -> None:
        reply.live = True

    @_rpc
    async def ServerReady(self, request: Any, reply: Any) -> None:
        reply.ready = True  # Ray sends calls only to a replica that has loaded its model

    @_rpc
    async def ModelReady(self, request: Any, reply: Any) -> None:
        reply.ready = request.name != _UNREADY and bool(self._model(request.name, request.version))

    @_rpc
    async def ServerMetadata(self, request: Any, reply: Any) -> None:
        reply.name, reply.version = "serving-harness V2 adapter for Ray Serve", _VERSION

    @_rpc
    async def ModelMetadata(self, request: Any, reply: Any) -> None:
        metadata = self._model(request.name, request.version).metadata
        reply.MergeFrom(type(reply)(name=request.name, versions=[_VERSION], **metadata))

    @_rpc
    async def ModelInfer(self, request: Any, reply: Any) -> None:
        model = self._model(request.model_name, request.model_version)
        answer = await model.infer(read_inputs(request))
        wanted = [output.name for output in request.outputs] or list(answer.outputs)
        if unknown := [name for name in wanted if name not in answer.outputs]:
            raise BadInput(f"unknown outputs: {unknown!a:.200}")
        reply.model_name, reply.model_version, reply.id = request.model_name, _VERSION, request.id
        reply.parameters.MergeFrom(request.parameters)
        for key, text in answer.tags.items():
            reply.parameters[key].string_param = text
        outputs = {name: answer.outputs[name] for name in wanted}
        write_outputs(reply, outputs, raw=bool(request.raw_input_contents))

    def _model(self, name: str, version: str) -> Model:
        if name == _UNREADY:
            raise _Refusal(grpc.StatusCode.UNAVAILABLE, f"{name} is not ready")
        if name not in self._models:
            raise _Refusal(grpc.StatusCode.NOT_FOUND, f"there is no model {name!a:.80}")
        if version not in ("", _VERSION):
            raise _Refusal(grpc.StatusCode.NOT_FOUND, f"{name} has no version {version!a:.80}")
        return self._models[name]
