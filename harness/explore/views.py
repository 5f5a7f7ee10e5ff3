"""The ways in which rows are asked, and what is wrong with the answers."""

import math
import time
from collections.abc import Iterator
from contextlib import suppress
from copy import copy, deepcopy
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from harness.answers.compare import compare
from harness.answers.comparison import Comparison
from harness.answers.evidence import has_value
from harness.answers.outputs import single_row, varies_by_row
from harness.asking.asker import Answered, Asker, Unanswered, gathered
from harness.asking.preflight import make_contact
from harness.asking.window import Window
from harness.clients import Client, status
from harness.data import Dataset
from harness.diff.sides import Feed, Served
from harness.errors import CallError, CannotEncode, Refused, ServerFailed
from harness.explore.domains import decimals_of
from harness.explore.space import Candidate, CandidateBatch
from harness.outcomes import RowOutcomes
from harness.results.explore import Trouble
from harness.rows import Answers, Array, by_row, missing
from harness.target.model import Tolerance

_ROUNDING = 1e-4
"""Of an output's usual size. No larger error is put down to float32."""


@dataclass
class Heard:
    outcomes: RowOutcomes
    errors: dict[int, CallError]
    requests: list[Array]
    """The places of the rows of each request that was answered."""

    @property
    def reached(self) -> Array:
        return np.union1d(self.outcomes.answered, np.array([*self.errors], np.intp))

    def answer_to(self, place: int) -> Answers | str:
        return self.outcomes.answer_to(place) or self.outcomes.refused.get(place, "")

    def is_clean_refusal(self, place: int) -> bool:
        error = self.errors.get(place)
        return isinstance(error, Refused) and status.blame(error) == "client error"


class Silence(Exception):
    """A server stopped answering while `rows` were in flight."""

    def __init__(self, view: "View", error: CallError, rows: list[Candidate]) -> None:
        self.view, self.error, self.rows = view, error, rows


class View(Served):
    """One endpoint in one encoding, asked in batches or a row at a time."""

    def __init__(
        self,
        name: str,
        client: Client,
        feed: Feed,
        encoding: str | None,
        *,
        rowwise: bool,
        concurrency: int,
    ) -> None:
        super().__init__(client, feed, rowwise=rowwise, concurrency=concurrency)
        self._window = self.asker.window
        self.name, self._encoding = name, encoding
        self.is_alone = not rowwise or client.bare_codec.takes_one_row
        self.asker = Asker(client, encoding, batch=1 if self.is_alone else None)
        self.largest_request = 0
        """The most rows that it has answered at once."""

    def variant(self, name: str, encoding: str | None, *, is_alone: bool) -> "View":
        """Another view on the same connections."""
        twin = copy(self)
        twin.name, twin._encoding, twin.is_alone = name, encoding, is_alone
        twin.asker = Asker(self.asker.client, encoding, batch=1 if is_alone else None)
        twin._window = deepcopy(self._window)
        return twin

    def alone(self) -> "View":
        return self.variant(self.name, self._encoding, is_alone=True)

    def require_answers(self, rows: Dataset) -> None:
        """Raises unless the server takes some of the user's own rows in this encoding."""
        contact = make_contact(self.asker.client, self._in_own_terms(rows), self._encoding)
        if failure := contact.server_fault:
            raise ServerFailed(failure.reason.within(f"{self.name} fails every valid request"))

    def hear(
        self,
        batch: CandidateBatch,
        places: Array | None = None,
        until: float = math.inf,
        *,
        may_overlap: bool = False,
    ) -> Heard:
        """Ask these rows, or as many as there is time for. Raises Silence."""
        self.asker.window = self._window if may_overlap else Window(1)
        own, replies = self._in_own_terms(batch.data), list[Answered | Unanswered]()
        try:
            with suppress(CannotEncode):  # Rows that it cannot carry are left out.
                for reply in self.asker.replies(own, places):
                    replies.append(reply)
                    if time.monotonic() > until:
                        break
        except CallError as error:
            suspects = [batch.rows[n] for n in sorted(self.asker.unsettled)]
            raise Silence(self, error, suspects) from error
        refusals = [r for r in replies if isinstance(r, Unanswered)]
        errors = {r.place: r.error for r in refusals if isinstance(r.error, CallError)}
        requests = [reply.places for reply in replies if isinstance(reply, Answered)]
        self.largest_request = max([self.largest_request, *map(len, requests)])
        return Heard(gathered(replies), errors, requests)


class Symptom(NamedTuple):
    trouble: Trouble
    sentence: str


