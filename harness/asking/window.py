"""How many requests to keep in flight. The server may be in production, so this stays gentle."""

from statistics import median

CONCURRENCY = 8
"""The most requests in flight on one server, unless the user says otherwise."""
_ALONE_FIRST_S, _FEWEST_TIMED = 0.5, 4
_SLOWER, _JITTER_S = 1.5, 0.002


class Window:
    """Starts at one request, and doubles while the server answers about as quickly as it did
    alone. Slower answers or a refusal halve it, and it never grows that far again. No I/O."""

    def __init__(self, most: int = CONCURRENCY) -> None:
        self.size, self._most = 1, most
        self._alone_s: float | None = None
        self._times: list[float] = []
        self._total_s = 0.0

    def answered(self, seconds: float) -> None:
        if self._most == 1:
            return
        self._times.append(seconds)
        self._total_s += seconds
        # A run that is over in a moment gains nothing, so it never sends two requests at once.
        if len(self._times) < max(_FEWEST_TIMED, 2 * self.size) or self._total_s < _ALONE_FIRST_S:
            return
        typical_s, self._times = median(self._times), []
        self._alone_s = min(self._alone_s or typical_s, typical_s)
        if self.size > 1 and typical_s > _SLOWER * self._alone_s + _JITTER_S:
            self.back_off()
        else:
            self.size = min(2 * self.size, self._most)

    def back_off(self) -> None:
        if self.size > 1:
            self.size = self._most = self.size // 2
            self._times = []

    def close(self) -> None:
        """From now on, one request at a time."""
        self.size = self._most = 1
