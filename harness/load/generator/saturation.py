"""How long replies wait for a generator that has no time to spare."""

from typing import Any

import gevent


class Saturation:
    """Detects lag from an event loop that is never idle, as a closed loop has no schedule."""

    def __init__(self, now: float) -> None:
        loop: Any = gevent.get_hub().loop
        self._rest = loop.idle()
        self._busy_since, self._ended_before, self._most_in_flight = now, 0, 1

    def delay_s(self, now: float, ended: int, in_flight: int) -> float:
        """The longest that a call can have waited for the generator, or 0 if the loop idled."""
        if not self._rest.active:
            self._busy_since, self._ended_before, self._most_in_flight = now, ended, 1
            self._rest.start(self._rest.stop)
        self._most_in_flight = max(self._most_in_flight, in_flight)
        # A reply that just misses its turn in one round of the calls may be the last of the next.
        rounds = max(ended - self._ended_before, 1) / self._most_in_flight
        return (now - self._busy_since) * min(1.0, 2 / rounds)

    def close(self) -> None:
        self._rest.stop()
        self._rest.close()
