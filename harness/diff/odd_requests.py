"""Whether NEW's answers still match OLD's in batches of alike rows, and for odd rows alone."""

import time
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from harness.asking.alike import odd_requests
from harness.asking.replicas import BUDGET_S
from harness.data import Dataset
from harness.diff.replicas import differing
from harness.diff.sides import Recording, Served
from harness.outcomes import RowOutcomes
from harness.reasons import Reason
from harness.rows import Array, take
from harness.target.model import Tolerance

_SEARCHED_ROWS = 2**16
"""Odd rows are looked for among the first so many, since that reads every cell."""


class OddRequests:
    def __init__(self, old: Served | Recording, new: Served, tolerance: Tolerance) -> None:
        self._old, self._new, self._tolerance = old, new, tolerance
        self._sent, self._at_fault = list[str](), list[str]()
        self._searched, self._spent_s = 0, 0.0

    def worst_answers(self, chunk: Dataset, old: RowOutcomes, new: RowOutcomes) -> RowOutcomes:
        """NEW's outcomes. One that differs from OLD takes the place of one that did not."""
        if self._searched >= _SEARCHED_ROWS:
            return new
        self._searched += len(chunk)
        both = np.intersect1d(old.answered, new.answered)
        same = both[~differing(old, new, len(chunk), self._tolerance)[both]]
        for among, how in odd_requests(chunk.take(same), self._new.asker.batch, self._sent):
            if self._spent_s > BUDGET_S:
                break
            began, places = time.monotonic(), same[among]
            self._sent.append(how)
            rows, before = chunk.take(places), _at(old, places, len(chunk))
            after = _in_one_request(self._new, rows)
            if (wrong := self._wrong(before, after, len(rows))).any():
                if isinstance(self._old, Served):  # It may treat such a request in the same way.
                    before = _in_one_request(self._old, rows)
                    wrong &= self._wrong(before, after, len(rows))
                new = _with_outcomes(new, after, places, wrong)
                # If the next connection gets it right, the request is not the cause.
                if (
                    wrong.any()
                    and self._wrong(before, _in_one_request(self._new, rows), len(rows)).any()
                ):
                    self._at_fault.append(how)
            self._spent_s += time.monotonic() - began
        return new

    def notes(self) -> Iterator[Reason]:
        if self._at_fault:
            yield Reason(
                "odd-request", f"NEW differs for rows sent {', or '.join(self._at_fault[:3])}"
            )

    def _wrong(self, old: RowOutcomes, new: RowOutcomes, rows: int) -> Array:
        wrong = differing(old, new, rows, self._tolerance)
        wrong[np.intersect1d(old.answered, np.array(list(new.refused), np.intp))] = True
        return wrong


def _in_one_request(side: Served, rows: Dataset) -> RowOutcomes:
    with side.asker.unsplit():
        return side.answer(rows)


def _at(outcomes: RowOutcomes, places: Array, count: int) -> RowOutcomes:
    """The answers at these of `count` places, numbered anew."""
    part, offset = (each[places] for each in outcomes.locate(count))
    return RowOutcomes(
        [
            (own, take(answers, offset[own]))
            for number, (_, answers) in enumerate(outcomes.parts)
            if len(own := np.flatnonzero(part == number))
        ]
    )


def _with_outcomes(
    whole: RowOutcomes, part: RowOutcomes, places: Array, wrong: Array
) -> RowOutcomes:
    """`part` is about the rows at `places`. Its `wrong` ones replace those of the whole."""
    firsts = np.flatnonzero(wrong)[np.unique(places[wrong], return_index=True)[1]]
    taken = _at(part, firsts, len(places))
    moved = RowOutcomes([(places[firsts][own], answers) for own, answers in taken.parts])
    refused = {int(places[row]): part.refused[row] for row in firsts if row in part.refused}
    kept = {row: why for row, why in whole.refused.items() if row not in places[firsts]}
    return replace(whole.replaced(moved, places[firsts]), refused=kept | refused)
