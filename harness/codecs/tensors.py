"""Typed tensors: the V2 datatypes, conversion without loss, and the raw byte layout."""

import math
import re
import struct
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numpy as np

from harness._util.text import glimpse
from harness.errors import CannotEncode, MalformedReply
from harness.reasons import Reason
from harness.rows import Array, by_row, cells, missing
from harness.target.data import Missing
from harness.target.model import TagValue


@dataclass(frozen=True)
class TypeInfo:
    dtype: np.dtype[Any]
    contents_field: str | None
    """Its field in V2's InferTensorContents. FP16 has none."""
    tf_code: int
    tf_field: str


DATATYPES = {
    "BOOL": TypeInfo(np.dtype("?"), "bool_contents", 10, "bool_val"),
    "UINT8": TypeInfo(np.dtype("u1"), "uint_contents", 4, "int_val"),
    "UINT16": TypeInfo(np.dtype("<u2"), "uint_contents", 17, "int_val"),
    "UINT32": TypeInfo(np.dtype("<u4"), "uint_contents", 22, "uint32_val"),
    "UINT64": TypeInfo(np.dtype("<u8"), "uint64_contents", 23, "uint64_val"),
    "INT8": TypeInfo(np.dtype("i1"), "int_contents", 6, "int_val"),
    "INT16": TypeInfo(np.dtype("<i2"), "int_contents", 5, "int_val"),
    "INT32": TypeInfo(np.dtype("<i4"), "int_contents", 3, "int_val"),
    "INT64": TypeInfo(np.dtype("<i8"), "int64_contents", 9, "int64_val"),
    "FP16": TypeInfo(np.dtype("<f2"), None, 19, "half_val"),
    "FP32": TypeInfo(np.dtype("<f4"), "fp32_contents", 1, "float_val"),
    "FP64": TypeInfo(np.dtype("<f8"), "fp64_contents", 2, "double_val"),
    "BYTES": TypeInfo(np.dtype(object), "bytes_contents", 7, "string_val"),
}
_DATATYPE_OF = {(info.dtype.kind, info.dtype.itemsize): name for name, info in DATATYPES.items()}
_SURROGATE = re.compile("[\ud800-\udfff]")
_DECODE_IT_YOURSELF = (
    "; files are sent as they are, so for a model that wants pixels or samples, decode and resize "
    "them as in training, and save the arrays with numpy.savez"
)
_LENGTH = struct.Struct("<I")


@dataclass(frozen=True)
class Tensor:
    """Values that already have the dtype of `datatype`. BYTES elements are str or bytes."""

    name: str
    datatype: str
    values: Array
    parameters: Mapping[str, TagValue] = field(default_factory=dict)


def dtype_of(datatype: str) -> np.dtype[Any]:
    """NumPy lacks BF16. It is the upper half of an FP32, and is held as one."""
    return DATATYPES["FP32" if datatype == "BF16" else datatype].dtype


def contents_field(datatype: str) -> str | None:
    """Its field in V2's InferTensorContents. The half floats have none."""
    return None if datatype == "BF16" else DATATYPES[datatype].contents_field


def datatype_of(column: Array) -> str:
    try:
        return _DATATYPE_OF[column.dtype.kind, column.dtype.itemsize]
    except KeyError:
        raise CannotEncode.because(f"no protocol carries values of type {column.dtype}") from None


def refuse_where(unfit: Array, name: str, column: Array, why: str) -> None:
    """Raise for the rows that have an unfit element, quoting the first."""
    if unfit.any():
        example = cells(column[unfit][:1])[0]
        value = "" if example is None else glimpse(example, 60)
        positions = np.flatnonzero(by_row(unfit)).tolist()
        what = "a missing value," if example is None else "a value"
        raise CannotEncode(
            Reason(CannotEncode.code, f"column {name!r} holds {what} {why}", value), positions
        )


def convert(
    name: str, column: Array, datatype: str, conventions: Missing | None = None, *, null: bool
) -> Array:
    """The column as `datatype`. With `null`, missing values stay missing.

    The one change allowed is that of a fraction to the nearest FP32, FP16 or BF16.
    """
    conventions = conventions or Missing()
    dtype = dtype_of(datatype)
    absent = missing(column)
    if column.dtype == object and datatype != "BYTES":
        is_files = any(isinstance(value, bytes) for value in column.flat)
        advice = _DECODE_IT_YOURSELF if is_files else ""
        refuse_where(~absent, name, column, f"which is not {datatype}{advice}")
        column = np.full(column.shape, np.nan)
    if datatype == "BYTES":
        texts = [v is None or isinstance(v, bytes) or is_text(v) for v in cells(column.ravel())]
        why = "which is not text; list the column under `text` in [[data]]"
        refuse_where(~np.array(texts, bool).reshape(column.shape), name, column, why)
        converted = column if column.dtype == object else np.full(column.shape, None)
    else:
        converted = _as_numbers(name, column, datatype, absent)
    if null or dtype.kind == "f" or not absent.any():
        return converted
    key = "text" if datatype == "BYTES" else "integer"
    stand_in = getattr(conventions, key)
    if stand_in is None:
        why = f"which {datatype} cannot carry here; name a stand-in with `{key}` in [missing]"
        refuse_where(absent, name, column, why)
    if key == "integer" and stand_in not in integers(dtype):
        refuse_where(absent, name, column, f"whose stand-in, {stand_in}, does not fit {datatype}")
    filled = np.array(np.ma.getdata(converted))
    filled[absent] = stand_in
    return filled


