"""Is a row's answer the same however it is sent?"""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

from harness.clients import Client, connect
from harness.clients.advice import answers_to
from harness.clients.transport import exchange
from harness.data import Dataset
from harness.errors import CallError, Refused
from harness.suite.check import Notes, Unsupported, Violation, check
from harness.suite.kit.answers import Sample, batch_limit, batches, each_data, require_same, sample
from harness.suite.kit.session import Bench

_CALLERS = 6
_CALLS_EACH = 8
_ROWWISE_HINT = "; if rows are meant to affect each other, set rowwise = false"
_BACKPRESSURE = (429, 503, "RESOURCE_EXHAUSTED", "UNAVAILABLE")


@pytest.fixture
def alone(harness_bench: Bench, harness_client: Client, harness_case: str) -> Sample:
    rows = sample(harness_bench, harness_client, harness_case)
    if not rows.repeatable:
        raise Unsupported("answers change from call to call; see consistency.repeat")
    return rows


def _send(client: Client, data: Dataset, encoding: str, how: str) -> None:
    answers = answers_to(client, data, encoding)
    require_same(client, data, answers, f"differ from their answer alone when sent {how}")


def _largest_batch(client: Client, alone: Sample) -> int:
    if not client.target.rowwise:
        raise Unsupported("the target says rowwise = false")
    if client.max_batch(alone.data) < 2:
        raise Unsupported("the model takes one row at a time")
    return min(client.max_batch(alone.data), 256)


def _cycled(data: Dataset, count: int, start: int = 0) -> Dataset:
    return data.take(np.arange(start, start + count) % len(data))


@check("consistency.repeat", "required", "A row sent again gets the same answer.", cases=each_data)
def test_a_row_sent_again(harness_bench: Bench, harness_client: Client, harness_case: str) -> None:
    rows = sample(harness_bench, harness_client, harness_case)
    how = "again; if the model is random, set deterministic = false"
    if not rows.repeatable and len(rows.data.expected or ()) > 1:
        how += "; if one output is, list the others under `outputs`"
        # An output that is not per row, such as a timing, shows in a batch as the target's gap.
        pair = _cycled(rows.data, min(2, batch_limit(harness_client, rows.data)))
        harness_client.predict(pair, rows.encoding)
    for row in batches(rows.data.take(slice(4) if rows.repeatable else slice(None)), 1):
        _send(harness_client, row, rows.encoding, how)
    if not rows.repeatable:
        raise Violation(f"a row got another answer when sent {how}")


@check(
    "consistency.batch_size",
    "required",
    "A row's answer is the same alone and in a batch of any size.",
    cases=each_data,
)
def test_any_batch_size(harness_client: Client, alone: Sample) -> None:
    largest = _largest_batch(harness_client, alone)
    for size in sorted({min(size, largest) for size in (2, 3, 8, 17, 33, largest)}):
        how = f"in a batch of {size}{_ROWWISE_HINT}"
        _send(harness_client, _cycled(alone.data, size, start=size), alone.encoding, how)


@check(
    "consistency.row_order",
    "required",
    "Answers come in the order of the rows, whatever that order is.",
    cases=each_data,
)
def test_any_row_order(harness_bench: Bench, harness_client: Client, alone: Sample) -> None:
    data = alone.data.take(slice(_largest_batch(harness_client, alone)))
    if len(data) < 2:
        raise Unsupported("the data has one row")
    shuffled = np.random.default_rng(harness_bench.seed).permutation(len(data))
    for order in (np.arange(len(data)), np.arange(len(data))[::-1], shuffled):
        _send(harness_client, data.take(order), alone.encoding, f"reordered{_ROWWISE_HINT}")


@check(
    "consistency.resize",
    "required",
    "Answers stay right through a large batch, a small one, and a large one again.",
    cases=each_data,
)
def test_large_small_large(harness_client: Client, alone: Sample) -> None:
    large = min(_largest_batch(harness_client, alone), 64)
    small = 2 if large > 2 else 1
    for step, size in enumerate((large, small, large)):
        how = f"as step {step + 1} of batches of {large}, {small} and {large}"
        _send(harness_client, _cycled(alone.data, size, start=5 * step), alone.encoding, how)


@check(
    "consistency.column_order",
    "required",
    "Columns reordered along with their names get the same answers, or a refusal.",
)
def test_any_column_order(
    harness_bench: Bench, harness_client: Client, harness_notes: Notes
) -> None:
    client, sent = harness_client, False
    if not client.target.named_columns:
        raise Unsupported("the target says named_columns = false")
    for name in each_data(client.target, client.endpoint):
        rows = sample(harness_bench, client, name)
        if not (rows.repeatable and client.sends_names(rows.data, rows.encoding)):
            continue
        data, names = rows.data.take(slice(batch_limit(client, rows.data))), rows.data.rows.names
        for order in (names[::-1], names[1:] + names[:1]):
            how = "with columns reordered; if they go by position, set named_columns = false"
            try:
                _send(client, replace(data, rows=data.rows.select(order)), rows.encoding, how)
            except Refused as refusal:
                harness_notes.message = f"refused: {refusal}"
            sent = True
    if not sent:
        raise Unsupported("no rows with repeatable answers travel as named columns here")


@check(
    "consistency.concurrent",
    "required",
    "Callers who ask at the same time each get the answers to their own rows.",
    cases=each_data,
)
def test_concurrent_callers(harness_client: Client, alone: Sample, harness_notes: Notes) -> None:
    limit = batch_limit(harness_client, alone.data)

    def caller(number: int) -> int:
        answered = 0
        with connect(harness_client.target, harness_client.endpoint) as client:
            for call in range(_CALLS_EACH):
                size = min(1 + (number + call) % 3, limit)
                data = _cycled(alone.data, size, start=4 * number + call)
                try:
                    _send(client, data, alone.encoding, f"by one of {_CALLERS} callers at once")
                    answered += 1
                except Violation as violation:
                    violation.exchange = exchange.latest()
                    raise
                except CallError as error:
                    if not (isinstance(error, Refused) and error.status in _BACKPRESSURE):
                        raise Violation(str(error), exchange=exchange.latest()) from error
        return answered

    with ThreadPoolExecutor(_CALLERS) as pool:
        answered = sum(pool.map(caller, range(_CALLERS)))
    harness_notes.measured |= {"answered": answered, "shed": _CALLERS * _CALLS_EACH - answered}
    if not answered:
        raise Violation(f"all {_CALLERS * _CALLS_EACH} requests were turned away")
