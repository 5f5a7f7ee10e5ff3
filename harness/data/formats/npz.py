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
from harness.data.formats.base import Pick, Table, rows_per_chunk
from harness.rows import Array, as_column, data_error

_SPAN_BYTES = 2**18
"""Rows that lie this close together are taken in one read."""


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
            raise data_error(f"{path}: every array needs one entry per row, but {sizes}")
        self.names = list(lengths)
        self.count = max(lengths.values(), default=0)

    def chunks(self, size: int, pick: Pick | None = None) -> Iterator[dict[str, Array]]:
        names = [name for name in self.names if not pick or name in pick.names]
        size = min(size, rows_per_chunk(self.largest_row)) if pick else size
        arrays = [self._pieces(name, size, pick) for name in names]
        for pieces in zip(*arrays, strict=True):
            yield dict(zip(names, map(_as_column, pieces), strict=True))

    def _pieces(self, name: str, size: int, pick: Pick | None) -> Iterator[Array]:
        # Each array opens the archive for itself, since they seek independently.
        with self._archive() as archive, archive.open(self._members[name]) as file:
            shape, by_column, dtype = self._header(name, file)
            chunks = (
                pick.rows[at : at + size] if pick else np.arange(at, min(at + size, self.count))
                for at in range(0, len(pick.rows) if pick else self.count, size)
            )
            if by_column:  # each row is spread over the whole array
                whole = np.frombuffer(file.read(), dtype).reshape(shape, order="F")
                yield from (whole[rows] for rows in chunks)
                return
            start, row_size = file.tell(), math.prod(shape[1:]) * dtype.itemsize

            def read(rows: Array) -> Array:
                first, count = int(rows[0]), int(rows[-1] - rows[0]) + 1
                file.seek(start + first * row_size)
                span = np.frombuffer(file.read(count * row_size), dtype)
                return np.asarray(span.reshape(count, *shape[1:])[rows - first])

            for rows in chunks:
                cuts = np.flatnonzero(np.diff(rows * row_size // _SPAN_BYTES)) + 1
                yield np.concatenate(list(map(read, np.split(rows, cuts))))

    def _header(self, name: str, file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
        is_first_version = npy.read_magic(file) == (1, 0)
        read = npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0
        shape, by_column, dtype = read(file)
        what = f"{self._path}: array {name!r}"
        if dtype.hasobject:
            raise data_error(
                f"{what} holds pickled objects, which could run code; save it as numbers or "
                "text, as with array.astype(str). If its rows differ in shape, use JSON Lines "
                "or Parquet"
            )
        if dtype.kind not in "biufUS":
            raise data_error(f"{what} has type {dtype}; save it as numbers, booleans or text")
        if not shape or not dtype.itemsize:
            raise data_error(f"{what} has shape {list(shape)}, but needs a value for each row")
        if file.tell() + math.prod(shape) * dtype.itemsize != self._members[name].file_size:
            raise data_error(f"{what} is damaged: its size does not fit its shape {list(shape)}")
        return shape, by_column, dtype

    @contextmanager
    def _archive(self) -> Iterator[zipfile.ZipFile]:
        try:
            with zipfile.ZipFile(self._path) as archive:
                yield archive
        except (zipfile.BadZipFile, zlib.error, ValueError, EOFError, OSError) as error:
            raise data_error(
                f"{self._path} is damaged, or is not a whole .npz file", error
            ) from None


def _as_column(piece: Array) -> Array:
    if piece.dtype.kind == "S":
        return as_text_array(piece.ravel().tolist()).reshape(piece.shape)
    return as_column(piece.astype(piece.dtype.newbyteorder("="), order="C"))
