import gc
import subprocess
import sys
import weakref
from pathlib import Path

import pytest
from google.protobuf import descriptor_pb2, descriptor_pool

from harness import protos

FOLDER = Path(protos.__file__).parent


def _files(path):
    return {f.name: f for f in descriptor_pb2.FileDescriptorSet.FromString(path.read_bytes()).file}


def test_the_descriptors_are_those_of_the_proto_files(tmp_path):
    fresh, sources = tmp_path / "fresh.binpb", [path.name for path in FOLDER.glob("*.proto")]
    command = [sys.executable, "-m", "grpc_tools.protoc", "-I.", f"--descriptor_set_out={fresh}"]
    subprocess.run([*command, *sources], cwd=FOLDER, check=True)
    assert _files(FOLDER / "descriptors.binpb") == _files(fresh), protos.__doc__


@pytest.mark.parametrize("message", [protos.inference.ModelInferRequest, protos.seldon.Feedback])
def test_the_default_pool_stays_free_for_the_users_own_stubs(message):
    with pytest.raises(KeyError):
        descriptor_pool.Default().FindMessageTypeByName(message.DESCRIPTOR.full_name)


def test_the_class_of_a_nested_message_is_never_collected():
    """A thread that used it during its collection would crash the interpreter."""
    kind = weakref.ref(type(protos.inference.ModelInferRequest().inputs.add().contents))
    gc.collect()
    assert kind()
