"""Adds up the waits for the events of streams."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from harness.load.figures.histogram import Histogram
from harness.load.figures.misses import Misses
from harness.load.figures.waits import by_kind
from harness.objectives import Objective
from harness.results.load import StreamFigures, Timing
from harness.rows import Array

_KINDS = ("first_event", "gap")


class StreamTotals:
    def __init__(self, objectives: Sequence[Objective]) -> None:
        self.histograms = {kind: Histogram() for kind in _KINDS}
        self.misses = {o: Misses() for o in objectives if o.kind in _KINDS}
        self._percentiles = [objective.percentile for objective in objectives]
        self.events = self.warmup_events = 0
        self._arrivals: Counter[int] = Counter()
        self._seconds: dict[int, StreamFigures] = {}
        self._waited_s = self._lagged_s = 0.0

    def add_arrivals(self, waits: Array, measured_s: float) -> None:
        arrived = waits["arrived"]
        seconds = arrived[(arrived >= 0) & (arrived < measured_s)].astype(np.int64)
        self._arrivals.update(seconds.tolist())

    def add(self, waits: Array) -> None:
        self.warmup_events += _events(waits[waits["due"] < 0])
        early = waits[(waits["due"] < 0) & waits["is_first"]]
        waits = waits[waits["due"] >= 0]
        self.events += _events(waits)
        self._waited_s += waits["seconds"].sum()
        self._lagged_s += np.minimum(waits["seconds"], waits["lag_allowance"]).sum()
        kinds = by_kind(waits)
        for kind, own in kinds.items():
            self.histograms[kind].record(own["seconds"])
        for objective, misses in self.misses.items():
            own = kinds[objective.kind]
            misses.add_waits(objective, early["due"] + early["seconds"])
            misses.add(objective, own["seconds"], own["lag_allowance"], own["earlier_lag"])
        numbers = waits["due"].astype(np.int64)
        for number in np.unique(numbers).tolist():
            self._seconds[number] = self._with(self.second(number), waits[numbers == number])

    @property
    def lag_share(self) -> float:
        """The part of all waiting that the generator's lag could explain."""
        return float(self._lagged_s / (self._waited_s or 1))

    def events_per_s(self, measured_s: float) -> float:
        return round(self._arrivals.total() / (measured_s or 1), 2)

    def figures(self, measured_s: float) -> StreamFigures:
        timings = {kind: self._timing(histogram) for kind, histogram in self.histograms.items()}
        for kind, timing in timings.items():
            timing.curve = self.histograms[kind].curve() if timing.count else []
        rate = self.events_per_s(measured_s)
        return StreamFigures(events=self.events, events_per_s=rate, **timings)

    def second(self, number: int) -> StreamFigures:
        empty = StreamFigures(events=0, events_per_s=0, first_event=Timing(), gap=Timing())
        figures = self._seconds.get(number, empty)
        return figures.model_copy(update={"events_per_s": float(self._arrivals[number])})

    def _timing(self, histogram: Histogram) -> Timing:
        if not histogram.count:
            return Timing()
        return Timing(
            count=histogram.count,
            ms=histogram.percentiles(self._percentiles),
            histogram=histogram.encoded(),
        )

    def _with(self, figures: StreamFigures, waits: Array) -> StreamFigures:
        """A second's histograms stay compressed, so that a long run stays small."""
        changes: dict[str, object] = {"events": figures.events + _events(waits)}
        for kind, own in by_kind(waits).items():
            if len(own):
                histogram = Histogram(getattr(figures, kind).histogram)
                histogram.record(own["seconds"])
                changes[kind] = self._timing(histogram)
        return figures.model_copy(update=changes)


def _events(waits: Array) -> int:
    return int(np.isfinite(waits["arrived"]).sum())
