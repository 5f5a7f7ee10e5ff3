"""The replies that workers hand to the master, so that the judge of answers can see them whole."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from harness.answers.tally import Tally
from harness.clients import Client, Response
from harness.clients.batching import joined
from harness.data import Dataset
from harness.load.messages import Outcome, Source, WorkerReport
from harness.load.pool.workload import Workload
from harness.results.base import Judgement
from harness.rows import Answers, Array, take

_RIGHT_FOR_EACH_WRONG = 4
_COUNTS = np.dtype([(n, np.int64) for n in ("right", "wrong", "right_early", "wrong_early")])
"""The replies to one request, by what their worker found. The early ones came in the warm-up."""


class KeptPair(NamedTuple):
    request: int
    expected: Answers
    received: Answers


class KeptReplies:
    """Each worker's first right reply to a request, and the first that `max_differing` excused."""

    def __init__(self, client: Client, workload: Workload, rows: Dataset) -> None:
        self._client, self._workload, self._rows = client, workload, rows
        self._replies: dict[Source, dict[bool, Response]] = defaultdict(dict)
        """By whether the reply was excused."""
        self._wrong: dict[int, Response] = {}
        self._excused: Counter[Source] = Counter()
        self._counts: dict[str, Array] = defaultdict(lambda: np.zeros(workload.count, _COUNTS))

    def add(self, report: WorkerReport, samples: Array) -> None:
        status: int | str = "OK" if self._client.endpoint.is_grpc else 200
        for request, is_excused, body, headers in report.kept_replies:
            self._replies[report.worker, request][is_excused] = Response(status, headers, body)
        for request, body, headers in report.wrong_replies:
            self._wrong.setdefault(request, Response(status, headers, body))
        self._excused.update((report.worker, request) for request in report.excused)
        if self._replies:
            counts, numbers = self._counts[report.worker], samples["request"].astype(np.intp)
            for outcome, name in ((Outcome.RIGHT, "right"), (Outcome.WRONG, "wrong")):
                alike, early = samples["outcome"] == outcome, samples["due"] < 0
                np.add.at(counts[name], numbers[alike & ~early], 1)
                np.add.at(counts[f"{name}_early"], numbers[alike & early], 1)

    @property
    def sources(self) -> list[Source]:
        return list(self._replies)

    def count(self, source: Source, *names: str) -> int:
        """How many replies it had of these kinds, which are the fields of `_COUNTS`."""
        counts = self._counts[source[0]][source[1]]
        return sum(int(counts[name]) for name in names)

    def first(self, source: Source) -> Answers:
        return self._read(source[1], self._replies[source][False])

    def judge_excuses(self) -> Judgement | None:
        """Whether what the tolerance excused, one reply at a time, adds up to a dead model.

        Each request counts once, however often it was sent, and with the reply that it mostly got.
        """
        workload, pairs = self._workload, []
        for source, replies in self._replies.items() if workload.expected or self._excused else ():
            differs = 2 * self._excused[source] > self.count(source, "right", "right_early")
            rows = workload.rows_of(request := source[1])
            expected = take(workload.expected, rows) if workload.expected else self.first(source)
            pairs.append(
                KeptPair(
                    request, expected, self._read(request, replies[differs or False not in replies])
                )
            )
        return self.tally(pairs).fault("got a wrong answer") if pairs else None

    def judge_wrong(self) -> Judgement | None:
        """How the wrong replies differ. Requests that only got right ones count as exact, or a few
        small errors would look like rounding."""
        workload, pairs = self._workload, []
        if not (self._wrong and workload.expected):
            return None
        others = sorted(workload.history.answered - self._wrong.keys())
        for request in [*self._wrong, *others[: _RIGHT_FOR_EACH_WRONG * len(self._wrong) + 1000]]:
            expected = take(workload.expected, workload.rows_of(request))
            reply = self._wrong.get(request)
            pairs.append(
                KeptPair(request, expected, self._read(request, reply) if reply else expected)
            )
        return self.tally(pairs).fault("sampled were wrong")

    def tally(self, pairs: Iterable[KeptPair], *, is_sample: bool = False) -> Tally:
        workload = self._workload
        by_names: dict[object, list[KeptPair]] = defaultdict(list)
        for pair in pairs:
            by_names[frozenset(pair.expected), frozenset(pair.received)].append(pair)
        is_sample |= workload.is_sample or sum(map(len, by_names.values())) < workload.count
        tally = Tally(self._client.target.tolerance, is_sample=is_sample, is_own=workload.learns)
        for alike in by_names.values():
            requests, expected, received = zip(*alike, strict=True)
            rows = self._rows.take(workload.rows_of_each(requests))
            tally.add(replace(rows, expected=joined(expected)), joined(received))
        return tally

    def _read(self, request: int, response: Response) -> Answers:
        return self._client.codec.read(response, self._workload.sizes[request]).outputs
