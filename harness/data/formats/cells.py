"""What the cells of a CSV column are: numbers, booleans or text. The whole file decides."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from harness._util.text import sanitize
from harness.data.formats.base import integer_type, typed_column
from harness.rows import Array, data_error

_NO_NUMBER = {"", "na", "n/a", "#n/a", "nan", "null", "none", "<na>", "\\n"}
_BOOLEANS = {"true": True, "false": False}
_MINUS, _GROUPERS = "\u2212", "\u00a0\u202f\u2009\u2019'"
_SIGN, _WHOLE = f"[-+{_MINUS}]?", "(?:0|[1-9][0-9]{0,300})"
_AS_PYTHON = {
    mark: str.maketrans({_MINUS: "-", mark: "."} | dict.fromkeys(other + _GROUPERS + " "))
    for mark, other in (".,", ",.")
}
_MOSTLY = 0.8


def _fraction(mark: str, other: str) -> str:
    grouped = f"[1-9][0-9]{{0,2}}(?:[{other}{_GROUPERS} ][0-9]{{3}})+"
    digits = f"(?:{_WHOLE}|{grouped})[{mark}][0-9]*|[{mark}][0-9]+"
    return f"{_SIGN}(?:{digits})(?:e[-+]?[0-9]+)?"


# The first that matches names the cell. `1.234` is a fraction or a thousand, by the decimal mark.
_SPELLINGS = {
    "code": r"0[0-9]+|\+[0-9]{8,}",
    "whole": f"{_SIGN}(?:{_WHOLE}|[1-9][0-9]{{0,2}}(?:[{_GROUPERS}][0-9]{{3}})+)",
    "unsure_dot": f"{_SIGN}[1-9][0-9]{{0,2}}[.][0-9]{{3}}",
    "unsure_comma": f"{_SIGN}[1-9][0-9]{{0,2}},[0-9]{{3}}",
    "dot": _fraction(".", ","),
    "comma": _fraction(",", "."),
    "millions_dot": f"{_SIGN}[1-9][0-9]{{0,2}}(?:,[0-9]{{3}}){{2,}}",
    "millions_comma": f"{_SIGN}[1-9][0-9]{{0,2}}(?:[.][0-9]{{3}}){{2,}}",
    "real": f"{_SIGN}(?:{_WHOLE}e[-+]?[0-9]+|inf|infinity)",
    "boolean": "true|false",
    "absent": "|".join(map(re.escape, _NO_NUMBER)),
    "text": ".*",
}
_CELL = re.compile(
    "|".join(f"(?P<{kind}>{pattern})" for kind, pattern in _SPELLINGS.items()),
    re.IGNORECASE | re.DOTALL | re.ASCII,
)
_WHOLES = {
    ".": {"whole", "unsure_comma", "millions_dot"},
    ",": {"whole", "unsure_dot", "millions_comma"},
}
_NUMBERS = {
    ".": _WHOLES["."] | {"real", "dot", "unsure_dot"},
    ",": _WHOLES[","] | {"real", "comma", "unsure_comma"},
}
_ANY_NUMBER = _NUMBERS["."] | _NUMBERS[","]
_MAY_BE_LONG = ("whole", "millions_dot", "millions_comma")
_AS_ONES = bytes.maketrans(b"23456789", b"11111111")


def spelling(cell: str) -> str:
    match = _CELL.fullmatch(cell.strip())
    return (match and match.lastgroup) or "text"


def _shapes(cells: Sequence[str]) -> list[bytes]:
    """The cells with 1 for each digit but a leading 0. That keeps their spelling, and leaves few
    different ones among a million numbers. No cell holds a NUL."""
    codes = np.frombuffer(bytearray("\0".join(cells).encode().translate(_AS_ONES)), np.uint8)
    is_digit = (codes | 1) == ord("1")
    codes[1:] |= is_digit[1:] & is_digit[:-1]
    return codes.tobytes().split(b"\0")


def is_number(cell: str) -> bool:
    return spelling(cell) in _ANY_NUMBER


@dataclass
class ColumnProfile:
    """The spellings in one column."""

    counts: dict[str, int] = field(default_factory=dict)
    first: dict[str, tuple[int, str, str]] = field(default_factory=dict)
    """The line, the part of the table and the cell where each was first seen."""
    low: int = 0
    high: int = 0

    def add(self, cells: Sequence[str], lines: Sequence[int], part: str = "") -> None:
        shapes = _shapes(cells)
        has_long_wholes = False
        for shape, count in Counter(shapes).items():
            text = shape.decode().strip()
            kind = spelling(text)
            self.counts[kind] = self.counts.get(kind, 0) + count
            if kind not in self.first:
                place = shapes.index(shape)
                self.first[kind] = lines[place], part, cells[place]
            has_long_wholes |= kind in _MAY_BE_LONG and len(text) > 15
            if kind == "whole" and text[0] in ("-", _MINUS):
                self.low = min(self.low, -1)
        for cell in cells if has_long_wholes else ():
            if len(cell) > 15 and spelling(cell) in _MAY_BE_LONG:
                value = int(cell.replace(".", "").translate(_AS_PYTHON["."]))
                self.low, self.high = min(self.low, value), max(self.high, value)

    @property
    def kinds(self) -> set[str]:
        return self.counts.keys() - {"absent"}

    def example(self, kinds: Iterable[str]) -> tuple[str, str]:
        """Where the first cell of these kinds is, and what it holds."""
        line, part, cell = min(self.first[kind] for kind in kinds if kind in self.first)
        return f"line {line}" + (part and f" of {part}"), sanitize(repr(cell), 60)


def decimal_mark(profiles: Mapping[str, ColumnProfile], separator: str) -> str:
    """The file's one decimal mark, where its numbers leave no doubt."""
    numeric = {name: s for name, s in profiles.items() if s.kinds <= _ANY_NUMBER}

    def where(kind: str) -> tuple[str, str] | None:
        for name, profile in numeric.items():
            if kind in profile.kinds:
                line, cell = profile.example([kind])
                return f"{line} in {name!r}", cell
        return None

    setting = 'set decimal = "." or decimal = "," in [[data]], or list the column under `text`'
    dot, comma = where("dot"), where("comma")
    if dot and comma:
        raise data_error(
            f"the file uses two decimal marks, on {dot[0]} and on {comma[0]}",
            f"{dot[1]} and {comma[1]}",
            setting,
        )
    if dot or comma:
        mark, grouped = (".", None) if dot else (",", where("unsure_dot"))
        if not (grouped and separator == ","):
            return mark
    unsure = where("unsure_comma") if not comma else None
    if unsure := unsure or (where("unsure_dot") if separator == ";" or comma else None):
        raise data_error(
            f"{unsure[0]} may be a fraction or a number of thousands", unsure[1], setting
        )
    return "."