@dataclass
class Yardstick:
    """How far apart answers are when nothing is wrong, by output. All contrasts share one."""

    tolerance: Tolerance
    noise: dict[str, float] = field(default_factory=dict)
    """It holds the outputs that changed when the same rows were asked again."""
    rounding: dict[str, float] = field(default_factory=dict)
    nullable: set[str] = field(default_factory=set)
    """The outputs that may be null."""
    numeric: set[str] = field(default_factory=set)

    def learn_form(self, answers: Answers, expected: Answers) -> None:
        """From the user's own rows. There, a null beside a proper value is an optional field."""
        is_proper = np.any([has_value(output) for output in answers.values()], axis=0)
        is_expected = any(has_gap(output).any() for output in expected.values())
        for name, output in answers.items():
            if is_expected or (has_gap(output) & is_proper).any():
                self.nullable.add(name)
            if output.dtype.kind in "fiu":
                self.numeric.add(name)

    def lacks_value(self, name: str, output: Array) -> Array:
        """Which rows have a gap that is not allowed, or text such as "NaN" for a number."""
        lacks = has_gap(output) & (name not in self.nullable)
        if name in self.numeric and output.dtype == object:
            lacks |= by_row(np.vectorize(lambda value: isinstance(value, str), [bool])(output))
        return lacks

    def learn_noise(self, first: RowOutcomes, second: RowOutcomes, count: int) -> None:
        for _, ours, theirs in first.beside(second, count):
            for name, found in compare(ours, theirs, self.tolerance).outputs.items():
                if not found.same:
                    usual = float(np.quantile(found.error, 0.9, method="lower"))
                    self.noise[name] = max(self.noise.get(name, 0.0), 4 * usual)

    def learn_rounding(self, ours: Answers, found: Comparison) -> None:
        """Where large terms cancel, an answer near zero keeps the rounding error of the others.
        Where a server rounds its answers, the least error may now and then tip the last digit."""
        for name, part in found.outputs.items():
            if ours[name].dtype.kind == "f" and (finite := np.isfinite(ours[name])).any():
                size = float(np.quantile(np.abs(ours[name][finite]), 0.9))
                usual = min(10 * part.error[~part.differs].max(initial=0.0), _ROUNDING * size)
                decimals = decimals_of(ours[name][finite].astype(float))
                unit = 0.1**decimals if decimals else math.inf
                if unit < 20 * _ROUNDING * size and len(part.differs) > 32 * (
                    1 + part.differs.sum()
                ):
                    usual = max(usual, 1.5 * unit)
                self.rounding[name] = max(self.rounding.get(name, 0.0), usual)

    def beyond(self, found: Comparison) -> Array:
        """Which rows differ by more than noise and rounding."""
        beyond = np.zeros_like(found.differs)
        for name, part in found.outputs.items():
            floor = max(self.noise.get(name, 0.0), self.rounding.get(name, 0.0))
            beyond |= part.differs & ((part.error > floor) | (not floor) | bool(part.mismatches))
        return beyond


@dataclass
class ViewPair:
    """Two views that should agree, or one that should give a proper answer."""

    views: list[View]
    yardstick: Yardstick
    difference: str = ""
    """What to say where their answers differ. Empty if they may."""
    is_migration: bool = False
    """Whether only differences count, since both sides may share a fault."""

    def symptoms(self, heard: list[Heard], count: int) -> dict[int, Symptom]:
        found: dict[int, Symptom] = {}
        for places, _, comparison in self.comparisons(heard, count):
            differing = places[self.yardstick.beyond(comparison)].tolist()
            found |= dict.fromkeys(differing, Symptom("difference", self.difference))
        for view, own, other in list(zip(self.views, heard, heard[::-1], strict=True))[::-1]:
            answered = set(other.outcomes.answered.tolist()) if own.errors else set()
            for place, error in own.errors.items():
                is_clean = own.is_clean_refusal(place)
                if place in answered if self.is_migration else not is_clean:
                    found[place] = _failure(view.name, error, is_clean=is_clean)
            for places, answers in () if self.is_migration else own.outcomes.parts:
                for name, output in answers.items():
                    blank = Symptom("null", f"{view.name} gives null, NaN or infinity in {name!r}")
                    lacking = places[self.yardstick.lacks_value(name, output)]
                    found |= dict.fromkeys(lacking.tolist(), blank)
        return found

    def comparisons(
        self, heard: list[Heard], count: int
    ) -> Iterator[tuple[Array, Answers, Comparison]]:
        if self.difference:
            for places, ours, theirs in heard[0].outcomes.beside(heard[1].outcomes, count):
                yield places, ours, compare(ours, theirs, self.yardstick.tolerance)


def _failure(name: str, error: CallError, *, is_clean: bool) -> Symptom:
    if not isinstance(error, Refused):
        return Symptom("malformed reply", f"{name} gives a malformed reply")
    if is_clean:
        return Symptom("refusal", f"only {name} refuses the row, with status {error.status}")
    return Symptom("server error", f"{name} fails with status {error.status}")


def has_gap(output: Array) -> Array:
    """Which rows hold a null, a NaN or an infinity."""
    if varies_by_row(output):
        rows = (single_row(output, row) for row in range(len(output)))
        return np.array([(missing(r) if varies_by_row(r) else has_gap(r)).any() for r in rows])
    return by_row(~np.isfinite(output) if output.dtype.kind == "f" else missing(output))
