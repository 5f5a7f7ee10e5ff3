"""One reader per file format, each giving a Table."""

from pathlib import Path

from harness.data.formats.base import Table, reading
from harness.data.formats.delimited import DelimitedTable
from harness.data.formats.json_lines import JsonLinesTable
from harness.data.formats.npz import NpzTable
from harness.data.formats.parquet import ParquetTable
from harness.errors import DataError
from harness.target.data import Data

__all__ = ["Table", "is_delimited", "is_parquet", "open_table"]

_FORMATS = "use .csv, .tsv, .parquet, .jsonl or .npz"
_ADVICE = {
    **dict.fromkeys((".xlsx", ".xls", ".ods"), "save the sheet as CSV"),
    **dict.fromkeys((".gz", ".zip", ".bz2", ".xz", ".zst"), "unpack it first"),
    ".npy": "save the array under its input's name, with numpy.savez",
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


def open_table(spec: Data) -> Table:
    path, ending = spec.file, spec.file.suffix.lower()
    if not path.is_file():
        raise DataError(f"there is no data file {path}")
    if is_delimited(path):
        return DelimitedTable(spec)
    if ending in (".jsonl", ".ndjson", ".json"):
        return JsonLinesTable(spec)
    if ending == ".npz":
        return NpzTable(path)
    if is_parquet(path):
        return ParquetTable(path)
    raise DataError(f"cannot read {path} by its ending; {_ADVICE.get(ending, _FORMATS)}")
