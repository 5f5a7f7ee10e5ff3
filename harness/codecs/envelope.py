"""Dotted paths into a JSON document. A number in a path is a place in a list."""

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


def wrap(value: Any, path: str, fields: dict[str, Any]) -> Any:
    """A document with `value` at `path`, beside the constant `fields`, which are not changed."""
    return _placed(value, steps(path), fields)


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
