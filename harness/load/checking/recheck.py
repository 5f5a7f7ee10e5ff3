"""Verifies a run that had no `expected`, by asking about its rows again afterwards, alone.

Asking beforehand would delay the start and fill the server's cache. During the run, workers hold
each reply to the first one for its request, so confirming that first reply confirms them all.
"""

import logging
import random
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from time import monotonic

import numpy as np

from harness.answers.compare import compare
from harness.answers.comparison import Comparison
from harness.answers.tally import Tally
from harness.asking.asker import Answered, Asker
from harness.clients import Client
from harness.clients.batching import joined
from harness.data import Dataset
from harness.data.strata import strata, stratified
from harness.errors import CallError
from harness.load.checking.checker import mistake_in
from harness.load.checking.kept import KeptPair, KeptReplies
from harness.load.checking.review import Review
from harness.load.judging.confidence import ENOUGH_VERIFIED
from harness.load.messages import Source
from harness.load.pool.workload import Provenance, Workload, not_repeatable
from harness.results.base import Judgement, Verdict
from harness.results.load import LoadFigures, WrongAnswer
from harness.rows import Answers

logger = logging.getLogger(__name__)

PATIENCE_S = 300.0
"""The longest that asking again may take, where a pass depends on it."""
_ALONE_SHARE = 0.3
"""Requests go one at a time if that takes no more than this share of the patience."""
_USUAL_S = 2.0, 10.0  # a third of the measured time, within these bounds
HURRIED_S = 1.0  # after Ctrl-C, the report does not wait out a whole deadline
_MOST_DECODED, _FEWEST_ASKED, _MOST_RARE, _MOST_AT_ONCE = 4096, 2, 16, 64


