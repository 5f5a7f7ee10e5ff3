"""Sorts the fields of JSON replies into answers and bookkeeping, by what the calls show.

A path has a dot for each object and `[]` for each list of objects, as in `entities[].score`.
A list of plain values is one field, and a reply that is no object is the field "".
"""

import json
import math
import re
from collections.abc import Hashable, Iterator, Sequence
from functools import lru_cache
from itertools import pairwise, repeat
from typing import Any, Literal, NamedTuple

import numpy as np

FieldKind = Literal["volatile", "echo", "tag", "answer"]

_NAMES_A_CALL = re.compile(r"(x_|client_)?(request|req|trace|span|correlation|call)_?id|puid")
_USUALLY_VOLATILE = re.compile(
    _NAMES_A_CALL.pattern + r"|(invocation|inference|prediction|response|event)_?id|uuid"
    r"|(\w+_)?timestamp(_\w+)?|ts|created|(created|served|generated|processed|scored)_at"
    r"|(\w+_)?(latency|elapsed|took)(_(time|[mun]?s|sec|seconds|millis))?"
    r"|(inference|processing|execution|response|compute|server)_(time|duration)(_\w+)?"
    r"|(time|duration)_[mun]s|(is_|from_)?cached?(_hit)?"
)
_NAMES_A_MODEL = re.compile(r"(deployed_)?model(_(display_)?name|_version)?(_id)?|version|revision")
_FEWEST_ECHOED = 5
"""With fewer different values, an answer may equal an input of another name by chance."""
_MOST_ELEMENTS = 64
_ROUNDING = 1e-4


class Sighting(NamedTuple):
    """One request and its reply, as JSON values."""

    request: Any
    reply: Any
    key: Hashable = None
    """What repeats share, where their requests differ in an id. The whole request, if None."""


class SortedField(NamedTuple):
    kind: FieldKind
    why: str
    """The evidence, in words that quote no value."""
    source: str = ""
    """For an echo, the path in the request that it copies."""


def sort_fields(calls: Sequence[Sighting]) -> dict[str, SortedField]:
    """The kind of each field in these replies, which are in the order of their calls.

    A field is an answer unless the calls show otherwise. A tag may be an answer that is rare.
    """
    replies = [leaves(call.reply) for call in calls]
    requests = [_echoable(call.request) for call in calls]
    keys = [_text(call.request) if call.key is None else call.key for call in calls]
    last: dict[Hashable, int] = {}
    repeats = []
    for place, key in enumerate(keys):
        if key in last:
            repeats.append((last[key], place))
        last[key] = place
    others = list(pairwise(last.values()))
    paths = dict.fromkeys(path for reply in replies for path in reply)
    return {
        path: _sorted(path, [reply.get(path) for reply in replies], requests, repeats, others)
        for path in paths
    }


def leaves(document: Any) -> dict[str, Any]:
    """The value at each path. Under a list of objects, it is a list with an entry for each."""
    if isinstance(document, dict) and document:
        return {
            _joined(str(key), path): value
            for key, inner in document.items()
            for path, value in leaves(inner).items()
        }
    if _holds_objects(document):
        entries = [{} if entry in (None, []) else leaves(entry) for entry in document]
        paths = dict.fromkeys(path for entry in entries for path in entry)
        return {_joined("[]", path): [entry.get(path) for entry in entries] for path in paths}
    return {"": document}


def names_a_model(path: str) -> bool:
    """Whether the field is called as a model's name or version usually is."""
    return bool(_NAMES_A_MODEL.fullmatch(last_name(path)))


@lru_cache(4096)
def names_a_call(path: str) -> bool:
    """Whether the field is called as a request's own id usually is."""
    return bool(_NAMES_A_CALL.fullmatch(last_name(path)))


def is_usually_volatile(path: str) -> bool:
    """Whether the field is called as a request's id, its time or its duration usually is."""
    return bool(_USUALLY_VOLATILE.fullmatch(last_name(path)))


