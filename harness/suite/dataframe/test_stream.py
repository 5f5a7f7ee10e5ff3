"""The route that answers in JSON lines."""

import time

import pytest

from harness.clients import Client
from harness.codecs import json_lines
from harness.errors import ConnectionLost, Refused
from harness.suite.check import Notes, Unsupported, Violation
from harness.suite.dataframe.contract import Frames, as_frame_client, each_orient, frame_check
from harness.suite.dataframe.probe import STREAM, probe_request, require_echoed
from harness.target import Target

# The second pause is tried only if the first shows nothing, as on a busy machine.
_PAUSES_S = (0.25, 2.0)


@pytest.fixture
def stream_path(harness_target: Target) -> str:
    if harness_target.dataframe.stream_path is None:
        raise Unsupported("[dataframe] declares no stream_path")
    return harness_target.dataframe.stream_path


@frame_check(
    "dataframe.stream",
    "required",
    "The streaming route sends JSON lines that answer every row, as the plain route does.",
    cases=each_orient,
)
def test_stream_agrees(stream_path: str, frames: Frames, harness_case: str) -> None:
    data = frames.known()
    for rows in (data, data.take([0])):
        frames.require_answers(rows, harness_case, stream_path, "change when streamed")


@frame_check(
    "dataframe.stream_timing",
    "required",
    "A line arrives when it is made, not when the stream ends.",
    probe=STREAM,
)
def test_lines_are_not_held_back(harness_client: Client, harness_notes: Notes) -> None:
    client, values = as_frame_client(harness_client), ["first", "second"]
    for pause in _PAUSES_S:
        request = probe_request(client, values, pauses=[0, pause])
        started = time.monotonic()
        timed = [(line, time.monotonic() - started) for line in client.lines(request)]
        require_echoed(client.read_lines([line for line, _ in timed], range(2)), values)
        first, last = timed[0][1], timed[-1][1]
        if last < pause:
            raise Violation("the probe did not pause", expected=f"{pause} s", received=f"{last} s")
        if first < pause or last - first > pause / 2:
            harness_notes.measured |= {"pause_s": pause, "gap_s": round(last - first, 3)}
            return
    raise Violation(
        "the first line was held back until the last was made; look for a proxy that buffers",
        expected=f"lines {pause:g} s apart",
        received=f"lines {last - first:.3f} s apart",
    )


@frame_check(
    "dataframe.stream_failure",
    "required",
    "A stream that fails is cut or ends in an `error` line. It never ends as if complete.",
    probe=STREAM,
    cases=("first_row", "later_row"),
    disruptive=True,
)
def test_failure_shows(harness_client: Client, harness_case: str, harness_notes: Notes) -> None:
    client, values = as_frame_client(harness_client), ["first", "second", "third"]
    failing = 0 if harness_case == "first_row" else 1
    good = probe_request(client, values)
    require_echoed(client.read_lines(list(client.lines(good)), range(3)), values)
    try:
        lines = list(client.lines(probe_request(client, values, failing=failing)))
    except (ConnectionLost, Refused) as error:
        harness_notes.message = "refused" if isinstance(error, Refused) else "cut"
    else:
        if not any(map(json_lines.is_error, lines)):
            raise Violation(
                "a stream that failed ended as if it were complete",
                expected='a cut connection, or a line like {"error": "..."}',
                received=lines,
            )
        harness_notes.message = "ended in an error line"
    require_echoed(client.read_lines(list(client.lines(good)), range(3)), values)
