"""Reads a file's JSON values one at a time, so that a large array is never held whole."""

import json
import re
from collections.abc import Iterator
from contextlib import closing
from typing import Any

from harness.data.formats.base import CutOff, Pick, picked, read_lines, read_pieces, too_large
from harness.errors import DataError
from harness.rows import data_error
from harness.target.data import Data, ending

_DECODER = json.JSONDecoder()  # Unlike the faster parsers, it is exact for any integer.
_NOT_SPACE = re.compile(r"\S")
_LONGEST_WORD = len("-Infinity")

Located = tuple[str, Any]
"""A value with its place in the file, such as "line 3", for messages."""


def json_values(spec: Data) -> Iterator[Located]:
    return top_values(spec) if ending(spec.file) == ".json" else line_values(spec)


def line_values(spec: Data, pick: Pick | None = None) -> Iterator[Located]:
    """The value on each line of a JSON Lines file."""
    lines = (each for each in enumerate(read_lines(spec), 1) if not each[1].isspace())
    for number, line in picked(lines, pick):
        try:
            yield f"line {number}", _DECODER.decode(line)
        except (ValueError, RecursionError) as error:
            raise (DataError if next(lines, None) else CutOff).because(
                f"{spec.file}: line {number} is not JSON ({getattr(error, 'msg', error)}); "
                'each line must hold one whole row, like {"age": 31, "city": "Oslo"}',
                code="data",
            ) from None


def top_values(spec: Data) -> Iterator[Located]:
    """The elements of a file that is one array, or else the values that follow one another."""
    with closing(_Cursor(spec)) as cursor:
        if cursor.peek() == "[":
            yield from cursor.elements()
            cursor.expect("")
        while cursor.peek():
            yield cursor.value()


def member_values(spec: Data, *keys: str) -> Iterator[Located]:
    """The elements of the array under these nested keys, in a file that is one object."""
    with closing(_Cursor(spec)) as cursor:
        yield from cursor.members(*keys)
        cursor.expect("")


class _Cursor:
    """A place in a JSON file. It holds little more text than the value that it is reading."""

    def __init__(self, spec: Data) -> None:
        self._spec, self._pieces = spec, read_pieces(spec)
        self._text, self._at, self._line = "", 0, 1

    def close(self) -> None:
        self._pieces.close()

    def peek(self) -> str:
        """The next character that is not a space, or nothing at the end of the file."""
        while not (found := _NOT_SPACE.search(self._text, self._at)):
            self._move_to(len(self._text))
            if not self._read_more():
                return ""
        self._move_to(found.start())
        return found[0]

    def expect(self, *marks: str) -> str:
        if (mark := self.peek()) not in marks:
            wanted = " or ".join(repr(m) if m else "the end of the file" for m in marks)
            raise self._not_json(f"Expecting {wanted}")
        self._at += len(mark)
        return mark

    def elements(self) -> Iterator[Located]:
        self.expect("[")
        if self.peek() == "]":
            self.expect("]")
            return
        yield self.value()
        while self.expect(",", "]") == ",":
            yield self.value()

    def members(self, key: str, *inner: str) -> Iterator[Located]:
        self.expect("{")
        while True:
            _, name = self.value()
            self.expect(":")
            if name == key and inner:
                yield from self.members(*inner)
            else:
                values = self.elements() if self.peek() == "[" else [self.value()]
                yield from (value for value in values if name == key)
            if self.expect(",", "}") == "}":
                return

    def value(self) -> Located:
        self.peek()
        place = f"line {self._line}"
        while True:
            try:
                value, end = _DECODER.raw_decode(self._text, self._at)
            except json.JSONDecodeError as error:
                near_end = len(self._text) - error.pos <= _LONGEST_WORD
                is_cut = near_end or error.msg.startswith("Unterminated")
                if is_cut and self._read_more():
                    continue
                self._move_to(error.pos)
                broken = self._not_json(error.msg)
                raise (CutOff(broken.reason) if is_cut else broken) from None
            except (ValueError, RecursionError) as error:
                raise self._not_json(str(error)) from None
            self._require_within_limit(end)
            self._move_to(end)
            return place, value

    def _move_to(self, at: int) -> None:
        self._line += self._text.count("\n", self._at, at)
        self._at = at

    def _read_more(self) -> bool:
        """Double the unread text, so that a long value is parsed only a few times."""
        self._require_within_limit(len(self._text))
        unread = len(self._text) - self._at
        pieces, added = [self._text[self._at :]], 0
        while added <= unread and (piece := next(self._pieces, "")):
            pieces.append(piece)
            added += len(piece)
        if added:
            self._text, self._at = "".join(pieces), 0
        return bool(added)

    def _require_within_limit(self, end: int) -> None:
        if end - self._at > self._spec.max_row_bytes:
            raise too_large(self._spec, f"the value on line {self._line}")

    def _not_json(self, why: str) -> DataError:
        return data_error(f"{self._spec.file}: line {self._line} is not JSON ({why})")
