"""How long replies wait for a generator that has no time to spare."""

from typing import Any

import gevent


class Saturation:
    """Detects lag from an event loop that is never idle, as a closed loop has no schedule."""

    def __init__(self, now: float) -> None:
        loop: Any = gevent.get_hub().loop
        self._rest = loop.idle()
        self._busy_since = now

    def delay_s(self, now: float) -> float:
        """The time without an idle moment, which is the longest that a reply can have waited."""
        if not self._rest.active:
            self._busy_since = now
            self._rest.start(self._rest.stop)
        return now - self._busy_since

    def close(self) -> None:
        self._rest.stop()
        self._rest.close()
