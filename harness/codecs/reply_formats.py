"""Replies in CSV, JSON Lines or plain text, read as the JSON list of their answers. No I/O."""

import csv
import io
import re
from contextlib import suppress
from typing import Any

from harness._util.text import sanitize
from harness.codecs import strict_json
from harness.errors import MalformedReply, past_limit
from harness.target.model import Limits

_INTEGER = re.compile(r"-?(0|[1-9][0-9]{0,17})")
# A code with leading zeros, or with more digits than an integer holds, stays text.
_FLOAT = re.compile(
    r"(?i)[-+]?(?=.*[.en])(((0|[1-9][0-9]*)(\.[0-9]*)?|\.[0-9]+)(e[-+]?[0-9]+)?|nan|inf(inity)?)"
)
_WORDS = {"": None, "true": True, "false": False}
_LONGEST_NUMBER = 400
_VALUE_BYTES = 32
_PAGE = re.compile(r"(?i)\s*<(!doctype html|html)")


def unquoted(document: Any, limits: Limits) -> Any:
    """A handler that returns `json.dumps(...)` has its JSON sent inside a string."""
    if isinstance(document, str) and document.startswith(("[", "{")):
        with suppress(MalformedReply):
            return strict_json.parse(document.encode(errors="replace"), limits, allow_nan=True)
    return document


def answers_in(body: bytes, reply_format: str, row_count: int, limits: Limits) -> list[Any]:
    if (body.count(b"\n") + body.count(b",")) * _VALUE_BYTES > limits.reply_bytes:
        raise past_limit(f"the reply holds more values than fit in {limits.reply_mb:g} MB")
    if reply_format == "json-lines":
        lines = filter(bytes.strip, body.split(b"\n"))
        return [strict_json.parse(line, limits, allow_nan=True) for line in lines]
    try:
        text = body.decode("utf-8-sig").removesuffix("\n").removesuffix("\r")
    except UnicodeDecodeError:
        raise MalformedReply.because("the reply is not UTF-8 text", sanitize(body, 120)) from None
    if not body or _PAGE.match(text):
        raise MalformedReply.because("the reply is empty, or is a web page", sanitize(body, 120))
    if reply_format == "text":
        return [text] if row_count == 1 else re.split(r"\r?\n", text)
    return _csv_answers(text, row_count, limits)


def _csv_answers(text: str, row_count: int, limits: Limits) -> list[Any]:
    try:
        lines = [_line(cells, limits) for cells in csv.reader(io.StringIO(text, ""), strict=True)]
    except csv.Error as error:
        raise MalformedReply.because(
            f"the reply is not CSV ({error})", sanitize(text, 120)
        ) from None
    while len(lines) > row_count and lines[-1] == [None]:
        lines.pop()
    if len(lines) > row_count and _is_header(lines[0], lines[1:], row_count):
        return [dict(zip(lines[0], line, strict=True)) for line in lines[1:]]
    if len(lines) == 1 and len(cells := lines[0]) % row_count == 0:  # All rows are on one line.
        width = len(cells) // row_count
        lines = [cells[start : start + width] for start in range(0, len(cells), width)]
    return [line[0] if len(line) == 1 else line for line in lines]


def _line(cells: list[str], limits: Limits) -> list[Any]:
    if cells and cells[0].startswith("["):  # SageMaker's XGBoost prints each row's scores so.
        with suppress(MalformedReply):
            return list(strict_json.parse(f"[{','.join(cells)}]".encode(), limits, allow_nan=True))
    return [_value(cell) for cell in cells] or [None]


def _value(cell: str) -> Any:
    if len(word := cell.strip()) > _LONGEST_NUMBER:
        return cell
    if _INTEGER.fullmatch(word):
        return int(word)
    return float(word) if _FLOAT.fullmatch(word) else _WORDS.get(word.lower(), cell)


def _is_header(first: list[Any], others: list[list[Any]], row_count: int) -> bool:
    """Names come before a line for each row, or before lines that are not all text."""
    if any(len(line) != len(first) for line in others):
        return False
    if all(isinstance(name, str) for name in first) and len(set(first)) == len(first):
        return len(others) == row_count or not all(isinstance(cell, str) for cell in others[0])
    return False
