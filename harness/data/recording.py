"""Reads and writes the Parquet file of `harness record`.

Its layout is in docs/reference/data-files.md.
"""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np
import orjson
from pydantic import Field

from harness.data import packing
from harness.data.formats.base import OMITS, PARAMETERS, typed_column
from harness.data.formats.parquet import SQL_TYPES, ParquetTable, database, literal_path, quoted
from harness.errors import HarnessError
from harness.outcomes import RowOutcomes
from harness.reasons import Reason
from harness.results.base import Record
from harness.results.diff import Side, Spread
from harness.rows import (
    Array,
    Rows,
    cells,
    data_error,
    from_values,
    missing,
    value_at,
)
from harness.target.data import Input
from harness.target.model import Tolerance

KEY = "serving-harness"
FORMAT = 2
Role = Literal["input", "label", "parameters", "name", "omits", "output"]

_SQL_TYPES = SQL_TYPES | {"float16": "FLOAT", "text": "VARCHAR", "json": "JSON"}
_BYTES_PER_ROW_GROUP = 2**22
_ROW_GROUP_ROWS = (1, 100_000)


class Column(Record):
    name: str
    role: Role
    type: str
    """A NumPy type, `text`, or `json` for values that have no one type."""
    packed: bool = False
    """Whether the cells are JSON, of which some hold a tensor with its shape and type."""


class RecordingHeader(Record):
    format: int = FORMAT
    source: Side
    data: str
    file: str
    """The name of the file that the rows came from."""
    renamed: dict[str, str] = Field(default_factory=dict)
    """From an input's name to its name in that file."""
    columns: list[Column] = Field(default_factory=list)
    """In the file's order. `harness.refused` and `harness.skipped` follow them."""
    inputs: tuple[Input, ...] = ()
    """The V2 tensors that the file of rows described, if it did."""
    largest_row: int = 0
    """Its size in bytes, as JSON."""
    rowwise: bool = True
    tolerance: Tolerance = Tolerance()
    noise: dict[str, Spread] = Field(default_factory=dict)
    expects_nulls: bool = False
    """Whether `expected` had a null for every row that got one."""


@dataclass(frozen=True)
class Recorded:
    inputs: dict[str, Array]
    labels: Array | None
    answered: RowOutcomes
    parameters: Array | None = None
    row_names: Array | None = None
    omits: dict[str, Array] = field(default_factory=dict)


def read_header(table: ParquetTable) -> RecordingHeader | None:
    """None for a Parquet file that is not a recording."""
    if (text := table.metadata.get(KEY.encode())) is None:
        return None
    try:
        document = json.loads(text)
        if document["format"] not in range(1, FORMAT + 1):
            raise data_error(
                f"{table.path} is a recording of format {document['format']}, and this release "
                f"reads up to format {FORMAT}; upgrade serving-harness"
            )
        header = RecordingHeader.model_validate(document)
        if len(header.columns) + 2 != len(table.names):
            raise ValueError
    except (ValueError, KeyError, TypeError):
        raise data_error(
            f"{table.path} is a damaged or edited recording; record it again"
        ) from None
    return header


def from_records(header: RecordingHeader, records: Sequence[tuple[Any, ...]]) -> Recorded:
    *fields, refused, skipped = zip(*records, strict=True)
    stored = [(c, _decoded(c, values)) for c, values in zip(header.columns, fields, strict=True)]
    answered = RowOutcomes([], _reasons(refused), _reasons(skipped))
    outputs = [(column, values) for column, values in stored if column.role == "output"]
    by_form: dict[tuple[object, ...], list[int]] = {}
    shaped = [values for _, values in outputs if {list, np.ndarray} & set(map(type, values))]
    for place in range(len(records)):
        if place not in answered.refused and place not in answered.skipped:
            form = tuple(_form(values[place]) for values in shaped) if shaped else ()
            by_form.setdefault(form, []).append(place)
    for places in by_form.values():
        answers = {c.name: _column(c, [values[p] for p in places]) for c, values in outputs}
        answered.parts.append((np.array(places), answers))

    def single(role: Role) -> Array | None:
        return next((_column(c, values) for c, values in stored if c.role == role), None)

    inputs, omits = (
        {c.name: _column(c, values) for c, values in stored if c.role == role}
        for role in ("input", "omits")
    )
    return Recorded(inputs, single("label"), answered, single("parameters"), single("name"), omits)


def _reasons(values: Sequence[str | None]) -> dict[int, Reason]:
    return {place: Reason.of(reason) for place, reason in enumerate(values) if reason is not None}


def _form(value: Any) -> tuple[object, ...]:
    """What the answers of one part have in common."""
    if isinstance(value, np.ndarray):
        return (*value.shape, value.dtype)
    return (len(value), *_form(next(iter(value), None))) if isinstance(value, list) else ()


def _dtype(column: Column) -> str | None:
    return None if column.type in ("text", "json") else column.type


def _decoded(column: Column, values: Sequence[Any]) -> Sequence[Any]:
    if column.type != "json" and not column.packed:
        return values
    decoded = [cell and packing.decode(cell) for cell in values]
    if not column.packed:
        return decoded
    return [packing.unpack(cell, _dtype(column)) for cell in decoded]


def _column(column: Column, values: Sequence[Any]) -> Array:
    return from_values(values) if column.packed else typed_column(values, _dtype(column))


