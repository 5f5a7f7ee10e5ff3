"""Sorts suspect rows by cause, so that one fault is one finding however often it shows."""

import time
from collections import Counter
from dataclasses import dataclass, field

from harness.answers.worst import differing_row
from harness.explore.cases import Examiner, Region, Suspect
from harness.explore.space import Candidate, Space
from harness.explore.views import Heard
from harness.reasons import Reason
from harness.results.explore import ExploreFinding, RowKind

_MOST_WAITING = 2000


@dataclass
class Cause:
    examples: list[Suspect]
    heard: list[Heard]
    """The replies to the first example."""
    regions: list[Region]
    rows: Counter[RowKind] = field(default_factory=Counter)


class Findings:
    def __init__(self, space: Space, examiner: Examiner, most: int) -> None:
        self._space, self._examiner, self._most = space, examiner, most
        self.causes: list[Cause] = []
        self.waiting: list[Suspect] = []
        """Those that no cause explains, and that have not been examined."""
        self.unconfirmed = self.rounded = 0

    @property
    def is_full(self) -> bool:
        return len(self.causes) >= self._most

    def add(self, suspects: list[Suspect], until: float, *, is_noisy: bool) -> None:
        """Once a pass is out of reach, examining ends at `until`, to leave time for the search."""
        self._examiner.has_seen_noise |= is_noisy
        # Plain rows matter most. Among the others, fewer changes take less shrinking.
        self.waiting = sorted(
            [*self.waiting, *self._unexplained(suspects)],
            key=lambda s: (s.row.kind != "recombined") * len(self._space.changes(s.row)),
        )[:_MOST_WAITING]
        while self.waiting and not self.is_full:
            self._examine(self.waiting.pop(0))
            is_settled = self.causes or self.unconfirmed
            if (is_settled and time.monotonic() > until) or not self._examiner.has_time():
                return

    def would_hurt(self, row: Candidate) -> bool:
        """Whether the row is like one that is known to make the server fail."""
        return any(
            region.traits and region.holds(row, self._space)
            for cause in self.causes
            if cause.examples[0].symptom.trouble in ("server error", "malformed reply")
            for region in cause.regions
        )

    def _unexplained(self, suspects: list[Suspect]) -> list[Suspect]:
        left = []
        for suspect in suspects:
            alike = (c for c in self.causes if c.examples[0].symptom == suspect.symptom)
            for cause in alike:
                if any(region.holds(suspect.row, self._space) for region in cause.regions):
                    cause.rows[suspect.row.kind] += 1
                    break
            else:
                left.append(suspect)
        return left

    def _examine(self, suspect: Suspect) -> None:
        examiner = self._examiner
        if examiner.shows(alone := suspect.among([])) and examiner.is_rounding(suspect := alone):
            self.rounded += 1
            return
        if not (heard := examiner.confirm(suspect)):
            self.unconfirmed += 1
            examiner.has_seen_noise = True
            return
        small = examiner.shrink(suspect)
        if again := examiner.confirm(small):
            suspect, heard = small, again
        region = examiner.region(suspect)
        if cause := next((c for c in self.causes if self._is_same(c, suspect, region)), None):
            cause.examples.append(suspect)
            cause.regions.append(region)
        else:
            self.causes.append(cause := Cause([suspect], heard, [region]))
        cause.rows[suspect.row.kind] += 1
        self.waiting = self._unexplained(self.waiting)

    def _is_same(self, cause: Cause, suspect: Suspect, region: Region) -> bool:
        """Whether what was changed in one of the two is something that the other depends on."""
        pairs = [(cause.examples[0], cause.regions[0], region), (suspect, region, cause.regions[0])]
        keys = [
            ({(n, own.traits.get(n)) for n in self._space.changes(example.row)}, other)
            for example, own, other in pairs
        ]
        return cause.examples[0].symptom == suspect.symptom and (
            not any(key for key, _ in keys)
            or any(key and key <= other.traits.items() for key, other in keys)
        )

    def results(self) -> list[ExploreFinding]:
        ranked = sorted(self.causes, key=lambda cause: -cause.rows["recombined"])
        return [
            described(self._space, c.examples[0], c.heard).model_copy(
                update={
                    "depends_on": [self._space.variables[n].name for n in c.regions[0].traits],
                    "rows": c.rows.total(),
                    "recombined": c.rows["recombined"],
                }
            )
            for c in ranked
        ]


def described(space: Space, suspect: Suspect, heard: list[Heard]) -> ExploreFinding:
    data, place, contrast = space.batch(suspect.request).data, suspect.place, suspect.contrast
    answers = [*(each.answer_to(place) for each in heard), "", ""]
    comparisons = contrast.comparisons(heard, len(data)) if heard else ()
    errors = (found.error[places == place] for places, _, found in comparisons)
    error = next((float(error[0]) for error in errors if error.size), float("inf"))
    changes = [_changes(space, row) for row in suspect.request]
    return ExploreFinding(
        trouble=suspect.symptom.trouble,
        what=Reason(suspect.symptom.trouble.replace(" ", "-"), suspect.symptom.sentence),
        found_among=suspect.row.kind,
        sides=[view.name + (", alone" * view.is_alone) for view in contrast.views][: len(heard)],
        example=differing_row(data, place, "value", error, answers[0], answers[1]),
        changed=list(changes[place]),
        changes=changes[place],
        batch=len(data),
        beside=[
            ExploreFinding.row_text(data.row_name(n), changes[n])
            for n in range(min(len(data), 10))
            if n != place
        ],
    )


def _changes(space: Space, row: Candidate) -> dict[str, str]:
    changes = space.changes(row).items()
    return {space.variables[n].name: space.domains[n].show(value) for n, value in changes}
