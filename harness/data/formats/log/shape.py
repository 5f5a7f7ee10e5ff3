"""Where a log's requests hold their rows, and where its replies hold the answers."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from harness import replies
from harness.codecs import envelope, fields, outputs
from harness.data.formats.bodies import SETTINGS, rows_in, rows_key
from harness.data.formats.log.spool import LoggedCall
from harness.data.formats.tensor_files import V2Requests, is_v2_request
from harness.errors import CallError, CannotEncode, DataError
from harness.protocols import TRAITS, WHOLE_MESSAGES, Protocol
from harness.rows import cells
from harness.target.data import Data

Row = dict[str, Any]
MISFITS = (DataError, CallError, CannotEncode, ValueError, TypeError, LookupError, AttributeError)
"""What decoding raises for a body of another shape."""
_SAVED_AS = {"split": "dataframe_split", "list": "inputs"}
_MOST_PLACES = 30


@dataclass(frozen=True)
class LoggedShape:
    """The keys of an endpoint that would send such requests and read such replies."""

    protocol: Protocol
    encoding: str
    request_path: str = ""
    request_fields: dict[str, Any] = field(default_factory=dict)
    reply_path: str | None = None
    is_bare: bool = False
    """Whether a reply is one row's answer, with no list around it."""

    def rows(self, body: Any, spec: Data, tensors: V2Requests) -> list[Row]:
        if self.protocol == "v2-rest":
            return tensors.rows(body)
        held = envelope.find(body, self.request_path)
        if self.protocol == "seldon-rest" or held is envelope.ABSENT:
            return rows_in(_without_ids(body), spec)
        if self.request_path:
            around = envelope.wrap(held, self.request_path, self.request_fields)
            if body != around and _without_ids(body) != _without_ids(around):
                raise ValueError("its other fields differ, and may bear on the answer")
        match self.encoding:
            case "record":
                return [held | {}]
            case "row" | "value":
                return rows_in({"instances": [held]}, spec)
            case "index":
                held = list(held.values())
            case "dict":
                held = [{n: held[n][label] for n in held} for label in next(iter(held.values()))]
        return rows_in({_SAVED_AS.get(self.encoding, "instances"): held}, spec)

    def answers(self, reply: Any, count: int, spec: Data) -> list[Row]:
        """For each of `count` rows, the outputs that have an entry for every row."""
        if self.protocol == "json":
            replies.refuse_error_object(reply)
            prediction = (
                replies.one_row_json(reply, self.reply_path)
                if self.is_bare
                else replies.dataframe_json(reply, list(map(str, range(count))), self.reply_path)
            )
        else:
            decode = replies.v2_json if self.protocol == "v2-rest" else replies.seldon_json
            prediction = decode(reply)
        found = prediction.outputs
        if self.is_bare and self.protocol != "json":
            found = outputs.select(prediction, {}, 1, unbatched=True, batch_axis=spec.batch_axis)
        columns = {name: cells(a) for name, a in found.items() if a.shape[:1] == (count,)}
        if not columns:
            raise ValueError("it has no answer for each row")
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]

    def beside(self, reply: Any) -> list[str]:
        """The fields of a JSON reply that are outside the place of the answers."""
        if self.protocol != "json" or not isinstance(reply, dict):
            return []
        usual = "predictions" if "predictions" in reply else ""
        place = usual if self.reply_path is None else self.reply_path
        return [path for path in fields.leaves(reply) if not path.startswith(place)]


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
        paths = list(_places([reply for reply, _ in answered])) if shape.protocol == "json" else []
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
    if kind is dict and (keys := Counter(key for value in values for key in _without_ids(value))):
        commonest = keys.most_common(1)[0][0]
        return [value for value in values if commonest in value]
    return values


def _without_ids(body: Any) -> Any:
    if not isinstance(body, dict):
        return body
    return {key: value for key, value in body.items() if not fields.names_a_call(key)}


def _request_shapes(bodies: Sequence[Any], spec: Data) -> Iterator[LoggedShape]:
    held, path = _usual(bodies), ""
    first = held[0]
    if is_v2_request(first):
        yield LoggedShape("v2-rest", "json")
        return
    if (key := rows_key(_without_ids(first))) in ("data", *WHOLE_MESSAGES):
        encoding = key if key != "data" else "tensor" if "tensor" in first[key] else "ndarray"
        yield LoggedShape("seldon-rest", encoding)
        return
    while isinstance(held[0], dict) and (key := _rows_below(held)):
        held, path = _usual([each[key] for each in held if key in each]), f"{path}.{key}"
    path = path.lstrip(".")
    first = next(body for body in bodies if envelope.find(body, path) is held[0])
    constants = _around(first, envelope.steps(path)) if path else {}
    for encoding in _encodings(held, path, is_named=len(spec.columns) > 1):
        yield LoggedShape("json", encoding, path, constants)


def _around(body: Row, steps: Sequence[str]) -> Row:
    others = {key: value for key, value in body.items() if key != steps[0]}
    inner = _around(body[steps[0]], steps[1:]) if steps[1:] else {}
    return others | ({steps[0]: inner} if inner else {})


def _rows_below(objects: Sequence[Row]) -> str | None:
    """The key of the one list or object that differs between requests, if all else is constant."""
    first = objects[0]
    if _is_split(first):
        return None
    keys = list(dict.fromkeys(key for each in objects for key in _without_ids(each)))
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
