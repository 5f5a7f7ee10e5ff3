"""One reader per file format, each giving a Table."""

from functools import partial
from itertools import islice
from pathlib import Path
from typing import Literal

from harness.data.formats.base import Table, reading, too_large
from harness.data.formats.bodies import holds_bodies
from harness.data.formats.delimited import DelimitedTable
from harness.data.formats.folder import FolderTable
from harness.data.formats.json_lines import JsonLinesTable
from harness.data.formats.json_text import json_values
from harness.data.formats.lines import LinesTable
from harness.data.formats.log.records import is_log
from harness.data.formats.log.table import open_log
from harness.data.formats.npz import NpzTable
from harness.data.formats.parquet import ParquetTable
from harness.data.formats.parts import PartsTable, parts_in
from harness.data.formats.tensor_files import (
    PerfAnalyzerTable,
    V2RequestTable,
    is_perf_analyzer,
    is_v2_request,
)
from harness.rows import data_error
from harness.target.data import Data, ending

__all__ = ["Format", "Table", "format_of", "is_delimited", "is_parquet", "open_table"]

Format = Literal[
    "folder",
    "parts",
    "log",
    "lines",
    "delimited",
    "records",
    "bodies",
    "v2-requests",
    "perf-analyzer",
    "npz",
    "parquet",
]

_FORMATS = (
    "use .csv, .tsv, .xlsx, .parquet, .json, .jsonl, .har, .npz or a folder, "
    "or set `lines` in [[data]]"
)
_ADVICE = {
    **dict.fromkeys((".xls", ".ods"), "save the sheet as .xlsx or CSV"),
    **dict.fromkeys((".gz", ".zip", ".bz2", ".xz", ".zst"), "unpack it first"),
    ".npy": "save the array under its input's name, with numpy.savez",
    **dict.fromkeys((".jpg", ".jpeg", ".png", ".wav", ".pdf"), "name the folder that holds it"),
}


def is_delimited(path: Path) -> bool:
    return ending(path) in (".csv", ".tsv", ".tab", ".txt") or path.suffix.lower() == ".xlsx"


def is_parquet(path: Path) -> bool:
    if path.suffix.lower() == ".parquet":
        return True
    if not path.is_file():
        return False
    with reading(path), path.open("rb") as file:
        return file.read(4) == b"PAR1"


def format_of(spec: Data) -> Format:
    """What kind of file this is, from `lines`, its ending and, for JSON, its first value."""
    path, suffix = spec.file, spec.file.suffix.lower()
    if is_log(spec):
        return "log"
    if path.is_dir():
        if parts_in(spec):
            return "parts"
        if spec.lines:
            raise data_error(f"{path} is a folder, but `lines` reads one text file")
        return "folder"
    if not path.is_file():
        raise data_error(f"there is no data file {path}")
    if spec.lines:
        return "lines"
    if is_delimited(path):
        return "delimited"
    if is_parquet(path):  # A recording may have any name.
        return "parquet"
    if ending(path) == ".json" and is_perf_analyzer(spec):
        return "perf-analyzer"
    if ending(path) in (".jsonl", ".ndjson", ".json"):
        first = [value for _, value in islice(json_values(spec), 2)]
        if first and is_v2_request(first[0]):
            return "v2-requests"
        return "bodies" if holds_bodies(spec, first) else "records"
    if suffix == ".npz":
        return "npz"
    raise data_error(f"cannot read {path} by its ending; {_ADVICE.get(suffix, _FORMATS)}")


def open_table(spec: Data) -> Table:
    match format_of(spec):
        case "folder":
            return FolderTable(spec)
        case "log":
            return open_log(spec)
        case "parts":
            return _within_limit(PartsTable(spec), spec)
        case "lines":
            return LinesTable([spec], spec.lines or "")
        case "delimited":
            return DelimitedTable(spec)
        case "records":
            return JsonLinesTable([spec])
        case "bodies":
            return JsonLinesTable([spec], bodies=True)
        case "v2-requests":
            return V2RequestTable(spec, partial(json_values, spec))
        case "perf-analyzer":
            return PerfAnalyzerTable(spec)
        case "npz":
            advice = "check that the first axis of each array counts the rows, or "
            return _within_limit(NpzTable(spec.file), spec, advice)
        case "parquet":
            return _within_limit(ParquetTable(spec.file), spec)


def _within_limit(table: Table, spec: Data, advice: str = "") -> Table:
    """For the formats whose header gives the size of a row, so that none has been read yet."""
    if table.largest_row > spec.max_row_bytes:
        raise too_large(spec, "a row", table.largest_row, advice)
    return table
