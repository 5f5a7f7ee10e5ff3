"""JSON Lines: an object per row. Text stays text, whatever it looks like."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from harness.data.formats.base import batched, integer_type, read_lines, typed_column
from harness.errors import DataError
from harness.rows import Array
from harness.target.data import Data


@dataclass
class _Seen:
    """The values of one key, at any depth of lists."""

    kinds: set[type] = field(default_factory=set)
    low: int = 0
    high: int = 0

    def add(self, value: Any) -> None:
        if type(value) is list:
            for inner in value:
                self.add(inner)
        elif value is not None:
            self.kinds.add(type(value))
            if type(value) is int:
                self.low, self.high = min(self.low, value), max(self.high, value)

    @property
    def dtype(self) -> str | None:
        if self.kinds == {int}:
            return integer_type(self.low, self.high)
        if self.kinds in ({float}, {int, float}) and max(-self.low, self.high) <= 2**53:
            return "float64"
        return "bool" if self.kinds == {bool} else None


class JsonLinesTable:
    def __init__(self, spec: Data) -> None:
        self._spec = spec
        self.count = 0
        seen: dict[str, _Seen] = {}
        for record in self._records():
            self.count += 1
            for name, value in record.items():
                if name not in seen:
                    seen[name] = _Seen()
                seen[name].add(value)
        self.names = list(seen)
        self._dtypes = {name: values.dtype for name, values in seen.items()}

    def chunks(self, size: int) -> Iterator[dict[str, Array]]:
        for records in batched(self._records(), size):
            yield {
                name: typed_column([record.get(name) for record in records], dtype)
                for name, dtype in self._dtypes.items()
            }

    def _records(self) -> Iterator[dict[str, Any]]:
        for number, line in enumerate(read_lines(self._spec), 1):
            if not line.strip():
                continue
            try:
                record = json.loads(line)  # unlike the faster parsers, exact for any integer
                problem = "" if isinstance(record, dict) else "is not a JSON object"
            except (ValueError, RecursionError) as error:
                problem = f"is not JSON ({getattr(error, 'msg', error)})"
            if problem:
                raise DataError(
                    f"{self._spec.file}: line {number} {problem}; "
                    'each line must hold one whole row, like {"age": 31, "city": "Oslo"}'
                )
            yield record
