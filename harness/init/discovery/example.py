"""A JSON body that is known to work: the rows in it, and where other rows could go."""

import json
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from harness._util.text import sanitize
from harness.codecs import envelope, fields
from harness.data.formats.bodies import SETTINGS, rows_key
from harness.data.formats.cells import is_number
from harness.data.formats.tensor_files import is_v2_request
from harness.protocols import WHOLE_MESSAGES
from harness.rows import Rows, cells, find_name

Steps = tuple[str, ...]
Keys = dict[str, Any]

_DEEPEST = 8
_MOST_NODES = 20_000
_MOST_PLACES = 6
_BATCHES = "instances inputs input data rows records texts sentences items examples samples batch"


class Example:
    def __init__(self, body: Any, holds_secret: Callable[[Any, str], bool]) -> None:
        """`holds_secret` takes a value and its key. Such a value never becomes part of a row."""
        self._body, self._holds_secret = body, holds_secret
        self._nodes = dict(islice(_nodes(body, ()), _MOST_NODES))
        holds_secret(body, "")
        self.is_standard = is_v2_request(body) or rows_key(body) is not None
        """Whether it is the request of a protocol that the harness knows."""

    @property
    def is_template(self) -> bool:
        """Whether rows can take its own rows' place. V2 and Seldon also describe their rows."""
        return not (is_v2_request(self._body) or rows_key(self._body) in ("data", *WHOLE_MESSAGES))

    def notes(self) -> list[str]:
        nulls = [".".join(path) for path, value in self._nodes.items() if value is None]
        listed = sanitize(", ".join(nulls), 200)
        said = f"A target file has no null, so these are left out unless a row has them: {listed}."
        return [said] if nulls else []

    @property
    def settings(self) -> Keys:
        """What a standard request holds beside its rows."""
        return {key: value for key, value in self.besides().items() if key in SETTINGS}

    def besides(self, *keys: str) -> Keys:
        """The body's other fields."""
        return self._constants([(key,) for key in keys], ()) if isinstance(self._body, dict) else {}

    def save_rows(self, folder: Path) -> Path:
        """A data file in this folder that holds the example's own rows."""
        file = folder / "rows.jsonl"
        file.write_text("".join(json.dumps(row) + "\n" for row in self.rows()), encoding="utf-8")
        return file

    def rows(self) -> list[Any]:
        body = self._body
        if self.is_standard:
            return [{key: v for key, v in body.items() if not self._is_secret_setting(key, v)}]
        key, listed = "input", body
        if isinstance(body, dict) and "query" not in body:
            key = next((k for k in _BATCHES.split() if isinstance(body.get(k), list)), key)
            listed = body.get(key)
        if (
            isinstance(listed, list)
            and listed
            and all(isinstance(e, dict | list | str) for e in listed)
        ):
            return [self._as_row(entry, key) for entry in listed]
        return [self._as_row(body)]

    def _as_row(self, value: Any, name: str = "input") -> Keys:
        row = value if isinstance(value, dict) else {name: value}
        return {key: inner for key, inner in row.items() if not self._holds_secret(inner, key)}

    def _is_secret_setting(self, key: str, value: Any) -> bool:
        return key in SETTINGS and self._holds_secret(value, key)

    def columns(self, names: Sequence[str]) -> list[str]:
        """Those of these columns that the example has a field for."""
        return list(self._places(names)[1])

    def texts(self, names: Sequence[str]) -> list[str]:
        """Those that it sends as text although they look like numbers, as postcodes do."""
        values = {name: self._nodes[path] for name, path in self._places(names)[1].items()}
        return [name for name, v in values.items() if isinstance(v, str) and is_number(v)]

    def shapes(self, rows: Rows) -> Iterator[Keys]:
        """An endpoint's keys that put these rows where the example has its own, likeliest first."""
        first = {name: cells(column[:1])[0] for name, column in rows.columns.items()}
        for path, value in self._nodes.items():
            if isinstance(value, dict) and {"columns", "data"} <= value.keys():
                yield self._keys(
                    "split", path, [(*path, key) for key in ("columns", "data", "index")]
                )
        yield from self._by_name(first)
        yield from islice(self._by_form(first), _MOST_PLACES)

    def _places(self, names: Sequence[str]) -> tuple[Steps, dict[str, Steps]]:
        """The object with the most of these fields, and the path of each name that has a field."""
        objects = {p: list(v) for p, v in self._nodes.items() if isinstance(v, dict)}
        found = {p: {n: key for n in names if (key := find_name(n, v))} for p, v in objects.items()}
        places = {
            n: path for n in names if len(path := (*n.split("."),)) > 1 and path in self._nodes
        }
        ranked = sorted(found, key=lambda path: (-len(found[path]), len(path)))
        for path in ranked:
            places = {name: (*path, key) for name, key in found[path].items()} | places
        holders = zip(*(path[:-1] for path in places.values()), strict=False)
        shared = next((n for n, steps in enumerate(holders) if len(set(steps)) > 1), None)
        shortest = min((path[:-1] for path in places.values()), key=len, default=())
        return shortest[:shared], {name: places[name] for name in names if name in places}

    def _by_name(self, first: Keys) -> Iterator[Keys]:
        holder, places = self._places(list(first))
        if not places:
            return
        inner = {name: ".".join(path[len(holder) :]) for name, path in places.items()}
        paths = (
            {"column_paths": moved}
            if (moved := {n: p for n, p in inner.items() if n != p or "." in p})
            else {}
        )
        taken = list(places.values())
        is_entry = bool(holder) and isinstance(self._nodes[holder[:-1]], list)
        if is_entry and (len(holder) == 1 or not self._constants(taken, holder)):
            yield self._keys("records", holder[:-1], [holder[:-1]]) | paths
        are_columns = all(
            _depth(self._nodes[path]) > _depth(first[name]) for name, path in places.items()
        )
        if are_columns and not self._is_ranking:
            yield self._keys("list", holder, taken) | paths
        if are_columns:
            inner = {name: f"{path}.0" for name, path in inner.items()}
            paths = {"column_paths": inner}
        yield self._keys("record", holder, taken) | paths

    def _by_form(self, first: Keys) -> Iterator[Keys]:
        """For rows whose names the example lacks: the fields that hold something of their form."""
        lone = next(iter(first.values())) if len(first) == 1 else None
        row = list(first.values()) if lone is None else lone
        one, several = ("row", "values") if lone is None else ("value", "column")
        by_size = sorted(self._nodes.items(), key=lambda node: -len(str(node[1])))
        for path, value in by_size:
            is_entry = bool(path) and isinstance(self._nodes[path[:-1]], list)
            if not _is_like(value, row) or fields.names_a_model(".".join(path)):
                continue
            if path and self._holds_secret(value, path[-1]):
                continue
            if is_entry and not self._is_ranking:
                yield self._keys(several, path[:-1], [path[:-1]])
            yield self._keys(one, path, [path[:-1] if is_entry else path])

    @property
    def _is_ranking(self) -> bool:
        """The answers to a query come best first, so its list is no batch."""
        return ("query",) in self._nodes and len(self._body) > 1

    def _keys(self, encoding: str, path: Steps, taken: Sequence[Steps]) -> Keys:
        constants = self._constants(taken, ())
        keys = {"request_path": ".".join(path), "request_fields": constants}
        return {"encodings": [encoding]} | {key: value for key, value in keys.items() if value}

    def _constants(self, taken: Sequence[Steps], below: Steps) -> Keys:
        rest = _without(self._nodes[below], {path[len(below) :] for path in taken})
        return _without_nulls(rest) if isinstance(rest, dict) else {}


