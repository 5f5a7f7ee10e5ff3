"""Decides which fields of a JSON reply are judged, and names them as outputs. No I/O.

A field is judged unless the calls, or its name and its value together, show that it is no answer.
"""

import re
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from itertools import takewhile
from typing import Any, NamedTuple

from harness.answers.structure.fields import role_of
from harness.codecs import envelope, fields
from harness.codecs.fields import Sighting, SortedField

_NAMES_THE_SERVER = re.compile(
    r"(\w+_)?(version|host(name)?|pod|node|replica|instance|server|worker|pid|build|commit|sha"
    r"|engine|backend|runtime|framework|device|deployment|variant|environment|env|fingerprint)"
    r"(_(id|name))?|model_\w+|served_by|service|object|region"
)
_LIKE_A_VERSION = re.compile(r"(?i)(\b|_)v\d|\d\.\d|\d{4}")
_BILLED = re.compile(
    r"(.*\.)?(usage|billed_units|usageMetadata)\..*(tokens?|units|characters|count)"
)
_DAY_S = 86_400


class Field(NamedTuple):
    kind: str
    is_judged: bool
    why: str
    varies: bool = False
    """Whether it follows the row, so that it shows a server that has read the request."""


class BatchReply(NamedTuple):
    """The reply to one request for several rows."""

    reply: Any
    rows: int


def sort_reply(
    calls: Sequence[Sighting], batch: BatchReply | None, *, has_rows: bool
) -> dict[str, Field]:
    """Each call is for one row. With `has_rows`, an answer is in a list with an entry for each."""
    replies = [fields.leaves(call.reply) for call in calls]
    together = fields.leaves(batch.reply) if batch else {}
    kinds = fields.sort_fields(calls)
    table, count = {}, batch.rows if batch else 1
    is_one_row = all(call.request == calls[0].request for call in calls)
    sent = {fields.last_name(path): v for path, v in fields.leaves(calls[0].request).items()}
    for path, found in kinds.items():
        values = [reply[path] for reply in replies if path in reply]
        first, name = next(fields.flat_values(values), None), fields.last_name(path)
        if any(_holds(path, other) for other in kinds):
            continue  # It was empty in one reply, and its own fields are sorted.
        if has_rows and not _is_per_row(values, together.get(path), count):
            kind = "request" if found.kind == "answer" else found.kind
            table[path] = Field(kind, False, "it has no entry for each row of a request")
        elif batch and found.kind == "tag" and _counts_rows(together.get(path), count):
            table[path] = Field("request", False, "it counts the rows of a request")
        elif is_one_row and found.kind == "answer":  # Only names can tell.
            by_name = _judged(path, found._replace(kind="tag"), first)
            if isinstance(first, str) and sent.get(name) == values[0]:
                by_name = Field("echo", False, f"it copies {name}")
            table[path] = _judged(path, found, first) if by_name.is_judged else by_name
        else:
            table[path] = _judged(path, found, first)
    if not any(field.varies for field in table.values()):
        # A random model has no steady answer. Beside a constant, a changing text is likelier an id.
        has_judged = any(field.is_judged for field in table.values())
        for path, field in table.items():
            is_listed = not has_rows or field.why == kinds[path].why
            is_text = isinstance(next(fields.flat_values(replies[0].get(path)), None), str)
            is_random = kinds[path].kind == "volatile" and is_listed
            is_random = is_random and not (has_judged and is_text)
            if is_random and not fields.is_usually_volatile(path) and role_of(path) != "id":
                table[path] = Field("volatile", True, f"{field.why}, but no field is steadier")
    return table


def _judged(path: str, found: SortedField, value: Any) -> Field:
    name, role = fields.last_name(path), role_of(fields.last_name(path))
    if found.kind == "volatile" and role in ("score", "label"):
        return Field("volatile", True, f"{found.why}, but it is named like an answer")
    if found.kind == "echo" and role != "id" and name != fields.last_name(found.source):
        return Field("echo", True, f"{found.why} in these rows, but it has another name")
    if found.kind in ("volatile", "echo"):
        return Field(found.kind, False, found.why)
    if _BILLED.fullmatch(path) or _BILLED.fullmatch(path.lower()):
        return Field("request", False, "it counts what the request used")
    if found.kind == "answer":
        return Field("answer", True, found.why, varies=True)
    if fields.is_usually_volatile(path) or _is_now(value):
        return Field("volatile", False, "it is about the call, and may change with the next one")
    if role not in ("score", "label") and (
        fields.names_a_model(path)
        or _NAMES_THE_SERVER.fullmatch(name)
        or (isinstance(value, str) and _LIKE_A_VERSION.search(value))
    ):
        return Field("tag", False, f"{found.why}, and describes the model or the server")
    return Field("tag", True, f"{found.why} so far, but may be a rare answer")


