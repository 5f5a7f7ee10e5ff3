"""V2's gRPC messages, and the service that Ray's proxy registers for them."""

import os
from pathlib import Path
from typing import Any

import grpc
from google.protobuf import descriptor_pb2, message_factory

METHODS = (
    "ServerLive",
    "ServerReady",
    "ModelReady",
    "ServerMetadata",
    "ModelMetadata",
    "ModelInfer",
)

_FILES = descriptor_pb2.FileDescriptorSet.FromString(Path(os.environ["V2_PROTOS"]).read_bytes())
_CLASSES = message_factory.GetMessages([f for f in _FILES.file if f.package == "inference"])


def message_class(name: str) -> Any:
    return _CLASSES[f"inference.{name}"]


def add_service(servicer: Any, server: Any) -> None:
    """Requests stay bytes, since the proxy pickles them and cannot pickle these classes."""
    handlers: dict[str, Any] = {
        name: grpc.unary_unary_rpc_method_handler(lambda *_: None) for name in METHODS
    }
    service = grpc.method_handlers_generic_handler("inference.GRPCInferenceService", handlers)
    server.add_generic_rpc_handlers((service,))
