"""When each request of a replayed log is due. No I/O."""

import math
from dataclasses import dataclass, replace

import numpy as np

from harness.load.plan import LONGEST_S, LOWEST_RATE, MOST_RATE, Plan, bad_option
from harness.results.load import LoggedSecond, Replay
from harness.rows import Array

SEND = np.dtype([("due", "<f8"), ("request", "<i4")])
"""`due` is seconds from the end of the warm-up, and `request` is a number in the pool."""
_PARTS, _BUSIEST_PART_SHARE, _STEADY_LAPS = 10, 0.25, 3


def spread_within_seconds(times: Array) -> Array:
    """The calls that share a whole second get even steps through it. `times` must be sorted."""
    firsts = np.searchsorted(times, times)
    counts = np.searchsorted(times, times, "right") - firsts
    return np.asarray(times + (np.arange(len(times)) - firsts) / counts)


def span_of(times: Array) -> float:
    """From the first call until a usual gap after the last. Calls at one instant get a second."""
    span_s = float(times[-1] - times[0])
    return span_s * len(times) / (len(times) - 1) if span_s else 1.0


def busiest_start(times: Array, length_s: float, end_s: float) -> float:
    """Of the window of this length that holds the most calls, and is over by `end_s`."""
    counts = np.searchsorted(times, times + length_s) - np.arange(len(times))
    return min(float(times[counts.argmax()]), end_s - length_s)


@dataclass(frozen=True)
class Timetable:
    """The sends of one run."""

    sends: Array
    """Of SEND, in order of time."""
    warmup_s: float
    duration_s: float
    speed: float
    figures: Replay

    def as_open_loop(self, plan: Plan) -> Plan:
        """With this timetable's own times, and its mean rate."""
        rate = max(int((self.sends["due"] >= 0).sum()) / self.duration_s, LOWEST_RATE)
        if rate > MOST_RATE or self.duration_s < 0.001:
            raise bad_option(f"--replay {self.speed:g} is too fast for this log; lower it")
        if self.duration_s > LONGEST_S:
            raise bad_option(f"--replay {self.speed:g} would take over a day; lower --duration")
        return replace(
            plan, replay=None, rate=rate, warmup_s=self.warmup_s, duration_s=self.duration_s
        )

    @property
    def is_steady(self) -> bool:
        """Whether a queue that grows would go on growing. One that a burst builds may drain."""
        counts, _ = np.histogram(self.sends["due"], _PARTS, (0, self.duration_s))
        is_even = counts.max() <= _BUSIEST_PART_SHARE * counts.sum()
        return bool(is_even or self.figures.laps >= _STEADY_LAPS)


@dataclass(frozen=True)
class Timeline:
    """A window of a log, with an entry for each request of the pool."""

    times: Array
    """Seconds from the start of the window. Earlier calls are there for the warm-up."""
    latencies_s: Array
    sizes: Array
    length_s: float
    whole: Replay
    """What the report says of this window, but for its seconds."""

    @property
    def rate(self) -> float:
        """Production's mean number of requests a second."""
        return len(self.times) / self.length_s / self._share

    @property
    def _share(self) -> float:
        return self.whole.sampling_rate or 1.0

    def shortest_s(self, requests: float) -> float:
        """The fewest logged seconds that hold so many of production's requests."""
        calls, count = math.ceil(requests * self._share), len(self.times)
        laps, rest = divmod(calls, count)
        later = np.r_[self.times, self.times + self.length_s][rest : rest + count]
        shortest_s = laps * self.length_s + float((later - self.times).min())
        return shortest_s * requests * self._share / calls

    def once(self, speed: float) -> Timetable:
        """The whole window."""
        return self.stretch(speed, 0.0, self.length_s, warmup_s=math.inf)

    def busiest(self, speed: float, duration_s: float, warmup_s: float) -> Timetable:
        """The busiest stretch that takes `duration_s`, or else the window, as often as fills it."""
        if (share := round((length_s := duration_s * speed) / self.length_s, 9)) >= 1:
            laps = math.ceil(share)
            return self.stretch(speed, 0.0, laps * self.length_s)
        start_s = busiest_start(self.times, length_s, self.length_s)
        return self.stretch(speed, start_s, length_s, warmup_s)

    def stretch(
        self, speed: float, start_s: float, length_s: float, warmup_s: float = 0.0
    ) -> Timetable:
        """So many logged seconds from `start_s`. After its end, the window begins again.

        The warm-up sends the calls just before, since the stretch's own would fill a cache.
        """
        start_s %= self.length_s
        laps = math.ceil(round((start_s + length_s) / self.length_s, 9))
        times = np.ravel(self.times + self.length_s * np.arange(laps)[:, np.newaxis]) - start_s
        numbers = np.flatnonzero((times >= -warmup_s * speed) & (times < length_s))
        times, requests = times[numbers], numbers % len(self.times)
        # In a sampled log, the calls that it lacks are copies, spread over the gap after each.
        places = np.arange(math.ceil(round(len(times) / self._share, 6))) * self._share
        sends = np.empty(len(places), SEND)
        sends["due"] = np.interp(places, np.arange(len(times) + 1), np.r_[times, length_s]) / speed
        sends["request"] = requests[np.minimum((places + 1e-9).astype(int), len(times) - 1)]
        measured = requests[times >= 0]
        figures = {
            "began": self.whole.began + start_s,
            "length_s": round(length_s, 6),
            "laps": laps,
            "requests": len(measured),
            "rows": int(self.sizes[measured].sum()),
            "seconds": self._seconds(times[times >= 0] / speed, measured, length_s / speed, speed),
        }
        lead_s = -float(sends["due"].min(initial=0))
        duration_s = length_s / speed
        return Timetable(sends, lead_s, duration_s, speed, self.whole.model_copy(update=figures))

    def _seconds(
        self, due: Array, requests: Array, duration_s: float, speed: float
    ) -> list[LoggedSecond]:
        edges = np.searchsorted(due, np.arange(1, math.ceil(min(duration_s, LONGEST_S))))
        seconds = []
        for latencies in np.split(self.latencies_s[requests], edges):
            second = LoggedSecond(rate=round(len(latencies) / speed / self._share, 6))
            if len(known := latencies[np.isfinite(latencies)]):
                ms = 1000 * np.percentile(known, [50, 99], method="higher").astype(float)
                second.p50_ms, second.p99_ms = ms.round(3).tolist()
            seconds.append(second)
        return seconds
