"""JSON records: an object for each row. Text stays text, whatever it looks like."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from harness.data.formats.base import Table, batched, integer_type, typed_columns
from harness.data.formats.json_text import Located, line_values
from harness.errors import DataError
from harness.rows import Array
from harness.target.data import Data

_BYTES_PER_VALUE = 20


@dataclass
class _Seen:
    """The values of one key, at any depth of lists."""

    kinds: set[type] = field(default_factory=set)
    low: int = 0
    high: int = 0
    has_lists: bool = False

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


class JsonLinesTable(Table):
    """The records of a JSON Lines file, or of a JSON array. By default, it reads lines."""

    def __init__(self, spec: Data, values: Callable[[], Iterator[Located]] | None = None) -> None:
        self._spec, self._values = spec, values or partial(line_values, spec)
        self.count = 0
        seen: defaultdict[str, _Seen] = defaultdict(_Seen)
        for record in self._records():
            self.count += 1
            size = sum(seen[name].add(value) for name, value in record.items())
            self.largest_row = max(self.largest_row, size)
        self.names = list(seen)
        self._dtypes = {name: key.dtype for name, key in seen.items()}
        self._tensors = {name for name, key in seen.items() if key.has_lists}

    def chunks(self, size: int) -> Iterator[dict[str, Array]]:
        for records in batched(self._records(), size):
            values = [list(map(record.get, self.names)) for record in records]
            yield typed_columns(values, self._dtypes, self._tensors)

    def _records(self) -> Iterator[dict[str, Any]]:
        for place, record in self._values():
            if not isinstance(record, dict):
                raise DataError(
                    f"{self._spec.file}: {place} is not a JSON object; "
                    'each row must name its values, like {"age": 31, "city": "Oslo"}'
                )
            yield record