def differ(one: Any, other: Any, rounding: float = _ROUNDING) -> bool:
    """Whether two JSON values differ by more than the relative `rounding` of floats."""
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() != other.keys() or any(differ(one[k], other[k], rounding) for k in one)
    if isinstance(one, list) and isinstance(other, list):
        return len(one) != len(other) or any(map(differ, one, other, repeat(rounding)))
    if float in (kinds := {type(one), type(other)}) and kinds <= {int, float}:
        is_close = math.isclose(one, other, rel_tol=rounding, abs_tol=rounding / 100)
        return not (is_close or (math.isnan(one) and math.isnan(other)))
    return bool(one != other)


def _sorted(
    path: str,
    values: list[Any],
    requests: list[dict[str, Any]],
    repeats: list[tuple[int, int]],
    others: list[tuple[int, int]],
) -> SortedField:
    texts = list(map(_text, values))
    count, name = len(set(texts)), last_name(path)
    for source in requests[0] if count > 1 else ():
        is_telling = count >= _FEWEST_ECHOED or last_name(source) == name
        if is_telling and all(r.get(source) == v for r, v in zip(requests, values, strict=True)):
            return SortedField("echo", f"it copies {source or 'the request'}", source)
    # A plain `id` or `time` may well be an answer, unless it is a serial or a unique text.
    is_unique = count == len(values) > 7 and all(isinstance(value, str) for value in values)
    has_usual_name = is_usually_volatile(path) or (
        path in ("id", "time") and (is_unique or _only_rises(values))
    )
    if any(texts[one] != texts[other] for one, other in repeats):
        if has_usual_name or _only_rises(values) or _ignores_the_row(values, repeats, others):
            return SortedField("volatile", "it changes between repeats of a request")
    elif not repeats and has_usual_name:
        return SortedField("volatile", "it is named like an id or a time, and no request repeats")
    if count == 1 and others:
        return SortedField("tag", "it is the same for all rows")
    return SortedField("answer", "it depends on the row" if others else "only one row was seen")


def _only_rises(values: list[Any]) -> bool:
    """A clock or a counter changes little between repeats, and would pass for rounding."""
    is_numeric = all(type(value) in (int, float) for value in values)
    return is_numeric and len(values) > 7 and all(a < b for a, b in pairwise(values))


def _ignores_the_row(
    values: list[Any], repeats: list[tuple[int, int]], others: list[tuple[int, int]]
) -> bool:
    """Whether repeats differ about as much as different rows do. A noisy score's do not."""
    if not any(differ(values[one], values[other]) for one, other in repeats):
        return False
    numbers = [list(flat_values(value)) for value in values]
    kinds = {type(number) for each in numbers for number in each}
    are_floats = float in kinds and kinds <= {int, float} and len(set(map(len, numbers))) == 1

    def gap(pairs: list[tuple[int, int]]) -> float:
        if are_floats:
            return float(np.mean([np.abs(np.subtract(numbers[a], numbers[b])) for a, b in pairs]))
        return float(np.mean([differ(values[a], values[b]) for a, b in pairs]))

    return not others or gap(repeats) >= gap(others) / 2


def _echoable(request: Any) -> dict[str, Any]:
    """The request's fields, and the elements of its short lists."""
    found = leaves(request)
    for path, value in list(found.items()):
        if isinstance(value, list) and len(value) <= _MOST_ELEMENTS:
            found |= {f"{path}[{place}]": element for place, element in enumerate(value)}
    return found


def flat_values(value: Any) -> Iterator[Any]:
    if isinstance(value, list):
        for inner in value:
            yield from flat_values(inner)
    else:
        yield value


def _holds_objects(value: Any) -> bool:
    present = (inner for inner in flat_values(value) if inner is not None)
    return isinstance(value, list) and isinstance(next(present, None), dict)


def _joined(step: str, path: str) -> str:
    return step + path if not path or path.startswith("[]") else f"{step}.{path}"


def last_name(path: str) -> str:
    """The field's own key, in snake case."""
    name = path.rpartition(".")[2].removesuffix("[]")
    return re.sub(r"(?<=[a-z])(?=[A-Z])|-", "_", name).lower()


def _text(value: Any) -> str:
    return json.dumps(value, sort_keys=True, default=repr)
