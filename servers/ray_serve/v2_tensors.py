"""V2's gRPC tensors, typed or raw, to NumPy arrays and back."""

import math
import struct
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from taxi_features import BadInput

_DATATYPES = {
    "BOOL": ("?", "bool_contents"),
    "UINT8": ("u1", "uint_contents"),
    "UINT16": ("<u2", "uint_contents"),
    "UINT32": ("<u4", "uint_contents"),
    "UINT64": ("<u8", "uint64_contents"),
    "INT8": ("i1", "int_contents"),
    "INT16": ("<i2", "int_contents"),
    "INT32": ("<i4", "int_contents"),
    "INT64": ("<i8", "int64_contents"),
    "FP16": ("<f2", None),
    "FP32": ("<f4", "fp32_contents"),
    "FP64": ("<f8", "fp64_contents"),
    "BYTES": ("O", "bytes_contents"),
}
_LENGTH = struct.Struct("<I")


@dataclass(frozen=True)
class Tensor:
    datatype: str
    values: NDArray[Any]
    parameters: Any = None


def read_inputs(request: Any) -> dict[str, Tensor]:
    raw = request.raw_input_contents
    if raw and len(raw) != len(request.inputs):
        raise BadInput(f"{len(request.inputs)} inputs came with {len(raw)} raw contents")
    if raw and any(entry.contents.ByteSize() for entry in request.inputs):
        raise BadInput("raw and typed contents cannot be mixed")
    tensors = {}
    for position, entry in enumerate(request.inputs):
        try:
            tensors[entry.name] = _read(entry, raw[position] if raw else None)
        except (ValueError, OverflowError, struct.error) as error:
            raise BadInput(f"input {entry.name!a:.80}: {error}") from None
    if len(tensors) != len(request.inputs):
        raise BadInput("an input is named twice")
    return tensors


def write_outputs(reply: Any, tensors: dict[str, Tensor], *, raw: bool) -> None:
    raw = raw or any(tensor.datatype == "FP16" for tensor in tensors.values())
    for name, tensor in tensors.items():
        entry = reply.outputs.add(name=name, datatype=tensor.datatype, shape=tensor.values.shape)
        if tensor.parameters:
            entry.parameters.MergeFrom(tensor.parameters)
        dtype, field = _DATATYPES[tensor.datatype]
        flat = tensor.values.ravel()
        if field and not raw:
            getattr(entry.contents, field).extend(flat.tolist())
        elif tensor.datatype == "BYTES":
            reply.raw_output_contents.append(b"".join(_LENGTH.pack(len(v)) + v for v in flat))
        else:
            reply.raw_output_contents.append(flat.astype(dtype).tobytes())


def _read(entry: Any, raw: bytes | None) -> Tensor:
    if entry.datatype not in _DATATYPES:
        raise ValueError(f"there is no datatype {entry.datatype!a:.40}")
    dtype, field = _DATATYPES[entry.datatype]
    if raw is None:
        if any(filled.name != field for filled, _ in entry.contents.ListFields()):
            raise ValueError(f"{entry.datatype} travels in {field or 'raw_input_contents'}")
        flat = np.array(list(getattr(entry.contents, field)) if field else [], dtype)
    elif entry.datatype == "BYTES":
        flat = np.array(_split_bytes(raw), dtype)
    else:
        flat = np.frombuffer(raw, dtype)
    shape = list(entry.shape)
    if min(shape, default=0) < 0 or math.prod(shape) != flat.size:
        raise ValueError(f"{flat.size} elements do not fit the shape {shape!s:.80}")
    return Tensor(entry.datatype, flat.reshape(shape), entry.parameters)


def _split_bytes(raw: bytes) -> list[bytes]:
    elements, end = [], 0
    while end < len(raw):
        start = end + _LENGTH.size
        end = start + _LENGTH.unpack_from(raw, end)[0]
        elements.append(raw[start:end])
    if end != len(raw):
        raise ValueError("the last element is cut short")
    return elements
