"""Waiting for something that can only be asked about."""

import time
from collections.abc import Callable


def wait_until(holds: Callable[[], object], seconds: float, pause_s: float = 0.02) -> bool:
    """Whether `holds` became true in time. It is always asked at least once."""
    deadline = time.monotonic() + seconds
    while not holds():
        if time.monotonic() > deadline:
            return False
        time.sleep(pause_s)
    return True