def is_text(value: object) -> bool:
    """A str that UTF-8 can carry, which one with half a surrogate pair is not."""
    return isinstance(value, str) and (value.isascii() or not _SURROGATE.search(value))


@cache
def integers(dtype: np.dtype[Any]) -> range:
    return range(2) if dtype.kind == "b" else range(np.iinfo(dtype).min, np.iinfo(dtype).max + 1)


def _as_numbers(name: str, column: Array, datatype: str, absent: Array) -> Array:
    dtype = dtype_of(datatype)
    if column.dtype == dtype and datatype != "BF16":
        return column
    if column.dtype.kind == dtype.kind == "f" and column.itemsize < dtype.itemsize == 8:
        return column.astype(dtype)  # A double holds every narrower float.
    source = np.where(absent, np.zeros((), column.dtype), np.ma.getdata(column))
    with np.errstate(all="ignore"):
        converted = _nearest_bf16(source) if datatype == "BF16" else source.astype(dtype)
        if source.dtype.kind == dtype.kind or max(source.itemsize, dtype.itemsize) < 8:
            changed = np.asarray(converted != source)
        else:  # Python compares an int with a float exactly, where NumPy would round both.
            changed = np.asarray(converted.astype(object) != source.astype(object))
        if dtype.kind == "f" and changed.any():
            changed &= (source == np.floor(source)) | ~np.isfinite(converted)
            # 1e20 is whole but was never meant exactly: its FP32 prints the same.
            pairs = zip(converted[changed], source[changed].tolist(), strict=True)
            changed[changed] = [
                isinstance(old, int) or abs(old) < 2**53 or float(str(new)) != old
                for new, old in pairs
            ]
    refuse_where(changed, name, column, f"which {datatype} would change")
    if not absent.any():
        return converted
    if dtype.kind == "f":
        converted[absent] = np.nan
        return converted
    return np.ma.MaskedArray(converted, mask=absent)


def _nearest_bf16(numbers: Array) -> Array:
    """BF16 has eight significant bits, and its smallest step is 2**-133. Ties go to even."""
    wide = numbers.astype(np.float64)
    step = np.ldexp(1.0, np.maximum(np.frexp(wide)[1] - 8, -133))
    return np.asarray(np.rint(wide / step) * step, "<f4")


def as_bytes(element: str | bytes) -> bytes:
    return element.encode() if isinstance(element, str) else element


def as_text_array(elements: Sequence[bytes]) -> Array:
    """BYTES elements as str where they are UTF-8, so that gRPC and JSON replies compare."""
    return np.array([_text_if_utf8(element) for element in elements], dtype=object)


def _text_if_utf8(element: bytes) -> str | bytes:
    try:
        return element.decode()
    except UnicodeDecodeError:
        return element


def to_raw(tensor: Tensor) -> bytes:
    """Row-major and little-endian, with a four-byte length before each BYTES element."""
    if tensor.datatype == "BF16":
        return tensor.values.astype("<f4").ravel().view("<u2")[1::2].tobytes()
    if tensor.datatype != "BYTES":
        return tensor.values.astype(DATATYPES[tensor.datatype].dtype, copy=False).tobytes()
    elements = map(as_bytes, tensor.values.ravel().tolist())
    return b"".join(_LENGTH.pack(len(element)) + element for element in elements)


def from_raw(name: str, datatype: str, shape: Sequence[int], raw: bytes) -> Array:
    if datatype == "BF16":
        halves = from_raw(name, "UINT16", shape, raw)
        return np.asarray(halves.astype("<u4") << 16, "<u4").view("<f4")
    if datatype != "BYTES":
        dtype = DATATYPES[datatype].dtype
        if len(raw) != math.prod(shape) * dtype.itemsize:
            raise MalformedReply.because(
                f"{name} is {datatype} {list(shape)} but has {len(raw)} raw bytes"
            )
        flat = (
            np.frombuffer(raw, np.uint8) != 0 if datatype == "BOOL" else np.frombuffer(raw, dtype)
        )
        return shaped(name, flat, shape)
    elements: list[bytes] = []
    start, count = 0, math.prod(shape)
    while start + _LENGTH.size <= len(raw) and len(elements) < count:
        end = start + _LENGTH.size + _LENGTH.unpack_from(raw, start)[0]
        elements.append(raw[start + _LENGTH.size : end])
        start = end
    if start != len(raw):
        raise MalformedReply.because(
            f"the lengths in the raw BYTES of {name} do not fit its shape and size"
        )
    return shaped(name, as_text_array(elements), shape)


def shaped(name: str, flat: Array, shape: Sequence[int]) -> Array:
    if flat.size != math.prod(shape):
        raise MalformedReply.because(f"{name} has shape {list(shape)} but {flat.size} elements")
    try:
        return flat.reshape(shape)
    except ValueError:
        raise MalformedReply.because(f"{name} has the impossible shape {list(shape)}") from None