def _is_now(value: Any) -> bool:
    moments = [value, value / 1000] if type(value) in (int, float) and abs(value) < 1e15 else []
    with suppress(TypeError, ValueError, OverflowError):
        moments.append(datetime.fromisoformat(value).timestamp())
    return any(abs(moment - time.time()) < 2 * _DAY_S for moment in moments)


def _is_per_row(alone: list[Any], together: Any, count: int) -> bool:
    def has(value: Any, entries: int) -> bool:
        return isinstance(value, list) and len(value) == entries

    return all(has(value, 1) for value in alone) and (together is None or has(together, count))


def _counts_rows(values: Any, count: int) -> bool:
    return values in ([*range(count)], [*range(1, count + 1)], [count] * count)


def _holds(outer: str, inner: str) -> bool:
    return inner != outer and (not outer or inner.startswith((f"{outer}.", f"{outer}[]")))


def unwrapped(reply: Any, batch: Any) -> Any:
    """With "0" as the key of each list that holds one entry however many rows a request has."""
    if isinstance(reply, dict) and isinstance(batch, dict):
        return {key: unwrapped(inner, batch.get(key)) for key, inner in reply.items()}
    match reply, batch:
        case [inner], [dict() | list() as like]:
            return {"0": unwrapped(inner, like)}
    return reply


def place_of(table: Mapping[str, Field], replies: Sequence[Any]) -> str:
    """The innermost object or list that holds all the judged fields."""
    parents = [_parent(path) for path, field in table.items() if field.is_judged]
    steps = [same[0] for same in takewhile(lambda s: len(set(s)) == 1, zip(*parents, strict=False))]

    def is_steady(path: str) -> bool:
        """An object whose keys follow the row, such as the top labels, is one answer."""
        found = [envelope.find(reply, path) for reply in replies]
        forms = {frozenset(f) if isinstance(f, dict) else type(f) for f in found}
        return len(forms) == 1 and isinstance(found[0], dict | list)

    while steps and not is_steady(".".join(steps)):
        steps.pop()
    return ".".join(steps)


def _parent(path: str) -> list[str]:
    outer, is_in_list, _ = path.partition("[]")
    return envelope.steps(outer)[: None if is_in_list else -1]


def outputs_at(
    place: str, table: Mapping[str, Field], replies: Sequence[Any], *, has_rows: bool
) -> list[str]:
    """The outermost paths below `place` that hold only judged fields. An answer that is kept whole
    keeps its structure, and the keys that no trial row brought."""
    found = [envelope.find(reply, place) for reply in replies]
    outputs = []
    for path in (path for path, field in table.items() if field.is_judged):
        for outer in _outers(path):
            is_mixed = any(_holds(outer, o) and not f.is_judged for o, f in table.items())
            is_above_rows = has_rows and "[]" not in outer and outer != path
            if (name := below(place, outer)) and not (is_mixed or is_above_rows):
                lacks = any(envelope.gather(each, name) is envelope.ABSENT for each in found)
                outputs.append(f"{name}?" if lacks else name)
                break
    is_all = not any(_holds(place, o) and not f.is_judged for o, f in table.items())
    answer = found[0][0] if has_rows and isinstance(found[0], list) else found[0]
    if is_all and isinstance(answer, list):
        return []
    if is_all and not has_rows and any(name.endswith("?") for name in outputs):
        return ["."]
    return list(dict.fromkeys(outputs))


def _outers(path: str) -> Iterator[str]:
    yield from (path[: end.start()] for end in re.finditer(r"(?<=[^.\]])(\[\]|\.|$)", path))


def below(place: str, path: str) -> str:
    """A field's path as seen from `place`. Empty unless it lies below that."""
    return re.sub(r"^(\[\])*\.?", "", path[len(place) :]) if _holds(place, path) else ""


def as_lines(table: Mapping[str, Field]) -> list[str]:
    rows = [("field of the reply", "kind", "judged", "why")] + [
        (path or "(all of it)", field.kind, "yes" if field.is_judged else "no", field.why)
        for path, field in table.items()
    ]
    width = min(40, max(len(row[0]) for row in rows))
    return [f"{path:<{width}}  {kind:<8}  {judged:<6}  {why}" for path, kind, judged, why in rows]
