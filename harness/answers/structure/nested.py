"""Compares one row's answers where they have structure: objects, lists of records, rankings."""

import math
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from harness.answers import vectors
from harness.answers.structure.fields import (
    are_ids,
    are_large,
    are_whole,
    id_cells,
    is_number,
    role_of,
)
from harness.answers.structure.lists import Agreement, Lists, Pairing, as_columns, side_by_side
from harness.target.model import Closeness

_MOST_SPOTS = 3
_ORDER = "the order differs"
_MOST_FIELDS = 100
LOOSEST_RTOL = 0.02
"""No advice goes beyond this."""


class Words(str):
    """Stands in a `Spot` where there is no value to quote."""


class Spot(NamedTuple):
    """A place where two answers differ, such as `entities[2].start`."""

    path: str
    old: Any
    new: Any
    error: float = math.inf


@dataclass
class Difference:
    """All that was found in one output of one row."""

    differs: bool = False
    is_changed: bool = False
    """Whether it differs in more than the size of a number: in an id, a text, a null or a shape."""
    is_off: bool = False
    """Whether a number is outside the tolerance."""
    largest: float = 0.0
    """The largest error of a number."""
    relative: float = 0.0
    log_odds: float = 0.0
    """The largest error in the log-odds. Infinite if a number that is off is no probability."""
    spots: list[Spot] = field(default_factory=list)
    """The worst few."""
    ranges: dict[str, tuple[float, float]] = field(default_factory=dict)
    """The lowest and the highest expected number of each field."""
    breaches: dict[str, None] = field(default_factory=dict)
    lowest_cosine: float = 1.0
    flip: tuple[Any, Any] | None = None
    """A label that changed, before and after."""
    match_by: str | None = None
    """The field that would pair the entries of a list whose order changed."""
    pairings: list[Pairing] = field(default_factory=list)

    @property
    def error(self) -> float:
        return self.largest or (math.inf if self.is_changed else 0.0)

    @property
    def agreement(self) -> Agreement | None:
        return next((each.agreement for each in self.pairings if each.agreement), None)


def is_equal(old: Any, new: Any) -> bool:
    """As `==`, which alone would hold that true is 1."""
    return bool(old == new) and _has_same_booleans(old, new)


def _has_same_booleans(old: Any, new: Any) -> bool:
    if type(old) is dict:
        old, new = old.values(), map(new.__getitem__, old)
    elif type(old) is not list:
        return (type(old) is bool) == (type(new) is bool)
    for ours, theirs in zip(old, new, strict=True):
        kind = type(ours)
        is_plain = kind is type(theirs) and kind is not dict and kind is not list
        if not (is_plain or _has_same_booleans(ours, theirs)):
            return False
    return True


def is_float_vector(name: str, *sides: list[Any]) -> bool:
    if len(sides[0]) < 2 or any(len(side) != len(sides[0]) for side in sides):
        return False
    kinds = {type(value) for side in sides for value in side}
    if float not in kinds or not kinds <= {int, float, type(None)}:
        return False
    if any(type(value) is int and abs(value) > 2**53 for side in sides for value in side):
        return False
    return not id_cells(name, *(np.array([side], np.float64) for side in sides)).any()


