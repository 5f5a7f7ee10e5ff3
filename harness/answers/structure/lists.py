"""Decides which entries of two lists stand for each other.

A list of objects, a list of pairs and lists that run side by side all come here as columns.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, NamedTuple, TypeAlias

from harness.answers.structure.fields import (
    LONGEST_TUPLE,
    are_ids,
    are_large,
    are_whole,
    is_number,
    role_of,
)

Columns: TypeAlias = Mapping[str, Sequence[Any]]
IsClose: TypeAlias = Callable[[str, Any, Any], bool]
"""Whether an expected and a received value of the named field match."""

_NAMESAKES_TRIED = 50
_PLACES = ("rank", "position")
_SUM_SLACK = 1e-3


class Agreement(NamedTuple):
    """How alike two rankings are."""

    k: int
    overlap: float
    """The share of the first k expected ids that are among the first k received."""
    correlation: float | None
    """Spearman's, of the ids that both lists hold. None if they share fewer than two."""


@dataclass
class Pairing:
    """Places count from 0, and the expected one comes first."""

    pairs: list[tuple[int, int]] = field(default_factory=list)
    """The entries that must match."""
    ties: list[tuple[int, int]] = field(default_factory=list)
    """Different entries that tie for the last places."""
    swapped: list[int] = field(default_factory=list)
    """The places before the last that another entry has taken, in a list that both sides sort."""
    moved: tuple[int, int] | None = None
    """An entry that is in another place for no good reason."""
    other_top: tuple[int, int] | None = None
    """Entries that are among the `top_k` of one side alone."""
    agreement: Agreement | None = None


def as_columns(old: list[Any], new: list[Any]) -> tuple[Columns, Columns] | None:
    """Two lists of objects or of tuples, by field. A tuple's fields are "0", "1" and so on."""
    first, both = old[0] if old else None, old + new
    if isinstance(first, dict) and first:
        if not all(isinstance(entry, dict) and entry.keys() == first.keys() for entry in both):
            return None
        keys = list(first)
    elif isinstance(first, list) and 2 <= len(first) <= LONGEST_TUPLE:
        if not all(isinstance(entry, list) and len(entry) == len(first) for entry in both):
            return None
        keys = list(range(len(first)))
    else:
        return None
    ours, theirs = ({str(k): [entry[k] for entry in side] for k in keys} for side in (old, new))
    return ours, theirs


def side_by_side(old: Mapping[str, Any], new: Mapping[str, Any], match_by: str | None) -> list[str]:
    """The fields that make up one list together, such as `ids` and `scores`."""
    by_length = defaultdict(list)
    for name, ours in old.items():
        theirs = new.get(name)
        if isinstance(ours, list) and isinstance(theirs, list) and len(ours) > 1:
            by_length[len(ours), len(theirs)].append(name)
    for names in (names for names in by_length.values() if len(names) > 1):
        lists = Lists({name: old[name] for name in names}, {name: new[name] for name in names})
        if match_by in names or (lists.keys and any(lists.directions)):
            return names
    return []


