"""Notices that the credentials of a load run have stopped working. No I/O."""

import math

from harness.clients import status
from harness.load.messages import CREDENTIALS_REFUSED, SAMPLE, WorkerReport

_PATIENCE_S = 5.0  # long enough for a renewed token to take effect


class Refusals:
    def __init__(self) -> None:
        self._since_s = math.inf

    def reason_to_stop(self, progress: WorkerReport) -> str | None:
        """Says so once every request has been refused for its credentials for five seconds."""
        refusals = [seen for kind, seen in progress.errors.items() if kind in CREDENTIALS_REFUSED]
        if sum(count for count, _ in refusals) < len(progress.samples) // SAMPLE.itemsize:
            self._since_s = math.inf
        elif refusals:
            self._since_s = min(self._since_s, progress.clock_s)
            if progress.clock_s - self._since_s > _PATIENCE_S:
                return status.credentials_stopped_working(refusals[0][1])
        return None
