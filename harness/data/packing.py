"""Arrays as plain documents that keep their shape and type, for recordings and load workers."""

import base64
import json
from typing import Any

import numpy as np

from harness.data.formats.base import typed_column
from harness.rows import Array, cells, is_ragged

_BYTES, _TENSOR = "$base64", "$tensor"
_MOST_LISTED = 1024


def needs_packing(column: Array) -> bool:
    """Lists lose the shape of an empty value and the absence of one, and are slow when long."""
    return is_ragged(column) or not 0 < column[:1].size <= _MOST_LISTED


def pack(value: Array | None) -> dict[str, Any]:
    if value is None:
        return {_TENSOR: None}
    about: dict[str, Any] = {"dtype": value.dtype.name, "shape": value.shape}
    if value.dtype == object or isinstance(value, np.ma.MaskedArray):
        return {_TENSOR: about | {"values": cells(value.ravel())}}
    raw = value.astype(value.dtype.newbyteorder("<"), copy=False).tobytes()
    return {_TENSOR: about | {"raw": raw}}


def unpack(cell: Any, dtype: str | None) -> Array | None:
    """A row's value, from a decoded cell that `pack` made or that holds plain lists."""
    if not isinstance(cell, dict) or cell.keys() != {_TENSOR}:
        return typed_column([cell], dtype)[0, ...]
    if (about := cell[_TENSOR]) is None:
        return None
    if "raw" in about:
        flat = np.frombuffer(about["raw"], np.dtype(about["dtype"]).newbyteorder("<"))
    elif about["dtype"] == "object":
        flat = np.fromiter(about["values"], object, len(about["values"]))
    else:
        flat = typed_column(about["values"], about["dtype"])
    return flat.reshape(about["shape"])


def _from_bytes(value: bytes) -> dict[str, str]:
    return {_BYTES: base64.b64encode(value).decode()}


def _to_bytes(document: dict[str, Any]) -> Any:
    return base64.b64decode(document[_BYTES]) if document.keys() == {_BYTES} else document


encode = json.JSONEncoder(default=_from_bytes, separators=(",", ":")).encode  # It keeps infinities.
decode = json.JSONDecoder(object_hook=_to_bytes).decode
