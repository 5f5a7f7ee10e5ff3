"""Adds up what the workers report."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from harness.load.figures.histogram import Histogram
from harness.load.figures.misses import Misses
from harness.load.figures.stream_totals import StreamTotals
from harness.load.figures.trend import Trend
from harness.load.messages import MOST_EXAMPLES, SAMPLE, WAIT, Outcome, WorkerReport
from harness.objectives import Objective
from harness.results.load import ErrorKind, FaultSecond, Percentiles, Second, WrongAnswer
from harness.rows import Array


@dataclass
class _Second:
    requests: int = 0
    errors: int = 0
    wrong: int = 0
    histogram: str = ""  # compressed, so that a long run stays small
    latency_ms: Percentiles = field(default_factory=Percentiles)


class Totals:
    def __init__(self, objectives: Sequence[Objective], *, streams: bool = False) -> None:
        self.streams = StreamTotals(objectives) if streams else None
        self.latency, self.service, self.lag = Histogram(), Histogram(), Histogram()
        self.misses = {o: Misses() for o in objectives if o.kind == "latency"}
        self.percentiles = [objective.percentile for objective in objectives]
        self.outcomes: Counter[int] = Counter()
        self.warmup_requests = self.warmup_wrong = self.warmup_errors = 0
        self.trend = Trend()
        self.error_kinds: dict[str, ErrorKind] = {}
        self.wrong_examples: list[WrongAnswer] = []
        self.suspects: list[int] = []
        self.workers: dict[str, WorkerReport] = {}
        """Each worker's latest report. A worker without a final report was lost."""
        self.replies_in_time = 0.0
        """Each answer counts for the share of its wait that lay within the measured time."""
        self._replies: Counter[int] = Counter()
        self._seconds: dict[int, _Second] = {}
        self._fault_seconds: dict[int, FaultSecond] = {}

    @property
    def requests(self) -> int:
        return self.outcomes.total()

    @property
    def errors(self) -> int:
        return self.outcomes[Outcome.ERROR_REPLY] + self.outcomes[Outcome.UNANSWERED]

    @property
    def wrong(self) -> int:
        return self.outcomes[Outcome.WRONG]

    @property
    def measured_s(self) -> float:
        return max((worker.measured_s for worker in self.workers.values()), default=0.0)

    def add(self, progress: WorkerReport) -> None:
        self.workers[progress.worker] = progress
        for kind, (count, example) in progress.errors.items():
            entry = ErrorKind(kind=kind, count=0, example=example)
            self.error_kinds.setdefault(kind, entry).count += count
        for row, expected, received in progress.wrong[: MOST_EXAMPLES - len(self.wrong_examples)]:
            self.wrong_examples.append(WrongAnswer(row=row, expected=expected, received=received))
        self.suspects += progress.suspects[: MOST_EXAMPLES - len(self.suspects)]
        if self.streams and progress.waits:
            self.streams.add(waits := np.frombuffer(progress.waits, WAIT))
            self.streams.add_arrivals(waits, progress.measured_s)
        samples = np.frombuffer(progress.samples, SAMPLE)
        replied = samples[(samples["outcome"] <= Outcome.WRONG) & (samples["done"] >= 0)]
        due, done = replied["due"], replied["done"]
        outside_s = np.maximum(-due, 0) + np.maximum(done - progress.measured_s, 0)
        shares = 1 - outside_s / np.maximum(done - due, 1e-9)
        self.replies_in_time += float(shares.clip(0).sum())
        self._replies.update(_counts(done))
        warming = samples["due"] < 0
        self.warmup_requests += int(warming.sum())
        outcomes = _counts(samples["outcome"][warming])
        self.warmup_wrong += outcomes[Outcome.WRONG]
        self.warmup_errors += outcomes[Outcome.ERROR_REPLY] + outcomes[Outcome.UNANSWERED]
        # A stall that began in the warm-up still holds callers up in the measured time.
        for objective, misses in self.misses.items():
            misses.add_waits(objective, samples["done"][warming])
        if not warming.all():
            self._add_measured(samples[~warming])

    def _add_measured(self, samples: Array) -> None:
        latency, lag = samples["done"] - samples["due"], samples["sent"] - samples["due"]
        self.latency.record(latency)
        self.service.record(latency - lag)
        self.lag.record(lag)
        taken = samples["outcome"] != Outcome.ERROR_REPLY  # a request that is shed never queues
        self.trend.record(
            *(a[taken] for a in (samples["due"], latency - lag, samples["lag_allowance"]))
        )
        self.outcomes.update(_counts(samples["outcome"]))
        for objective, misses in self.misses.items():
            misses.add(objective, latency, np.maximum(lag, samples["lag_allowance"]))
        numbers = samples["due"].astype(np.int64)
        for number in np.unique(numbers).tolist():
            second, within = self._seconds.setdefault(number, _Second()), numbers == number
            outcomes = _counts(samples["outcome"][within])
            second.requests += outcomes.total()
            second.errors += outcomes[Outcome.ERROR_REPLY] + outcomes[Outcome.UNANSWERED]
            second.wrong += outcomes[Outcome.WRONG]
            histogram = Histogram(second.histogram)
            histogram.record(latency[within])
            second.histogram = histogram.encoded()
            second.latency_ms = histogram.percentiles(self.percentiles)
        self._add_faults(samples[~np.isin(samples["outcome"], (Outcome.RIGHT, Outcome.UNFINISHED))])

    def _add_faults(self, faults: Array) -> None:
        """By arrival, since a request that a rollout cuts off was due before the rollout began."""
        numbers = faults["done"].astype(np.int64)
        for number in np.unique(numbers).tolist():
            own = faults[numbers == number]
            first_s, wrong = float(own["done"].min()), int((own["outcome"] == Outcome.WRONG).sum())
            second = self._fault_seconds.setdefault(number, FaultSecond(first_s=first_s))
            second.first_s = min(second.first_s, first_s)
            second.errors += len(own) - wrong
            second.wrong += wrong

    def fault_seconds(self) -> list[FaultSecond]:
        return [second.model_copy() for _, second in sorted(self._fault_seconds.items())]

    def seconds(self) -> list[Second]:
        last = max([*self._seconds, int(self.measured_s - 0.001)]) if self._seconds else -1
        return [self._second(number) for number in range(last + 1)]

    def _second(self, number: int) -> Second:
        second = self._seconds.get(number, _Second())
        return Second(
            second=number,
            answered=self._replies[number],
            streams=self.streams.second(number) if self.streams else None,
            **vars(second),
        )


def _counts(numbers: Array) -> Counter[int]:
    values, counts = np.unique(numbers.astype(np.int64), return_counts=True)
    return Counter(dict(zip(values.tolist(), counts.tolist(), strict=True)))
