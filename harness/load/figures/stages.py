"""The figures of each stage of a run."""

import itertools

import numpy as np

from harness.load.figures.totals import Totals
from harness.load.messages import SAMPLE, WAIT, WorkerReport
from harness.load.plan import Plan
from harness.results.load import StageResult
from harness.rows import Array


class StageTotals:
    """A request belongs to the stage in which it was due, whenever its reply came."""

    def __init__(self, plan: Plan, *, streams: bool = False) -> None:
        self._plan, objectives = plan, plan.parsed_objectives()
        self.totals = [Totals(objectives, streams=streams) for _ in plan.stages]
        self._starts = [0.0, *itertools.accumulate(s.duration_s for s in plan.stages)][:-1]

    def add(self, progress: WorkerReport) -> None:
        if not self.totals:
            return
        samples = np.frombuffer(progress.samples, SAMPLE)
        numbers = self._stage_of(samples)
        for number in np.unique(numbers[numbers >= 0]).tolist():
            own = samples[numbers == number]
            for time in ("due", "sent", "done"):
                own[time] = (own[time] - self._starts[number]).clip(0)
            self.totals[number].add(WorkerReport(progress.worker, own.tobytes()))
        if progress.waits:
            self._add_waits(np.frombuffer(progress.waits, WAIT))

    def _stage_of(self, records: Array) -> Array:
        # Rounded so that float error moves no request into the stage before its own.
        return np.asarray(np.searchsorted(self._starts, records["due"] + 1e-7, side="right") - 1)

    def _add_waits(self, waits: Array) -> None:
        numbers = self._stage_of(waits)
        for number, totals in enumerate(self.totals):
            assert totals.streams
            shifted, start_s = waits.copy(), self._starts[number]
            shifted["due"] = (waits["due"] - start_s).clip(0)
            shifted["arrived"] -= start_s
            totals.streams.add(shifted[numbers == number])
            totals.streams.add_arrivals(shifted, self._plan.stages[number].duration_s)

    def results(self) -> list[StageResult]:
        return [
            StageResult(
                start_s=start_s,
                duration_s=stage.duration_s,
                rate=stage.rate,
                end_rate=stage.end_rate,
                requests=totals.requests,
                errors=totals.errors,
                wrong=totals.wrong,
                latency_ms=totals.latency.percentiles(totals.percentiles),
                queue=totals.trend.queue(),
                streams=totals.streams.figures(stage.duration_s) if totals.streams else None,
            )
            for stage, start_s, totals in zip(
                self._plan.stages, self._starts, self.totals, strict=True
            )
        ]
