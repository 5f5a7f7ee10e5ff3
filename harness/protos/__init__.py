"""Message classes from a private descriptor pool, so they never collide with anyone's stubs.

After editing a .proto file, rebuild `descriptors.binpb` from this folder:

    python -m grpc_tools.protoc -I. --descriptor_set_out=descriptors.binpb \
        inference.proto tensor.proto seldon.proto
"""

from pathlib import Path
from typing import Any

from google.protobuf import any_pb2, descriptor_pb2, descriptor_pool, message_factory, struct_pb2


def _load_classes() -> dict[str, Any]:
    """Every message's class, nested ones too, by its full name.

    Protobuf refers to a class only weakly. Unless it is kept here, one thread may use it while
    another collects it, which crashes the interpreter.
    """
    pool = descriptor_pool.DescriptorPool()
    compiled = Path(__file__).with_name("descriptors.binpb").read_bytes()
    sources = [well_known.DESCRIPTOR.serialized_pb for well_known in (any_pb2, struct_pb2)]
    own = descriptor_pb2.FileDescriptorSet.FromString(compiled).file
    sources += [file.SerializeToString() for file in own]
    files = [pool.AddSerializedFile(source) for source in sources]
    messages = [message for file in files for message in file.message_types_by_name.values()]
    for message in messages:
        messages += message.nested_types
    return {message.full_name: message_factory.GetMessageClass(message) for message in messages}


class _Package:
    """The messages of one protobuf package, as attributes."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, message: str) -> Any:
        if (message_class := _CLASSES.get(f"{self._name}.{message}")) is None:
            raise AttributeError(message)
        setattr(self, message, message_class)
        return message_class


_CLASSES = _load_classes()
inference = _Package("inference")
seldon = _Package("seldon.protos")
tensorflow = _Package("tensorflow")
