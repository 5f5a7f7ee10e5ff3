"""The shapes of Arrow's fixed-shape tensor columns, which Parquet stores as flat lists.

They are in Arrow's own schema, a FlatBuffer in the file's metadata. DuckDB does not read it, and
pyarrow would be a large dependency for these few fields.
"""

import base64
import json
import math
import struct
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from harness.rows import Array, data_error, from_values, is_ragged

# The numbers of the fields in Arrow's Message.fbs and Schema.fbs.
_MESSAGE_HEADER, _SCHEMA_FIELDS, _FIELD_NAME, _FIELD_METADATA, _KEY, _VALUE = 2, 1, 0, 6, 0, 1


@dataclass(frozen=True)
class Fold:
    shape: list[int]
    """As the values are stored."""
    permutation: list[int]
    """The stored axes in the tensor's own order."""

    def apply(self, column: Array) -> Array:
        if is_ragged(column):
            return from_values([None if v is None else self.apply(v[None])[0] for v in column])
        if column.shape[1:] != (math.prod(self.shape),):  # None of these rows has a value.
            return column
        axes = (0, *(axis + 1 for axis in self.permutation))
        return column.reshape(len(column), *self.shape).transpose(axes).copy()


def tensor_folds(metadata: Mapping[bytes, bytes], path: Path) -> dict[str, Fold]:
    if not (encoded := metadata.get(b"ARROW:schema")):
        return {}
    folds = {}
    try:
        message = base64.b64decode(encoded).removeprefix(b"\xff" * 4)[4:]  # after its length
        schema = _Node(message, 0).pointed_to().field(_MESSAGE_HEADER)
        for column in schema.items(_SCHEMA_FIELDS) if schema else ():
            about = {pair.text(_KEY): pair.text(_VALUE) for pair in column.items(_FIELD_METADATA)}
            if about.get(b"ARROW:extension:name") == b"arrow.fixed_shape_tensor":
                tensor = json.loads(about[b"ARROW:extension:metadata"])
                order = tensor.get("permutation") or list(range(len(tensor["shape"])))
                folds[column.text(_FIELD_NAME).decode()] = Fold(tensor["shape"], order)
    except (struct.error, ValueError, KeyError, TypeError):
        raise data_error(f"{path} has a damaged Arrow schema; write it again") from None
    return folds


@dataclass(frozen=True)
class _Node:
    """A place in a FlatBuffer."""

    buffer: bytes
    at: int

    def pointed_to(self) -> "_Node":
        return _Node(self.buffer, self.at + self._number("<I", self.at))

    def field(self, number: int) -> "_Node | None":
        offsets = self.at - self._number("<i", self.at)
        entry = 4 + 2 * number
        offset = entry < self._number("<H", offsets) and self._number("<H", offsets + entry)
        return _Node(self.buffer, self.at + offset).pointed_to() if offset else None

    def items(self, number: int) -> Iterator["_Node"]:
        if vector := self.field(number):
            for place in range(self._number("<I", vector.at)):
                yield _Node(self.buffer, vector.at + 4 + 4 * place).pointed_to()

    def text(self, number: int) -> bytes:
        if (text := self.field(number)) is None:
            return b""
        return self.buffer[text.at + 4 : text.at + 4 + self._number("<I", text.at)]

    def _number(self, code: str, at: int) -> int:
        return int(struct.unpack_from(code, self.buffer, at)[0])
