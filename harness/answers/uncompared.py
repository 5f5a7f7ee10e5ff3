"""What a report says about the fields of a reply that no judged output holds."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from harness._util.text import counted, sanitize
from harness.codecs.fields import differ, is_usually_volatile, names_a_model
from harness.reasons import Reason

_MOST_NAMED = 20


class LeftOut(NamedTuple):
    """The `left_out` of one reply, and the places of the rows that it answers."""

    places: list[int]
    fields: Mapping[str, Any]


def not_compared(paths: Collection[str]) -> Reason | None:
    if not paths:
        return None
    return Reason("not-compared", f"fields of the reply that were not compared: {_named(paths)}")


def differing_rows(ours: Iterable[LeftOut], theirs: Iterable[LeftOut]) -> dict[str, list[int]]:
    """For each field that both sides left out, the places of the rows in which it differs."""
    known, found = dict(_entries(ours)), dict[str, list[int]]()
    for (path, places), value in _entries(theirs):
        if (old := known.get((path, places), value)) != value and differ(old, value):
            found.setdefault(path, []).extend(places)
    return found


def unjudged_differences(rows: Counter[str]) -> Reason | None:
    """`rows` counts, for each field, the rows in which it differs between OLD and NEW."""
    if not rows:
        return None
    names = _named([f"{path} ({counted(count, 'row')})" for path, count in rows.most_common()])
    advice = "" if all(map(names_a_model, rows)) else "if one is an answer, add it to `outputs`"
    return Reason("unjudged-differ", f"fields that were not judged differ: {names}", advice=advice)


def _entries(replies: Iterable[LeftOut]) -> Iterator[tuple[tuple[str, tuple[int, ...]], Any]]:
    """A field without an entry for each row belongs to the request, so it can be compared only
    with that of a request for the same rows."""
    for places, fields in replies:
        for path, value in fields.items():
            if is_usually_volatile(path):
                continue
            if not (isinstance(value, list) and len(value) == len(places)):
                yield (path, tuple(places)), value
            elif len(places) == 1 or value != list(range(len(places))):  # not a place in the batch
                yield from (((path, (p,)), entry) for p, entry in zip(places, value, strict=True))


def _named(names: Collection[str]) -> str:
    shown = ", ".join(sanitize(name, 100) for name in list(names)[:_MOST_NAMED])
    return shown + (f" and {len(names) - _MOST_NAMED:,} more" if len(names) > _MOST_NAMED else "")
