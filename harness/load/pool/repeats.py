"""The order in which a pool is sent, and whether a cache answers its repeats. No I/O."""

import itertools
import math
from collections import deque
from collections.abc import Callable, Iterator, Sequence, Sized
from dataclasses import dataclass, field

import numpy as np

from harness.clients import Request
from harness.load.figures.histogram import Histogram
from harness.load.plan import Plan
from harness.results.load import CacheTest
from harness.rows import Array

COMPARED = 16
"""How many first sends are compared with the repeats."""
_FEWEST_COMPARED = 4
_SLOWER_SHARE, _TIMES, _NOISE_MS = 0.8, 2, 2.0
_LEAST_GAP_S, _GAP_SHARE = 0.05, 0.3


@dataclass
class History:
    """What has been sent from a pool. It lasts from one step of a search to the next."""

    sent: set[int] = field(default_factory=set)
    resume_at: int = 0
    """The request after the latest one."""
    bodies: set[int] = field(default_factory=set)
    """The hashes of those sent, since a file may hold the same row many times."""
    answered: set[int] = field(default_factory=set)
    has_right_reply: bool = False
    """Whether any reply was right, which shows that the plan's client works with this server."""
    cache: CacheTest | None = None
    """From the latest run that could tell."""
    probed: CacheTest | None = None
    """The cache that novel rows showed after a run, if they did."""
    quickest_ms: list[float] = field(default_factory=list)
    """The quickest first sends, which a replay's bursts held up least."""


def rotation(
    count: int,
    encoded: Sized,
    history: History,
    held_back: int,
    plan: Plan,
    clock: Callable[[], float],
    share: tuple[int, int] = (0, 1),
) -> Iterator[int]:
    """One worker's requests: those never sent, and then the one that was sent longest ago.

    The last `held_back` new ones are spread over the rest of the run. They then meet the same
    server as the repeats do, so that a slow start is not taken for a cache.
    """
    worker, workers = share
    own = range(worker % count, count, workers)
    new = deque(n for n in own if n not in history.sent)
    used = deque(sorted(history.sent.intersection(own), key=lambda n: n < history.resume_at))
    held = len(range(worker, held_back, workers)) if count > _FEWEST_COMPARED else 0

    def gap_s(elapsed_s: float) -> float:
        if plan.duration_s is None:  # It may end at any time, so the gaps start short and grow.
            return max(_LEAST_GAP_S, _GAP_SHARE * elapsed_s)
        return (plan.warmup_s + plan.duration_s - elapsed_s) / (len(new) + 2)

    def while_some_are_new() -> Iterator[int]:
        start, release_at = clock(), math.inf
        while new:
            if new[0] < len(encoded) and (len(new) > held or not used or clock() >= release_at):
                used.append(new.popleft())
                release_at = math.inf
            elif used:
                used.rotate(-1)
                if release_at == math.inf:
                    release_at = (now := clock()) + gap_s(now - start)
            else:
                yield new[0] % len(encoded)
                continue
            yield used[-1]

    def phases() -> Iterator[Iterator[int]]:
        yield while_some_are_new()
        yield itertools.cycle(used)

    return itertools.chain.from_iterable(phases())


def is_far_slower(first_ms: float, repeat_ms: float) -> bool:
    return first_ms > _TIMES * repeat_ms + _NOISE_MS


def judge_cache(first_ms: Sequence[float], repeat_ms: float, repeats: int) -> CacheTest | None:
    """Whether four in five first sends took over twice the median repeat, and half 2 ms more.

    None if there are too few of either to tell.
    """
    if min(len(first_ms), repeats) < _FEWEST_COMPARED:
        return None
    slower = sum(ms > _TIMES * repeat_ms for ms in first_ms)
    median_ms = float(np.median(first_ms))
    is_beyond_noise = is_far_slower(median_ms, repeat_ms)
    return CacheTest(
        first_ms=round(median_ms, 3),
        repeat_ms=repeat_ms,
        found=is_beyond_noise and slower >= _SLOWER_SHARE * len(first_ms),
    )