class Recheck:
    def __init__(
        self, client: Client, workload: Workload, origin: Provenance, kept: KeptReplies
    ) -> None:
        self._client, self._workload, self._origin, self._kept = client, workload, origin, kept
        sources = random.Random(0).sample(kept.sources, len(kept.sources))
        sources.sort(key=lambda source: not kept.count(source, "right"))  # the warm-up's go last
        disputed = [s for s in sources if kept.count(s, "wrong", "wrong_early")][:_MOST_DECODED]
        self._under_load = {s: kept.first(s) for s in [*sources[:_MOST_DECODED], *disputed]}
        self._chosen = dict.fromkeys([*disputed, *self._rare()])
        """Those that are asked first and on purpose, and so are no part of the random sample."""
        self._alone: dict[Source, tuple[Answers, Comparison]] = {}
        self._drawn = self._failures = 0
        self._has_differed = False
        self._usual_end = self._latest_s = 0.0

    def settle(self, review: Review, run: LoadFigures, patience_s: float) -> None:
        """Puts what is found in place of the workers' own counts, which `review` holds."""
        usual_s = HURRIED_S if run.interrupted else float(np.clip(run.measured_s / 3, *_USUAL_S))
        began, is_repeatable = monotonic(), True
        self._usual_end = began + usual_s
        waiting = deque(self._chosen | dict.fromkeys(self._under_load))
        try:
            owed = 0 if run.interrupted else _FEWEST_ASKED
            while waiting and (owed > 0 or monotonic() < self._usual_end):
                self._ask_alone(waiting.popleft())
                owed -= 1
            self._ask_until_enough(waiting, run, began + patience_s)
            is_repeatable = self._is_repeatable()
        except KeyboardInterrupt:  # it ends the asking, and the run still gets its report
            review.interrupted = True
        review.asked_again = len({request for _, request in self._alone})
        if is_repeatable:
            self._count(review)
        else:
            review.verified = review.wrong = review.wrong_in_warmup = 0
            review.examples = []
            review.judgement = Judgement(Verdict.ERROR, not_repeatable(self._client))

    def _ask_until_enough(self, waiting: deque[Source], run: LoadFigures, end: float) -> None:
        """A slow model is asked as many at once as it served during the run. Only an answer that
        was given alone may contradict the run, so one that differs is asked once more."""
        each_s = min(run.service_ms.p50 / 1000, self._latest_s)
        at_once = int(np.clip(run.achieved_rps * each_s, 1, _MOST_AT_ONCE))
        if each_s * min(len(waiting), ENOUGH_VERIFIED) <= _ALONE_SHARE * (end - monotonic()):
            at_once = 1
        while waiting and self._is_worth_asking() and monotonic() < end:
            wave = [waiting.popleft() for _ in range(min(at_once, len(waiting)))]
            if len(wave) > 1:
                with ThreadPoolExecutor(len(wave)) as pool:
                    answers = list(pool.map(self._ask, wave))
                wave = [s for s, a in zip(wave, answers, strict=True) if not self._agrees(s, a)]
            for source in wave:
                if self._is_worth_asking() and monotonic() < end:
                    self._ask_alone(source)

    def _is_worth_asking(self) -> bool:
        is_wrong = self._has_differed and not self._client.target.tolerance.has_allowance
        is_down = self._failures > len(self._alone)
        return self._drawn < ENOUGH_VERIFIED and not (is_wrong or is_down)

    def _agrees(self, source: Source, answers: Answers | None) -> bool:
        if answers is None or not (found := self._compare(source, answers)).same:
            return False
        self._note(source, answers, found)
        return True

    def _ask_alone(self, source: Source) -> None:
        began, answers = monotonic(), self._ask(source)
        self._latest_s = monotonic() - began
        if answers is None:
            self._failures += 1
        else:
            self._note(source, answers, self._compare(source, answers))

    def _compare(self, source: Source, answers: Answers) -> Comparison:
        return compare(answers, self._under_load[source], self._client.target.tolerance)

    def _note(self, source: Source, answers: Answers, found: Comparison) -> None:
        self._alone[source] = answers, found
        self._drawn += source not in self._chosen and bool(self._kept.count(source, "right"))
        self._has_differed |= not found.same
        logger.info("Checking answers by asking again: %d done", len(self._alone))

    def _ask(self, source: Source) -> Answers | None:
        """Its rows go one at a time in the usual time, and after that together. None if any of
        them gets no answer, which leaves the request unverified."""
        rows, parts = self._origin.pool.take(self._workload.rows_of(source[1])), []
        while len(rows):
            is_alone = self._client.target.rowwise and monotonic() < self._usual_end
            size = 1 if is_alone else len(rows)
            if (answers := self._answers(rows.take(slice(size)))) is None:
                return None
            rows = rows.take(slice(size, None))
            parts.append(answers)
        return joined(parts)

    def _answers(self, rows: Dataset) -> Answers | None:
        try:
            reply = next(Asker(self._client, self._origin.encoding, batch=len(rows)).replies(rows))
        except CallError:
            return None
        if isinstance(reply, Answered) and len(reply.places) == len(rows):
            return reply.prediction.outputs
        return None

    def _is_repeatable(self) -> bool:
        """A model that differs from itself when asked alone cannot be blamed for the load."""
        tolerance, are_excused = self._client.target.tolerance, _excuses_all(self._tally())
        for source, (answers, found) in self._alone.items():
            if not (found.same or are_excused) or self._kept.count(source, "wrong", "wrong_early"):
                again = self._ask(source)
                return again is None or compare(answers, again, tolerance).same
        return True

    def _tally(self) -> Tally:
        return self._kept.tally(
            KeptPair(source[1], answers, self._under_load[source])
            for source, (answers, _) in self._alone.items()
        )

    def _count(self, review: Review) -> None:
        kept, workload, unverified = self._kept, self._workload, review.verified
        tally = self._tally()
        are_excused, review.verified = _excuses_all(tally), 0
        examples = []
        for source, (answers, found) in self._alone.items():
            unverified -= (alike := kept.count(source, "right"))
            if found.same or are_excused:
                review.verified += alike
                continue
            # The replies that differed from this wrong one may well have been right.
            review.wrong += alike - kept.count(source, "wrong")
            review.wrong_in_warmup += bool(kept.count(source, "right_early"))
            review.overturned.add(source)
            positions = workload.positions[workload.rows_of(source[1])]
            row, wanted, got = mistake_in(found, answers, self._under_load[source], positions)
            examples.append(WrongAnswer(row=row, expected=wanted, received=got))
        review.examples[:0] = examples
        review.sampled = self._drawn if unverified else None
        review.telling_rows = tally.evidence.telling if tally.rows else None
        review.judgement = tally.fault("got a wrong answer") if tally.rows else None
        review.weigh(kept, self._origin, tally.evidence.doubt() if tally.rows else None)

    def _rare(self) -> list[Source]:
        """A few in which rare and common answers take turns, since only rare ones can tell."""
        sources, answers = list(self._under_load), list(self._under_load.values())
        if len({frozenset(each) for each in answers}) != 1:
            return []
        sizes = self._workload.sizes_of([request for _, request in sources])
        owners = np.repeat(np.arange(len(sources)), sizes)
        numbers = strata(joined(answers).values(), len(owners))
        return [sources[n] for n in owners[stratified(numbers, 0)[:_MOST_RARE]]]


def _excuses_all(tally: Tally) -> bool:
    return not tally.beyond(is_sample=tally.is_sample)
