"""Which fields of the logged replies are answers, and whether one model gave them all."""

import json
import random
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from itertools import groupby, islice, pairwise
from typing import Any, NamedTuple

import numpy as np

from harness.codecs import envelope, fields
from harness.data.formats.log.shapes.base import Row
from harness.data.formats.log.spool import LoggedCall, temporary_database
from harness.reasons import Reason
from harness.rows import Array

TWO_MODELS = "two-models"
"""The code of the note on a log whose replies cannot all be right for one model."""
_MOST_SIGHTINGS = 8
_NOISE = 1e-2
_MIXED = 0.9
"""If versions alternate over this share of the calls, no window of time holds one model."""
_as_text = json.JSONEncoder(
    sort_keys=True, default=lambda v: v.tolist() if isinstance(v, np.ndarray) else repr(v)
).encode


class Seen(NamedTuple):
    call: int
    place: int
    """The row's place in its call."""
    key: int
    request: Row
    answer: Row


class RepeatedRequests:
    """Notes every row on disk, so that a repeat is found wherever it is in the log."""

    def __init__(self) -> None:
        self._database = temporary_database(self, "CREATE TABLE seen (key, call, place)")

    @staticmethod
    def key(row: Row) -> int:
        return hash(_as_text({n: v for n, v in row.items() if not fields.names_a_call(n)}))

    def add(self, call: int, rows: Sequence[Row]) -> None:
        places = {self.key(row): place for place, row in enumerate(rows)}
        sightings = [(key, call, place) for key, place in places.items()]
        self._database.executemany("INSERT INTO seen VALUES (?, ?, ?)", sightings)

    def sample(self, most: int) -> list[tuple[int, int]]:
        """The calls, and the places in them, of about `most` repeated rows and some others."""
        run, chance = self._database.execute, random.Random(0)
        run("CREATE INDEX by_key ON seen (key)")
        groups = "SELECT key, count(*) AS n FROM seen GROUP BY key HAVING n > 1 ORDER BY min(rowid)"
        total = sum(min(count, _MOST_SIGHTINGS) for _, count in run(groups))
        chosen = set()
        for key, count in islice(run(groups), 0, None, 1 + total // most):
            wanted = {0, *chance.sample(range(1, count), min(count, _MOST_SIGHTINGS) - 1)}
            own = run("SELECT call, place FROM seen WHERE key = ? ORDER BY rowid", [key])
            chosen |= {sighting for number, sighting in enumerate(own) if number in wanted}
        step = 1 + 8 * (run("SELECT max(rowid) FROM seen").fetchone()[0]) // most
        others = run("SELECT call, place FROM seen WHERE (rowid - 1) % ? = 0", [step])
        return sorted(chosen.union(others))


class Versions:
    """Follows the fields that name the model."""

    def __init__(self, sample: Sequence[LoggedCall]) -> None:
        found = [fields.leaves(call.reply) for call in sample]
        self._paths = []
        for path in dict.fromkeys(path for each in found for path in each):
            if fields.names_a_model(path) or path.startswith("meta.requestPath."):
                values = [_first(each[path]) for each in found if path in each]
                count, runs = len(set(values)), len(list(groupby(values)))
                # A `model` that changes back and forth may be the answer, such as a car's.
                is_plain = path.endswith("model") and runs > count
                if count <= max(2, len(values) // 4) and not is_plain:
                    self._paths.append(path)
        self._latest: dict[str, str] = {}
        self.changes: list[tuple[int, str]] = []
        """The first and the latest change: its call, and the two versions."""

    def holds(self, path: str) -> bool:
        """Whether this field of a row's answer is one of those that name the model."""
        return any(own.endswith(path) for own in self._paths) and fields.names_a_model(path)

    def add(self, number: int, call: LoggedCall) -> None:
        values = {path: envelope.gather(call.reply, path) for path in self._paths}
        for path, value in (values | {"": call.version}).items():
            if isinstance(value, str | int | float | list) and (version := _first(value)):
                if (before := self._latest.get(path, version)) != version:
                    self.changes[1:] = [(number, f"{before}, then {version}")]
                self._latest[path] = version


def _first(value: Any) -> str:
    return _first(next(iter(value), "")) if isinstance(value, list) else str(value)[:80]


def not_answers(sample: Sequence[Seen], versions: Versions) -> dict[str, str]:
    """The paths of the fields to leave out, each with the reason."""
    found = fields.sort_fields([fields.Sighting(s.request, s.answer, s.key) for s in sample])
    left = {p: each.why for p, each in found.items() if each.kind in ("volatile", "echo")}
    has_others = any(each.kind == "answer" and not versions.holds(p) for p, each in found.items())
    for path in [p for p in left if found[p].kind == "volatile"]:
        # A new model also changes answers between repeats, but only across one moment.
        pairs = _pairs(sample, [path])
        step = _step([(a, b) for a, b, x, y in pairs if fields.differ(x, y)])
        is_step = step and any(b < step[1] or a >= step[1] for a, b, *_ in pairs)
        is_unique = len({repr(each) for *_, x, y in pairs for each in (x, y)}) > len(pairs)
        is_id = is_unique and all(isinstance(x[0], str) for *_, x, _ in pairs)
        if (is_step or not has_others) and not (is_id or fields.is_usually_volatile(path)):
            del left[path]
    is_batched = any(seen.place for seen in sample)
    for path in (path for path in found if is_batched or path == "index"):
        values = ((envelope.gather(seen.answer, path), seen.place) for seen in sample)
        if all(type(value) is int and value == place for value, place in values):
            left[path] = "it is the row's place in its request"
    return left | {path: "it names the model" for path in found if versions.holds(path)}


def changes(
    sample: Sequence[Seen], paths: Sequence[str], versions: Versions, times: Array | None
) -> Iterator[Reason]:
    """Notes on requests that have two answers."""
    pairs = _pairs(sample, paths)
    differing = [pair for pair in pairs if fields.differ(*pair[2:])]
    step, quote = _step([(a, b) for a, b, *_ in differing]), ""
    how = f"{len(differing):,} of {len(pairs):,} repeats of a request got another answer"
    if versions.changes:
        (first, quote), (last, _) = versions.changes[0], versions.changes[-1]
        step, how = (first - 1, last), "its version changes"
        if times is not None and last - first > _MIXED * len(times):
            sentence = (
                "several models answered side by side, so the replies are not used as answers"
            )
            yield Reason(
                TWO_MODELS, sentence, quote, advice="keep only one model's calls or folder"
            )
            return
    elif not differing:
        return
    elif not step and not any(fields.differ(x, y, _NOISE) for *_, x, y in differing):
        sentence = f"{how}, though within {_NOISE:.0%}, so the logged model is itself noisy"
        yield Reason("noisy-log", sentence, advice="allow for that in [tolerance]")
        return
    advice = "pick one model's calls with `since` and `until` in the log's [[data]]"
    if step and times is not None:
        # Calls that share the time of the last old one may be old too.
        later = max(step[1], int(np.searchsorted(times, times[step[1] - 1], "right")))
        until = f'until = "{_written(times[min(step[0] + 1, step[1]) if quote else step[0]])}"'
        since = f'since = "{_written(times[min(later, len(times) - 1)])}"'
        advice = f"in its [[data]], set {since} for the later model, or {until} for the earlier"
    what = "spans a change of model" if step else "comes from several models, or a random one"
    sentence = f"the log {what}, so its replies are not used as answers: {how}"
    yield Reason(TWO_MODELS, sentence, quote, advice=advice)


def _pairs(sample: Sequence[Seen], paths: Sequence[str]) -> list[tuple[int, int, Any, Any]]:
    """For each repeat: the call before it and its own, and their values at these paths."""
    ordered = sorted(sample, key=lambda seen: (seen.key, seen.call))
    values = [(seen, [envelope.gather(seen.answer, path) for path in paths]) for seen in ordered]
    return [(a.call, b.call, x, y) for (a, x), (b, y) in pairwise(values) if a.key == b.key]


def _step(spans: Sequence[tuple[int, int]]) -> tuple[int, int] | None:
    """The last old call and the first new one, if one moment lies within all of these spans."""
    if not spans:
        return None
    last_old, first_new = max(a for a, _ in spans), min(b for _, b in spans)
    return (last_old, first_new) if last_old < first_new else None


def _written(time: float) -> str:
    return datetime.fromtimestamp(time, UTC).isoformat().replace("+00:00", "Z")
