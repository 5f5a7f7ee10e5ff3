"""An Excel sheet as lines of CSV, so that one reader settles the header and the types of both."""

import csv
import io
import warnings
from contextlib import closing
from datetime import date, datetime, time
from functools import lru_cache
from pathlib import Path
from typing import Any

from harness.errors import DataError
from harness.rows import data_error, find_name
from harness.target.base import suggestion


def sheet_as_csv(path: Path, sheet: str | None) -> list[str]:
    """One item for each row, so that line numbers are the sheet's row numbers."""
    return _converted(path.absolute(), sheet, path.stat().st_mtime_ns)


@lru_cache(maxsize=2)  # A table is read several times, and a workbook is slow to read.
def _converted(path: Path, sheet: str | None, modified_ns: int) -> list[str]:
    try:
        # openpyxl warns of each feature that it could not write back.
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            rows = _rows(path, sheet)
    except (DataError, OSError):
        raise
    except Exception as error:  # openpyxl passes on whatever its parsers raise.
        advice = "save it again without a password, or as CSV"
        raise data_error(f"{path} is not a whole .xlsx file", error, advice) from None
    width = max(map(len, rows), default=0)
    return [_line(row + [""] * (width - len(row))) for row in rows]


def _rows(path: Path, wanted: str | None) -> list[list[str]]:
    import openpyxl

    with closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as book:
        sheets: dict[str, Any] = {sheet.title: sheet for sheet in book.worksheets}
        wanted = wanted or next(n for n, sheet in sheets.items() if sheet.sheet_state == "visible")
        if (name := find_name(wanted, sheets)) is None:
            raise data_error(f"{path} has no sheet {wanted!r}; {suggestion(wanted, sheets)}")
        sheets[name].reset_dimensions()  # Some programs state a size that would cut rows off.
        return [_trimmed(list(map(_text, row))) for row in sheets[name].iter_rows()]


def _trimmed(cells: list[str]) -> list[str]:
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _text(cell: Any) -> str:
    """A number keeps all of its digits, however few the sheet shows."""
    value, shown_as = cell.value, (cell.number_format or "").lower()
    if isinstance(value, datetime) and value.time() == time() and "h" not in shown_as:
        value = value.date()
    if isinstance(value, date | time):
        return value.isoformat()
    if type(value) is int and set(shown_as) == {"0"}:  # This is how a postcode keeps its zeros.
        return str(value).zfill(len(shown_as))
    return "" if value is None else str(value)


def _line(cells: list[str]) -> str:
    """With every cell in quotes, no other separator fits the line."""
    line = io.StringIO()
    csv.writer(line, quoting=csv.QUOTE_ALL).writerow(cells)
    return line.getvalue()
