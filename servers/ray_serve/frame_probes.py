"""The probe models for DataFrame JSON, which docs/reference/probes.md describes."""

import asyncio
import json
from collections.abc import AsyncIterator
from typing import Any

from frames import Frame, read_frame
from taxi_features import BadInput

_COLUMNS = ("value", "pause", "fail")
_LONGEST_PAUSE_S = 10


def read_probe_frame(body: bytes) -> Frame:
    frame = read_frame(body, _COLUMNS)
    if frame.columns.keys() != set(_COLUMNS):
        raise BadInput(f"the columns must be {', '.join(_COLUMNS)}")
    for pause in frame.columns["pause"]:
        if not (isinstance(pause, int | float) and 0 <= pause <= _LONGEST_PAUSE_S):
            raise BadInput(f"pause must be from 0 to {_LONGEST_PAUSE_S} seconds")
    return frame


async def echoed(frame: Frame) -> AsyncIterator[tuple[str, Any]]:
    """Each row's label and value."""
    rows = zip(frame.labels, *(frame.columns[name] for name in _COLUMNS), strict=True)
    for label, value, pause, fail in rows:
        await asyncio.sleep(pause)
        if fail:
            raise RuntimeError(f"the probe was asked to fail at row {json.dumps(label)}")
        yield label, value