class Repeats:
    """Tells one run's first sends from its repeats.

    A log's own repeats are real traffic. So in a replay, only a second send of one logged call
    counts as a repeat, and what an earlier step sent counts as `warm` if a cache answers it.
    """

    def __init__(
        self, requests: Sequence[Request], history: History, *, is_replay: bool = False
    ) -> None:
        self._requests, self._history, self._is_replay = requests, history, is_replay
        self._in_this_run: set[int] = set()
        self._bodies: set[int] = set()
        self._firsts: list[tuple[float, float]] = []
        self._unseen_ms: list[float] = []
        """The service times of the measured requests that were taken to be new to the server."""
        self._repeat_times, self._answered_repeats = Histogram(), 0
        self._latest_due = -math.inf
        self.repeated = 0
        """Of the measured requests."""

    @property
    def distinct(self) -> int:
        return len(self._bodies)

    def add(self, samples: Array, answered: Array) -> None:
        """`answered` marks the samples that are answers. An error's time shows nothing."""
        if not len(samples):
            return
        history, numbers = self._history, samples["request"].astype(np.int64)
        history.answered.update(np.unique(numbers[answered]).tolist())
        is_first, is_new_call, is_new_body = np.zeros((3, len(samples)), bool)
        for number, place in zip(
            *(part.tolist() for part in np.unique(numbers, return_index=True)), strict=True
        ):
            if number not in self._in_this_run:
                self._in_this_run.add(number)
                history.sent.add(number)
                body = hash(self._requests[number].body)
                is_new_call[place], is_new_body[place] = True, body not in self._bodies
                self._bodies.add(body)
                is_first[place] = body not in history.bodies
                history.bodies.add(body)
        due, service_s = samples["due"], samples["done"] - samples["sent"]
        if due.max() > self._latest_due:
            self._latest_due, history.resume_at = due.max(), int(numbers[due.argmax()]) + 1
        is_fair = is_new_call if self._is_replay else is_first
        self.repeated += int((~is_fair & (due >= 0)).sum())
        if len(repeats_s := service_s[answered & ~is_first]):
            # The first sends are spread evenly over time, so each report counts once. Otherwise
            # a short spike, in which a batching server may be faster, would set the median.
            self._repeat_times.record(np.quantile(repeats_s, [0.5], method="lower"))
            self._answered_repeats += len(repeats_s)
        firsts = answered & is_first & (numbers > 0)  # request 0 was tried before the run
        unseen = answered & (is_new_body if self._is_replay else is_first) & (numbers > 0)
        self._unseen_ms += (1000 * service_s[unseen & (due >= 0)]).tolist()
        first_ms = np.sort(np.r_[history.quickest_ms, 1000 * service_s[firsts]])
        history.quickest_ms = first_ms[:COMPARED].tolist()
        timed = zip(due[firsts].tolist(), (1000 * service_s[firsts]).tolist(), strict=True)
        self._firsts = sorted([*self._firsts, *timed])[-COMPARED:]

    def cache(self, *, can_probe: bool = False) -> CacheTest | None:
        """This run's finding, or an earlier one's if this run cannot tell."""
        history, [repeat_ms] = self._history, self._repeat_times.at([50])
        first_ms = history.quickest_ms if self._is_replay else [ms for _, ms in self._firsts]
        own = judge_cache(first_ms, repeat_ms, self._answered_repeats)
        # A replay's repeats meet another load than its first sends did, so the probe knows better.
        if own and self._is_replay and can_probe:
            own.found = False
        history.cache = own or history.cache
        return history.probed or history.cache

    def warm(self) -> int:
        """How many first sends were nearer in time to the cache's answers than to the model's."""
        cache = self._history.probed or (self._history.cache if self._is_replay else None)
        if not (cache and cache.found):
            return 0
        between_ms = min(math.sqrt(cache.first_ms * cache.repeat_ms), cache.first_ms / _TIMES)
        return sum(ms < between_ms for ms in self._unseen_ms)
