"""What became of each of some rows: its answer, its refusal, or why it could not be sent."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from harness.reasons import Reason
from harness.rows import Answers, Array, take


@dataclass
class RowOutcomes:
    """A row goes by its place among the rows that were asked. One that is in no part of this was
    not reached."""

    parts: list[tuple[Array, Answers]] = field(default_factory=list)
    """Places and their answers. More than one where replies differ in shape or type."""
    refused: dict[int, Reason] = field(default_factory=dict)
    skipped: dict[int, Reason] = field(default_factory=dict)

    @property
    def answered(self) -> Array:
        """The places of the rows that got an answer, in order."""
        return np.sort(np.concatenate([np.empty(0, np.intp), *(p for p, _ in self.parts)]))

    def locate(self, count: int) -> tuple[Array, Array]:
        """For each row, the part that holds its answer (-1 for none) and its place there."""
        part, offset = np.full(count, -1), np.zeros(count, np.intp)
        for number, (places, _) in enumerate(self.parts):
            part[places], offset[places] = number, np.arange(len(places))
        return part, offset

    def answer_to(self, place: int) -> Answers | None:
        """That of one row, as a batch of one."""
        for places, answers in self.parts:
            if (found := np.flatnonzero(places == place)).size:
                return take(answers, found[:1])
        return None

    def replaced(self, other: "RowOutcomes", places: Array) -> "RowOutcomes":
        """These outcomes, with the other's answers for the rows at these places."""
        parts = [
            (own[kept], take(answers, kept))
            for outcomes, invert in ((self, True), (other, False))
            for own, answers in outcomes.parts
            if (kept := np.isin(own, places, invert=invert)).any()
        ]
        return RowOutcomes(parts, self.refused, self.skipped)

    def beside(self, other: "RowOutcomes", count: int) -> Iterator[tuple[Array, Answers, Answers]]:
        """The rows that both answered, in groups of one form: their places, ours and theirs."""
        (our_part, our_offset), (their_part, their_offset) = self.locate(count), other.locate(count)
        groups = np.where(their_part < 0, -1, our_part * len(other.parts) + their_part)
        for group in np.unique(groups[groups >= 0]):
            places, (ours, theirs) = (
                np.flatnonzero(groups == group),
                divmod(group, len(other.parts)),
            )
            yield (
                places,
                take(self.parts[ours][1], our_offset[places]),
                take(other.parts[theirs][1], their_offset[places]),
            )
