"""A folder that holds one table in parts, as Spark, Hive and pyarrow write it."""

import re
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote

import numpy as np

from harness.data.formats.base import Pick, Table, read_lines
from harness.data.formats.cells import ColumnProfile, Reading, reading_of
from harness.data.formats.delimited import DelimitedTable
from harness.data.formats.folder import files_in
from harness.data.formats.json_lines import JsonLinesTable
from harness.data.formats.lines import LinesTable
from harness.data.formats.parquet import ParquetTable
from harness.errors import DataError
from harness.rows import Array, data_error, find_name
from harness.target.data import Data, ending

_DELIMITED, _JSON = (".csv", ".tsv"), (".json", ".jsonl", ".ndjson")
_NAME_OF_A_PART = re.compile(r"(.*/)?part[-_.]?(\w-)?\d|[^/]+=[^/]*/")
TABLE_LOGS = ("_delta_log", ".hoodie")
_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"


def parts_in(spec: Data) -> list[str]:
    """The paths of the parts. There are none in a folder whose files are each a row."""
    endings = (".txt",) if spec.lines else (".parquet", *_DELIMITED, *_JSON)
    is_marked = (spec.file / "_SUCCESS").exists()
    parts: list[str] = []
    for name in files_in(spec.file):
        if is_writers_own(name):
            continue
        kind = ending(Path(name))
        # A model may take CSV or JSON documents, but hardly Parquet files.
        if kind in endings and (kind == ".parquet" or is_marked or _NAME_OF_A_PART.match(name)):
            parts.append(name)
        elif Path(name).stem.lower() != "readme":
            _refuse_parts_as_files(spec, name, is_marked=is_marked)
            return []
    if other := next((n for n in parts if ending(Path(n)) != ending(Path(parts[0]))), None):
        raise data_error(f"{spec.file} holds parts in two formats, {parts[0]} and {other}")
    return sorted(parts, key=_in_numeric_order)


def is_writers_own(name: str) -> bool:
    """Such as _SUCCESS, _metadata and checksums."""
    is_hidden = any(step.startswith("_") and "=" not in step for step in name.split("/"))
    return is_hidden or ending(Path(name)) == ".crc"


def _refuse_parts_as_files(spec: Data, stranger: str, *, is_marked: bool) -> None:
    """What is plainly a table must not reach a model as raw files."""
    for name in filter(_NAME_OF_A_PART.match, files_in(spec.file)):
        if name.endswith(".parquet") or (is_marked and Path(name).name.startswith("part-")):
            raise data_error(
                f"{spec.file} holds the parts of a table, but {stranger} is not Parquet, CSV or "
                "JSON Lines; move it out, or set `lines` in [[data]] for parts that are plain text"
            )


def _in_numeric_order(name: str) -> list[str | int]:
    return [int(piece) if n % 2 else piece for n, piece in enumerate(re.split("([0-9]+)", name))]


class PartsTable(Table):
    """The parts' rows one after another, with a column for the key of each `key=value` folder."""

    def __init__(self, spec: Data) -> None:
        if log := next((name for name in TABLE_LOGS if (spec.file / name).exists()), None):
            raise data_error(
                f"{spec.file} has a {log}, so its parts may hold rows that were since deleted; "
                "export the table as plain Parquet"
            )
        parts = [spec.model_copy(update={"file": spec.file / name}) for name in parts_in(spec)]
        kind = ending(parts[0].file)
        if kind in _DELIMITED:  # An empty part has no header.
            parts = [part for part in parts if next(read_lines(part), None)] or parts
        partitions = [_partition(part.file.relative_to(spec.file)) for part in parts]
        keys = list(dict.fromkeys(key for partition in partitions for key in partition))
        self._table: LinesTable | DelimitedTable | JsonLinesTable | ParquetTable
        if spec.lines:
            self._table, keys = LinesTable(parts, spec.lines), []
        elif kind in _DELIMITED:
            self._table = DelimitedTable(spec, parts, keys)
        elif kind in _JSON:
            self._table = JsonLinesTable(parts)
        else:
            self._table = ParquetTable(spec.file, [part.file for part in parts])
        self._values = {
            key: _column(spec, key, [partition.get(key, "") for partition in partitions])
            for key in keys
            if key not in self._table.names
        }
        self.names = [*self._table.names, *self._values]
        self.count, self.largest_row = self._table.count, self._table.largest_row

    def chunks(self, size: int, pick: Pick | None = None) -> Iterator[dict[str, Array]]:
        ends, done = np.cumsum(self._table.counts), 0
        if pick and self._values.keys() >= set(pick.names):
            pick = Pick(pick.rows, self._table.names[:1])  # A column shows each chunk's length.
        for columns in self._table.chunks(size, pick):
            count = len(next(iter(columns.values())))
            rows = pick.rows[done : done + count] if pick else np.arange(done, done + count)
            part = np.searchsorted(ends, rows, "right")
            yield columns | {key: values[part] for key, values in self._values.items()}
            done += count


def _partition(path: Path) -> dict[str, str]:
    pairs = (folder.split("=", 1) for folder in path.parent.parts if "=" in folder)
    return {unquote(key): "" if value == _NO_VALUE else unquote(value) for key, value in pairs}


def _column(spec: Data, key: str, values: list[str]) -> Array:
    """Each part's value for the key. They are numbers or booleans if all of them are."""
    profile = ColumnProfile()
    profile.add(values, range(len(values)))
    try:
        reading = Reading() if find_name(key, spec.text) else reading_of(key, profile, ".")
    except DataError:
        reading = Reading()
    return reading.column(values)
