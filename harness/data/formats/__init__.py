"""One reader per file format, each giving a Table."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Literal

from harness.data.formats.base import Table, reading, too_large
from harness.data.formats.delimited import DelimitedTable
from harness.data.formats.folder import FolderTable
from harness.data.formats.json_lines import JsonLinesTable
from harness.data.formats.json_text import Located, line_values, top_values
from harness.data.formats.lines import LinesTable
from harness.data.formats.npz import NpzTable
from harness.data.formats.parquet import ParquetTable
from harness.data.formats.tensor_files import (
    PerfAnalyzerTable,
    V2RequestTable,
    is_perf_analyzer,
    is_v2_request,
)
from harness.errors import DataError
from harness.target.data import Data

__all__ = ["Format", "Table", "format_of", "is_delimited", "is_parquet", "open_table"]

Format = Literal[
    "folder", "lines", "delimited", "records", "v2-requests", "perf-analyzer", "npz", "parquet"
]

_FORMATS = "use .csv, .tsv, .parquet, .json, .jsonl, .npz or a folder, or set `lines` in [[data]]"
_ADVICE = {
    **dict.fromkeys((".xlsx", ".xls", ".ods"), "save the sheet as CSV"),
    **dict.fromkeys((".gz", ".zip", ".bz2", ".xz", ".zst"), "unpack it first"),
    ".npy": "save the array under its input's name, with numpy.savez",
    **dict.fromkeys((".jpg", ".jpeg", ".png", ".wav", ".pdf"), "name the folder that holds it"),
}


def is_delimited(path: Path) -> bool:
    return path.suffix.lower() in (".csv", ".tsv", ".tab", ".txt")


def is_parquet(path: Path) -> bool:
    if path.suffix.lower() == ".parquet":
        return True
    if not path.is_file():
        return False
    with reading(path), path.open("rb") as file:
        return file.read(4) == b"PAR1"


def format_of(spec: Data) -> Format:
    """What kind of file this is, from `lines`, its ending and, for JSON, its first value."""
    path, ending = spec.file, spec.file.suffix.lower()
    if path.is_dir():
        if spec.lines:
            raise DataError(f"{path} is a folder, but `lines` reads one text file")
        return "folder"
    if not path.is_file():
        raise DataError(f"there is no data file {path}")
    if spec.lines:
        return "lines"
    if is_delimited(path):
        return "delimited"
    if ending == ".json" and is_perf_analyzer(spec):
        return "perf-analyzer"
    if ending in (".jsonl", ".ndjson", ".json"):
        _, first = next(_json_values(spec), ("", None))
        return "v2-requests" if is_v2_request(first) else "records"
    if ending == ".npz":
        return "npz"
    if is_parquet(path):
        return "parquet"
    raise DataError(f"cannot read {path} by its ending; {_ADVICE.get(ending, _FORMATS)}")


def open_table(spec: Data) -> Table:
    match format_of(spec):
        case "folder":
            return FolderTable(spec)
        case "lines":
            return LinesTable(spec, spec.lines or "")
        case "delimited":
            return DelimitedTable(spec)
        case "records":
            return JsonLinesTable(spec, partial(_json_values, spec))
        case "v2-requests":
            return V2RequestTable(spec, partial(_json_values, spec))
        case "perf-analyzer":
            return PerfAnalyzerTable(spec)
        case "npz":
            advice = "check that the first axis of each array counts the rows, or "
            return _within_limit(NpzTable(spec.file), spec, advice)
        case "parquet":
            return _within_limit(ParquetTable(spec.file), spec)


def _json_values(spec: Data) -> Iterator[Located]:
    return top_values(spec) if spec.file.suffix.lower() == ".json" else line_values(spec)


def _within_limit(table: Table, spec: Data, advice: str = "") -> Table:
    """For the formats whose header gives the size of a row, so that none has been read yet."""
    if table.largest_row > spec.max_row_bytes:
        raise too_large(spec, "a row", table.largest_row, advice)
    return table
