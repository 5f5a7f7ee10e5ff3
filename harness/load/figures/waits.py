"""The waits for one stream's events, and how much of each may be the generator's. No I/O."""

from collections.abc import Sequence

import numpy as np

from harness.load.messages import WAIT
from harness.rows import Array

_READING_S = 0.001
"""Reading one event can take the stock clients this long, and no stall would show it."""


def waits_of(due: float, sent: float, times: Sequence[float], lags: Sequence[float]) -> Array:
    """From when each event was read, and the generator's lag at that moment."""
    waits = np.zeros(len(times), WAIT)
    waits["due"], waits["arrived"], waits["lag_allowance"] = due, times, lags
    waits["seconds"], waits["earlier_lag"][1:] = np.diff([due, *times]), lags[:-1]
    waits["is_first"][0] = True
    waits["lag_allowance"][0] += sent - due
    # After so short a gap, the event may have been there all along, behind the one before it.
    may_have_queued = ~waits["is_first"] & (waits["seconds"] <= 2 * np.array(lags) + _READING_S)
    waits["lag_allowance"][may_have_queued] = waits["seconds"][may_have_queued]
    return waits


def reading_s(waits: Array) -> float:
    """The part of the stream's time in which we, and not the server, may have set the pace."""
    return float(waits["seconds"][waits["seconds"] <= waits["lag_allowance"]].sum())


def by_kind(waits: Array) -> dict[str, Array]:
    return {"first_event": waits[waits["is_first"]], "gap": waits[~waits["is_first"]]}
