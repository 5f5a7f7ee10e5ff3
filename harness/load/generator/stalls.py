"""Notices the generator's stalls finely enough to tell them from the gaps between events."""

from collections.abc import Callable
from time import monotonic

from harness.load.generator.alarm import Alarm
from harness.load.generator.saturation import Saturation

_BEAT_S = 0.002


class Stalls:
    """A timer that should ring every 2 ms. While it is late, no event can have been read."""

    def __init__(self, allow: Callable[[float, float], float]) -> None:
        """`allow` takes a lag and the time, and returns the lag allowance that is then in force."""
        self._allow, self._due = allow, monotonic()
        self._alarm, self._saturation = Alarm(self._beat), Saturation(self._due)
        self._alarm.set(self._due)

    def lag_s(self) -> float:
        """How long something that was read just now may have waited for us."""
        now = monotonic()
        return self._allow(now - self._due, now)

    def close(self) -> None:
        self._alarm.close()
        self._saturation.close()

    def _beat(self) -> None:
        now = monotonic()
        self._allow(max(now - self._due, self._saturation.delay_s(now)), now)
        self._due = now + _BEAT_S
        self._alarm.set(self._due)
