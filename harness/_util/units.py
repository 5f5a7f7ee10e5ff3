"""Durations as people write them."""

import re

_SECONDS_PER_UNIT = {"us": 1e-6, "ms": 1e-3, "s": 1.0, "m": 60.0, "h": 3600.0}
_DURATION = re.compile(r"\s*(\d+\.?\d*|\.\d+)\s*(us|ms|s|m|h)?\s*", re.IGNORECASE)


def parse_duration(text: str) -> float:
    """Seconds in `250ms`, `30s`, `5m` or `1h`. A bare number is seconds."""
    match = _DURATION.fullmatch(text)
    if not match:
        raise ValueError(f"{text!r} is not a duration; write it like 250ms, 30s or 5m")
    return float(match[1]) * _SECONDS_PER_UNIT[(match[2] or "s").lower()]
