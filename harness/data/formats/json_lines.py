"""JSON records: an object for each row. Text stays text, whatever it looks like."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, chain, islice
from typing import Any

import numpy as np

from harness.data.formats.base import (
    CHUNK_BYTES,
    Pick,
    Table,
    batched,
    integer_type,
    picked,
    rows_per_chunk,
    typed_columns,
)
from harness.data.formats.bodies import rows_in_bodies
from harness.data.formats.json_text import line_values, top_values
from harness.rows import Array, data_error, value_bytes
from harness.target.data import Data, ending

_BYTES_PER_VALUE = 20
_MOST_SURVEYED = 64


@dataclass
class _KeyValues:
    """The values of one key, at any depth of lists."""

    kinds: set[type] = field(default_factory=set)
    low: int = 0
    high: int = 0
    has_lists: bool = False

    def add_all(self, values: list[Any]) -> int | list[int]:
        """As `add` for each value. A column of plain numbers or text takes no call for each."""
        kinds = set(map(type, values))
        if kinds not in ({float}, {int}, {bool}, {str}):
            return list(map(self.add, values))
        self.kinds |= kinds
        if kinds == {int}:
            self.low, self.high = min(self.low, *values), max(self.high, *values)
        return [_BYTES_PER_VALUE + len(v) for v in values] if kinds == {str} else _BYTES_PER_VALUE

    def add(self, value: Any) -> int:
        """Returns about how many bytes the value takes."""
        if type(value) is list:
            self.has_lists = True
            if set(map(type, value)) == {float}:  # This spares a call for each pixel.
                self.kinds.add(float)
                return _BYTES_PER_VALUE * len(value)
            return sum(map(self.add, value))
        if value is not None:
            self.kinds.add(type(value))
        if type(value) is int:
            self.low, self.high = min(self.low, value), max(self.high, value)
        return _BYTES_PER_VALUE + (len(str(value)) if isinstance(value, str | dict) else 0)

    @property
    def dtype(self) -> str | None:
        if self.kinds == {int}:
            return integer_type(self.low, self.high)
        if self.kinds in ({float}, {int, float}) and max(-self.low, self.high) <= 2**53:
            return "float64"
        return "bool" if self.kinds == {bool} else None


class KeySurvey:
    """Settles the type of each key from all records, so that every chunk has the same types."""

    def __init__(self) -> None:
        self.keys: defaultdict[str, _KeyValues] = defaultdict(_KeyValues)

    def add(self, records: Sequence[dict[str, Any]]) -> int:
        """Returns about how many bytes the largest of them takes."""
        sizes = np.zeros(len(records), np.int64)
        for name in dict.fromkeys(chain.from_iterable(records)):
            sizes += self.keys[name].add_all([record.get(name) for record in records])
        return int(sizes.max())

    def columns(self, rows: Sequence[Sequence[Any]], names: Sequence[str]) -> dict[str, Array]:
        tensors = {name for name in names if self.keys[name].has_lists}
        return typed_columns(rows, {name: self.keys[name].dtype for name in names}, tensors)


class JsonLinesTable(Table):
    """The records of JSON Lines files or JSON arrays, or the rows in saved request bodies."""

    def __init__(self, parts: Sequence[Data], *, bodies: bool = False) -> None:
        self._parts, self._bodies, self.counts = parts, bodies, [0] * len(parts)
        self._survey = KeySurvey()
        for number, part in enumerate(parts):
            # One record at a time until its size is known, since it may be an image.
            records, size = self._records(part), 1
            while batch := list(islice(records, size)):
                self.counts[number] += len(batch)
                largest = self._survey.add(batch)
                self.largest_row = max(self.largest_row, largest)
                size = min(_MOST_SURVEYED, rows_per_chunk(largest))
        self.count, self.names = sum(self.counts), list(self._survey.keys)

    def chunks(self, size: int, pick: Pick | None = None) -> Iterator[dict[str, Array]]:
        names = [name for name in self.names if not pick or name in pick.names]
        picks = (
            pick and Pick(pick.within(start, count), pick.names)
            for start, count in zip(accumulate([0, *self.counts]), self.counts, strict=False)
        )
        records = chain.from_iterable(map(self._records, self._parts, picks))
        rows = (list(map(record.get, names)) for record in records)
        weigh = value_bytes if pick and self.largest_row * size > CHUNK_BYTES else None
        for batch in batched(rows, size, weigh):
            yield self._survey.columns(batch, names)

    def _records(self, spec: Data, pick: Pick | None = None) -> Iterator[dict[str, Any]]:
        if self._bodies:
            yield from picked(rows_in_bodies(spec), pick)
            return
        is_lines = ending(spec.file) != ".json"
        for place, record in (
            line_values(spec, pick) if is_lines else picked(top_values(spec), pick)
        ):
            if not isinstance(record, dict):
                raise data_error(
                    f"{spec.file}: {place} is not a JSON object; "
                    'each row must name its values, like {"age": 31, "city": "Oslo"}'
                )
            yield record
