"""How `init` finds a route that takes a file, a form, CSV or JSON Lines."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

from harness.codecs.bodies import media_type
from harness.data import Dataset
from harness.exchange import Response
from harness.init.discovery.base import Description, Draft
from harness.init.discovery.json import JsonDiscovery
from harness.rows import find_name

Keys = dict[str, Any]
Form = dict[str, dict[str, Any]]
"""The schema of each field, with `required` set to a boolean."""

_FILE_FIELDS = ("file", "image", "data", "files", "audio", "upload", "img")
_TEXT_FIELDS = ("text", "data")
_QUOTED_NAME = re.compile(r"""['"`]([A-Za-z_][\w-]{0,39})\\?['"`](?!\s*:)""", re.ASCII)
_BARE_NAME = re.compile(
    r"(?i)\b(?:no|missing)(?: required)?(?: field)?:? ([a-z_][\w-]{0,39})"
    r"|\b([a-z_][\w-]{0,39})(?: field| file)? is (?:required|missing)",
    re.ASCII,
)
_MOST_HINTS = 4


class _BodyDiscovery(JsonDiscovery, ABC):
    """If `openapi.json` lists the route's content types, no other is tried."""

    media_types: ClassVar[str]
    """A pattern for the content types of this kind of body."""

    def guesses(self, about: Description, data: Dataset) -> Iterator[Draft]:
        page = self._openapi()
        listed = page.bodies(self._path)
        own = [name for name in listed if re.fullmatch(self.media_types, media_type(name))]
        if known := list(about.example.shapes(data.rows)) if about.example else []:
            ready = self._ready(page)
            yield from (Draft(endpoint=keys) | ready for keys in known)
        elif own or not listed or about.example:
            found = list(self._shapes(data, own[0] if own else "", listed[own[0]] if own else {}))
            ready = self._ready(page) if found else Draft()
            yield from (Draft(endpoint=keys) | ready for keys in found)

    def guesses_after(self, refusal: Response, data: Dataset) -> Iterator[Draft]:
        return iter(())

    def other_routes(self) -> list[str]:
        return []

    @abstractmethod
    def _shapes(self, data: Dataset, listed_type: str, form: Form) -> Iterator[Keys]:
        """The endpoint's keys for each way in which this body may hold the rows."""

    def _typed(self, content_type: str) -> Keys:
        headers = self.endpoint.headers
        is_open = not content_type or "*" in content_type or not content_type.isprintable()
        if is_open or "content-type" in map(str.lower, headers):
            return {}
        return {"headers": headers | {"content-type": content_type}}


def _columns_of(kind: type, data: Dataset) -> list[str]:
    return [name for name, value in data.rows.record(0).items() if isinstance(value, kind)]


class RawDiscovery(_BodyDiscovery):
    media_types = (
        r"(image|audio|video|\*)/.*|text/plain|application/(.*octet-stream|pdf|x-(image|npy))"
    )
    may_take_anything = True

    def _shapes(self, data: Dataset, listed_type: str, form: Form) -> Iterator[Keys]:
        is_file = _columns_of(bytes, data) == data.rows.names
        if len(data.rows.names) == 1 and (is_file or _columns_of(str, data)):
            yield {"encodings": ["value"]}
            # SageMaker's image containers know a picture only by the last of these.
            usual = ["application/octet-stream", "application/x-image"] if is_file else []
            for content_type in [listed_type] if listed_type else usual:
                yield {"encodings": ["value"]} | self._typed(content_type)


class CsvDiscovery(_BodyDiscovery):
    media_types = r"(text|application)/csv"

    def _shapes(self, data: Dataset, listed_type: str, form: Form) -> Iterator[Keys]:
        if not _columns_of(bytes, data):
            yield from ({"encodings": [encoding]} for encoding in ("values", "header"))


class JsonLinesDiscovery(_BodyDiscovery):
    media_types = r"application/(x-)?(jsonl|json-?lines|ndjson)"

    def _shapes(self, data: Dataset, listed_type: str, form: Form) -> Iterator[Keys]:
        plain = "column" if len(data.rows.names) == 1 else "values"
        shapes = [("records", ""), (plain, ""), *((plain, key) for key in ("features", "inputs"))]
        for content_type in [listed_type] if listed_type else ["", "application/x-ndjson"]:
            for encoding, path in shapes:
                yield _shape(encoding, path) | self._typed(content_type)


class FormDiscovery(_BodyDiscovery):
    media_types = "application/x-www-form-urlencoded"

    def _shapes(self, data: Dataset, listed_type: str, form: Form) -> Iterator[Keys]:
        if not _columns_of(bytes, data):
            yield from _records(data, form, ["", *_TEXT_FIELDS])

    def guesses_after(self, refusal: Response, data: Dataset) -> Iterator[Draft]:
        """A refusal usually names the field that it missed."""
        said = refusal.body[:1000].decode(errors="replace")
        names = [*map("".join, _BARE_NAME.findall(said)), *_QUOTED_NAME.findall(said)]
        names = [n for n in names if n not in ("body", "missing") and n not in data.rows.names]
        if _has_one_field_to_name(data) or self.endpoint.encodings[0] != "record":
            yield from (Draft(endpoint={"request_path": name}) for name in names[:_MOST_HINTS])


class MultipartDiscovery(FormDiscovery):
    media_types = "multipart/form-data"
    may_take_anything = True

    def _shapes(self, data: Dataset, listed_type: str, form: Form) -> Iterator[Keys]:
        uploads = [name for name, schema in form.items() if _is_file(schema)]
        if files := _columns_of(bytes, data):
            own = [] if files == ["content"] else [""]  # A folder's column has no name of its own.
            yield from _records(data, form, [*uploads, *own, *_FILE_FIELDS])
        elif listed_type:
            yield from (_shape("header", name) | _constants(form, [name]) for name in uploads)
            yield from _records(data, form, [""])


def _shape(encoding: str, path: str) -> Keys:
    return {"encodings": [encoding]} | ({"request_path": path} if path else {})


def _has_one_field_to_name(data: Dataset) -> bool:
    return 1 in (len(data.rows.names), len(_columns_of(bytes, data)))


def _records(data: Dataset, form: Form, usual: Sequence[str]) -> Iterator[Keys]:
    free = [name for name in form if not find_name(name, data.rows.names)]
    required = [name for name in free if form[name]["required"]]
    paths = [*usual[:1], *required, *usual[1:]] if _has_one_field_to_name(data) else [""]
    for path in dict.fromkeys(paths):
        yield _shape("record", path) | _constants(form, [path, *data.rows.names])


def _is_file(schema: dict[str, Any]) -> bool:
    inner = schema["items"] if isinstance(schema.get("items"), dict) else schema
    return inner.get("format") == "binary" or "contentMediaType" in inner


def _constants(form: Form, filled: Sequence[str]) -> Keys:
    """A value that the page gives for each required field that the rows do not fill."""
    values: Keys = {}
    for name, schema in form.items():
        match schema if schema["required"] and name not in filled else None:
            case {"const": one} | {"example": one} | {"examples": [one, *_]} | {"enum": [one, *_]}:
                values |= {name: one} if isinstance(one, str | int | float) else {}
    return {"request_fields": values} if values else {}