class Lists:
    """The expected and the received list of one row."""

    def __init__(self, old: Columns, new: Columns) -> None:
        self.old, self.new = old, new
        self.lengths = [len(next(iter(side.values()))) for side in (old, new)]
        values = {name: [*old[name], *new[name]] for name in old}
        self.score = _score_among(old, new, values)
        self._scores = [side[self.score] if self.score else [] for side in (old, new)]
        self.directions = [_direction(scores) for scores in self._scores]
        """For each side, -1 if its scores fall, 1 if they rise, and else 0."""
        self._fields = [name for name in old if name != self.score and name not in _PLACES]
        self.ids = {name for name in old if name != self.score and self._are_ids(name, values)}
        keys = [
            name
            for name in self._fields
            if name in self.ids or all(isinstance(v, str | bool) for v in values[name])
        ]
        self.keys = sorted(keys, key=lambda name: (not self._is_unique(name), not role_of(name)))
        """The fields that tell an entry from the others, the most telling first."""

    def _are_ids(self, name: str, values: Columns) -> bool:
        if are_ids(name, values[name]):
            return True
        if role_of(name) or not are_whole(values[name]):
            return False
        return bool(self.directions[0]) or (
            name.isdigit() and (are_large(values[name]) or not all(map(are_whole, values.values())))
        )

    def _is_unique(self, name: str) -> bool:
        return len(set(map(repr, self.old[name]))) == self.lengths[0]

    def is_rank(self, name: str, place: int) -> bool:
        """Whether this field just numbers the places, as far as this one."""
        return name in _PLACES and place < self.lengths[0] and any(self.directions)

    @property
    def is_ranking(self) -> bool:
        """Whether the expected entries have ids and are sorted by score, or are just ids."""
        is_bare = len(self.old) == 1 and all(map(self._is_unique, self.keys))
        return bool(self.keys) and self.lengths[0] > 1 and bool(self.directions[0] or is_bare)

    def winners(self) -> tuple[int, int] | None:
        """In a classifier's list of labels and scores, the place of each side's best."""
        if len(self._fields) != 1 or not (self.keys and self.score and all(self.lengths)):
            return None
        key = self.keys[0]
        is_label = role_of(key) == "label" or (key.isdigit() and key not in self.ids)
        ours, theirs = self._scores
        if not (is_label and self._is_unique(key)) or ours.count(max(ours)) > 1:
            return None
        return ours.index(max(ours)), theirs.index(max(theirs))

    def pair(self, is_close: IsClose, match_by: str | None, top_k: int | None) -> Pairing:
        in_place = [(place, place) for place in range(min(self.lengths))]
        is_matched = match_by in self.old
        if not (keys := [match_by] if match_by and is_matched else self.keys):
            return Pairing(in_place)
        partners = self._namesakes(keys, is_close)
        found = Pairing(agreement=self._agreement(partners, top_k))
        # If both sides are sorted and each entry keeps its score, only ties can have swapped.
        is_sorted = self.directions[0] == self.directions[1] != 0
        if is_sorted and self.lengths[0] == self.lengths[1]:
            self._tie_at_cut_off(found, partners, is_close)
            found.swapped = [i for i in range(self.lengths[0] - 1) if partners.get(i) != i]
        if top_k and (self.score or self.is_ranking):
            self._pair_top(found, partners, top_k, is_close, is_matched)
            return found
        dropped, added = self._left_over(partners | dict(found.ties))
        if is_sorted or is_matched or not (dropped or added or len(self.old) == 1):
            found.pairs = sorted([*partners.items(), *zip(dropped, added, strict=False)])
            if not (is_sorted or is_matched):
                found.moved = next(((i, j) for i, j in found.pairs if i != j), None)
        else:
            found.pairs = in_place
        return found

    def _namesakes(self, keys: list[str], is_close: IsClose) -> dict[int, int]:
        """For each expected entry, the received one with the same keys, if there is one."""
        ours, theirs = (
            zip(*([_hashable(value) for value in side[key]] for key in keys), strict=True)
            for side in (self.old, self.new)
        )
        free = defaultdict(list)
        for place, identity in enumerate(theirs):
            free[identity].append(place)
        others = [name for name in self.old if name not in keys and name not in _PLACES]
        partners: dict[int, int] = {}
        later: list[tuple[int, list[int]]] = []
        for i, identity in enumerate(ours):
            # Several entries may share their keys, as two boxes share the label `person`.
            places = free[identity]
            for j in places[:_NAMESAKES_TRIED] if len(places) > 1 or later else places:
                if (len(places) == 1 and not later) or all(
                    is_close(name, self.old[name][i], self.new[name][j]) for name in others
                ):
                    partners[i] = j
                    places.remove(j)
                    break
            else:
                later += [(i, places)] if places else []
        return partners | {i: places.pop(0) for i, places in later if places}

    def _left_over(self, partners: dict[int, int]) -> tuple[list[int], list[int]]:
        taken = set(partners.values())
        dropped = [i for i in range(self.lengths[0]) if i not in partners]
        return dropped, [j for j in range(self.lengths[1]) if j not in taken]

    def _tie_at_cut_off(self, found: Pairing, partners: dict[int, int], is_close: IsClose) -> None:
        """A list is cut from a longer one, so the last places may go to others with that score."""
        (ours, theirs), (dropped, added) = self._scores, self._left_over(partners)
        if not dropped or is_close(self.score, ours[0], ours[-1]):
            return  # Where all scores tie, they vouch for no id.
        if abs(1 - sum(ours)) < min(ours[-1] / 2, _SUM_SLACK):
            return  # These are all the classes, so nothing was cut off.
        telling = list(filter(self._is_unique, self._fields))
        dropped = [i for i in dropped if is_close(self.score, ours[i], theirs[-1])]
        entries = list(zip(*(self.new[name] for name in telling), strict=True))
        added = [j for j in added if is_close(self.score, ours[-1], theirs[j])]
        # Neither a null nor a second copy of an entry is another candidate.
        added = [j for j in added if telling and entries.count(entries[j]) == 1]
        added = [j for j in added if any(value is not None for value in entries[j])]
        found.ties = [
            (i, j)
            for i, j in zip(reversed(dropped), reversed(added), strict=False)
            # An entry that keeps its word or its box is the same entry with a wrong field.
            if not any(is_close(n, self.old[n][i], self.new[n][j]) for n in telling)
        ]

    def _pair_top(
        self, found: Pairing, partners: dict[int, int], k: int, is_close: IsClose, is_matched: bool
    ) -> None:
        """The first k must be the same entries, but one that ties for the k-th place may differ."""
        orders = [list(range(length)) for length in self.lengths]
        is_fixed = len(partners) == self.lengths[0] and all(i == j for i, j in partners.items())
        is_ascending = self.directions == [1, 1]
        if self.score and (is_matched or is_fixed or not self.directions[0]) and not is_ascending:
            for order, scores in zip(orders, self._scores, strict=True):
                order.sort(key=scores.__getitem__, reverse=True)
        (ours, theirs), scores = (order[:k] for order in orders), self._scores[0]
        every = partners | dict(found.ties)
        kept = {i for i, j in every.items() if j in theirs}

        def ties(i: int) -> bool:
            return bool(scores) and is_close(self.score, scores[ours[-1]], scores[i])

        lost = [i for i in ours if i not in kept]
        allowed = {every[i] for i in kept if i in ours or ties(i)}
        strays = [j for j in theirs if j not in allowed]
        if theirs and lost and (strays or not all(map(ties, lost))):
            stray = strays[0] if strays else theirs[-1]
            found.other_top = next((i for i in lost if not ties(i)), lost[0]), stray
        found.pairs = [(i, partners[i]) for i in ours if i in partners]
        found.ties = [(i, j) for i, j in found.ties if i in ours]

    def _agreement(self, partners: dict[int, int], top_k: int | None) -> Agreement | None:
        if not self.is_ranking or (self.lengths[0] == 2 and self.winners()):
            return None  # The order of two classes says no more than the label does.
        k = min(top_k or self.lengths[0], self.lengths[0])
        overlap = sum(i < k and j < k for i, j in partners.items()) / k
        if (count := len(partners)) < 2:
            return Agreement(k, overlap, None)
        rank = {j: place for place, j in enumerate(sorted(partners.values()))}
        squares = sum((n - rank[partners[i]]) ** 2 for n, i in enumerate(sorted(partners)))
        return Agreement(k, overlap, 1 - 6 * squares / (count * (count**2 - 1)))


def _score_among(old: Columns, new: Columns, values: Columns) -> str:
    """The field that the entries could be sorted by. Empty if there is none."""
    numeric = [n for n in old if n and len(old) > 1 and all(map(is_number, values[n]))]
    named = [name for name in numeric if role_of(name) == "score"]
    fractional = [name for name in numeric if not (role_of(name) or are_whole(values[name]))]
    falling = [name for name in named or fractional if _direction(old[name]) < 0]
    if falling or named or len(fractional) == 1:
        return (falling or named or fractional)[0]
    is_pair = list(old) == ["0", "1"] and "1" in numeric
    return "1" if is_pair and not fractional and not are_large(values["1"]) else ""


def _direction(scores: Sequence[float]) -> int:
    if len(scores) < 2:
        return 0
    if all(a >= b for a, b in pairwise(scores)):
        return -1
    return int(all(a <= b for a, b in pairwise(scores)))


def _hashable(value: object) -> object:
    return repr(value) if isinstance(value, list | dict) else value
