"""CSV and TSV, as programs and spreadsheets save them."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice

import numpy as np

from harness._util.text import counted
from harness.data.formats.base import CutOff, Pick, Table, batched, read_blocks, read_lines
from harness.data.formats.cells import ColumnProfile, Reading, decimal_mark, reading_of
from harness.data.formats.header import Record, find_header, read_records, split_plainly
from harness.data.roles import roles
from harness.errors import DataError
from harness.rows import Array, data_error, find_name
from harness.target.data import Data

_TOP_LINES = 200
_BYTES_AT_ONCE = 2**19
_BYTES_PER_CELL = 20
_TOTAL = re.compile(r"\s*(grand )?(totals?|sum):?\s*", re.IGNORECASE)


class DelimitedTable(Table):
    """Read twice: once to settle every column's type, so that no late cell can change it.

    `parts` are the files of a table that has several, and `others` the columns that they lack.
    """

    def __init__(self, spec: Data, parts: Sequence[Data] = (), others: Sequence[str] = ()) -> None:
        csv.field_size_limit(max(csv.field_size_limit(), spec.max_row_bytes))
        self._spec, self._parts = spec, [_Part(part) for part in parts or [spec]]
        first = self._parts[0]
        self.names = list(first.places)
        for part in self._parts:
            if part.places.keys() != first.places.keys():
                raise data_error(
                    f"{part.spec.file} and {first.spec.file.name} start with different lines; "
                    "each part needs the same column names, which Spark writes with header=true"
                )
        self._readings = self._settle_types(roles(spec, [*self.names, *others]).in_use)
        self.counts = [part.count for part in self._parts]
        self.count = sum(self.counts)
        self.largest_row = max(part.largest_row for part in self._parts)

    def chunks(self, size: int, pick: Pick | None = None) -> Iterator[dict[str, Array]]:
        names = [name for name in self.names if not pick or name in pick.names]
        for cells in self._picked(size, pick) if pick else self._all(size):
            columns = dict(zip(self.names, cells, strict=True))
            yield {name: self._readings[name].column(columns[name]) for name in names}

    def _all(self, size: int) -> Iterator[Iterable[Sequence[str]]]:
        held: list[list[str]] = [[] for _ in self.names]
        for part in self._parts:
            for _, columns in part.in_columns():
                for cells, name in zip(held, self.names, strict=True):
                    cells += columns[part.places[name]]
                whole = len(held[0]) // size * size
                for start in range(0, whole, size):
                    yield [cells[start : start + size] for cells in held]
                for cells in held:
                    del cells[:whole]
        if held[0]:
            yield held

    def _picked(self, size: int, pick: Pick) -> Iterator[Iterable[Sequence[str]]]:
        for rows in batched(self._rows(pick), size, lambda cells: sum(map(len, cells))):
            yield zip(*rows, strict=True)

    def _rows(self, pick: Pick) -> Iterator[list[str]]:
        start = 0
        for part in self._parts:
            places = [part.places[name] for name in self.names]
            for cells in part.rows_at(pick.within(start, part.count)):
                yield [cells[place] for place in places]
            start += part.count

    def _settle_types(self, in_use: set[str]) -> dict[str, Reading]:
        spec = self._spec
        as_text = {find_name(name, self.names) for name in spec.text}
        profiles = {name: ColumnProfile() for name in self.names if name in in_use - as_text}
        for part in self._parts:
            with _naming(part.spec):
                part.survey(profiles, "" if part.spec is spec else part.spec.file.name)
                if part.spec is spec and self.names[0] not in as_text:
                    part.refuse_totals()
        with _naming(spec):
            mark = spec.decimal or decimal_mark(profiles, self._parts[0].header.separator)
            readings = {name: reading_of(name, profile, mark) for name, profile in profiles.items()}
        return {name: readings.get(name, Reading()) for name in self.names}


class _Part:
    """One file, with the line on which each of its rows starts."""

    def __init__(self, spec: Data) -> None:
        self.spec, self.count, self.largest_row = spec, 0, 0
        with _naming(spec):
            top = list(islice(read_lines(spec), (spec.header_line or 0) + _TOP_LINES))
            self.header = find_header(top, spec)
        self.places = {name: place for place, name in enumerate(self.header.names) if name}
        self._last = (0, "")
        """The last row's line and its first cell."""
        self._jumps: list[Array] = []
        """Pairs of a row and its line, for the rows that do not follow the line before."""

    def survey(self, profiles: dict[str, ColumnProfile], name_in_table: str) -> None:
        for lines, columns in self.in_columns():
            for name, profile in profiles.items():
                profile.add(columns[self.places[name]], lines, name_in_table)
            starts = np.array(lines)
            jumps = np.flatnonzero(np.diff(starts, prepend=-1) != 1)
            self._jumps.append(np.array([self.count + jumps, starts[jumps]]))
            self.count += len(lines)
            self._last = lines[-1], columns[0][-1]

    def refuse_totals(self) -> None:
        line, cell = self._last
        if self.count < 2 or not _TOTAL.fullmatch(cell):
            return
        if not any(_TOTAL.fullmatch(row[0]) for row in islice(self.rows(), self.count - 1)):
            raise data_error(
                f"line {line} looks like a row of totals; delete it, or list "
                f"{next(iter(self.places))!r} under `text` in [[data]] to keep it"
            )

    def rows(self) -> Iterator[list[str]]:
        return (cells for _, cells in self.records())

    def rows_at(self, rows: Array) -> Iterator[list[str]]:
        """The lines between these rows are passed over without being split into cells."""
        if not len(rows):
            return
        jumps, starts = np.concatenate(self._jumps, axis=1)
        latest = np.searchsorted(jumps, rows, "right") - 1
        lines, passed = read_lines(self.spec), 0
        header = self.header
        reader = csv.reader(lines, delimiter=header.separator, skipinitialspace=header.spaced)
        for line in (starts[latest] + rows - jumps[latest]).tolist():
            gap = line - 1 - passed - reader.line_num
            next(islice(lines, gap, gap), None)
            passed += gap
            yield next(reader)

    def in_columns(self) -> Iterator[tuple[Sequence[int], list[list[str]]]]:
        """Some rows at a time: their lines, and the cells of each column."""
        if (first := next(self.records(), None)) is None:
            return
        line, end = first[0], 1
        for block in read_blocks(self.spec):
            end += len(block)
            if end <= line:
                continue
            lines = block[line - end :]
            columns = split_plainly(lines, self.header) if all(self.header.names[1:]) else None
            if columns is None:
                yield from self._parsed_in_columns(line)
                return
            size = max(map(len, lines)) + _BYTES_PER_CELL * len(self.places)
            self.largest_row = max(self.largest_row, size)
            yield range(line, end), columns
            line = end

    def _parsed_in_columns(self, start: int) -> Iterator[tuple[list[int], list[list[str]]]]:
        """Cells wait in one list, since a list for each row keeps the garbage collector busy."""
        width = len(self.header.names)
        lines: list[int] = []
        flat: list[str] = []
        held, overhead = 0, _BYTES_PER_CELL * len(self.places)
        for line, cells in self.records(start):
            if (size := len("".join(cells)) + overhead) > self.largest_row:
                self.largest_row = size
            lines.append(line)
            flat += cells
            if (held := held + size) >= _BYTES_AT_ONCE:
                yield lines, [flat[place::width] for place in range(width)]
                lines, flat, held = [], [], 0
        if lines:
            yield lines, [flat[place::width] for place in range(width)]

    def records(self, start: int = 0) -> Iterator[Record]:
        """The rows from the one on line `start`, or else all of them."""
        header, width = self.header, len(self.header.names)
        # The first column may lack a name: pandas and R put row numbers there.
        unnamed = [place for place, name in enumerate(header.names) if place and not name]
        lines = read_lines(self.spec)
        records = read_records(lines, header.separator, start or header.line, spaced=header.spaced)
        for line, cells in islice(records, 0 if start else 1, None):
            if len(cells) != width:
                if len(cells) < width or "".join(cells[width:]).strip():
                    is_cut = len(cells) < width and next(lines, None) is None
                    raise (CutOff if is_cut else DataError).because(
                        f"line {line} has {counted(len(cells), 'cell')}, but line {header.line} "
                        f"names {counted(width, 'column')}; correct it, or set `header_line` or "
                        "`separator` in [[data]]",
                        code="data",
                    )
                del cells[width:]
            for place in unnamed:
                if cells[place].strip():
                    raise data_error(
                        f"column {place + 1} has a value on line {line}, but no name on line "
                        f"{header.line}; name it, or set `header_line` in [[data]]"
                    )
            yield line, cells


def text_records(spec: Data) -> Iterator[tuple[str, dict[str, str]]]:
    """Each row's line, and its cells as they are written. Empty cells are left out."""
    csv.field_size_limit(max(csv.field_size_limit(), spec.max_row_bytes))
    part = _Part(spec)
    with _naming(spec):
        for line, cells in part.records():
            yield f"line {line}", {name: cells[n] for name, n in part.places.items() if cells[n]}


@contextmanager
def _naming(spec: Data) -> Iterator[None]:
    """Puts the file's name before an error that lacks it."""
    try:
        yield
    except DataError as error:
        if str(spec.file) in str(error):
            raise
        raise type(error)(error.reason.within(str(spec.file))) from None
