"""Verifies a run that had no `expected`, by sending some of its rows again afterwards, alone.

Asking beforehand would delay the start and fill the server's cache. During the run, workers hold
each reply to the first one for its request, so confirming that first reply confirms them all.
"""

import logging
import time
from collections import deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

import numpy as np

from harness._util.text import sanitize
from harness.answers.allowance import Tally
from harness.answers.compare import Comparison, answer_at, answering, compare
from harness.asking.choosing import telling_rows
from harness.clients import Client, Response
from harness.clients.batching import joined
from harness.data.strata import strata, stratified
from harness.errors import CallError
from harness.load.messages import Outcome, WorkerReport
from harness.load.pool.workload import NOT_REPEATABLE, Provenance, Workload
from harness.results.load import WrongAnswer
from harness.rows import Answers, Array, missing

logger = logging.getLogger(__name__)

_MOST_DECODED = 4096
_FEWEST_ASKED = 2
_SLOW_S, _MOST_AT_ONCE = 0.25, 64


@dataclass
class Rechecked:
    requests: int = 0
    """How many different requests were asked again."""
    verified: int = 0
    wrong: int = 0
    wrong_in_warmup: int = 0
    examples: list[WrongAnswer] = field(default_factory=list)
    overturned: set[tuple[str, int]] = field(default_factory=set)
    """The worker and the request of each first reply that proved wrong."""
    telling_rows: int | None = None
    fault: str = ""
    """Why the replies cannot be judged, if the cause is not the server's."""
    is_repeatable: bool = True


