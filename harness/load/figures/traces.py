"""Keeps the trace ids worth looking up: those of the slowest, wrong and failed requests."""

import heapq
from collections import Counter
from collections.abc import Set
from typing import NamedTuple

import numpy as np

from harness.load.messages import Outcome, Source, WorkerReport
from harness.load.pool.workload import Workload
from harness.results.load import TracedRequest, Traces
from harness.rows import Array
from harness.target import Target
from harness.target.tracing import Propagation, Tracing

MOST_SLOWEST, MOST_LISTED = 10, 20


def trace_header(target: Target) -> Propagation:
    return (target.tracing or Tracing()).propagation


class _Traced(NamedTuple):
    service_s: float
    due: float
    trace_id: str
    outcome: int
    source: Source


class TraceLog:
    def __init__(self, share: float, propagation: Propagation, workload: Workload) -> None:
        self._share, self._propagation, self._workload = share, propagation, workload
        self._traced = self._failed_count = 0
        self._slowest: list[_Traced] = []
        self._failed: list[_Traced] = []
        self._wrong: list[_Traced] = []
        self._wrong_counts: Counter[Source] = Counter()
        # Without `expected`, a reply that passed for right may be found wrong after the run.
        self._unconfirmed: dict[Source, _Traced] = {}
        self._unconfirmed_counts: Counter[Source] = Counter()

    def add(self, progress: WorkerReport, samples: Array) -> None:
        own = samples[np.array([place for place, _ in progress.traces], np.intp)]
        columns = own["done"] - own["sent"], own["due"], own["outcome"], own["request"]
        for (_, trace_id), service_s, due, outcome, request in zip(
            progress.traces, *(column.tolist() for column in columns), strict=True
        ):
            source = progress.worker, int(request)
            self._note(_Traced(service_s, due, trace_id, int(outcome), source))
        self._slowest = heapq.nlargest(MOST_SLOWEST, self._slowest)

    def _note(self, one: _Traced) -> None:
        if one.outcome == Outcome.WRONG:  # in the warm-up too, since that fails a run
            self._wrong_counts[one.source] += 1
            self._wrong += [one][: MOST_LISTED - len(self._wrong)]
        if one.due < 0:
            return
        self._traced += 1
        if one.outcome in (Outcome.ERROR_REPLY, Outcome.UNANSWERED):
            self._failed_count += 1
            self._failed += [one][: MOST_LISTED - len(self._failed)]
            return
        self._slowest.append(one)
        if one.outcome == Outcome.RIGHT and self._workload.learns:
            self._unconfirmed.setdefault(one.source, one)
            self._unconfirmed_counts[one.source] += 1

    def result(self, overturned: Set[Source] = frozenset(), *, any_wrong: bool = True) -> Traces:
        """`overturned` are the requests whose first reply, which stood in for `expected`, proved
        wrong. The replies like it are then the wrong ones, and the others may have been right."""
        wrong = [one for one in self._wrong if one.source not in overturned]
        wrong += [one for source, one in self._unconfirmed.items() if source in overturned]
        count = sum(n for source, n in self._wrong_counts.items() if source not in overturned)
        count += sum(self._unconfirmed_counts[source] for source in overturned)
        wrong = sorted(wrong, key=lambda one: one.due)[:MOST_LISTED]
        return Traces(
            share=self._share,
            propagation=self._propagation,
            traced=self._traced,
            traced_wrong=count if any_wrong else 0,
            traced_failed=self._failed_count,
            slowest=self._listed(self._slowest),
            wrong=self._listed(wrong) if any_wrong else [],
            failed=self._listed(self._failed),
        )

    def _listed(self, requests: list[_Traced]) -> list[TracedRequest]:
        workload = self._workload
        return [
            TracedRequest(
                trace_id=one.trace_id,
                at_s=round(one.due, 3),
                service_ms=round(one.service_s * 1000, 3),
                row=int(workload.positions[workload.rows_of(one.source[1])][0]) + 1,
            )
            for one in requests
        ]
