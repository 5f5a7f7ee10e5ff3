"""A request and its reply as short text.

The fault may be anywhere in a body, so a long one is not cut at its tail. Each long list, object
and string in it loses its middle instead, until the whole is short enough. The middle keeps
the row that got a wrong answer, and an item that is unlike its neighbours.
"""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError, Message

from harness._util.text import both_ends, sanitize
from harness.codecs.bodies import media_type, parts_in
from harness.exchange import STILL_OPEN, Exchange, Request

_CHARACTERS = 700
_STEPS = ((24, 60, 400), (12, 40, 200), (6, 30, 80), (4, 24, 60), (2, 24, 60), (2, 8, 40))
"""How many items of a list, keys of an object and characters of a string to keep, in turn."""
_DEEPEST = 16
_PARSED_REQUEST_BYTES = 2**24
_PARSED_REPLY_BYTES = 2**20
_SHOWN_BYTES = 16

RowPlace = tuple[int, int]
"""A row's place in a request, and the number of rows there."""


class _NotFinite(float):
    """NaN or an infinity. Its own type sets it apart from the numbers around it."""


def transcript(exchange: Exchange) -> tuple[str, str]:
    """The request and the reply as trimmed text, without the endpoint's headers."""
    request, response = exchange.request, exchange.response
    sent_class, reply_class = request.message_classes or (None, None)
    path = request.path.partition("?")[0]  # a query may hold a key
    verb = "gRPC" if request.message_classes else request.method
    headers = "".join(f"[{k}: {v}] " for k, v in request.headers.items() if k != "content-type")
    row = None if exchange.wrong_row is None else (exchange.wrong_row, request.row_count)
    body = _upload(request, row) or quoted(request.body, sent_class, _PARSED_REQUEST_BYTES, row)
    sent = f"{verb} {exchange.origin}{path} {headers}{body}"
    sent += f", and {len(request.later)} more on the same call" if request.later else ""
    sent += f" (the worst row is number {row[0] + 1:,} of these {row[1]:,})" if row else ""
    if response is None:
        return sanitize(sent.strip(), None), "none"
    has_message = response.ok or response.status == STILL_OPEN
    reply = quoted(response.body, reply_class if has_message else None, row=row)
    status = f"{response.sent_as} (for {response.status})" if response.sent_as else response.status
    return sanitize(sent.strip(), None), f"{status} {reply}".strip()


def _upload(request: Request, row: RowPlace | None) -> str:
    """A form by its parts, a file by its size, and text by its lines. Empty for any other body."""
    content_type, body = request.headers.get("content-type", ""), request.body
    kind, shortener = media_type(content_type), _Shortener(*_STEPS[2], row)
    if kind in ("", "application/json") or len(request.headers) > 1 or not request.row_count:
        return ""
    if parts := parts_in(body, content_type):
        files = (f"@{part.file_name} ({part.media_type}) " * bool(part.file_name) for part in parts)
        texts = [
            f"{p.name}={f}{shortener.whole(p.content)}" for p, f in zip(parts, files, strict=True)
        ]
        return f"({kind}) {both_ends(', '.join(texts), _CHARACTERS)}"
    if len(body) > _PARSED_REQUEST_BYTES or "\ufffd" in (text := body.decode(errors="replace")):
        return f"({kind}) {_bytes(body)}"
    lines = text.split("\n")
    if len(text) <= _CHARACTERS or request.row_count == 1:
        return f"({kind}) {both_ends(text, _CHARACTERS)}"
    header = f"{shortener.whole(lines.pop(0))} and " if len(lines) == request.row_count + 1 else ""
    return f"({kind}) the lines {header}{shortener.whole(lines)}"


def quoted(
    body: bytes,
    message_class: Any = None,
    most_parsed: int = _PARSED_REPLY_BYTES,
    row: RowPlace | None = None,
) -> str:
    """A body that is neither JSON nor such a message, or is too large to parse, keeps its ends."""
    if len(body) > most_parsed or (message_class is None and len(body) <= _CHARACTERS):
        return both_ends(body, _CHARACTERS)
    try:
        if message_class is None:
            text = body.decode(errors="surrogateescape")
            value, end = json.JSONDecoder(parse_constant=_NotFinite).raw_decode(text)
            rest = text[end:].encode(errors="surrogateescape")
        else:
            value, rest = message_class.FromString(body), b""
    except (DecodeError, ValueError, RecursionError):
        return both_ends(body, _CHARACTERS)
    for step in _STEPS:
        if len(text := _Shortener(*step, row).whole(value)) <= _CHARACTERS:
            break
    return both_ends(text, _CHARACTERS) + (f" and then {_bytes(rest)}" if rest else "")


