"""NumPy's .npz: named tensors whose first axis is the row. Never unpickles."""

import math
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from harness.codecs.tensors import as_text_array
from harness.data.formats.base import Table, reading
from harness.errors import DataError
from harness.rows import Array, as_column


class NpzTable(Table):
    def __init__(self, path: Path) -> None:
        self._path = path
        with self._archive() as archive:
            self._members = {m.filename.removesuffix(".npy"): m for m in archive.infolist()}
            lengths = {}
            for name, member in self._members.items():
                with archive.open(member) as file:
                    shape, _, dtype = self._header(name, file)
                lengths[name] = shape[0]
                self.largest_row += math.prod(shape[1:]) * dtype.itemsize
        if len(set(lengths.values())) > 1:
            sizes = ", ".join(f"{name} has {length}" for name, length in lengths.items())
            raise DataError(f"{path}: every array needs one entry per row, but {sizes}")
        self.names = list(lengths)
        self.count = max(lengths.values(), default=0)

    def chunks(self, size: int) -> Iterator[dict[str, Array]]:
        with self._archive() as archive:
            arrays = [self._pieces(archive, name, size) for name in self.names]
            for pieces in zip(*arrays, strict=True):
                yield dict(zip(self.names, map(_as_column, pieces), strict=True))

    def _pieces(self, archive: zipfile.ZipFile, name: str, size: int) -> Iterator[Array]:
        with archive.open(self._members[name]) as file:
            shape, by_column, dtype = self._header(name, file)
            if by_column:  # each row is spread over the whole array
                whole = np.frombuffer(file.read(), dtype).reshape(shape, order="F")
                yield from (whole[start : start + size] for start in range(0, self.count, size))
                return
            for start in range(0, self.count, size):
                rows = (min(size, self.count - start), *shape[1:])
                piece = file.read(math.prod(rows) * dtype.itemsize)
                yield np.frombuffer(piece, dtype).reshape(rows)

    def _header(self, name: str, file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
        is_first_version = npy.read_magic(file) == (1, 0)
        read = npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0
        shape, by_column, dtype = read(file)
        what = f"{self._path}: array {name!r}"
        if dtype.hasobject:
            raise DataError(
                f"{what} holds pickled objects, which could run code; save it as numbers or "
                "text, as with array.astype(str). If its rows differ in shape, use JSON Lines "
                "or Parquet"
            )
        if dtype.kind not in "biufUS":
            raise DataError(f"{what} has type {dtype}; save it as numbers, booleans or text")
        if not shape or not dtype.itemsize:
            raise DataError(f"{what} has shape {list(shape)}, but needs a value for each row")
        if file.tell() + math.prod(shape) * dtype.itemsize != self._members[name].file_size:
            raise DataError(f"{what} is damaged: its size does not fit its shape {list(shape)}")
        return shape, by_column, dtype

    @contextmanager
    def _archive(self) -> Iterator[zipfile.ZipFile]:
        try:
            with reading(self._path), zipfile.ZipFile(self._path) as archive:
                yield archive
        except (zipfile.BadZipFile, zlib.error, ValueError, EOFError) as error:
            raise DataError(
                f"{self._path} is damaged, or is not a whole .npz file: {error}"
            ) from None


def _as_column(piece: Array) -> Array:
    if piece.dtype.kind == "S":
        return as_text_array(piece.ravel().tolist()).reshape(piece.shape)
    return as_column(piece.astype(piece.dtype.newbyteorder("="), order="C"))
