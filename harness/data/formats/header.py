"""Finds the separator and the line of column names at the top of a CSV file."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice, repeat

from harness.data.formats.base import CutOff
from harness.data.formats.cells import is_number
from harness.errors import DataError
from harness.rows import data_error
from harness.target.data import Data

Record = tuple[int, list[str]]
"""The line where a row starts, counted from 1, and its cells."""

_SEPARATORS = "\t;,|"  # on a tie the rarer wins, since commas also stand in numbers and names
_EXCEL_HINT = re.compile(r'"?sep=(.)"?\s*')
_RECORDS_TO_LOOK_AT = 100
_SETTINGS = "set `header_line` or `separator` in [[data]]"


@dataclass(frozen=True)
class Header:
    separator: str
    line: int
    names: list[str]
    """Empty for a column that has no name."""
    spaced: bool
    """A space follows each separator, and is no part of the cell."""


def read_records(
    lines: Iterable[str], separator: str, start: int, *, spaced: bool = False
) -> Iterator[Record]:
    """The rows from line `start` on, without the empty ones."""
    lines = islice(lines, start - 1, None)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=spaced, strict=True)
    line = start
    try:
        for cells in reader:
            if (cells and cells[0].strip()) or any(map(str.strip, cells)):
                yield line, cells
            line = start + reader.line_num
    except csv.Error as error:
        raise (CutOff if "end of data" in str(error) else DataError).because(
            f"the row on line {line} cannot be split into cells ({error}); check its quotes",
            code="data",
        ) from None


def split_plainly(lines: Sequence[str], header: Header) -> list[list[str]] | None:
    """The columns of these lines, several times as fast as `read_records` gives them.

    None unless each line is one whole row, with no separator or quote inside a cell.
    """
    separator, width = header.separator, len(header.names)
    if header.spaced or set(map(str.count, lines, repeat(separator))) != {width - 1}:
        return None
    text = separator.join(map(str.rstrip, lines, repeat("\r\n")))
    if quotes := text.count('"'):
        other = f"[^{re.escape(separator)}]"
        quoted = re.findall(f'"(?<!{other}")[^"{re.escape(separator)}]*"(?!{other})', text)
        if 2 * len(quoted) != quotes:
            return None
        text = text.replace('"', "")
    cells = text.split(separator)
    columns = [cells[place::width] for place in range(width)]
    return columns if any(all(map(str.strip, column)) for column in columns) else None


def find_header(top: Sequence[str], spec: Data) -> Header:
    """Finds the header among the file's first lines."""
    hint = _EXCEL_HINT.fullmatch(top[0]) if top else None
    start = spec.header_line or (2 if hint else 1)
    given = spec.separator or (hint[1] if hint else None)
    tables = {separator: _sample(top, separator, start) for separator in given or _SEPARATORS}
    separator = max(tables, key=lambda candidate: _fit(tables[candidate]))
    if not given and _fit(tables[separator]) == (0, 0):  # a single column
        separator = ";" if _has_bare_decimal_commas(tables[","]) else ","
    records = tables[separator]
    if not records:
        next(read_records(top, separator, start), None)  # raises, if quotes are the cause
        raise data_error("it has no rows")
    line, cells = records[0 if spec.header_line else _header_place(records)]
    spaced = len(cells) > 1 and all(cell.startswith(" ") for cell in cells[1:])
    _, cells = next(read_records(top, separator, line, spaced=spaced))
    names = [cell.strip() for cell in cells]
    while not names[-1]:
        names.pop()
    if not spec.header_line and _are_values(names):
        raise data_error(
            f"line {line} holds numbers where the column names should be; add a line of names, "
            f"or {_SETTINGS}"
        )
    if twice := [name for name, count in Counter(names).items() if name and count > 1]:
        raise data_error(f"line {line} names two columns {twice[0]!r}; rename one, or {_SETTINGS}")
    return Header(separator, line, names, spaced)


def _sample(top: Sequence[str], separator: str, start: int) -> list[Record]:
    records: list[Record] = []
    with suppress(DataError):  # a wrong separator, or a quoted cell that runs on below `top`
        records.extend(islice(read_records(top, separator, start), _RECORDS_TO_LOOK_AT))
    return records


def _fit(records: Sequence[Record]) -> tuple[int, int]:
    """How many rows have the commonest number of cells, and that number."""
    widths = Counter(len(cells) for _, cells in records)
    count, width = max(((count, width) for width, count in widths.items()), default=(0, 0))
    return (0, 0) if width < 2 or _has_bare_decimal_commas(records) else (count, width)


def _has_bare_decimal_commas(records: Sequence[Record]) -> bool:
    return (
        len(records) > 1
        and len(records[0][1]) == 1
        and all(is_number(",".join(cells)) for _, cells in records[1:])
    )


def _header_place(records: Sequence[Record]) -> int:
    """Titles and notes fill fewer cells than the names below them, which hold no numbers."""
    filled = [sum(bool(cell.strip()) for cell in cells) for _, cells in records]
    numeric = [any(map(is_number, cells)) for _, cells in records]
    for place, (_, cells) in enumerate(records[:-1]):
        # pandas and R leave the column of row labels unnamed. A title in cell B1 looks alike.
        is_full = len(cells) > 1 and filled[place] == len(cells) - 1 and not cells[0].strip()
        if is_full and (len(cells) > 2 or numeric[place + 1] or not any(numeric)):
            filled[place] += filled[place + 1] == len(cells)
    usual = max(Counter(filled).items(), key=lambda item: item[::-1])[0]
    place = next(place for place, count in enumerate(filled) if 2 * count > usual)
    first_data = numeric.index(True, place + 1) if any(numeric[place + 1 :]) else place + 1
    return max(range(place, first_data), key=lambda candidate: filled[candidate])


def _are_values(names: Sequence[str]) -> bool:
    named = [name for name in names if name]
    numbers = [name for name in named if is_number(name)]
    if len(numbers) > 1 and numbers == [str(place) for place in range(len(numbers))]:
        return False  # pandas numbers the columns of a bare array
    return 2 * len(numbers) >= len(named) or not all(map(str.isdigit, numbers))
