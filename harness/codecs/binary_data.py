"""The framing of the binary tensor data extension: a JSON head, then each tensor's raw bytes."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import orjson

from harness._util.text import glimpse
from harness.codecs.strict_json import expect, optional
from harness.codecs.tensors import Tensor
from harness.errors import MalformedReply

EXTENSION = "binary_tensor_data"
HEAD_LENGTH = "inference-header-content-length"
SIZE = "binary_data_size"
HALF_FLOATS = ("FP16", "BF16")
"""Servers that have the extension take and give these datatypes only through it."""


def join(document: Any, raws: Sequence[bytes]) -> tuple[bytes, dict[str, str]]:
    """A body and its headers. Without raw tensors, it is plain JSON."""
    head = orjson.dumps(document)
    if not raws:
        return head, {"content-type": "application/json"}
    headers = {"content-type": "application/octet-stream", HEAD_LENGTH: str(len(head))}
    return b"".join([head, *raws]), headers


def split(body: bytes, headers: Mapping[str, str]) -> tuple[bytes, bytes]:
    """The JSON of a body, and the raw bytes after it."""
    if (stated := headers.get(HEAD_LENGTH)) is None:
        return body, b""
    if not (stated.isdecimal() and len(stated) < 20 and int(stated) <= len(body)):
        raise MalformedReply.because(
            f"{HEAD_LENGTH} does not fit {len(body)} bytes", glimpse(stated, 40)
        )
    return body[: int(stated)], body[int(stated) :]


def size_of(entry: Any) -> int | None:
    """How many raw bytes an entry of `inputs` or `outputs` has. None if its data is JSON."""
    parameters = expect(entry, dict, "an output").get("parameters")
    parameters = optional(parameters, dict, "an output's `parameters`")
    if SIZE not in parameters:
        return None
    if (size := expect(parameters[SIZE], int, f"`{SIZE}`")) < 0:
        raise MalformedReply.because(f"`{SIZE}` is {size}")
    return size


def is_beyond_json(tensor: Tensor) -> bool:
    """Whether it has half floats, NaN, an infinity or raw bytes, for which JSON has no form."""
    values = tensor.values
    if values.dtype.kind == "f":
        return tensor.datatype in HALF_FLOATS or not np.isfinite(values).all()
    return values.dtype == object and any(isinstance(value, bytes) for value in values.flat)
