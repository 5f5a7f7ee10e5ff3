"""Lines of TOML for people to read and edit. Any text stays inside its string or comment."""

import re
import textwrap
import tomllib
from collections.abc import Iterator
from typing import Any

import tomlkit

from harness._util.text import sanitize


def assignment(key: str, value: Any) -> str:
    """A key and its value on one line."""
    line = f"{tomlkit.key(key).as_string()} = {_inline(value).as_string()}"
    # TOML allows characters in a string that would hide or reorder text in an editor.
    return "".join(each if each.isprintable() else f"\\U{ord(each):08X}" for each in line)


def _inline(value: Any) -> tomlkit.items.Item:
    if isinstance(value, dict):
        table = tomlkit.inline_table()
        table.update({key: _inline(inner) for key, inner in value.items()})
        return table
    if isinstance(value, list | tuple):
        array = tomlkit.array()
        array.extend(map(_inline, value))
        return array
    scalar: tomlkit.items.Item = tomlkit.item(value)
    return scalar


def comment(text: str) -> list[str]:
    return [f"# {line}" for line in textwrap.wrap(" ".join(sanitize(text).split()), 96)]


def statements(document: str) -> Iterator[str]:
    """A valid document in pieces: a header, a key with its whole value, or a line of neither.

    Editing these keeps every other byte. tomlkit would regroup the tables that repeat.
    """
    piece = ""
    for line in re.findall(r"[^\n]*\n|[^\n]+", document):
        piece += line
        try:
            tomllib.loads(piece)
        except tomllib.TOMLDecodeError:
            continue  # a list or a string that goes on
        yield piece
        piece = ""
