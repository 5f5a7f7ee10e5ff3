"""Notices that the credentials of a load run have stopped working. No I/O."""

import math

from harness.clients import status
from harness.load.messages import SAMPLE, WorkerReport

_PATIENCE_S = 5.0  # long enough for a renewed token to take effect
_STATUSES = {str(code) for code in status.CREDENTIALS_REFUSED}


def refuses_credentials(error_kind: str) -> bool:
    return error_kind.rpartition(" ")[2] in _STATUSES


class Refusals:
    def __init__(self) -> None:
        self._since_s = math.inf

    def reason_to_stop(self, progress: WorkerReport) -> str | None:
        """Says so once every request has been refused for its credentials for five seconds."""
        refusals = [seen for kind, seen in progress.errors.items() if refuses_credentials(kind)]
        if sum(count for count, _ in refusals) < len(progress.samples) // SAMPLE.itemsize:
            self._since_s = math.inf
        elif refusals:
            self._since_s = min(self._since_s, progress.clock_s)
            if progress.clock_s - self._since_s > _PATIENCE_S:
                return status.credentials_stopped_working(refusals[0][1])
        return None
