"""CSV and TSV, as programs and spreadsheets save them."""

import csv
import re
from collections.abc import Iterator
from itertools import islice

from harness._util.text import counted
from harness.data.formats.base import Table, batched, read_lines
from harness.data.formats.cells import ColumnProfile, Reading, decimal_mark, reading_of
from harness.data.formats.header import Record, find_header, read_records
from harness.data.roles import roles
from harness.errors import DataError
from harness.rows import Array, find_name
from harness.target.data import Data

_TOP_LINES = 200
_BYTES_AT_ONCE = 2**21
_BYTES_PER_CELL = 20
_TOTAL = re.compile(r"\s*(grand )?(totals?|sum):?\s*", re.IGNORECASE)


class DelimitedTable(Table):
    """Read twice: once to settle every column's type, so that no late cell can change it."""

    def __init__(self, spec: Data) -> None:
        self._spec = spec
        self.count = 0
        csv.field_size_limit(max(csv.field_size_limit(), spec.max_row_bytes))
        try:
            top = list(islice(read_lines(spec), (spec.header_line or 0) + _TOP_LINES))
            self._header = find_header(top, spec)
            self._places = {name: place for place, name in enumerate(self._header.names) if name}
            self.names = list(self._places)
            self._readings = self._settle_types()
        except DataError as error:
            if str(spec.file) in str(error):
                raise
            raise DataError(f"{spec.file}: {error}") from None

    def chunks(self, size: int) -> Iterator[dict[str, Array]]:
        for records in batched(self._records(), size):
            yield {
                name: self._readings[name].column([cells[place] for _, cells in records])
                for name, place in self._places.items()
            }

    def _settle_types(self) -> dict[str, Reading]:
        spec = self._spec
        as_text = {find_name(name, self.names) for name in spec.text}
        in_use = roles(spec, self.names).in_use
        profiles = {name: ColumnProfile() for name in self.names if name in in_use - as_text}
        totals: list[int] = []
        for records in self._measured_batches():
            self.count += len(records)
            totals += [line for line, cells in records if _TOTAL.fullmatch(cells[0])][:2]
            lines = [line for line, _ in records]
            for name, profile in profiles.items():
                place = self._places[name]
                profile.add([cells[place] for _, cells in records], lines)
        if self.count > 1 and totals == lines[-1:] and self.names[0] not in as_text:
            raise DataError(
                f"line {lines[-1]} looks like a row of totals; delete it, or list "
                f"{self.names[0]!r} under `text` in [[data]] to keep it"
            )
        mark = spec.decimal or decimal_mark(profiles, self._header.separator)
        readings = {name: reading_of(name, profile, mark) for name, profile in profiles.items()}
        return {name: readings.get(name, Reading()) for name in self.names}

    def _measured_batches(self) -> Iterator[list[Record]]:
        batch: list[Record] = []
        held = 0
        for record in self._records():
            size = len("".join(record[1])) + _BYTES_PER_CELL * len(self.names)
            self.largest_row = max(self.largest_row, size)
            batch.append(record)
            if (held := held + size) >= _BYTES_AT_ONCE:
                yield batch
                batch, held = [], 0
        if batch:
            yield batch

    def _records(self) -> Iterator[Record]:
        header, width = self._header, len(self._header.names)
        # The first column may lack a name: pandas and R put row numbers there.
        unnamed = [place for place, name in enumerate(header.names) if place and not name]
        lines = read_lines(self._spec)
        records = read_records(lines, header.separator, header.line, spaced=header.spaced)
        for line, cells in islice(records, 1, None):
            if len(cells) != width and (len(cells) < width or "".join(cells[width:]).strip()):
                raise DataError(
                    f"line {line} has {counted(len(cells), 'cell')}, but line {header.line} names "
                    f"{counted(width, 'column')}; correct it, or set `header_line` or `separator` "
                    "in [[data]]"
                )
            for place in unnamed:
                if cells[place].strip():
                    raise DataError(
                        f"column {place + 1} has a value on line {line}, but no name on line "
                        f"{header.line}; name it, or set `header_line` in [[data]]"
                    )
            yield line, cells