def _nodes(value: Any, path: Steps) -> Iterator[tuple[Steps, Any]]:
    """Each value with its path. A list's first entry stands for the others, if they are alike."""
    yield path, value
    if len(path) < _DEEPEST and isinstance(value, dict):
        for key, inner in value.items():
            yield from _nodes(inner, (*path, key)) if envelope.steps(key) == [key] else ()
    elif len(path) < _DEEPEST and isinstance(value, list) and value:
        yield from _nodes(value[0], (*path, "0"))


def _without(value: Any, taken: set[Steps]) -> Any:
    """What stays constant. The other entries of a list of rows are rows too, and they go."""
    if () in taken:
        return envelope.ABSENT
    if not taken:
        return value
    entries = value.items() if isinstance(value, dict) else [("0", value[0])]
    rests = {k: _without(v, {p[1:] for p in taken if p[0] == k}) for k, v in entries}
    kept = {key: rest for key, rest in rests.items() if rest is not envelope.ABSENT}
    return (kept if isinstance(value, dict) else list(kept.values())) or envelope.ABSENT


def _without_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_nulls(inner) for key, inner in value.items() if inner is not None}
    if isinstance(value, list):
        return [_without_nulls(inner) for inner in value if inner is not None]
    return value


def _depth(value: Any) -> int:
    return 1 + _depth(next(iter(value), None)) if isinstance(value, list) else 0


def _is_like(value: Any, row: Any) -> bool:
    if isinstance(row, list):
        is_sized = isinstance(value, list) and (
            len(value) == len(row) or len(set(map(type, row))) == 1
        )
        return (
            is_sized
            and _depth(value) == _depth(row)
            and not isinstance(next(iter(value), {}), dict)
        )
    kinds = {type(value), str if isinstance(row, bytes) else type(row)}
    return len(kinds) == 1 or kinds == {int, float}
