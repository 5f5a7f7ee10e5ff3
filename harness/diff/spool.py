"""Writes a recording. Rows wait on disk, since a column's type is known only after the last."""

import base64
import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any, Literal

import numpy as np

from harness.data import Dataset
from harness.data.formats.parquet import SQL_TYPES, database, literal_path, quoted
from harness.data.recording import BYTES_KEY, KEY, Answered, Column, Header
from harness.errors import HarnessError
from harness.rows import Array, cells, missing

Role = Literal["input", "label", "output"]

_SQL_TYPES = SQL_TYPES | {"float16": "FLOAT", "text": "VARCHAR", "json": "JSON"}
_BYTES_PER_ROW_GROUP = 2**23
_ROW_GROUP_ROWS = (2048, 100_000)


@dataclass
class _Forms:
    """The types and ranks that one column has had."""

    types: set[str] = field(default_factory=set)
    ranks: set[int] = field(default_factory=set)

    def add(self, array: Array) -> None:
        self.ranks.add(array.ndim - 1)
        if array.dtype != object:
            self.types.add(array.dtype.name)
        elif not missing(array).all():
            is_text = set(map(type, array.ravel().tolist())) <= {str, type(None)}
            self.types.add("text" if is_text else "json")

    @property
    def type(self) -> str:
        if len(self.ranks) == 1 and len(self.types) <= 1:
            return next(iter(self.types), "text")
        # JSON replies give integers for one batch and fractions for the next.
        return "float64" if (len(self.ranks), self.types) == (1, {"int64", "float64"}) else "json"

    @property
    def sql_type(self) -> str:
        return _SQL_TYPES[self.type] + ("" if self.type == "json" else "[]" * min(self.ranks))


class Spool:
    def __init__(self, file: IO[str], label: str | None) -> None:
        self._file, self._label = file, label
        self._columns: dict[tuple[Role, str], _Forms] = {}
        self._outputs: set[str] | None = None
        self._longest_line = 0

    def add(self, data: Dataset, answered: Answered) -> None:
        records: list[dict[str, Any]] = [{} for _ in range(len(data))]
        everywhere = np.arange(len(data))
        self._fill(records, everywhere, "input", data.rows.columns)
        if self._label and data.labels is not None:
            self._fill(records, everywhere, "label", {self._label: data.labels})
        for places, answers in answered.parts:
            self._outputs = self._outputs or set(answers)
            if self._outputs != set(answers):
                raise HarnessError(
                    "the replies do not all have the same outputs; list those to record under "
                    "`outputs` in the target file"
                )
            self._fill(records, places, "output", answers)
        for key, reasons in (("refused", answered.refused), ("skipped", answered.skipped)):
            for place, reason in reasons.items():
                records[place][key] = reason
        lines = [line + "\n" for line in map(_ENCODER.encode, records)]
        self._file.writelines(lines)
        self._longest_line = max(self._longest_line, *map(len, lines))

    def write(self, path: Path, header: Header) -> None:
        import duckdb

        self._file.flush()
        columns = [Column(name=n, role=r, type=f.type) for (r, n), f in self._columns.items()]
        document = header.model_copy(update={"columns": columns}).model_dump_json()
        types = {f"c{n}": forms.sql_type for n, forms in enumerate(self._columns.values())}
        types |= {"refused": "VARCHAR", "skipped": "VARCHAR"}
        chosen = ", ".join(
            f"{key} AS {quoted(name)}" for key, name in zip(types, self._names(), strict=True)
        )
        group_rows = int(np.clip(_BYTES_PER_ROW_GROUP // self._longest_line, *_ROW_GROUP_ROWS))
        sql = (
            f"COPY (SELECT {chosen} FROM read_json($spool, format = 'newline_delimited', "
            "columns = $types, hive_partitioning = false, maximum_object_size = $longest)) "
            f"TO {_literal(str(path.absolute()))} (FORMAT parquet, COMPRESSION zstd, "
            f"USE_TMP_FILE false, ROW_GROUP_SIZE {group_rows}, "
            f"KV_METADATA {{{_literal(KEY)}: {_literal(document)}}})"
        )
        spool, longest = literal_path(Path(self._file.name)), self._longest_line + 2**20
        try:
            with database() as connection:
                connection.execute(sql, {"spool": spool, "types": types, "longest": longest})
        except duckdb.Error as error:
            cause = str(error).partition("\n")[0]
            raise HarnessError(f"cannot write the recording: {cause}") from None

    def _fill(
        self, records: list[dict[str, Any]], places: Array, role: Role, arrays: Mapping[str, Array]
    ) -> None:
        for name, array in arrays.items():
            self._columns.setdefault((role, name), _Forms()).add(array)
            key = f"c{list(self._columns).index((role, name))}"
            for place, value in zip(places.tolist(), cells(array), strict=True):
                records[place][key] = value

    def _names(self) -> Iterator[str]:
        for role, name in self._columns:
            yield f"answer.{name}" if role == "output" else name
        yield from ("harness.refused", "harness.skipped")


def _literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def _as_json(value: bytes) -> dict[str, str]:
    return {BYTES_KEY: base64.b64encode(value).decode()}


_ENCODER = json.JSONEncoder(default=_as_json, separators=(",", ":"))  # keeps infinities
