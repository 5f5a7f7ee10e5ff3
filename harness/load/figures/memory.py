"""Whether a server's memory grows with the requests that it has answered."""

from collections.abc import Sequence

import numpy as np

from harness.results.load import MemoryTrend, Second

_PARTS = 3
_LEAST_MB, _LEAST_SHARE = 2.0, 0.01


def memory_trend(seconds: Sequence[Second]) -> MemoryTrend | None:
    """It grows if each third of the requests added to it, and at a pace that did not fall by half.

    A server that fills its buffers and then levels off, or that jumps once, does not.
    """
    totals = np.cumsum([second.answered for second in seconds])
    read = [(n, mb) for n, s in zip(totals, seconds, strict=True) if (mb := s.memory_mb)]
    if not read:
        return None
    answered, sizes = np.transpose(read)
    trend = MemoryTrend(first_mb=sizes[0], last_mb=sizes[-1])
    rise_mb, requests = sizes[-1] - sizes[0], answered[-1] - answered[0]
    if len(set(answered)) <= _PARTS or rise_mb < max(_LEAST_MB, _LEAST_SHARE * sizes[0]):
        return trend
    # A collector frees memory now and then, so only what is never given back counts.
    kept = np.minimum.accumulate(sizes[::-1])[::-1]
    rises = np.diff(np.interp(np.linspace(answered[0], answered[-1], _PARTS + 1), answered, kept))
    if rises.min() > rise_mb / _PARTS / 2 and rises[-1] > rises[0] / 2:
        trend.growth_kb = float(f"{1024 * rise_mb / requests:.3g}")
    return trend
