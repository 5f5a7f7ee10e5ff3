"""Times the events of streams, whichever sender reads them."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from math import nan
from time import monotonic

import numpy as np

from harness.errors import TimedOut
from harness.load.figures.waits import reading_s, waits_of
from harness.load.generator.senders.base import Call
from harness.load.generator.stalls import Stalls
from harness.load.messages import WAIT
from harness.rows import Array


class StreamTimes:
    _stalls: Stalls

    def __init__(self) -> None:
        self._waits: list[Array] = []
        self.reading_s: dict[Call, float] = {}
        """For a stream that has just ended, the part of its time that our reading could explain."""

    def watch_for_stalls(self, allow: Callable[[float, float], float]) -> None:
        """Call this as the run begins."""
        self._stalls = Stalls(allow)

    def take_waits(self, zero: float) -> bytes:
        """Those of the streams that have ended since this was last asked."""
        waits, self._waits = np.concatenate([np.empty(0, WAIT), *self._waits]), []
        waits["due"] -= zero
        waits["arrived"] -= zero
        return waits.tobytes()

    def close(self) -> None:
        self._stalls.close()

    @contextmanager
    def timing(self, call: Call) -> Iterator[Callable[[float], None]]:
        """Yields a function that takes the time at which each event was read."""
        times, lags, timed_out = list[float](), list[float](), False

        def note(at: float) -> None:
            times.append(at)
            lags.append(self._stalls.lag_s())

        try:
            yield note
        except TimedOut:
            note(monotonic())  # Without its last wait, a hung stream would improve the figures.
            timed_out = True
            raise
        finally:
            if times:
                self._waits.append(waits := waits_of(call.due, call.sent, times, lags))
                self.reading_s[call] = reading_s(waits) + self._stalls.lag_s()
                if timed_out:
                    waits["arrived"][-1] = nan