class Recheck:
    def __init__(self, client: Client, workload: Workload, origin: Provenance) -> None:
        assert origin.inputs is not None
        self._client, self._workload = client, workload
        self._rows, self._encoding = origin.inputs, origin.encoding
        self._first_replies: dict[int, tuple[bytes, dict[str, str]]] = {}
        self._workers: dict[str, int] = {}
        self._first_seen_by = np.full(workload.count, -1)
        self._agreeing = np.zeros(workload.count, np.int64)
        """For each request, the measured replies that are like its first."""
        self._differing = np.zeros(workload.count, np.int64)
        self._disputed: set[int] = set()
        self._warming: set[int] = set()
        self._deadline = 0.0
        self._timeout_s: float | None = None

    def add(self, progress: WorkerReport, samples: Array) -> None:
        worker = self._workers.setdefault(progress.worker, len(self._workers))
        for request, body, headers in progress.first_replies:
            if request not in self._first_replies:
                self._first_replies[request], self._first_seen_by[request] = (body, headers), worker
        # Workers share the requests of a small pool, and each has a first reply of its own.
        # Only the one that is kept will be confirmed, so the other workers' stay unverified.
        samples = samples[self._first_seen_by[samples["request"].astype(np.intp)] == worker]
        numbers, measured = samples["request"].astype(np.intp), samples["due"] >= 0
        is_right, is_wrong = (samples["outcome"] == o for o in (Outcome.RIGHT, Outcome.WRONG))
        np.add.at(self._agreeing, numbers[is_right & measured], 1)
        np.add.at(self._differing, numbers[is_wrong & measured], 1)
        self._disputed.update(numbers[is_wrong].tolist())
        self._warming.update(numbers[is_right & ~measured].tolist())

    def run(self, budget_s: float, served_rps: float, *, hurried: bool) -> Rechecked:
        """The counts of wrong answers are to be added to the workers' own, and may be negative."""
        result, under_load = Rechecked(), self._decoded()
        self._deadline, self._timeout_s = time.monotonic() + budget_s, budget_s if hurried else None
        tolerance, alone = self._client.target.tolerance, list[Answers]()
        tally, has_repeated = Tally(len(self._rows), is_sample=True), False
        for request, answers in self._answers(under_load, served_rps, hurried=hurried):
            alone.append(answers)
            logger.info("Checking answers by asking again: %d done", len(alone))
            comparison = compare(answers, under_load[request], tolerance)
            positions = self._workload.positions[self._workload.rows_of(request)]
            is_right = comparison.same or bool(
                comparison.differing
                and not comparison.mismatches
                and tally.excuses(comparison.differing, positions, len(alone) * len(positions))
            )
            if not has_repeated and (not is_right or request in self._disputed):
                has_repeated = True
                again = self._ask(request)
                if again is not None and not compare(answers, again, tolerance).same:
                    fault = f"{self._client.target.name} {NOT_REPEATABLE}"
                    return Rechecked(fault=fault, is_repeatable=False)
            if is_right:
                result.verified += int(self._agreeing[request])
                continue
            # The replies that differed from this wrong one may well have been right.
            result.wrong += int(self._agreeing[request] - self._differing[request])
            result.overturned.add((list(self._workers)[self._first_seen_by[request]], request))
            result.wrong_in_warmup += request in self._warming
            result.examples.append(_example(answers, under_load[request], comparison, positions))
        result.requests = len(alone)
        if alone and all(missing(output).all() for each in alone for output in each.values()):
            result.fault = "every answer is null or NaN, so there is nothing to check replies by"
        elif alone and len({frozenset(each) for each in alone}) == 1:
            result.telling_rows = len(telling_rows(joined(alone), tolerance))
        return result

    def _answers(
        self, under_load: dict[int, Answers], served_rps: float, *, hurried: bool
    ) -> Iterator[tuple[int, Answers]]:
        """Requests with their answers, while there is time. One that fails stays unverified.

        A slow model is asked as many at once as it served during the run. Only an answer that
        was given alone may contradict the run, so one that differs is asked once more.
        """
        tolerance, waiting = self._client.target.tolerance, deque(self._in_order(under_load))
        owed, at_once = 0 if hurried else _FEWEST_ASKED, 1
        while waiting and (owed > 0 or time.monotonic() < self._deadline):
            if at_once > 1:
                wave = [waiting.popleft() for _ in range(min(at_once, len(waiting)))]
                with ThreadPoolExecutor(len(wave)) as pool:
                    replies = list(pool.map(self._ask, wave))
                for request, answers in zip(wave, replies, strict=True):
                    if answers is None:
                        continue
                    if compare(answers, under_load[request], tolerance).same:
                        yield request, answers
                    else:
                        waiting.appendleft(request)
                        owed, at_once = 2, 0  # and from now on, one at a time
            else:
                began, request = time.monotonic(), waiting.popleft()
                if (answers := self._ask(request)) is not None:
                    if at_once and (alone_s := time.monotonic() - began) > _SLOW_S:
                        served = served_rps * alone_s / self._workload.batch
                        at_once = max(1, min(int(served), _MOST_AT_ONCE))
                    yield request, answers
            owed -= 1

    def _decoded(self) -> dict[int, Answers]:
        """The first replies to requests from all over the run."""
        client, replies = self._client, self._first_replies
        status: int | str = "OK" if client.endpoint.is_grpc else 200
        shuffled = np.random.default_rng(0).permutation(list(replies)).tolist()
        shuffled.sort(key=lambda request: request not in self._disputed)
        return {
            request: client.codec.read(
                Response(status, replies[request][1], replies[request][0]), self._workload.batch
            ).outputs
            for request in shuffled[:_MOST_DECODED]
        }

    def _in_order(self, under_load: dict[int, Answers]) -> list[int]:
        """Requests whose replies disagreed come first. Then rare and common answers take turns."""
        requests, batch = np.array(list(under_load), np.intp), self._workload.batch
        if len({frozenset(answers) for answers in under_load.values()}) == 1:
            numbers = strata(joined(list(under_load.values())).values(), len(requests) * batch)
            requests = requests[stratified(numbers, 0) // batch]
        return sorted(
            dict.fromkeys(requests.tolist()),
            key=lambda request: (request not in self._disputed, not self._agreeing[request]),
        )

    def _ask(self, request: int) -> Answers | None:
        """Its rows go one at a time while there is time, and the rest of them together."""
        client, rows = self._client, self._rows.take(self._workload.rows_of(request))
        parts = []
        while len(rows):
            size = 1 if client.target.rowwise and time.monotonic() < self._deadline else len(rows)
            part, rows = rows.take(slice(size)), rows.take(slice(size, None))
            try:
                response = client.send(client.prepare(part, self._encoding), self._timeout_s)
                parts.append(client.codec.read(response, size).outputs)
            except CallError:
                return None
        return joined(parts)


def _example(
    alone: Answers, under_load: Answers, comparison: Comparison, positions: Array
) -> WrongAnswer:
    row = int(np.argmax(comparison.differs))
    received = "; ".join(comparison.mismatches) or repr(
        answer_at(answering(alone, under_load), row)
    )
    return WrongAnswer(
        row=int(positions[row]) + 1,
        expected=sanitize(repr(answer_at(alone, row)), 200),
        received=sanitize(received, 200),
    )
