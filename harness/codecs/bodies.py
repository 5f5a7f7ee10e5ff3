"""Request bodies that are not JSON: a file, a form and CSV. No I/O."""

import hashlib
import mimetypes
import re
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import PurePosixPath
from typing import Any, NamedTuple

import orjson

MULTIPART = "multipart/form-data"
_BOUNDARY = "harness-boundary-6f1d0c7be94a52d3"
_SIGNATURES = {
    rb"\xff\xd8\xff": ("image/jpeg", ".jpg"),
    rb"\x89PNG\r\n": ("image/png", ".png"),
    rb"GIF8[79]a": ("image/gif", ".gif"),
    rb"RIFF....WEBP": ("image/webp", ".webp"),
    rb"RIFF....WAVE": ("audio/wav", ".wav"),
    rb"fLaC\0": ("audio/flac", ".flac"),
    rb"%PDF-": ("application/pdf", ".pdf"),
}
# Browsers percent-encode quotes and line ends. Some servers read a backslash as an escape.
_UNSAFE_IN_HEADER = re.compile(r'["\\\x00-\x1f\x7f]')
_NEEDS_QUOTES = re.compile(r'[",\r\n]|^\s|\s$|^$')
_own_types = cache(mimetypes.MimeTypes)  # The system's table differs between machines.


class FormPart(NamedTuple):
    name: str
    content: bytes
    file_name: str = ""
    """Empty for a field that is no file."""
    media_type: str = ""


def media_type(content_type: str) -> str:
    return content_type.partition(";")[0].strip().lower()


def as_file(field: str, content: bytes, row_name: str) -> FormPart:
    """Servers check a file's type or its ending, so even a row without a name gets both."""
    known = (kind for start, kind in _SIGNATURES.items() if re.match(start, content, re.DOTALL))
    kind, ending = next(known, ("", ""))
    path = PurePosixPath(row_name)
    kind = kind or _own_types().types_map[True].get(path.suffix.lower(), "application/octet-stream")
    return FormPart(field, content, path.name if path.suffix else f"file{ending}", kind)


def as_text(value: Any) -> str:
    """Text as it is, and any other value as JSON writes it."""
    return value if isinstance(value, str) else orjson.dumps(value).decode()


def multipart(parts: Sequence[FormPart]) -> tuple[bytes, str]:
    """The body and its content type (RFC 7578). The same parts always give the same bytes."""
    pieces = [b"\r\n%b\r\n%b\r\n" % (_head(part), part.content) for part in parts]
    boundary = _BOUNDARY
    while any(boundary.encode() in piece for piece in pieces):
        boundary = hashlib.sha256(b"".join([boundary.encode(), *pieces])).hexdigest()
    body = f"--{boundary}".encode().join([b"", *pieces, b"--\r\n"])
    return body, f"{MULTIPART}; boundary={boundary}"


def _head(part: FormPart) -> bytes:
    def quoted(text: str) -> str:
        return '"' + _UNSAFE_IN_HEADER.sub(lambda found: f"%{ord(found[0]):02X}", text) + '"'

    head = f"Content-Disposition: form-data; name={quoted(part.name)}"
    if part.file_name:
        head += f"; filename={quoted(part.file_name)}\r\nContent-Type: {part.media_type}"
    return f"{head}\r\n".encode(errors="replace")


def parts_in(body: bytes, content_type: str) -> list[FormPart]:
    """The parts of a body that `multipart` wrote. Empty for any other body."""
    boundary = content_type.partition("boundary=")[2]
    head = rb'\r\n[^"]+"([^"]*)"(?:; filename="([^"]*)"\r\nContent-Type: (\S+))?\r\n\r\n'
    parts = []
    for piece in body.split(f"--{boundary}".encode())[1:-1] if boundary else ():
        if not (found := re.match(head, piece)):
            return []
        name, file_name, kind = (text.decode(errors="replace") for text in found.groups(b""))
        parts.append(FormPart(name, piece[found.end() : -2], file_name, kind))
    return parts


def csv_text(table: Iterable[Sequence[Any]]) -> bytes:
    """A missing value is an empty cell. No line end follows, which some read as an empty row."""

    def cell(value: Any) -> str:
        text = "" if value is None else as_text(value)
        is_plain = value is None or not _NEEDS_QUOTES.search(text)
        return text if is_plain else '"' + text.replace('"', '""') + '"'

    # Readers skip a blank line, so a lone missing value is written as pandas writes it.
    return "\n".join(",".join(map(cell, row)) or '""' for row in table).encode()