class Walker:
    """Goes through two values side by side, and notes in `found` how they differ."""

    def __init__(self, bounds: Closeness) -> None:
        self.bounds, self.found = bounds, Difference()

    def walk(self, path: str, name: str, old: Any, new: Any, is_id: bool | None = None) -> None:
        """`name` is that of the field that holds the values. `is_id` is given where the values
        around them have shown it."""
        if is_number(old) and is_number(new):
            self._numbers(path, name, old, new, is_id)
        elif is_equal(old, new) or (_is_blank(old) and _is_blank(new)):
            return
        elif isinstance(old, dict) and isinstance(new, dict):
            self._objects(path, name, old, new)
        elif isinstance(old, list) and isinstance(new, list):
            self._lists(path, name, old, new, is_id)
        else:
            self.change(path, name, old, new)

    def change(self, path: str, name: str, old: Any, new: Any) -> None:
        self.found.is_changed = True
        self.differ(Spot(path, old, new))
        if role_of(name) == "label" and {type(old), type(new)} <= {str, int, float, bool}:
            self.found.flip = self.found.flip or (old, new)

    def differ(self, spot: Spot, breach: str = "") -> None:
        found = self.found
        found.differs, found.breaches[breach] = True, None
        found.is_off |= math.isfinite(spot.error)
        if len(found.spots) < _MOST_SPOTS or spot.error > found.spots[-1].error:
            found.spots = sorted([*found.spots, spot], key=lambda s: -s.error)[:_MOST_SPOTS]

    def _numbers(self, path: str, name: str, old: float, new: float, is_id: bool | None) -> None:
        if is_id is None:
            is_id = are_ids(name, (old, new))
        if is_id or not (abs(old) <= sys.float_info.max >= abs(new)):
            if old != new and not (_is_blank(old) and _is_blank(new)):
                self.change(path, name, old, new)
        elif self.measure(name, old, new) > self.bounds.atol + self.bounds.rtol * abs(old):
            self.differ(Spot(path, old, new, abs(float(new) - old)))

    def measure(self, name: str, old: float, new: float) -> float:
        found, error = self.found, abs(float(new) - old)
        if name in found.ranges or len(found.ranges) < _MOST_FIELDS:
            low, high = found.ranges.get(name, (old, old))
            found.ranges[name] = min(low, old), max(high, old)
        if error:
            floor = self.bounds.atol / LOOSEST_RTOL
            size, slope = abs(old) + floor, old * (1 - old) + floor if 0 <= old <= 1 else 0.0
            found.log_odds = max(found.log_odds, error / slope if slope else math.inf)
            found.relative = max(found.relative, error / size if size else math.inf)
            found.largest = max(found.largest, error)
        return error

    def _objects(self, path: str, name: str, old: dict[str, Any], new: dict[str, Any]) -> None:
        if together := side_by_side(old, new, self.bounds.match_by):
            sides = ({key: side[key] for key in together} for side in (old, new))
            paths = {key: f"{path}.{key}[{{}}]" for key in together}
            compare_lists(Lists(*sides), dict.fromkeys(together, self), paths, self.bounds)
        for key in (key for key in old | new if key not in together):
            if key in old and key in new:
                self.walk(f"{path}.{key}", _name_within(name, key), old[key], new[key])
            else:
                absent = Words("absent")
                self.change(f"{path}.{key}", "", old.get(key, absent), new.get(key, absent))

    def _lists(
        self, path: str, name: str, old: list[Any], new: list[Any], is_id: bool | None
    ) -> None:
        if columns := as_columns(old, new):
            step = "[{}]" if isinstance(old[0], list) else ".{}"
            paths = {key: f"{path}[{{}}]{step.format(key)}" for key in columns[0]}
            compare_lists(Lists(*columns), dict.fromkeys(paths, self), paths, self.bounds, name)
            return
        is_vector = not is_id and is_float_vector(name, old, new)
        if is_vector and self.bounds.has_vector_rule:
            self._vectors(path, name, old, new)
            return
        if is_vector:
            is_id = False
        elif len(old) > 1 and are_whole(old + new) and _is_unmeasured(name):
            is_id = True
        if old and (is_id or all(isinstance(value, str) for value in old + new)):
            key = "id" if is_id and not role_of(name) else name
            lists = Lists({key: old}, {key: new})
            compare_lists(lists, {key: self}, {key: f"{path}[{{}}]"}, self.bounds)
            return
        self.count(path, len(old), len(new))
        for place, (ours, theirs) in enumerate(zip(old, new, strict=False)):
            is_large = not is_vector and are_large([ours]) and are_whole([ours, theirs])
            is_exact = (is_large and _is_unmeasured(name)) or is_id
            self.walk(f"{path}[{place}]", name, ours, theirs, is_exact)

    def count(self, path: str, old: int, new: int) -> None:
        if old != new:
            self.found.is_changed = True
            lengths = (Words(f"{n:,} {'entry' if n == 1 else 'entries'}") for n in (old, new))
            self.differ(Spot(path, next(lengths), next(lengths)), vectors.SHAPE)

    def _vectors(self, path: str, name: str, old: list[Any], new: list[Any]) -> None:
        elements = Walker(self.bounds)
        for place, pair in enumerate(zip(old, new, strict=True)):
            elements.walk(f"{path}[{place}]", name, *pair, False)
        ours, theirs = (np.array([side], np.float64) for side in (old, new))
        seen, found = elements.found, self.found
        flags = np.array([seen.differs]), np.array([seen.is_changed])
        _, breaches, cosine = vectors.judge(ours, theirs, self.bounds, *flags)
        found.largest = max(found.largest, seen.largest)
        found.is_changed |= seen.is_changed
        found.lowest_cosine = min(found.lowest_cosine, cosine)
        for breach in breaches:
            self.differ(seen.spots[0] if seen.spots else Spot(path, old, new), breach)


