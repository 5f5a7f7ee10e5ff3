"""Compares latency and errors at a few planned looks, until they decide. Nothing here does I/O."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from harness._util.text import counted
from harness.answers import intervals
from harness.gate.verdict import FALSE_FAIL, FALSE_PASS, contrast, fraction
from harness.reasons import Reason
from harness.results.gate import Speed
from harness.rows import Array
from harness.target.model import Gate

PAIR = np.dtype([(name, "f8") for name in ("due", "old", "new", "lag")])
"""Two requests that were due at the same second. `old` and `new` are the milliseconds from sending
to the answer, or NaN for a failure. `lag` is how many late the later one was sent."""

_FIRST_LOOK_S, _GROWTH = 30.0, 1.45
_PERCENTILES = {50: True, 95: True, 99: False}
"""And whether a pass needs each. A gentle load has too few requests to vouch for p99."""
_FEWEST_PAIRS, _FEWEST_BEYOND = 30, 3


class Round(NamedTuple):
    pairs: Array
    """With times counted from the start of the round."""
    seconds: float
    trouble: Reason | None = None
    """Why the pairs say nothing about the servers, and the load cannot go on."""


def looks(max_time_s: float) -> list[float]:
    """The seconds of load after which the evidence is judged. The first outlasts a brief spell."""
    times = [_FIRST_LOOK_S]
    while times[-1] * _GROWTH**0.5 < max_time_s:
        times.append(round(times[-1] * _GROWTH))
    return [*times[:-1], max_time_s]


def compare_speed(offer: Callable[[float], Round], max_time_s: float, margins: Gate) -> Speed:
    """`offer` loads both servers for about so many seconds more."""
    pairs, speed, planned = np.empty(0, PAIR), Speed(), looks(max_time_s)
    spent_s = 0.0
    for until_s in planned:
        while spent_s < until_s - 0.5:
            more, seconds, trouble = offer(until_s - spent_s)
            if trouble:
                return speed.model_copy(update={"doubts": [trouble]})
            more["due"] += spent_s
            pairs, spent_s = np.concatenate([pairs, more]), spent_s + seconds
        speed = _look(pairs, spent_s, len(planned), margins)
        is_clear = all(c.standing == "within" for c in speed.overall if c.is_required)
        # A figure that a pass does not need still gets more time while it seems to be worse.
        is_clear &= not any(c.low and c.low > 0 and c.change > c.margin for c in speed.overall)
        if any(c.standing == "worse" for c in speed.overall) or (is_clear and not speed.doubts):
            break
    return speed


def _look(pairs: Array, seconds: float, planned: int, margins: Gate) -> Speed:
    """Each look is another chance to err, so the chances are shared among all that are planned."""
    speed = Speed(requests=len(pairs), seconds=seconds)
    risks = intervals.Risks(FALSE_FAIL / planned / (len(_PERCENTILES) + 1), FALSE_PASS / planned)
    failed = np.isnan(pairs["old"]), np.isnan(pairs["new"])
    timed = pairs[~(failed[0] | failed[1])]
    for percentile, is_required in _PERCENTILES.items():
        if len(timed) >= max(_FEWEST_PAIRS, _FEWEST_BEYOND * 100 / (100 - percentile)):
            level, name = percentile / 100, f"p{percentile} latency in ms"
            found = intervals.ratio_of_quantiles(
                timed["old"], timed["new"], timed["due"], level, risks
            )
            margin = max(fraction(margins.max_slower), 1000 * margins.latency_floor / found.old)
            figure = contrast(found, margin, name=name, unit="relative", is_required=is_required)
            speed.overall.append(figure)
    if len(speed.overall) < sum(_PERCENTILES.values()) or 2 * len(timed) < len(pairs):
        sentence = f"both servers answered only {len(timed):,} of {counted(len(pairs), 'request')}"
        advice = "raise --max-time or --rate" if len(timed) == len(pairs) else "lower --rate"
        speed.doubts.append(Reason("few-requests", sentence, advice=advice))
    elif (lag := np.median(timed["lag"])) > np.median(timed["old"]) + 1000 * margins.latency_floor:
        sentence = f"requests went out {lag:.3g} ms late, so our own delays could hide a difference"
        speed.doubts.append(
            Reason("lag", sentence, advice="lower --rate, or use a quieter machine")
        )
    if len(pairs) >= _FEWEST_PAIRS:
        found = intervals.share(*failed, risks, pairs["due"])
        margin = fraction(margins.max_more_errors)
        speed.overall.append(contrast(found, margin, name="error rate", unit="points"))
    return speed