@dataclass
class _Forms:
    """The types and ranks that one column has had."""

    types: set[str] = field(default_factory=set)
    ranks: set[int] = field(default_factory=set)
    packed: bool = False
    has_infinity: bool = False

    def add(self, array: Array) -> None:
        if packing.needs_packing(array):
            self.packed = True
            return
        self.ranks.add(array.ndim - 1)
        self.packed |= len(self.ranks) > 1  # A Parquet list has one depth.
        if array.dtype != object:
            self.types.add(array.dtype.name)
            self.has_infinity |= array.dtype.kind == "f" and bool(np.isinf(array).any())
        elif not missing(array).all():
            is_text = set(map(type, array.ravel().tolist())) <= {str, type(None)}
            self.types.add("text" if is_text else "json")

    @property
    def is_plain(self) -> bool:
        """Whether it has held only finite numbers, booleans and text."""
        return not (self.packed or self.has_infinity or "json" in self.types)

    @property
    def type(self) -> str:
        if len(self.types) <= 1:
            return next(iter(self.types), "text")
        # JSON replies give integers for one batch and fractions for the next.
        return "float64" if self.types == {"int64", "float64"} else "json"

    @property
    def sql_type(self) -> str:
        if self.packed or self.type == "json":
            return "JSON"
        return _SQL_TYPES[self.type] + "[]" * min(self.ranks)


class RecordingWriter:
    """Rows wait in `folder`, because a column's type is known only after the last row.

    They wait in small files. DuckDB reads 32 MB of a file at once and never splits that into row
    groups, and whoever reads the recording holds several groups.
    """

    def __init__(self, folder: Path, label: str | None) -> None:
        self._folder, self._label = folder, label
        self._parts: list[Path] = []
        self._columns: dict[tuple[Role, str], _Forms] = {}
        self._outputs: set[str] | None = None
        self._longest_line = 0

    def add(
        self,
        rows: Rows,
        labels: Array | None,
        answered: RowOutcomes,
        parameters: Array | None = None,
        names: Array | None = None,
        omits: Mapping[str, Array] | None = None,
    ) -> None:
        records: list[dict[str, Any]] = [{} for _ in range(len(rows))]
        everywhere = np.arange(len(rows))
        self._fill(records, everywhere, "input", rows.columns)
        if self._label and labels is not None:
            self._fill(records, everywhere, "label", {self._label: labels})
        if parameters is not None:
            self._fill(records, everywhere, "parameters", {PARAMETERS: parameters})
        if names is not None:
            self._fill(records, everywhere, "name", {"harness.name": names})
        self._fill(records, everywhere, "omits", omits or {})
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
        lines = self._lines(records)
        if not self._parts or self._parts[-1].stat().st_size >= _BYTES_PER_ROW_GROUP:
            self._parts.append(self._folder / f"{len(self._parts)}.jsonl")
        with self._parts[-1].open("ab") as file:
            file.write(b"\n".join([*lines, b""]))
        self._longest_line = max(self._longest_line, max(map(len, lines)) + 1)

    def _lines(self, records: list[dict[str, Any]]) -> list[bytes]:
        """orjson is several times as quick, but would write an infinity as null."""
        if all(forms.is_plain for forms in self._columns.values()):
            with suppress(orjson.JSONEncodeError):
                # A quote within text is escaped, so these bytes stand only between two records.
                return orjson.dumps(records)[1:-1].replace(b'},{"c', b'}\n{"c').split(b"\n")
        return [packing.encode(record).encode() for record in records]

    def write(self, path: Path, header: RecordingHeader) -> None:
        import duckdb

        columns = [
            Column(name=name, role=role, type=forms.type, packed=forms.packed)
            for (role, name), forms in self._columns.items()
        ]
        known = {"columns": columns, "largest_row": self._longest_line}
        document = header.model_copy(update=known).model_dump_json()
        types = {f"c{n}": forms.sql_type for n, forms in enumerate(self._columns.values())}
        types |= {"refused": "VARCHAR", "skipped": "VARCHAR"}
        chosen = ", ".join(
            f"{key} AS {quoted(name)}" for key, name in zip(types, self._names(), strict=True)
        )
        group_rows = int(np.clip(_BYTES_PER_ROW_GROUP // self._longest_line, *_ROW_GROUP_ROWS))
        sql = (
            f"COPY (SELECT {chosen} FROM read_json($pending, format = 'newline_delimited', "
            "columns = $types, hive_partitioning = false, maximum_object_size = $longest)) "
            f"TO {_literal(str(path.absolute()))} (FORMAT parquet, COMPRESSION zstd, "
            f"USE_TMP_FILE false, ROW_GROUP_SIZE {group_rows}, "
            f"KV_METADATA {{{_literal(KEY)}: {_literal(document)}}})"
        )
        pending, longest = list(map(literal_path, self._parts)), self._longest_line + 2**20
        try:
            with database() as connection:
                connection.execute(sql, {"pending": pending, "types": types, "longest": longest})
        except duckdb.Error as error:
            cause = str(error).partition("\n")[0]
            raise HarnessError(f"cannot write the recording: {cause}") from None

    def _fill(
        self, records: list[dict[str, Any]], places: Array, role: Role, arrays: Mapping[str, Array]
    ) -> None:
        for name, array in arrays.items():
            self._columns.setdefault((role, name), _Forms()).add(array)
            key = f"c{list(self._columns).index((role, name))}"
            if packing.needs_packing(array):
                values = [packing.pack(value_at(array, row)) for row in range(len(array))]
            else:
                values = cells(array)
            for place, value in zip(places.tolist(), values, strict=True):
                records[place][key] = value

    def _names(self) -> Iterator[str]:
        for role, name in self._columns:
            yield {"output": "answer.", "omits": OMITS}.get(role, "") + name
        yield from ("harness.refused", "harness.skipped")


def _literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"
