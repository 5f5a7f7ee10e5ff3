"""The kind of body that a call sends, and the example that it gives."""

import csv
import json
import shutil
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl

from harness._util.text import sanitize
from harness.codecs.bodies import media_type
from harness.data.formats.cells import is_number
from harness.data.formats.parquet import database, quoted
from harness.init.curl.call import CurlCall
from harness.init.curl.words import mistake
from harness.init.discovery.example import Example, Keys
from harness.rows import Rows, find_name

HoldsSecret = Callable[[Any, str], bool]
_FORM = "application/x-www-form-urlencoded"


def example_of(call: CurlCall, holds_secret: HoldsSecret) -> tuple[str, Example]:
    """The protocol that sends such a body, and the example. A content type alone often misleads,
    since curl calls any body a form unless it is told otherwise."""
    if call.form:
        return "multipart", _Form(call.form, holds_secret)
    body, kind = call.body or b"", media_type(call.headers.get("content-type", ""))
    with suppress(ValueError, RecursionError):
        text = body.decode("utf-8-sig")
        if kind.endswith("/csv"):
            return "csv", _Table(text)
        if kind.endswith(("jsonl", "lines", "ndjson")):
            lines = [json.loads(line) for line in text.splitlines() if line.strip()]
            return "json-lines", _Lines(lines, holds_secret)
        if kind.endswith("json") or (kind in ("", _FORM) and text.lstrip()[:1] in ("{", "[")):
            return "json", Example(json.loads(text), holds_secret)
        if kind == _FORM or not (kind or call.file):
            pairs = parse_qsl(text, keep_blank_values=True, strict_parsing=True)
            return "form", _Form(dict(pairs), holds_secret)
    if "json" in kind or (not kind and body.lstrip()[:1] == b"{"):
        raise mistake("the body is not valid JSON")
    return "raw", _Raw(call.file or body)


class _Form(Example):
    def __init__(self, parts: dict[str, str | Path], holds_secret: HoldsSecret) -> None:
        self._texts = {name: part for name, part in parts.items() if isinstance(part, str)}
        super().__init__(self._texts, holds_secret)
        self._files = {name: part for name, part in parts.items() if isinstance(part, Path)}
        self.is_standard = False

    def save_rows(self, folder: Path) -> Path:
        if not self._files:
            return super().save_rows(folder)
        if len(self._files) == 1:
            return _folder_with(next(iter(self._files.values())), folder)
        columns = ", ".join(f"?::BLOB AS {quoted(name)}" for name in self._files)
        contents = [_existing(file).read_bytes() for file in self._files.values()]
        with database() as connection:
            connection.execute(f"CREATE TABLE sent AS SELECT {columns}", contents)
            connection.table("sent").to_parquet(str(rows := folder / "rows.parquet"))
        return rows

    def shapes(self, rows: Rows) -> Iterator[Keys]:
        free = {name: text for name, text in self._texts.items() if not find_name(name, rows.names)}
        has_file = any(isinstance(value, bytes) for value in rows.record(0).values())
        if len(self._files) == 1:
            places = [("record" if has_file else "header", *self._files)]
        elif len(rows.names) == 1 and len(free) == len(self._texts):
            plain = (name for name in free if not self._holds_secret(free[name], name))
            places = [("record", n) for n in sorted(plain, key=lambda name: -len(free[name]))]
        else:
            places = [("record", "")]
        for encoding, path in places:
            constants = {name: text for name, text in free.items() if name != path}
            keys = {"encodings": [encoding], "request_path": path, "request_fields": constants}
            yield {key: value for key, value in keys.items() if value}


class _Lines(Example):
    """Its first line is the template for each row."""

    def __init__(self, lines: list[Any], holds_secret: HoldsSecret) -> None:
        super().__init__(next(iter(lines), {}), holds_secret)
        self._lines, self.is_standard = lines, False

    def rows(self) -> list[Any]:
        return [self._as_row(line) for line in self._lines]

    def shapes(self, rows: Rows) -> Iterator[Keys]:
        listed = {"record": "records", "row": "values", "value": "column"}
        for keys in super().shapes(rows):
            if (encoding := listed.get(keys["encodings"][0])) and "column_paths" not in keys:
                yield keys | {"encodings": [encoding]}


class _Table(Example):
    def __init__(self, text: str) -> None:
        super().__init__({}, lambda *_: False)
        self._text = text
        lines: list[list[str]] = [*csv.reader(text.splitlines()[:2]), [], []]
        self._first, self._second = lines[:2]

    @property
    def _has_header(self) -> bool:
        return not any(map(is_number, self._first)) and any(map(is_number, self._second))

    def save_rows(self, folder: Path) -> Path:
        names = ",".join(f"column{n}" for n in range(1, len(self._first) + 1))
        text = self._text if self._has_header else f"{names}\n{self._text}"
        (file := folder / "rows.csv").write_text(text, encoding="utf-8")
        return file

    def shapes(self, rows: Rows) -> Iterator[Keys]:
        order = ("header", "values") if self._has_header else ("values", "header")
        return ({"encodings": [encoding]} for encoding in order)


class _Raw(Example):
    def __init__(self, body: Path | bytes) -> None:
        super().__init__({}, lambda *_: False)
        self._content = body

    def save_rows(self, folder: Path) -> Path:
        if isinstance(file := self._content, bytes):
            (folder / "body.txt").write_bytes(file)
            file = folder / "body.txt"
        return _folder_with(file, folder)


def _existing(file: Path) -> Path:
    if not file.is_file():
        name = sanitize(str(file), 200)
        raise mistake(f"the command sends the file {name}, which is not there", "give --data")
    return file


def _folder_with(file: Path, folder: Path) -> Path:
    (rows := folder / "rows").mkdir()
    shutil.copyfile(_existing(file), rows / file.name)
    return rows
