"""The `v2-stream` probe: a model that counts, pauses and fails on request.

A request has four INT32 inputs of shape [1]: `start`, `count`, `pause_ms` and `fail_after`.

- It gets `count` events, each with the INT32 output `tick`: `start`, `start + 1` and so on.
- The model waits `pause_ms` before each event but the first, and serves other calls meanwhile.
- After `fail_after` events, it raises an error in place of the next. -1 is never.
- With a `count` of -1, it sends one event, whose `tick` is the number of streams with this `start`
  that it is still making. So the probe must have one replica.
- It answers every request on a gRPC call, and stops making a stream whose caller has left.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from harness.clients import Client
from harness.data import Dataset
from harness.rows import Rows, from_values
from harness.suite.check import Context
from harness.suite.checks.stream.rules import streamed
from harness.target.data import Input

TICKER = "v2-stream"
TICK = "tick"


def ticker(ctx: Context[Client]) -> Context[Client]:
    """The same check on the probe's stream."""
    ctx = streamed(ctx)
    return replace(ctx, target=ctx.target.model_copy(update={"outputs": {TICK: TICK}}))


def ticks(
    counts: Sequence[int], *, start: int = 100, pause_s: float = 0, fail_after: int = -1
) -> Dataset:
    """A row for each count, with its answer. No two rows have a tick in common."""
    starts = [start + 1000 * row for row in range(len(counts))]
    columns = {
        "start": starts,
        "count": list(counts),
        "pause_ms": [round(1000 * pause_s)] * len(counts),
        "fail_after": [fail_after] * len(counts),
    }
    answers = [np.arange(first, first + n) for first, n in zip(starts, counts, strict=True)]
    inputs = tuple(Input(name=name, datatype="INT32", shape=(-1,)) for name in columns)
    return Dataset("the probe's rows", Rows(columns), {TICK: from_values(answers)}, inputs=inputs)
