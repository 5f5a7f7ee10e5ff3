"""Finds a cache that was full before the run began, by timing rows that it cannot hold."""

import time

import numpy as np

from harness.clients import Client, Request
from harness.clients.status import accepted
from harness.errors import CallError, HarnessError
from harness.load.pool.repeats import COMPARED, is_far_slower
from harness.load.pool.workload import Workload
from harness.results.load import CacheTest

_MOST_MISSES = 3  # If chance alone decided, 13 of 16 would come about once in a hundred runs.
_FIRST_MISSES = 2
_SLOWEST_HIT_MS = 500


def probe_cache(
    client: Client, workload: Workload, quick_ms: float, timeout_s: float | None
) -> CacheTest | None:
    """Times requests of the run beside novel copies of them, one at a time. None if no cache shows.

    `quick_ms` is the time of the run's quickest replies. If a novel request is about as quick, no
    cache flattered the run, so a server without one gets only two further requests.
    """
    if not workload.history.answered or quick_ms > _SLOWEST_HIT_MS:
        return None

    def timed_ms(request: Request) -> float:
        began = time.perf_counter()
        accepted(client.send(request, timeout_s))
        return 1000 * (time.perf_counter() - began)

    pairs: list[tuple[float, float]] = []
    try:
        for turn in range(COMPARED):
            if (made := workload.novel(turn)) is None:
                return None
            number, request = made
            if is_far_slower(novel_ms := timed_ms(request), quick_ms):
                if number not in workload.history.answered:
                    timed_ms(workload.requests[number])
                known_ms = timed_ms(workload.requests[number])
                pairs += [(novel_ms, known_ms)] * is_far_slower(novel_ms, known_ms)
            if (misses := turn + 1 - len(pairs)) > _MOST_MISSES:
                return None
            if misses >= _FIRST_MISSES and not pairs:
                return None
    except (CallError, HarnessError):  # The row was ours, so its failure is not the server's.
        return None
    first_ms, repeat_ms = np.median(pairs, axis=0).round(3).tolist()
    return CacheTest(first_ms=first_ms, repeat_ms=repeat_ms, found=True)
