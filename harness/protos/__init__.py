"""Message classes from a private descriptor pool, so they never collide with anyone's stubs.

After editing a .proto file, rebuild `descriptors.binpb` from this folder:

    python -m grpc_tools.protoc -I. --descriptor_set_out=descriptors.binpb \
        inference.proto tensor.proto seldon.proto
"""

from pathlib import Path
from typing import Any

from google.protobuf import any_pb2, descriptor_pb2, descriptor_pool, message_factory, struct_pb2


def _load_pool() -> descriptor_pool.DescriptorPool:
    pool = descriptor_pool.DescriptorPool()
    for well_known in (any_pb2, struct_pb2):
        pool.AddSerializedFile(well_known.DESCRIPTOR.serialized_pb)
    compiled = Path(__file__).with_name("descriptors.binpb").read_bytes()
    for file in descriptor_pb2.FileDescriptorSet.FromString(compiled).file:
        pool.AddSerializedFile(file.SerializeToString())
    return pool


class _Package:
    """The messages of one protobuf package, as attributes."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, message: str) -> Any:
        try:
            descriptor = _POOL.FindMessageTypeByName(f"{self._name}.{message}")
        except KeyError:
            raise AttributeError(message) from None
        message_class = message_factory.GetMessageClass(descriptor)
        setattr(self, message, message_class)
        return message_class


_POOL = _load_pool()
inference = _Package("inference")
seldon = _Package("seldon.protos")
tensorflow = _Package("tensorflow")
