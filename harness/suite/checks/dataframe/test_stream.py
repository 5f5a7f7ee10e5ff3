"""The route that answers in JSON lines."""

import time

from harness.clients.json.dataframe_client import DataFrameClient
from harness.codecs import json_lines
from harness.errors import Refused, StreamFailed
from harness.suite.check import Context, check, needs
from harness.suite.checks.dataframe.contract import (
    CONTRACT,
    REPEATABLE,
    require_answers,
    sample_batch,
)
from harness.suite.checks.dataframe.probe import STREAM, probe_request, require_echoed
from harness.suite.kit.cases import each_encoding
from harness.suite.kit.streams import require_failure_shows, require_not_held_back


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

    def arrivals(pause: float) -> list[float]:
        request = probe_request(client, values, pauses=[0, pause])
        started = time.monotonic()
        timed = [(line, time.monotonic() - started) for line in client.lines(request)]
        require_echoed(client.codec.read_lines([line for line, _ in timed], range(2)), values)
        return [timed[0][1], timed[-1][1]]

    require_not_held_back(ctx, arrivals, "line")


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
        require_echoed(client.codec.read_lines(lines, range(3)), values)

    def read_failing_stream() -> object:
        lines = list(client.lines(probe_request(client, values, failing=failing)))
        if any(map(json_lines.is_error, lines)):
            raise StreamFailed(500, "an error line")
        return lines

    sign = 'a cut connection, or a line like {"error": "..."}'
    ending = require_failure_shows(ctx, require_good_stream, read_failing_stream, sign)
    if isinstance(ending, StreamFailed):
        ctx.note("ended in an error line")
    else:
        ctx.note("refused" if isinstance(ending, Refused) else "cut")
