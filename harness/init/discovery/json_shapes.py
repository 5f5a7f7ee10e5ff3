"""Guesses at where a JSON server wants its rows, from what it says of itself. No I/O."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from harness.codecs import envelope
from harness.rows import find_name

_DEEPEST = 3
_MOST_KEYS = 4
"""Of one object, to follow. More missing keys than this are columns, not a wrapper."""
_LAYOUTS = ("records", "record", "list", "split", "dict", "values", "row")
_READY_ROUTES = ("ready", "readyz", "readiness", "health", "healthz", "ping")


class Shape(NamedTuple):
    request_path: str
    encoding: str


def usual(columns: Sequence[str]) -> list[Shape]:
    unnamed = ("column", "value") if len(columns) == 1 else ()
    wrapped = [
        Shape(key, layout)
        for layout in ("records", "record", *unnamed, "values", "row")
        for key in ("data", "inputs", "instances", "features")
    ]
    azure = [Shape("input_data", layout) for layout in ("split", "values")]
    return [*(Shape("", layout) for layout in _LAYOUTS), *wrapped, *azure]


def from_validation_error(refusal: Any, columns: Sequence[str]) -> list[Shape]:
    """Every layout under each key that pydantic reports missing, unless that key is a column."""
    errors = refusal.get("detail") if isinstance(refusal, dict) else refusal
    lacking: list[list[str]] = []
    for error in errors if isinstance(errors, list) else ():
        match error:
            case {"loc": ["query" | "header" | "cookie", *_]}:
                continue
            case {"type": "missing" | "value_error.missing", "loc": ["body", *keys] | [*keys]}:
                if 0 < len(keys) <= _DEEPEST and all(map(_is_step, keys)):
                    lacking.append(keys)
    if len(lacking) > _MOST_KEYS or any(find_name(keys[-1], columns) for keys in lacking):
        return []
    layouts = (*_unwrapped(columns), *_LAYOUTS)
    return [Shape(".".join(keys), layout) for layout in layouts for keys in lacking]


def _unwrapped(columns: Sequence[str]) -> tuple[str, ...]:
    """A lone column, such as a folder's files, may go under a key that is not its own name."""
    return ("value", "column") if len(columns) == 1 else ()


def _is_step(key: Any) -> bool:
    return isinstance(key, str) and envelope.steps(key) == [key] and key.isprintable()


class OpenApi:
    """An OpenAPI page, which may hold anything. `prefix` is the path below which it was found."""

    def __init__(self, page: Any, prefix: str) -> None:
        self._page = page
        self._routes = {prefix + route: _table(v) for route, v in _table(page, "paths").items()}

    def __bool__(self) -> bool:
        return bool(self._routes)

    def routes(self, method: str) -> list[str]:
        return [route for route, methods in self._routes.items() if method in methods]

    def ready_route(self) -> str | None:
        named = {
            route.rpartition("/")[2]: route for route in self.routes("get") if "{" not in route
        }
        return next((named[name] for name in _READY_ROUTES if name in named), None)

    def bodies(self, route: str) -> dict[str, dict[str, dict[str, Any]]]:
        """For each content type of the route, its fields' schemas, with `required` in each."""
        body = self._resolved(_table(self._routes, route, "post", "requestBody"))
        schemas = {
            n: self._resolved(_table(v, "schema")) for n, v in _table(body, "content").items()
        }
        return {name: self._fields(schema) for name, schema in schemas.items()}

    def _fields(self, schema: dict[str, Any]) -> dict[str, dict[str, Any]]:
        required = schema["required"] if isinstance(schema.get("required"), list) else []
        return {
            name: self._resolved(field) | {"required": name in required}
            for name, field in _table(schema, "properties").items()
            if name.isprintable()
        }

    def shapes(self, route: str, columns: Sequence[str]) -> Iterator[Shape]:
        keys = (route, "post", "requestBody", "content", "application/json", "schema")
        if schema := _table(self._routes, *keys):
            yield from self._shapes(schema, [], columns)

    def _shapes(self, schema: Any, path: list[str], columns: Sequence[str]) -> Iterator[Shape]:
        schema = self._resolved(schema)
        fields, layouts = _table(schema, "properties"), tuple[str, ...]()
        if schema.get("type") == "array":
            kind = self._resolved(schema.get("items")).get("type")
            lists = (*reversed(_unwrapped(columns)), "values", "row", "records")
            layouts = ("records",) if kind == "object" else lists
        elif schema.get("type") in ("string", "number", "integer"):
            layouts = _unwrapped(columns)[:1]
        elif any(find_name(name, columns) for name in fields):
            layouts = ("record", "list", "dict")
        elif {"columns", "data"} <= fields.keys():
            layouts = ("split",)
        elif not fields and schema.get("type", "object") == "object":
            layouts = _LAYOUTS
        yield from (Shape(".".join(path), layout) for layout in layouts)
        if len(path) < _DEEPEST:
            required = schema.get("required")
            names = [name for name in fields if _is_step(name) and not find_name(name, columns)]
            names.sort(key=lambda name: not (isinstance(required, list) and name in required))
            for name in names[:_MOST_KEYS]:
                yield from self._shapes(fields[name], [*path, name], columns)

    def _resolved(self, schema: Any) -> dict[str, Any]:
        """Follows references within the page, and takes the first of several alternatives."""
        for _ in range(2 * _DEEPEST):
            match schema:
                case {"$ref": str(reference)}:
                    schema = _table(self._page, *reference.removeprefix("#/").split("/"))
                case {"anyOf": [first, *_]} | {"oneOf": [first, *_]} | {"allOf": [first, *_]}:
                    schema = first
        return _table(schema)


def _table(document: Any, *keys: str) -> dict[str, Any]:
    for key in keys:
        document = document.get(key) if isinstance(document, dict) else None
    return document if isinstance(document, dict) else {}
