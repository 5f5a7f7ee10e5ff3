"""Lines of TOML for people to read and edit. Any text stays inside its string or comment."""

import re
import textwrap
import tomllib
from collections.abc import Iterator, Mapping

from harness._util.text import sanitize


def literal(value: object) -> str:
    """A value on one line."""
    match value:
        case bool():
            return str(value).lower()
        case str():
            return '"' + "".join(map(_escaped, value)) + '"'
        case Mapping():
            return "{ " + ", ".join(assignment(k, v) for k, v in value.items()) + " }"
        case list() | tuple():
            return "[" + ", ".join(map(literal, value)) + "]"
    return repr(value)


def _escaped(character: str) -> str:
    if character in '"\\':
        return "\\" + character
    return character if character.isprintable() else f"\\U{ord(character):08X}"


def assignment(key: str, value: object) -> str:
    return f"{key if re.fullmatch('[A-Za-z0-9_-]+', key) else literal(key)} = {literal(value)}"


def comment(text: str) -> list[str]:
    return [f"# {line}" for line in textwrap.wrap(" ".join(sanitize(text).split()), 96)]


def statements(document: str) -> Iterator[str]:
    """A valid document in pieces: a header, a key with its whole value, or a line of neither."""
    piece = ""
    for line in re.findall(r"[^\n]*\n|[^\n]+", document):
        piece += line
        try:
            tomllib.loads(piece)
        except tomllib.TOMLDecodeError:
            continue  # a list or a string that goes on
        yield piece
        piece = ""
