"""Reads the Parquet file of `harness record`. Its layout is in docs/migration.md."""

import base64
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from pydantic import Field

from harness.data.formats.base import typed_column
from harness.data.formats.parquet import ParquetTable
from harness.errors import DataError
from harness.results.base import Record
from harness.results.diff import Side, Spread
from harness.rows import Answers, Array, as_column, take
from harness.target.model import Tolerance

KEY = "serving-harness"
FORMAT = 1
BYTES_KEY = "$base64"
"""Marks bytes that are not text, in a JSON column."""


class Column(Record):
    name: str
    role: Literal["input", "label", "output"]
    type: str
    """A NumPy type, `text`, or `json` for values that have no one type."""


class Header(Record):
    format: int = FORMAT
    source: Side
    data: str
    file: str
    """The name of the file that the rows came from."""
    renamed: dict[str, str] = Field(default_factory=dict)
    """From an input's name to its name in that file."""
    columns: list[Column] = Field(default_factory=list)
    """In the file's order. `harness.refused` and `harness.skipped` follow them."""
    rowwise: bool = True
    tolerance: Tolerance = Tolerance()
    noise: dict[str, Spread] = Field(default_factory=dict)


@dataclass
class Answered:
    """What became of some rows, by their places among them."""

    parts: list[tuple[Array, Answers]] = field(default_factory=list)
    """Places and their answers. More than one where replies differ in shape or type."""
    refused: dict[int, str] = field(default_factory=dict)
    skipped: dict[int, str] = field(default_factory=dict)

    def first(self, count: int) -> "Answered":
        kept = [(places, answers, places < count) for places, answers in self.parts]
        return Answered(
            [(places[keep], take(answers, keep)) for places, answers, keep in kept if keep.any()],
            {place: reason for place, reason in self.refused.items() if place < count},
            {place: reason for place, reason in self.skipped.items() if place < count},
        )

    def locate(self, count: int) -> tuple[Array, Array]:
        """For each row, the part that holds its answer (-1 for none) and its place there."""
        part, offset = np.full(count, -1), np.zeros(count, np.intp)
        for number, (places, _) in enumerate(self.parts):
            part[places], offset[places] = number, np.arange(len(places))
        return part, offset


@dataclass(frozen=True)
class Recorded:
    inputs: dict[str, Array]
    labels: Array | None
    answered: Answered


def read_header(table: ParquetTable) -> Header | None:
    """None for a Parquet file that is not a recording."""
    if (text := table.metadata.get(KEY.encode())) is None:
        return None
    try:
        document = json.loads(text)
        if document["format"] != FORMAT:
            raise DataError(
                f"{table.path} is a recording of format {document['format']}, and this release "
                f"reads format {FORMAT}; upgrade serving-harness"
            )
        header = Header.model_validate(document)
        if len(header.columns) + 2 != len(table.names):
            raise ValueError
    except (ValueError, KeyError, TypeError):
        raise DataError(f"{table.path} is a damaged or edited recording; record it again") from None
    return header


def read_recording(table: ParquetTable, header: Header, size: int) -> Iterator[Recorded]:
    for records in table.records(size):
        *values, refused, skipped = zip(*records, strict=True)
        stored = list(zip(header.columns, values, strict=True))
        answered = Answered([], _reasons(refused), _reasons(skipped))
        outputs = [(column, cells) for column, cells in stored if column.role == "output"]
        by_shape: dict[tuple[object, ...], list[int]] = {}
        for place in range(len(records)):
            if place not in answered.refused and place not in answered.skipped:
                shapes = tuple(_shape(cells[place]) for _, cells in outputs)
                by_shape.setdefault(shapes, []).append(place)
        for places in by_shape.values():
            answers = {c.name: _column(c, [cells[p] for p in places]) for c, cells in outputs}
            answered.parts.append((np.array(places), answers))
        yield Recorded(
            {c.name: _column(c, cells) for c, cells in stored if c.role == "input"},
            next((_column(c, cells) for c, cells in stored if c.role == "label"), None),
            answered,
        )


def _reasons(cells: Sequence[str | None]) -> dict[int, str]:
    return {place: reason for place, reason in enumerate(cells) if reason is not None}


def _shape(value: Any) -> tuple[int, ...]:
    return (len(value), *_shape(next(iter(value), None))) if isinstance(value, list) else ()


def _column(column: Column, cells: Sequence[Any]) -> Array:
    if column.type == "json":
        return as_column([cell and json.loads(cell, object_hook=_bytes) for cell in cells])
    return typed_column(cells, None if column.type == "text" else column.type)


def _bytes(document: dict[str, Any]) -> Any:
    return base64.b64decode(document[BYTES_KEY]) if document.keys() == {BYTES_KEY} else document
