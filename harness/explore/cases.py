"""Makes a suspect row certain and small, and finds out what its trouble depends on."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from random import Random
from typing import Any, TypeVar

import numpy as np

from harness.answers.compare import compare
from harness.answers.outputs import pair_outputs
from harness.explore.domains import FreeText, Numbers
from harness.explore.space import Candidate, Space
from harness.explore.views import Heard, Symptom, ViewPair
from harness.rows import Answers

T = TypeVar("T")
_REPEATS, _REPEATS_IF_NOISY = 5, 16
_MOST_TRIALS = 60
_MOST_PROBED = 40


@dataclass(frozen=True)
class Suspect:
    contrast: ViewPair
    symptom: Symptom
    request: Sequence[Candidate]
    """The rows that are sent together."""
    place: int
    """That of the row which shows the symptom."""

    @property
    def row(self) -> Candidate:
        return self.request[self.place]

    def with_row(self, row: Candidate, place: int) -> "Suspect":
        return replace(self, request=[*self.request[:place], row, *self.request[place + 1 :]])

    def among(self, places: Sequence[int]) -> "Suspect":
        """With only these of the other rows."""
        kept = sorted([*places, self.place])
        return replace(self, request=[self.request[n] for n in kept], place=kept.index(self.place))


@dataclass
class Region:
    """The rows that are like a finding in all that its trouble was seen to depend on."""

    traits: dict[int, object] = field(default_factory=dict)
    ranges: dict[int, tuple[Any, Any]] = field(default_factory=dict)
    """For a number, the nearest values below and above that were fine, or None."""

    def holds(self, row: Candidate, space: Space) -> bool:
        return all(
            (value := row.values[n]) is not None
            and (low is None or low < value)
            and (high is None or value < high)
            for n, (low, high) in self.ranges.items()
        ) and all(space.domains[n].trait(row.values[n]) == t for n, t in self.traits.items())


class Examiner:
    """Shrinking and probing end at `until`. Confirming does not, since a verdict rests on it."""

    def __init__(self, space: Space, rng: Random, until: float) -> None:
        self._space, self._rng, self._until = space, rng, until
        self.has_seen_noise = False

    def hear(self, suspect: Suspect) -> list[Heard]:
        batch, only = self._space.batch(suspect.request), np.array([suspect.place])
        return [
            view.hear(batch, only if view.is_alone else None) for view in suspect.contrast.views
        ]

    def shows(self, suspect: Suspect, heard: list[Heard] | None = None) -> bool:
        found = suspect.contrast.symptoms(heard or self.hear(suspect), len(suspect.request))
        return found.get(suspect.place) == suspect.symptom

    def confirm(self, suspect: Suspect) -> list[Heard] | None:
        """The last replies, if the symptom shows each time. Answers that differ must also lie
        much further from each other than each side's do from its own."""
        tolerance, first = suspect.contrast.yardstick.tolerance, list[Answers]()
        apart: dict[str, float] = {}
        spread: dict[str, float] = {}
        for repeat in range(_REPEATS_IF_NOISY):
            if not self.shows(suspect, heard := self.hear(suspect)):
                return None
            if suspect.symptom.trouble == "difference":
                both = [each.outcomes.answer_to(suspect.place) or {} for each in heard]
                first = first or both
                ours, theirs = (compare(first[n], both[n], tolerance).outputs for n in (0, 1))
                names = pair_outputs(*both)
                for name, part in compare(both[0], both[1], tolerance).outputs.items():
                    if part.same:
                        apart.pop(name, None)
                    elif name in apart or not repeat:
                        apart[name] = min(apart.get(name, np.inf), part.error[0])
                    for own in (ours.get(name), theirs.get(names[name] or "")):
                        if own and not own.same:
                            spread[name] = max(spread.get(name, 0), own.error[0])
                            self.has_seen_noise = True
                if all(
                    name in spread and error <= 2 * spread[name] for name, error in apart.items()
                ):
                    return None
            if repeat + 1 >= _REPEATS and not self.has_seen_noise:
                break
        return heard

    def is_rounding(self, suspect: Suspect) -> bool:
        """Whether the row lies so exactly on a decision boundary that float rounding picks a side.

        The least change to either of two numbers then ends the difference. A threshold in one
        column is not rounding, unless its value is too long for anyone to send twice.
        """
        row = suspect.row
        if suspect.symptom.trouble != "difference" or not self._space.changes(row):
            return False
        numbers = {n: d for n, d in self._numbers(row).items() if row.values[n] not in d.odd}
        kept = self._probe(suspect, [(n, v) for n in numbers for v in self._nudged(row, n)])
        sharp = {n: d for n, d in numbers.items() if n in kept and not any(kept[n].values())}
        if any(d.is_measured and d.step_of(row.values[n]) % 100 for n, d in sharp.items()):
            return True
        has_fraction = not all(domain.is_whole for domain in sharp.values())
        return has_fraction and len({row.values[n] for n in sharp}) > 1

    def shrink(self, suspect: Suspect) -> Suspect:
        """The fewest rows, with the fewest changes from the user's own, that still show it."""
        others = [place for place in range(len(suspect.request)) if place != suspect.place]
        suspect = suspect.among(self._fewest(others, suspect.among))
        for place in range(len(suspect.request)) if len(suspect.request) <= 3 else ():
            suspect = self._rebased(self._with_fewest_changes(suspect, place), place)
            for variable, value in self._space.changes(suspect.request[place]).items():
                is_text = isinstance(self._space.domains[variable], FreeText) and value
                for joint in (" ", "") if is_text else ():
                    suspect = self._with_less_text(suspect, place, variable, joint)
        return suspect

    def region(self, suspect: Suspect) -> Region:
        """Changes one value at a time, and sees which changes end the trouble."""
        row, domains, region = suspect.row, self._space.domains, Region()
        if len(suspect.request) > 1:
            return region
        changed, numbers, probes = self._space.changes(row), self._numbers(row), []
        for n in range(len(domains)) if len(domains) <= _MOST_PROBED else changed:
            donors = [self._space.rows[row.base], *self._rng.choices(self._space.rows, k=8)]
            values = [donor.values[n] for donor in donors[: None if n in changed else 4]]
            probes += [(n, v) for v in values + (self._nudged(row, n) if n in numbers else [])]
        for n, kept in self._probe(suspect, probes).items():
            value, fine = row.values[n], [v for v, is_kept in kept.items() if not is_kept]
            if n in numbers and (fine := [v for v in fine if v is not None]):
                below, above = [v for v in fine if v < value], [v for v in fine if v > value]
                region.ranges[n] = max(below, default=None), min(above, default=None)
            if n in changed or (fine and (n in numbers or 2 * len(fine) > len(kept))):
                region.traits[n] = domains[n].trait(value)
        return region

    def _numbers(self, row: Candidate) -> dict[int, Numbers]:
        domains = enumerate(self._space.domains)
        numbers = {n: d for n, d in domains if isinstance(d, Numbers)}
        return {n: d for n, d in numbers.items() if row.values[n] not in (None, np.inf, -np.inf)}

    def _nudged(self, row: Candidate, variable: int) -> list[Any]:
        domain = self._space.domains[variable]
        assert isinstance(domain, Numbers)
        step = domain.step_of(row.values[variable])
        return [domain.at(step - domain.nudge), domain.at(step + domain.nudge)]

    def _probe(self, suspect: Suspect, probes: list[tuple[int, Any]]) -> dict[int, dict[Any, bool]]:
        """For each variable and value, whether the row still shows the symptom with it."""
        row, contrast, kept = suspect.row, suspect.contrast, dict[int, dict[Any, bool]]()
        if probes := [(n, value) for n, value in dict.fromkeys(probes) if value != row.values[n]]:
            batch = self._space.batch([row.having({n: value}) for n, value in probes])
            heard = [view.hear(batch, until=self._until) for view in contrast.views]
            found = contrast.symptoms(heard, len(probes))
            for place in np.intersect1d(heard[0].reached, heard[-1].reached).tolist():
                n, value = probes[place]
                kept.setdefault(n, {})[value] = found.get(place) == suspect.symptom
        return kept

    def _with_fewest_changes(self, suspect: Suspect, place: int) -> Suspect:
        base = self._space.rows[(row := suspect.request[place]).base]._replace(kind=row.kind)

        def only(changes: Sequence[tuple[int, Any]]) -> Suspect:
            return suspect.with_row(base.having(dict(changes)), place)

        return only(self._fewest(list(self._space.changes(row).items()), only))

    def _rebased(self, suspect: Suspect, place: int) -> Suspect:
        """Another of the user's rows may hold one of the changed values already."""
        changes = self._space.changes(row := suspect.request[place])

        def nearer() -> Iterator[Candidate]:
            for base in self._space.rows if len(changes) > 1 else ():
                if any(base.values[n] == value for n, value in changes.items()):
                    yield base.having(changes)._replace(kind=row.kind)

        trials = (suspect.with_row(r, place) for r, _ in zip(nearer(), range(3), strict=False))
        return next((t for t in trials if self.has_time() and self.shows(t)), suspect)

    def _with_less_text(self, suspect: Suspect, place: int, variable: int, joint: str) -> Suspect:
        """Drops words if `joint` is a space, and else characters."""
        text = (row := suspect.request[place]).values[variable]

        def only(pieces: Sequence[str]) -> Suspect | None:
            # Blank text often fails for a cause of its own, which would hide this one.
            value = joint.join(pieces)
            return suspect.with_row(row.having({variable: value}), place) if value.strip() else None

        pieces = text.split(joint) if joint else list(text) if len(text) < 200 else [text]
        return only(self._fewest(pieces, only)) or suspect

    def _fewest(self, items: list[T], make: Callable[[list[T]], Suspect | None]) -> list[T]:
        """Drops ever smaller runs of the items, for as long as the symptom stays."""
        size, trials = len(items), 0
        while size:
            start = 0
            while start < len(items) and trials < _MOST_TRIALS and self.has_time():
                trial = make(rest := items[:start] + items[start + size :])
                trials += trial is not None
                items, start = (
                    (rest, start) if trial and self.shows(trial) else (items, start + size)
                )
            size = (size + 1) // 2 if size > 1 else 0
        return items

    def has_time(self) -> bool:
        return time.monotonic() < self._until
