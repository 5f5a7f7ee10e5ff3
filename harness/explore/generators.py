"""Makes rows that the file lacks. It learns which values are refused, and does no I/O."""

from collections import Counter
from collections.abc import Callable, Iterator
from itertools import combinations, islice
from random import Random
from typing import Any

from harness.explore.domains import Numbers
from harness.explore.space import Candidate, Space
from harness.results.explore import RowKind

_REFUSALS_TO_LEARN = 2
_MOST_REPEATS = 100
Changes = dict[int, Any]


class Generators:
    def __init__(self, space: Space, rng: Random) -> None:
        self._space, self._rng, self._domains = space, rng, space.domains
        self._variables = range(len(space.domains))
        self._gaps = [n for n in self._variables if self._domains[n].may_be_missing]
        self._unsent = iter(rng.sample(space.rows, len(space.rows)))
        self._refusals: Counter[tuple[int, object]] = Counter()
        self._hashes: set[int] = set()
        self._repeats = 0 if len(self._domains) > 1 else _MOST_REPEATS
        self.near: list[Candidate] = []
        """The rows whose answers came closest to differing."""
        self.sent: Counter[RowKind] = Counter()
        self.answered: Counter[RowKind] = Counter()

    def is_new(self, row: Candidate) -> bool:
        """True the first time only."""
        before = len(self._hashes)
        self._hashes.add(hash(row.values))
        return len(self._hashes) > before

    def from_file(self, count: int) -> list[Candidate]:
        return list(islice(filter(self.is_new, self._unsent), count))

    def sweep(self) -> list[Candidate]:
        """Each unusual value once, the gaps in pairs, and all the numbers at one end together."""
        rows = [self._row("missing values", {n: None}) for n in self._gaps]
        for gaps in [self._gaps, *islice(combinations(self._gaps, 2), 50)]:
            rows.append(self._row("missing values", dict.fromkeys(gaps)))
        ranges = {n: d.odd for n, d in enumerate(self._domains) if isinstance(d, Numbers)}
        for end in (0, 1, -1):
            ends = {n: odd[min(end, len(odd) - 1)] for n, odd in ranges.items()}
            rows.append(self._row("ends of ranges", ends))
        for n, domain in enumerate(self._domains):
            rows += [self._row(domain.kind, {n: value}) for value in domain.odd]
        return [row for row in rows if self._space.changes(row) and self.is_new(row)]

    def mixed(self, count: int) -> list[Candidate]:
        """Up to `count` new rows. A kind that is mostly refused gets fewer of them."""
        makers: dict[RowKind, tuple[float, Callable[[], Candidate]]] = {
            "recombined": (3 * (self._repeats < _MOST_REPEATS), self._recombined),
            "new values": (3, self._new_values),
            "unusual values together": (3, self._odd_together),
            "missing values": (len(self._gaps) > 1, self._gaps_together),
            "equal columns": (len(self._domains) > 1, self._equal),
            "near misses": (2 * bool(self.near), self._near_miss),
        }
        weights = [
            weight * ((self.answered[kind] + 1) / (self.sent[kind] + 1)) ** 2
            for kind, (weight, _) in makers.items()
        ]
        chosen = self._rng.choices([make for _, make in makers.values()], weights, k=3 * count)
        return list(islice(filter(self._is_wanted, (make() for make in chosen)), count))

    def _is_wanted(self, row: Candidate) -> bool:
        """Recombinations measure how common a finding is, so they may repeat for a while."""
        if self.is_new(row):
            return True
        self._repeats += row.kind == "recombined"
        return row.kind == "recombined" and self._repeats < _MOST_REPEATS

    def refused(self, row: Candidate) -> None:
        """Every side turned the row down cleanly, which shows a limit if one value was changed."""
        if len(changes := self._space.changes(row)) == 1:
            ((n, value),) = changes.items()
            self._refusals[key := (n, self._domains[n].trait(value))] += 1
            if self._refusals[key] >= _REFUSALS_TO_LEARN:
                self._domains[n].refused(value)

    def _row(self, kind: RowKind, changes: Changes) -> Candidate:
        row = self._rng.choice(self._space.rows).having(changes)
        return row._replace(kind=kind) if self._space.changes(row) else row

    def _some(self, most: int) -> Iterator[int]:
        count = self._rng.randint(1, min(most, len(self._variables)))
        return iter(self._rng.sample(self._variables, count))

    def _recombined(self) -> Candidate:
        donors = self._rng.choices(self._space.rows, k=len(self._variables))
        values = tuple(donor.values[n] for n, donor in enumerate(donors))
        return Candidate(donors[0].base, values, "recombined")

    def _new_values(self) -> Candidate:
        some = self._some(self._rng.choice([2, len(self._variables)]))
        return self._row("new values", {n: self._domains[n].draw(self._rng) for n in some})

    def _odd_together(self) -> Candidate:
        odd = {n: self._domains[n].odd + [None] * (n in self._gaps) for n in self._some(4)}
        changes = {n: self._rng.choice(values) for n, values in odd.items() if values}
        return self._row("unusual values together", changes)

    def _gaps_together(self) -> Candidate:
        gaps = self._rng.sample(self._gaps, self._rng.randint(2, len(self._gaps)))
        return self._row("missing values", dict.fromkeys(gaps))

    def _equal(self) -> Candidate:
        source = self._rng.choice(self._variables)
        value = self._domains[source].draw(self._rng)
        others = self._rng.sample(self._variables, min(len(self._variables), 8))
        alike = [n for n in others if n != source and self._domains[n].allows(value)]
        return self._row("equal columns", dict.fromkeys([source, *alike[:1]] * bool(alike), value))

    def _near_miss(self) -> Candidate:
        changes = {n: self._domains[n].draw(self._rng) for n in self._some(2)}
        return self._rng.choice(self.near).having(changes)._replace(kind="near misses")
