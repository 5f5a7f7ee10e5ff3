"""The route that answers in JSON lines."""

import time

from harness.clients.dataframe import DataFrameClient
from harness.codecs import json_lines
from harness.errors import ConnectionLost, Refused
from harness.suite.check import Context, Violation, check, needs
from harness.suite.dataframe.contract import (
    CONTRACT,
    REPEATABLE,
    require_answers,
    sample_batch,
)
from harness.suite.dataframe.probe import STREAM, probe_request, require_echoed
from harness.suite.kit.cases import each_encoding

# On a busy machine a short pause can go unseen, so a long one is tried before the check fails.
_PAUSES_S = (0.25, 2.0)


@check(
    "dataframe.stream",
    "required",
    source=CONTRACT,
    cases=each_encoding,
    needs=[needs.key("dataframe.stream_path"), *REPEATABLE],
)
def test_stream_agrees(ctx: Context[DataFrameClient]) -> None:
    """The streaming route sends JSON lines that answer every row, as the plain route does."""
    data, stream_path = sample_batch(ctx), ctx.target.dataframe.stream_path
    assert stream_path
    for rows in (data, data.take([0])):
        require_answers(ctx, rows, stream_path, "change when streamed")


@check("dataframe.stream_timing", "required", source=CONTRACT, probe=STREAM)
def test_lines_are_not_held_back(ctx: Context[DataFrameClient]) -> None:
    """A line arrives when it is made, not when the stream ends."""
    client, values = ctx.client, ["first", "second"]
    for pause in _PAUSES_S:
        request = probe_request(client, values, pauses=[0, pause])
        started = time.monotonic()
        timed = [(line, time.monotonic() - started) for line in client.lines(request)]
        require_echoed(client.read_lines([line for line, _ in timed], range(2)), values)
        first, last = timed[0][1], timed[-1][1]
        if last < pause:
            raise Violation("the probe did not pause", expected=f"{pause} s", received=f"{last} s")
        if first < pause or last - first > pause / 2:
            ctx.note(pause_s=pause, gap_s=round(last - first, 3))
            return
    raise Violation(
        "the first line was held back until the last was made; look for a proxy that buffers",
        expected=f"lines {pause:g} s apart",
        received=f"lines {last - first:.3f} s apart",
    )


@check(
    "dataframe.stream_failure",
    "required",
    source=CONTRACT,
    probe=STREAM,
    cases=("first_row", "later_row"),
    disruptive=True,
)
def test_failure_shows(ctx: Context[DataFrameClient]) -> None:
    """A stream that fails is cut or ends in an `error` line. It never ends as if complete."""
    client, values = ctx.client, ["first", "second", "third"]
    failing = 0 if ctx.case == "first_row" else 1

    def require_good_stream() -> None:
        lines = list(client.lines(probe_request(client, values)))
        require_echoed(client.read_lines(lines, range(3)), values)

    require_good_stream()
    try:
        lines = list(client.lines(probe_request(client, values, failing=failing)))
    except (ConnectionLost, Refused) as error:
        ctx.note("refused" if isinstance(error, Refused) else "cut")
    else:
        if not any(map(json_lines.is_error, lines)):
            raise Violation(
                "a stream that failed ended as if it were complete",
                expected='a cut connection, or a line like {"error": "..."}',
                received=lines,
            )
        ctx.note("ended in an error line")
    ctx.for_reference(require_good_stream)
