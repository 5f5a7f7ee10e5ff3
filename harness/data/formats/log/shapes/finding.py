"""Works out the shape of a log's bodies from a sample of its calls."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from harness.codecs import envelope, fields
from harness.data.formats.bodies import SETTINGS, rows_key
from harness.data.formats.log.shapes import seldon, v2
from harness.data.formats.log.shapes.base import LoggedShape, Row, without_ids
from harness.data.formats.log.shapes.json import JsonShape
from harness.data.formats.log.spool import LoggedCall
from harness.data.formats.tensor_files import V2Requests
from harness.errors import CallError, CannotEncode, DataError
from harness.protocols import TRAITS
from harness.target.data import Data

MISFITS = (DataError, CallError, CannotEncode, ValueError, TypeError, LookupError, AttributeError)
"""What decoding raises for a body of another shape."""
_MOST_PLACES = 30


def find_shape(calls: Sequence[LoggedCall], spec: Data) -> LoggedShape:
    """The first shape in which most of these calls have an answer for each row."""
    shapes = list(_request_shapes([call.request for call in calls], spec))
    for shape in shapes:
        answered = []
        for call in calls:
            with suppress(*MISFITS):
                answered.append((call.reply, len(shape.rows(call.request, spec, V2Requests(spec)))))
        if 2 * len(answered) <= len(calls) and shape is not shapes[-1]:
            continue
        if not (answered := [each for each in answered if each[0] is not None]):
            return shape
        is_lone = shape.encoding in TRAITS[shape.protocol].one_row_encodings or not spec.batch_axis
        ways = [True] if is_lone else [False, True] if {n for _, n in answered} == {1} else [False]
        is_free = isinstance(shape, JsonShape)
        paths = list(_places([reply for reply, _ in answered])) if is_free else []
        options = [replace(shape, reply_path=p, is_bare=b) for b in ways for p in [None, *paths]]
        merits = [_merit(option, answered[:: 1 + len(answered) // 16], spec) for option in options]
        if max(merits):
            return options[merits.index(max(merits))]
    return shapes[-1]


def call_ids(body: Any) -> Row:
    """The fields that name a request, and that a reply may echo."""
    keys = body if isinstance(body, dict) else ()
    return {key: body[key] for key in keys if key == "id" or fields.names_a_call(key)}


def _merit(shape: LoggedShape, answered: Sequence[tuple[Any, int]], spec: Data) -> tuple[int, ...]:
    """Ranks a shape by the answers that it reads. It is empty unless it reads most replies."""
    found = []
    for reply, count in answered:
        with suppress(*MISFITS):
            found.append(shape.answers(reply, count, spec)[0])
    if 2 * len(found) <= len(answered):
        return ()
    paths = {path for answer in found for path in fields.leaves(answer)}
    useful = [p for p in paths if not (fields.is_usually_volatile(p) or fields.names_a_model(p))]
    varying = sum(len({repr(envelope.gather(a, p)) for a in found}) > 1 for p in useful)
    # What stands beside a list of answers is no reason to give up batches.
    return varying > 0, not shape.is_bare, varying, 0 if shape.is_bare else len(found[0])


def _places(documents: Sequence[Any]) -> Iterator[str]:
    paths = [""]
    for path in paths:
        yield path
        if isinstance(value := _usual([envelope.find(each, path) for each in documents])[0], dict):
            keys = (key for key in value if isinstance(value[key], dict | list) and "." not in key)
            paths += [f"{path}.{key}".lstrip(".") for key in keys][: _MOST_PLACES - len(paths)]


def _usual(values: Sequence[Any]) -> list[Any]:
    """Those of the commonest type. Objects must also have the commonest of all keys."""
    kind = Counter(map(type, values)).most_common(1)[0][0]
    values = [value for value in values if type(value) is kind]
    if kind is dict and (keys := Counter(key for value in values for key in without_ids(value))):
        commonest = keys.most_common(1)[0][0]
        return [value for value in values if commonest in value]
    return values


def _request_shapes(bodies: Sequence[Any], spec: Data) -> Iterator[LoggedShape]:
    held, path = _usual(bodies), ""
    first = held[0]
    if known := v2.shape_of(first) or seldon.shape_of(first):
        yield known
        return
    while isinstance(held[0], dict) and (key := _rows_below(held)):
        held, path = _usual([each[key] for each in held if key in each]), f"{path}.{key}"
    path = path.lstrip(".")
    first = next(body for body in bodies if envelope.find(body, path) is held[0])
    constants = _around(first, envelope.steps(path)) if path else {}
    for encoding in _encodings(held, path, is_named=len(spec.columns) > 1):
        yield JsonShape("json", encoding, path, constants)


def _around(body: Row, steps: Sequence[str]) -> Row:
    others = {key: value for key, value in body.items() if key != steps[0]}
    inner = _around(body[steps[0]], steps[1:]) if steps[1:] else {}
    return others | ({steps[0]: inner} if inner else {})


def _rows_below(objects: Sequence[Row]) -> str | None:
    """The key of the one list or object that differs between requests, if all else is constant."""
    first = objects[0]
    if _is_split(first):
        return None
    keys = list(dict.fromkeys(key for each in objects for key in without_ids(each)))
    if len({rows_key(each) for each in objects} - {None}) > 1:  # One server takes several forms.
        return rows_key(first)
    varying = [key for key in keys if any(each.get(key) != first.get(key) for each in objects)]
    match varying or [key for key in keys if key not in SETTINGS]:
        case [str(key)] if isinstance(first.get(key), dict | list) and envelope.steps(key) == [key]:
            return None if key.isdecimal() else key
    return None


def _is_split(frame: Row) -> bool:
    return {"columns", "data"} <= frame.keys() <= {"columns", "data", "index"}


def _encodings(held: Sequence[Any], path: str, *, is_named: bool) -> list[str]:
    """Those that fit, with batches first. The replies then show whether a list counts rows."""
    first = next(filter(None, held), held[0])
    if isinstance(first, dict):
        if _is_split(first):
            return ["split"]
        kinds = set(map(type, first.values()))
        if kinds == {dict} and all(label.isdecimal() for label in first):
            return ["index"]
        if kinds == {dict} and all(n.isdecimal() for column in first.values() for n in column):
            return ["dict"]
        return ["list", "record"] if kinds == {list} else ["record"]
    if not isinstance(first, list) or not first:
        return ["value"]
    if isinstance(first[0], dict):
        return ["records", "value"]
    if isinstance(first[0], list):
        return ["values" if is_named else "column", "value"]
    is_text = all(isinstance(value, str) for value in first)
    is_batch = is_text or path == "instances" or len(set(map(len, held))) > 1
    return ["row"] if is_named else ["column", "value"] if is_batch else ["value"]