@dataclass(frozen=True)
class Reading:
    """How to turn one column's cells into values."""

    kind: str = "text"
    dtype: str | None = None
    mark: str = "."

    def column(self, cells: Sequence[str]) -> Array:
        if self.dtype in ("float64", "int64") and self.mark == ".":
            with suppress(ValueError):  # Gaps and thousands separators take the slower way below.
                parse = float if self.dtype == "float64" else int
                return np.fromiter(map(parse, cells), self.dtype, len(cells))
        values = {cell: self._value(cell) for cell in set(cells)}
        return typed_column([values[cell] for cell in cells], self.dtype)

    def _value(self, cell: str) -> Any:
        if self.kind == "text":
            return cell or None
        word = cell.strip().lower()
        if word in _NO_NUMBER:
            return None
        if self.kind == "boolean":
            return _BOOLEANS[word]
        number = word.translate(_AS_PYTHON[self.mark])
        is_exact = self.dtype != "float64" and number.lstrip("+-").isdigit()
        return int(number) if is_exact else float(number)


def reading_of(name: str, profile: ColumnProfile, mark: str) -> Reading:
    kinds, numbers = profile.kinds, _NUMBERS[mark]
    if kinds == {"boolean"}:
        return Reading("boolean", "bool")
    if kinds and kinds <= _WHOLES[mark]:
        return Reading("number", integer_type(profile.low, profile.high), mark)
    if kinds and kinds <= numbers:
        is_exact = max(-profile.low, profile.high) <= 2**53
        return Reading("number", "float64" if is_exact else None, mark)
    counted = {kind: profile.counts[kind] for kind in kinds}
    share = sum(counted.get(kind, 0) for kind in _ANY_NUMBER) / (sum(counted.values()) or 1)
    has_fractions = bool(kinds & {"dot", "comma"})
    strays = sum(counted[kind] for kind in kinds - _ANY_NUMBER)
    is_mostly = share > (0.5 if has_fractions or strays == 1 else _MOSTLY)
    if is_mostly and (has_fractions or "code" not in kinds):
        line, cell = profile.example(kinds - numbers)
        advice = "correct or empty that cell, or list the column under `text` in [[data]]"
        raise data_error(f"column {name!r} holds numbers, but not on {line}", cell, advice)
    return Reading()
