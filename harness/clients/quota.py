"""How long to pause for a rate limit."""

_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 0.2, 5.0
_PATIENCE_S = 75.0  # outlasts a quota that is counted by the minute


class Backoff:
    """The pauses between the attempts at one request."""

    def __init__(self) -> None:
        self._next_s, self.waited_s = _FIRST_PAUSE_S, 0.0

    def next_pause(self, asked_s: float | None) -> float | None:
        """At least what the server asked for. None once that would take too long."""
        pause_s = max(asked_s or 0.0, self._next_s)
        if self.waited_s + pause_s > _PATIENCE_S:
            return None
        self.waited_s += pause_s
        self._next_s = min(2 * self._next_s, _LONGEST_PAUSE_S)
        return pause_s
