"""The records in a log's files, and whether a file is a log at all."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, filterfalse, islice
from pathlib import Path
from typing import Any

from harness.data.formats.base import JSON_LINES, CutOff, read_pieces, rows_per_chunk
from harness.data.formats.delimited import text_records
from harness.data.formats.folder import files_in
from harness.data.formats.json_text import Located, line_values, member_values, top_values
from harness.data.formats.log.calls import CallReader
from harness.data.formats.parquet import ParquetTable
from harness.data.formats.parts import TABLE_LOGS, is_writers_own
from harness.data.formats.tensor_files import is_perf_analyzer
from harness.errors import DataError
from harness.rows import data_error, value_bytes
from harness.target.data import Data, ending

_ENDINGS = (*JSON_LINES, ".json", ".har", ".csv", ".tsv", ".parquet")
_HAR = re.compile(r'\s*\{\s*"log"\s*:\s*\{\s*"(version|creator|entries|pages)"')
_TOP_RECORDS, _LARGE_BYTES = 50, 2**16


def files_of(spec: Data) -> list[Path]:
    """Those that could hold records."""
    return _listed(spec)[0]


def is_log(spec: Data) -> bool:
    """Whether `request` is set, or the first records hold requests."""
    files, strangers = ([], []) if spec.lines else _listed(spec)
    if len(files) < max(len(strangers), 1):
        return False
    if not strangers:
        return bool(spec.request) or ending(files[0]) in (".har", ".log") or _has_calls(spec, files)
    if _has_calls(spec, files):  # Or else it would be sent as raw files, credentials and all.
        raise data_error(
            f"{spec.file} holds a log, but {strangers[0]} is no part of it; move it out"
        )
    return False


def _listed(spec: Data) -> tuple[list[Path], list[str]]:
    """The files that could hold records, and the names of the others."""
    if not spec.file.is_dir():
        return [spec.file] if ending(spec.file) in _ENDINGS and spec.file.is_file() else [], []
    if any((spec.file / name).exists() for name in TABLE_LOGS):
        return [], []
    files, strangers = [], []
    for name in filterfalse(is_writers_own, files_in(spec.file)):
        if ending(Path(name)) in _ENDINGS:
            files.append(spec.file / name)
        elif Path(name).stem.lower() != "readme":
            strangers.append(name)
    return files, strangers


def _has_calls(spec: Data, files: list[Path]) -> bool:
    reader = CallReader(spec)
    with suppress(DataError):  # The file's own reader words the error.
        parts = (_values(spec.model_copy(update={"file": file}), reader) for file in files[:8])
        for _, record in islice(chain.from_iterable(parts), _TOP_RECORDS):
            if isinstance(record, dict) and reader.is_call(record):
                return True
            if value_bytes(record) > _LARGE_BYTES and not reader.has_request(record):
                break
    return False


def records_of(spec: Data, left_out: Counter[str]) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each record, after its place in the log."""
    for file in files_of(spec):
        part = "" if file == spec.file else f"{file.relative_to(spec.file)}, "
        try:
            for place, record in _values(spec.model_copy(update={"file": file})):
                if not isinstance(record, dict):
                    raise data_error(f"{file}: {place} is not a JSON object")
                yield part + place, record
        except CutOff:
            left_out["cut-off last lines"] += 1


def _values(part: Data, asker: CallReader | None = None) -> Iterator[Located]:
    """With `asker`, there are none in a file that plainly holds no requests."""
    kind = ending(part.file)
    if kind == ".parquet":
        table = ParquetTable(part.file)
        is_recording = "harness.refused" in table.names
        if asker and (is_recording or not asker.has_request(dict.fromkeys(table.names))):
            return
        records = chain.from_iterable(table.records(rows_per_chunk(table.largest_row)))
        for number, values in enumerate(records, 1):
            yield f"record {number}", dict(zip(table.names, values, strict=True))
    elif kind in (".csv", ".tsv"):
        yield from text_records(part) if next(read_pieces(part), "") else ()
    elif kind in JSON_LINES:
        yield from line_values(part)
    elif kind == ".har" or _HAR.match(next(read_pieces(part), "")):
        entries = enumerate(member_values(part, "log", "entries"), 1)
        yield from ((f"entry {number}", entry) for number, (_, entry) in entries)
    elif not is_perf_analyzer(part):
        yield from top_values(part)
