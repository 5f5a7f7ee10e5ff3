"""A folder of files, such as pictures. Each file is one row, and is sent as its bytes."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from harness.data.formats.base import Pick, Table, batched, picked, reading, too_large
from harness.rows import Array, data_error, find_name, from_values
from harness.target.data import Data

CONTENT, NAME = "content", "file"
_LEFT_BY_SYSTEMS = {"thumbs.db", "desktop.ini", "__macosx"}


class FolderTable(Table):
    def __init__(self, spec: Data) -> None:
        self._spec = spec
        self.names, self.keys = [CONTENT, NAME], {"row_name": NAME}
        self._files: dict[str, int] = {}
        """Each file's size."""
        for name in files_in(spec.file):
            with reading(spec.file / name):
                self._files[name] = size = (spec.file / name).stat().st_size
            if size > spec.max_row_bytes:
                raise too_large(spec, name, size)
        self.count, self.largest_row = len(self._files), max(self._files.values(), default=0)

    def chunks(self, size: int, pick: Pick | None = None) -> Iterator[dict[str, Array]]:
        for names in batched(picked(self._files, pick), size, self._files.__getitem__):
            shown = [os.fsencode(name).decode(errors="replace") for name in names]
            columns = {NAME: np.array(shown, object)}
            if not pick or CONTENT in pick.names:
                columns[CONTENT] = self._column([self._read(self._spec.file / n) for n in names])
            yield columns

    def _column(self, contents: list[Any]) -> Array:
        """A model may take an encoded picture as a vector of UINT8, in place of one BYTES value."""
        datatypes = [tensor.datatype for tensor in self._spec.inputs if not tensor.optional]
        if datatypes == ["UINT8"] and not self._spec.text:
            return from_values([np.frombuffer(content, np.uint8) for content in contents])
        return np.array(contents, object)

    def _read(self, path: Path) -> bytes | str:
        with reading(path):
            content = path.read_bytes()
        try:
            is_text = find_name(CONTENT, self._spec.text)
            return content.decode(self._spec.encoding) if is_text else content
        except UnicodeError:
            raise data_error(f"{path} is not text; set `encoding`, or remove `text`") from None


def files_in(folder: Path, prefix: str = "") -> Iterator[str]:
    """Paths in order of name, at any depth, without hidden files or links to folders."""
    with reading(folder):
        entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
    for entry in entries:
        if entry.name.startswith(".") or entry.name.lower() in _LEFT_BY_SYSTEMS:
            continue
        if entry.is_dir(follow_symlinks=False):
            yield from files_in(Path(entry.path), f"{prefix}{entry.name}/")
        elif entry.is_file():
            yield prefix + entry.name
        elif not Path(entry.path).exists():
            raise data_error(f"{entry.path} is a link to a file that is not there")
