"""The rounds of a search: make rows, ask every view, and examine what looks wrong."""

import time
from collections import Counter, defaultdict
from collections.abc import Callable
from contextlib import suppress
from random import Random

import numpy as np

from harness.answers.evidence import Evidence
from harness.answers.structure.rankings import RankingCounts
from harness.clients import status
from harness.clients.retries import is_rate_limit
from harness.data import Dataset
from harness.explore.boundaries import Boundaries
from harness.explore.cases import Examiner, Suspect
from harness.explore.findings import Findings
from harness.explore.generators import Generators
from harness.explore.space import Candidate, Space
from harness.explore.views import Heard, Silence, Symptom, View, ViewPair
from harness.rows import take

_FIRST_ROUND, _LARGEST_ROUND = 64, 1024
_ALONE_EACH_ROUND = 16
_MOST_ROWS = 2_000_000
_NEAR_MISSES = 8
_MOST_SILENCES = 3
_IDLE_ROUNDS = 20
"""After so many rounds without a new row, there are hardly any left."""


class Exploration:
    """The first contrast gets every row, and those that ask rows alone get a few of each round.
    The others take turns."""

    def __init__(
        self, space: Space, contrasts: list[ViewPair], seed: int, max_time_s: float, most: int
    ) -> None:
        self.space, self.contrasts, self._rng = space, contrasts, Random(seed)
        self.yardstick = contrasts[0].yardstick
        self._max_time_s, self._ends = max_time_s, time.monotonic() + max_time_s
        self._overtime = self._ends + max(2, max_time_s / 10)
        self.generators = Generators(space, self._rng)
        self.findings = Findings(space, Examiner(space, self._rng, self._overtime), most)
        self.evidence = Evidence(self.yardstick.tolerance)
        self.counts: Counter[str] = Counter()
        self.rankings: dict[tuple[int, str], RankingCounts] = defaultdict(RankingCounts)
        """By the place of the contrast, and by output."""
        self.silence: Silence | None = None
        """What ended the search early."""
        self.fatal: Suspect | None = None
        """The rows that caused it, unless the cause is on our side."""
        self._boundaries = Boundaries(space, self._rng, self.yardstick.tolerance)
        self._unswept = self.generators.sweep()
        self._size = _FIRST_ROUND
        has_batches = not all(view.is_alone for view in contrasts[0].views)
        self._lone = [c for c in contrasts[1:] if c.views[-1].is_alone and has_batches]

    @property
    def unswept(self) -> int:
        """How many of the unusual values there was no time for."""
        return len(self._unswept)

    def run(self, progress: Callable[[], None], room: int) -> None:
        """Search until the time is up or a server falls silent. A round has at most `room` rows."""
        ours = status.CREDENTIALS_REFUSED
        for _ in range(_MOST_SILENCES):
            try:
                if not self.counts["tried"]:
                    self._calibrate(room)
                self._search(progress, room)
            except Silence as silence:
                self.silence = silence
                if is_rate_limit(silence.error) or status.has_status(silence.error, ours):
                    return
                if silence.rows and (fatal := self._blame(silence)):
                    self.fatal = fatal
                    return
                self.counts["silences"] += 1
            else:
                self.silence = None
                return

    def _calibrate(self, room: int) -> None:
        """Ask some of the user's rows twice, to learn what is usual."""
        rows = self.generators.from_file(min(_FIRST_ROUND, room)) or self.space.rows[:room][:8]
        for view in self.contrasts[0].views:
            batch = self.space.batch(rows)
            first = view.hear(batch, until=time.monotonic() + self._max_time_s / 20)
            again = view.hear(batch, first.outcomes.answered).outcomes
            self.yardstick.learn_noise(first.outcomes, again, len(rows))
            rows = rows[: max(8, int(first.reached.max(initial=0)) + 1)]
            for _, answers in first.outcomes.parts:
                self.yardstick.learn_form(answers, self.space.data.expected or {})
        self._round(rows, self.contrasts, self._overtime)

    def _search(self, progress: Callable[[], None], room: int) -> None:
        others = [c for c in self.contrasts[1:] if c not in self._lone]
        idle = 0
        while self._goes_on() and idle < _IDLE_ROUNDS:
            began, size, before = time.monotonic(), min(self._size, room), self.counts["tried"]
            turn = self.counts["rounds"] = self.counts["rounds"] + 1
            contrasts = [self.contrasts[0], *self._lone]
            if self._unswept:
                # They go alone first, so that one which ends the server can be named.
                is_early = began < self._ends - 0.75 * self._max_time_s
                count = _ALONE_EACH_ROUND if is_early else size
                rows, self._unswept = self._unswept[:count], self._unswept[count:]
                self._round(rows, self.contrasts, self._ends)
            else:
                lines = self._boundaries.rows(size // 2, self.generators.near)
                rows = self.generators.from_file(size // 8)
                rows += self.generators.mixed(max(size - len(lines) - len(rows), 1))
                rows = [
                    r for r in rows if r.kind == "recombined" or not self.findings.would_hurt(r)
                ]
                self._rng.shuffle(rows)
                contrasts += [others[turn % len(others)]] if others else []
                self._round(rows, contrasts, self._ends, lines)
            idle = idle + 1 if self.counts["tried"] == before else 0
            progress()

    def _goes_on(self) -> bool:
        is_over = self.findings.is_full or self.counts["tried"] >= _MOST_ROWS
        return not is_over and time.monotonic() < self._ends

    def _round(
        self,
        new: list[Candidate],
        contrasts: list[ViewPair],
        until: float,
        lines: list[Candidate] | None = None,
    ) -> None:
        if not (rows := [*(lines or ()), *new]):
            return
        began, start = time.monotonic(), len(rows) - len(new)
        batch = self.space.batch(rows)
        # A lone row costs a whole request, so two servers get few once the sweep is over.
        is_thrifty = lines is not None and contrasts[0].is_migration
        few = np.arange(start, len(rows))[: _ALONE_EACH_ROUND // (4 if is_thrifty else 1)]
        heard: dict[View, Heard] = {}
        for contrast in self._lone:
            for view in (view for view in contrast.views if view.is_alone):
                heard[view] = view.hear(batch, few, self._overtime)
        main = contrasts[0].views[0]
        asked = time.monotonic()
        # Requests overlap only after the sweep, whose rows are the likeliest to end a server.
        may_overlap = lines is not None
        heard[main] = main.hear(batch, until=until, may_overlap=may_overlap)
        # A boundary takes several rounds to find, so rounds grow only while they are quick.
        if lines is not None and time.monotonic() - asked < self._max_time_s / 40:
            self._size = min(2 * self._size, _LARGEST_ROUND)
        places = np.union1d(heard[main].reached, np.array([*heard[main].outcomes.skipped], np.intp))
        for view in (view for c in contrasts for view in c.views if view not in heard):
            heard[view] = view.hear(batch, places, self._overtime, may_overlap=may_overlap)
        is_new = [place >= start or self.generators.is_new(r) for place, r in enumerate(rows)]
        self._learn(rows, is_new, batch.data, [heard[view] for view in contrasts[0].views])
        if lines:
            noise = max(filter(np.isfinite, self.yardstick.noise.values()), default=0.0)
            self._boundaries.narrow(heard[main].outcomes, len(rows), noise)
        suspects: dict[int, Suspect] = {}
        for contrast in contrasts:
            own = [heard[view] for view in contrast.views]
            for places, ours, found in contrast.comparisons(own, len(rows)):
                for name, part in found.outputs.items():
                    self.rankings[self.contrasts.index(contrast), name].add(part)
                if self.counts["rounds"] < 8:
                    self.yardstick.learn_rounding(ours, found)
                self.counts["excused"] += int((found.differs & ~self.yardstick.beyond(found)).sum())
                errors = np.where(found.differs, 0, found.error)
                nearest = [n for n in np.argsort(-errors)[:_NEAR_MISSES] if errors[n]]
                if nearest and contrast is contrasts[0]:
                    self.generators.near = [rows[places[n]] for n in nearest]
            for place, symptom in contrast.symptoms(own, len(rows)).items():
                if place not in suspects and is_new[place]:
                    suspects[place] = _suspect(contrast, symptom, rows, place, own)
        self.counts["suspect recombined"] += sum(rows[p].kind == "recombined" for p in suspects)
        now, is_noisy = time.monotonic(), bool(self.yardstick.noise)
        self.findings.add(list(suspects.values()), 2 * now - began, is_noisy=is_noisy)

    def _learn(
        self, rows: list[Candidate], is_new: list[bool], data: Dataset, heard: list[Heard]
    ) -> None:
        first, last = heard[0], heard[-1]
        skipped = {*first.outcomes.skipped, *last.outcomes.skipped}
        answered = set(np.intersect1d(first.outcomes.answered, last.outcomes.answered).tolist())
        for place in {*last.reached.tolist(), *skipped}:
            if is_new[place]:
                self.counts["tried"] += 1
                self.generators.sent[rows[place].kind] += 1
                self.generators.answered[rows[place].kind] += place in answered
        for place in first.errors.keys() & last.errors.keys():
            if first.is_clean_refusal(place) and last.is_clean_refusal(place):
                self.generators.refused(rows[place])
            else:
                self.counts["failed everywhere"] += 1
        if not self.evidence.rows or self.evidence.doubt():
            for places, answers in first.outcomes.parts:
                self.evidence.add(answers, take(data.rows.columns, places))

    def _blame(self, silence: Silence) -> Suspect | None:
        """The rows that were in flight when a server fell silent. If it is back, they are sent
        alone, and None means that none of them silences it again."""
        lone = (view for c in self._lone for view in c.views if view.is_alone)
        view = next((view for view in lone if view.name == silence.view.name), silence.view)
        rows, what = silence.rows, "stopped answering"
        with suppress(Silence):
            view.hear(self.space.batch(self.space.rows[:1]))
            try:
                view.hear(self.space.batch(rows), until=time.monotonic() + self._max_time_s)
            except Silence as again:
                rows, what = again.rows, "gives no reply"
            else:
                return None
        what += f", and any of {len(rows):,} rows may be the cause" * (len(rows) > 1)
        symptom = Symptom("silence", f"{view.name} {what}")
        return Suspect(ViewPair([view], self.yardstick), symptom, rows, 0)


def _suspect(
    contrast: ViewPair, symptom: Symptom, rows: list[Candidate], place: int, heard: list[Heard]
) -> Suspect:
    requests = (r.tolist() for each in heard for r in each.requests if place in r)
    request = max(requests, key=len, default=[place])
    return Suspect(contrast, symptom, [rows[n] for n in request], request.index(place))