def difference(name: str, old: Any, new: Any, bounds: Closeness) -> Difference:
    """How one row's answers in the named output differ."""
    if isinstance(old, list) != isinstance(new, list):  # One value may come without its list.
        old, new = (v[0] if isinstance(v, list) and len(v) == 1 else v for v in (old, new))
    walker = Walker(bounds)
    walker.walk(name, name, old, new)
    return walker.found


def compare_lists(
    lists: Lists,
    walkers: Mapping[str, Walker],
    paths: Mapping[str, str],
    rules: Closeness,
    name: str = "",
) -> None:
    """Each field has a walker, and a path with `{}` for the entry's place. `rules` gives `top_k`
    and `match_by`, and `name` is that of the field that holds the list."""
    old, new = lists.old, lists.new
    names = {key: _name_within(name, key) for key in old}
    ids = {key: _is_id(lists, key, names[key]) for key in old}

    def is_close(key: str, ours: Any, theirs: Any) -> bool:
        trial = Walker(walkers[key].bounds)
        trial.walk("", names[key], ours, theirs, ids[key])
        return not trial.found.differs

    def path_to(key: str, place: object) -> str:
        return paths[key].replace("{}", str(place), 1)

    pairing = lists.pair(is_close, rules.match_by, rules.top_k)
    key = next(key for key in (rules.match_by, *lists.keys, *old) if key is not None and key in old)
    lead = walkers[key]
    lead.found.pairings.append(pairing)
    lead.count(paths[key].partition("[{}]")[0], *lists.lengths)
    if (best := lists.winners()) and old[key][best[0]] != new[key][best[1]]:
        lead.found.flip = old[key][best[0]], new[key][best[1]]
    if pairing.moved:
        lead.found.is_changed, lead.found.match_by = True, key
        place = pairing.moved[0]
        lead.differ(Spot(path_to(key, place), old[key][place], new[key][place]), _ORDER)
    if pairing.other_top:
        (i, j), lead.found.is_changed = pairing.other_top, True
        breach = f"the first ids differ (top_k = {rules.top_k})"
        lead.differ(Spot(path_to(key, j), old[key][i], new[key][j]), breach)
    is_ranked_only = rules.top_k and lists.keys and not rules.is_elementwise
    has_moved = any(i != j for i, j in pairing.pairs)
    for column, walker in walkers.items():
        bounds = walker.bounds
        if bounds.top_k and lists.keys:  # It was meant for this list, and not for a box within.
            walker.bounds = bounds.without("top_k")
        for i, j in pairing.pairs:
            # A rank belongs to the place, and not to the entry that holds it.
            ours, theirs = old[column][j if lists.is_rank(column, j) else i], new[column][j]
            is_other = old[key][i] != new[key][j]
            if is_other and i != j and column != key:
                continue  # Neither the id nor the place is shared, so no error could be measured.
            if column == lists.score and is_ranked_only:
                walker.measure(column, ours, theirs)
            else:
                is_named = has_moved and not is_other and column != key
                where = path_to(
                    column, f"{'id' if key.isdigit() else key}={old[key][i]!r}" if is_named else j
                )
                walker.walk(where, names[column], ours, theirs, ids[column])
        walker.bounds = bounds


def _is_id(lists: Lists, key: str, name: str) -> bool | None:
    """None for a field that holds no numbers itself."""
    if not any(map(is_number, lists.old[key])):
        return None
    # An output named `scores` may well hold pairs of an id and a score.
    is_beside_score = bool(lists.score) and len(lists.old) == 2
    return key in lists.ids and (
        _is_unmeasured(name) or is_beside_score or are_large(lists.old[key])
    )


def _name_within(outer: str, key: str) -> str:
    """The coordinates of a box are measures, and the values of `scores` are scores."""
    return outer if not (role_of(key) or _is_unmeasured(outer)) else key


def _is_unmeasured(name: str) -> bool:
    return role_of(name) not in ("score", "measure")


def _is_blank(value: object) -> bool:
    return value is None or value != value