def _bytes(value: bytes) -> str:
    return f"<{len(value):,} bytes: {both_ends(value, _SHOWN_BYTES)}>".replace("\n", "\\n")


class _Shortener:
    """Writes JSON compactly, and a protobuf message much as its text format does."""

    def __init__(self, items: int, keys: int, characters: int, row: RowPlace | None) -> None:
        self._items, self._keys, self._characters, self._row = items, keys, characters, row

    def whole(self, value: Any) -> str:
        return self._fields(value, 0) if isinstance(value, Message) else self._value(value, 0)

    def _value(self, value: Any, depth: int) -> str:
        if isinstance(value, str):
            return json.dumps(both_ends(value, self._characters, safe=False), ensure_ascii=False)
        if isinstance(value, bytes):
            start = value[: self._characters].decode(errors="surrogateescape")
            is_text = len(value) <= self._characters and start.isprintable()
            return self._value(start, depth) if is_text else _bytes(value)
        if value is None or isinstance(value, int | float):
            return json.dumps(value)
        if depth == _DEEPEST:
            return "..."
        if isinstance(value, Message):
            return self._message(value, depth + 1)
        if isinstance(value, Mapping):

            def pair(key: Any) -> str:
                return f"{self._value(key, depth)}:{self._value(value[key], depth + 1)}"

            return "{" + self._ends(list(value), self._keys, pair) + "}"
        return "[" + self._ends(value, self._items, lambda item: self._value(item, depth + 1)) + "]"

    def _message(self, message: Message, depth: int) -> str:
        fields = message.ListFields()
        # Protobuf's Struct, ListValue and Value only wrap what is plain JSON.
        if message.DESCRIPTOR.file.name == "google/protobuf/struct.proto" and fields:
            [(field, value)] = fields
            return self._value(None if field.enum_type else value, depth)
        return f"{{ {self._fields(message, depth)} }}"

    def _fields(self, message: Message, depth: int) -> str:
        texts = []
        for field, value in message.ListFields():
            if field.enum_type and value in field.enum_type.values_by_number:
                text = field.enum_type.values_by_number[value].name
            elif field.type == field.TYPE_FLOAT and not isinstance(value, float):
                text = (
                    "[" + self._ends(value, self._items, lambda item: str(np.float32(item))) + "]"
                )
            else:
                text = self._value(value, depth)
            texts.append(f"{field.name}: {text}")
        return " ".join(texts)

    def _ends(self, items: Sequence[Any], most: int, write: Callable[[Any], str]) -> str:
        if (count := len(items)) <= most + 1:
            return ",".join(map(write, items))
        kept = {*range(most // 2), *range(count - most // 2, count), *_odd_one(items)}
        # Whatever the format, a list that runs over the rows has the same length for each.
        if self._row and count % self._row[1] == 0:
            each = count // self._row[1]
            kept.update(range(self._row[0] * each, count)[: min(each, most // 2)])
        texts, done = [], 0
        for place in sorted(kept):
            texts += [f"...{place - done} more..."] if place > done else []
            texts.append(write(items[place]))
            done = place + 1
        return ",".join(texts)


def _odd_one(items: Sequence[Any]) -> list[int]:
    """In a JSON list whose items differ in form, the place of the first with the rarest form."""
    if not isinstance(items, list) or _types(items) <= {float}:  # a quick way out for tensors
        return []
    forms = list(map(_form, items))
    counts = Counter(forms)
    return [forms.index(min(counts, key=counts.__getitem__))] if len(counts) > 1 else []


def _form(item: Any) -> object:
    if isinstance(item, dict):
        return frozenset(item), _types(item.values())
    return (len(item), _types(item)) if isinstance(item, list) else _types([item])


def _types(items: Iterable[Any]) -> frozenset[type]:
    return frozenset(float if kind is int else kind for kind in set(map(type, items)))
