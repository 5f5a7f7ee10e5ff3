"""Hands plain Python values to a script in a server's environment, and takes its answer back."""

import pickle
import subprocess
from pathlib import Path

import numpy as np
from google.protobuf import descriptor_pb2, descriptor_pool

from harness.codecs.tensors import DATATYPES
from harness.reference import ensure_environment, shipped
from harness.reference.builds import clean_env


def ask(server, script, questions):
    """`questions` is {function of the script: {case: its arguments}}. So is the answer."""
    python = ensure_environment(shipped("servers") / server / "requirements.txt")
    folder = Path(__file__).with_name("scripts")
    done = subprocess.run(
        [python, "-B", folder / "answering.py", script],
        input=pickle.dumps(questions),
        capture_output=True,
        env=clean_env(python),
        timeout=300,
        check=False,
    )
    assert done.returncode == 0, done.stderr.decode()
    return pickle.loads(done.stdout)


def extremes(datatype):
    """Three rows of two, so that a transposition shows."""
    dtype = DATATYPES[datatype].dtype
    if dtype.kind in "iu":
        flat = [np.iinfo(dtype).min, np.iinfo(dtype).max, 0, 1, 2, 3]
    elif dtype.kind == "f":
        flat = [np.finfo(dtype).min, np.finfo(dtype).max, np.finfo(dtype).tiny, 0.1, -1.5, 3]
    else:
        flat = [True, True, False, True, False, False]
        flat = flat if dtype.kind == "b" else ["", "Zürich", "東京", "a\0b", "1", '"']
    return np.array(flat, dtype).reshape(3, 2)


def pool_of(files):
    """From serialized file descriptors, each after those it imports."""
    pool = descriptor_pool.DescriptorPool()
    for file in files:
        pool.Add(descriptor_pb2.FileDescriptorProto.FromString(file))
    return pool


def differences(ours, theirs, seen=None):
    """Our fields, at any depth, that the other message lacks or declares otherwise."""
    seen = set() if seen is None else seen
    if (ours.full_name, theirs.full_name) in seen:
        return set()
    seen.add((ours.full_name, theirs.full_name))
    found = set()
    for field in ours.fields:
        other = theirs.fields_by_number.get(field.number)
        if other is None or _declaration(field) != _declaration(other):
            found.add(field.full_name)
        elif field.message_type:
            found |= differences(field.message_type, other.message_type, seen)
        elif field.enum_type and not _values(field) <= _values(other):
            found.add(field.full_name)
    return found


def _declaration(field):
    return field.name, field.type, field.is_repeated, bool(field.containing_oneof)


def _values(field):
    return {(value.name, value.number) for value in field.enum_type.values}
