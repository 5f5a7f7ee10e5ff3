"""Dotted paths into a JSON document. A number in a path is a place in a list."""

from collections.abc import Collection, Mapping
from typing import Any

from harness.errors import TargetError
from harness.reasons import Reason

ABSENT = object()
"""What `find` gives where nothing is, since null is a value."""


def steps(path: str) -> list[str]:
    return [step for step in path.split(".") if step]


def _is_place(step: str, container: Any) -> bool:
    return isinstance(container, list) and step.isdecimal() and int(step) < len(container)


def find(document: Any, path: str) -> Any:
    for step in steps(path):
        if _is_place(step, document):
            document = document[int(step)]
        elif isinstance(document, dict) and step in document:
            document = document[step]
        else:
            return ABSENT
    return document


def gather(document: Any, path: str) -> Any:
    """As `find`, but a key that meets a list is looked up in each entry, as in `entities[].score`.

    The `[]` may be left out. With a `?` at its end, a path gives null where nothing is.
    """
    return _gathered(document, _plain(path), None if path.endswith("?") else ABSENT)


def _plain(path: str) -> str:
    return path.removesuffix("?").replace("[]", "").strip(".")


def _below(path: str, key: str) -> str | None:
    """What is left of a path that goes through this key, which may itself hold a dot."""
    return path[len(key) + 1 :] if path == key or path.startswith(f"{key}.") else None


def _gathered(value: Any, path: str, absent: Any) -> Any:
    if not path:
        return value
    step, _, rest = path.partition(".")
    if _is_place(step, value):
        return _gathered(value[int(step)], rest, absent)
    if isinstance(value, list) and not step.isdecimal():
        found = []
        for entry in value:
            if (inner := _gathered(entry, path, absent)) is ABSENT:
                return ABSENT
            found.append(inner)
        return found
    if isinstance(value, dict):
        if path in value:
            return value[path]
        for key in [step] if step in value else value:
            if (below := _below(path, key)) is not None:
                return _gathered(value[key], below, absent)
    return absent


def remainder(document: Any, paths: Collection[str]) -> Any:
    """The document without what `gather` finds at these paths. ABSENT if nothing is left."""
    return _remainder(document, set(map(_plain, paths)))


def _remainder(value: Any, paths: set[str]) -> Any:
    if "" in paths:
        return ABSENT
    if not (paths and value and isinstance(value, dict | list)):
        return value if value or not paths or not isinstance(value, list | None) else ABSENT

    def rest_of(inner: Any, key: str, own: set[str]) -> Any:
        return _remainder(inner, own | {b for p in paths if (b := _below(p, key)) is not None})

    if isinstance(value, dict):
        rests = {key: rest_of(inner, key, set()) for key, inner in value.items()}
        return {key: rest for key, rest in rests.items() if rest is not ABSENT} or ABSENT
    for_each = {path for path in paths if not path.partition(".")[0].isdecimal()}
    entries = [rest_of(entry, str(place), for_each) for place, entry in enumerate(value)]
    if all(entry is ABSENT for entry in entries):
        return ABSENT
    return [None if entry is ABSENT else entry for entry in entries]


def wrap(value: Any, path: str, fields: dict[str, Any]) -> Any:
    """A document with `value` at `path`, beside the constant `fields`, which are not changed."""
    return _placed(value, steps(path), fields)


def spread(record: dict[str, Any], paths: Mapping[str, str], at: str, fields: Any) -> Any:
    """As `wrap`, for a record some of whose values go to paths of their own below `at`."""
    plain = {name: value for name, value in record.items() if name not in paths}
    document = wrap(plain, at, fields) if plain else fields
    for name in filter(record.__contains__, paths):
        document = wrap(record[name], f"{at}.{paths[name]}", document)
    return document


def _placed(value: Any, path: list[str], around: Any) -> Any:
    if not path:
        if around == {}:
            return value
        if isinstance(around, dict) and isinstance(value, dict) and not around.keys() & value:
            return around | value
    elif _is_place(path[0], around):
        place = int(path[0])
        return [*around[:place], _placed(value, path[1:], around[place]), *around[place + 1 :]]
    elif path[0] == "0" and around == {}:
        return [_placed(value, path[1:], {})]
    elif isinstance(around, dict):
        return around | {path[0]: _placed(value, path[1:], around.get(path[0], {}))}
    raise TargetError(
        Reason(
            "bad-request-fields",
            "`request_fields` holds a value in the place of the rows",
            advice="remove it, or give the rows a key of their own with `request_path`",
        )
    )
