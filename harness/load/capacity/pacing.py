"""How a search's rates and times follow from the model's latency. No I/O."""

import math
from dataclasses import dataclass, replace

from harness.load.capacity.search import tidy
from harness.load.figures.trend import PARTS
from harness.load.judging.confidence import samples_needed
from harness.load.judging.queue import STEP_LATENCIES
from harness.load.plan import (
    FASTEST_REPLAY,
    LONGEST_S,
    LOWEST_RATE,
    MOST_RATE,
    SLOWEST_REPLAY,
    Plan,
    require_within,
)
from harness.load.replay import Timeline, Timetable
from harness.results.load import LoadReport

# A fast model gets these.
_START_RATE, _FLOOR_RATE, _MAX_TIME_S = 50.0, 1.0, 300.0
# A slow one gets these numbers of requests in flight, and these multiples of its latency.
_START_IN_FLIGHT, _FLOOR_IN_FLIGHT = 4, 0.25
_WARMUP, _MAX_TIME = 2, 1000
_SCOUTING_SHARE = 0.05  # of the time cap
_CONFIRMING_SHARE = 0.1  # likewise, for a replay
_LEAST_PEAK_RATE = 10.0  # A sparser log begins at a higher speed, or its steps would take minutes.
_FEWEST_REQUESTS = 2 * PARTS
_POISSON_REQUESTS = 1000  # with fewer, their number often strays over 5% from the rate


@dataclass(frozen=True, kw_only=True)
class Bounds:
    """The limits of each search."""

    start_rate: float | None = None
    """If left out, 50, or less for a slow model."""
    max_rate: float = 10_000.0
    max_time_s: float | None = None
    """If left out, five minutes, or more for a slow model."""
    step_s: float = 5.0
    """The shortest step. One lasts longer for a slow model, or for more samples."""
    precision: float = 0.1
    """Stop once the rate that met them and the rate that missed are this close."""

    def __post_init__(self) -> None:
        require_within("--start-rate", self.start_rate, LOWEST_RATE, MOST_RATE)
        require_within("--max-rate", self.max_rate, LOWEST_RATE, MOST_RATE)
        require_within("--max-time", self.max_time_s, 1, LONGEST_S, " s")
        require_within("--step", self.step_s, 0.1, self.max_time_s or _MAX_TIME_S, " s")
        require_within("--precision", self.precision * 100, 1, 100, "%")


class Pacing:
    def __init__(self, plan: Plan, bounds: Bounds) -> None:
        self._plan, self._bounds = plan, bounds
        objectives = plan.parsed_objectives()
        shares = [o.bound if o.kind == "errors" else 1 - o.percentile / 100 for o in objectives]
        # Enough that one stray request does not leave a step inconclusive.
        self._samples = max((samples_needed(1, share) for share in shares if share), default=1)
        if plan.arrivals == "poisson":
            self._samples = max(self._samples, _POISSON_REQUESTS)
        self._p90s: list[float] = []
        self.single_s = 0.0
        """The time of one request on its own, which stands in until a step has been measured."""

    def learn(self, step: LoadReport) -> None:
        """From a step that missed nothing."""
        self._p90s.append(step.service_ms.p90 / 1000)

    @property
    def measured_latency_s(self) -> float:
        """The lowest p90 is the model's own, with the least queueing in it."""
        return min(self._p90s, default=math.inf)

    @property
    def latency_s(self) -> float:
        return max(self.measured_latency_s if self._p90s else self.single_s, 1e-6)

    @property
    def start_rate(self) -> float:
        return self._bounds.start_rate or tidy(min(_START_RATE, _START_IN_FLIGHT / self.latency_s))

    @property
    def floor_rate(self) -> float:
        """Requests no longer overlap at this rate, so a lower one would fare no better."""
        return max(LOWEST_RATE, min(_FLOOR_RATE, _FLOOR_IN_FLIGHT / self.latency_s))

    @property
    def max_time_s(self) -> float:
        scaled_s = min(max(_MAX_TIME_S, _MAX_TIME * self.latency_s), LONGEST_S)
        return self._bounds.max_time_s or scaled_s

    @property
    def warmup_s(self) -> float:
        return round(max(self._plan.warmup_s, _WARMUP * self.latency_s), 2)

    def limits(self, log: Timeline | None) -> tuple[float, float, float]:
        """The first, lowest and highest rate to try. For a log they are speeds."""
        if not log:
            return self.start_rate, self.floor_rate, self._bounds.max_rate
        # At the speed that plays so many requests in a second, the busiest second has that rate.
        start = max(1.0, log.shortest_s(min(self.start_rate, _LEAST_PEAK_RATE)))
        if self._bounds.start_rate:
            start = log.shortest_s(self._bounds.start_rate)
        floor, cap = (
            min(start / 4, self.floor_rate / log.rate),
            log.shortest_s(self._bounds.max_rate),
        )
        start, floor, cap = (
            tidy(min(max(speed, SLOWEST_REPLAY), FASTEST_REPLAY)) for speed in (start, floor, cap)
        )
        return start, floor, cap

    def step(
        self, pace: float, stretch: float, log: Timeline | None, confirming: bool
    ) -> tuple[Plan, Timetable | None]:
        """The load of one step. `pace` is its rate, or its speed for a log."""
        duration_s = round(self.duration_s(pace, log, confirming=confirming) * stretch, 2)
        if not log:
            duration_s = min(duration_s, LONGEST_S)
            return replace(
                self._plan, rate=pace, warmup_s=self.warmup_s, duration_s=duration_s
            ), None
        if confirming:  # The sharpest burst may lie outside the busiest few seconds.
            allowed_s = _CONFIRMING_SHARE * (self._bounds.max_time_s or _MAX_TIME_S)
            duration_s = max(duration_s, min(allowed_s, log.length_s / pace))
        return replace(self._plan, replay=pace), log.busiest(pace, duration_s, self.warmup_s)

    def duration_s(self, pace: float, log: Timeline | None = None, *, confirming: bool) -> float:
        """Only the confirming run must have the samples, which can take minutes at a low rate."""
        # A step replays a log's busiest stretch, so the quiet hours do not lengthen it.
        sampling_s, fewest_s = (
            (log.shortest_s(count) if log else count) / pace
            for count in (self._samples, _FEWEST_REQUESTS)
        )
        if not confirming:
            sampling_s = min(sampling_s, _SCOUTING_SHARE * (self._bounds.max_time_s or _MAX_TIME_S))
        settling_s = STEP_LATENCIES * self.latency_s
        return max(self._bounds.step_s, settling_s, fewest_s, sampling_s)
