"""Is a row's answer the same however it is sent?"""

import time
from dataclasses import replace

import numpy as np

from harness.asking.choosing import ask, batch_size, batches
from harness.clients import Client
from harness.clients.batching import largest_group, one_batch
from harness.clients.status import TRANSIENT, blame, has_status
from harness.data import Dataset
from harness.errors import Refused
from harness.reasons import Reason
from harness.suite.check import Context, Inconclusive, Need, NothingToJudge, Violation, check, needs
from harness.suite.kit.attempts import Attempt, Attempts, callers_within, valid_requests
from harness.suite.kit.callers import call_together
from harness.suite.kit.cases import each_data

_CALLS_EACH = 8
_BURSTS, _REFILL_S = 4, 1.5
_ROWWISE_HINT = "; if rows are meant to affect each other, set rowwise = false"

_REPEATABLE = [needs.data, needs.deterministic]
_BATCHES = [
    *_REPEATABLE,
    needs.rowwise,
    Need(
        "batches",
        lambda ctx: ctx.client.max_batch(ctx.data(ctx.case)) > 1,
        "the model takes one row at a time",
    ),
]
_TWO_ROWS = Need(
    "two rows",
    lambda ctx: len(largest_group(ctx.rows(ctx.case).data)) > 1,
    "no two rows can share a request, so their order was not tested; add rows of one shape",
)


def _send(ctx: Context[Client], data: Dataset, encoding: str, how: str) -> None:
    answers = ask(ctx.client, data, encoding)
    ctx.require_same(data, answers, f"differ from their answer alone when sent {how}")


@check("consistency.repeat", "required", cases=each_data, needs=_REPEATABLE)
def test_a_row_sent_again(ctx: Context[Client]) -> None:
    """A row sent again gets the same answer."""
    alone = ctx.sample(ctx.case, repeatable=False)
    how = "again; if the model is random, set deterministic = false"
    if not alone.repeatable and len(alone.data.expected or ()) > 1:
        how += "; if one output is, list the others under `outputs`"
        # An output that is not per row, such as a timing, shows in a batch as a TargetError.
        pair = one_batch(alone.data, min(2, batch_size(ctx.client, alone.data)))
        ctx.client.predict(pair, alone.encoding)
    for row in batches(alone.data.take(slice(4 if alone.repeatable else None)), 1):
        _send(ctx, row, alone.encoding, how)
    if not alone.repeatable:
        raise Violation(Reason("unrepeatable", f"a row got another answer when sent {how}"))


@check("consistency.batch_size", "required", cases=each_data, needs=_BATCHES)
def test_any_batch_size(ctx: Context[Client]) -> None:
    """A row's answer is the same alone and in a batch of any size."""
    alone = ctx.sample(ctx.case, stackable=True)
    largest = min(ctx.client.max_batch(alone.data), 256)
    for size in sorted({min(size, largest) for size in (2, 3, 8, 17, 33, largest)}):
        how = f"in a batch of {size}{_ROWWISE_HINT}"
        start = 0 if size == largest else size  # the first rows are sure to differ
        _send(ctx, one_batch(alone.data, size, start=start), alone.encoding, how)


@check(
    "consistency.row_order",
    "required",
    cases=each_data,
    needs=[*_BATCHES, _TWO_ROWS],
)
def test_any_row_order(ctx: Context[Client]) -> None:
    """Answers come in the order of the rows, whatever that order is."""
    alone = ctx.sample(ctx.case, stackable=True)
    data = alone.data.take(slice(ctx.client.max_batch(alone.data)))
    shuffled = np.random.default_rng(ctx.run.seed).permutation(len(data))
    for order in (np.arange(len(data)), np.arange(len(data))[::-1], shuffled):
        _send(ctx, data.take(order), alone.encoding, f"reordered{_ROWWISE_HINT}")


@check("consistency.resize", "required", cases=each_data, needs=_BATCHES)
def test_large_small_large(ctx: Context[Client]) -> None:
    """Answers stay right through a large batch, a small one, and a large one again."""
    alone = ctx.sample(ctx.case, stackable=True)
    large = min(ctx.client.max_batch(alone.data), 64)
    small = 2 if large > 2 else 1
    for step, size in enumerate((large, small, large)):
        how = f"as step {step + 1} of batches of {large}, {small} and {large}"
        _send(ctx, one_batch(alone.data, size, start=5 * step), alone.encoding, how)


def _data_with_named_columns(ctx: Context[Client]) -> list[str]:
    every = (ctx.rows(name) for name in each_data(ctx.target, ctx.endpoint))
    return [
        rows.data.name for rows in every if ctx.client.codec.sends_names(rows.data, rows.encoding)
    ]


@check(
    "consistency.column_order",
    "required",
    needs=[
        needs.named_columns,
        *_REPEATABLE,
        Need("several columns, sent by name", _data_with_named_columns),
    ],
)
def test_any_column_order(ctx: Context[Client]) -> None:
    """Columns reordered along with their names get the same answers, if they get any."""
    compared, refusals = 0, []
    for alone in map(ctx.sample, _data_with_named_columns(ctx)):
        data = alone.data.take(slice(batch_size(ctx.client, alone.data)))
        names = data.rows.names
        for order in (names[::-1], names[1:] + names[:1]):
            how = "with columns reordered; if they go by position, set named_columns = false"
            try:
                _send(ctx, replace(data, rows=data.rows.select(order)), alone.encoding, how)
            except Refused as refusal:
                refusals.append(refusal)
            else:
                compared += len(data)
    ctx.note(compared=compared, refused=len(refusals))
    if failures := [r for r in refusals if blame(r) == "server error" or has_status(r, TRANSIENT)]:
        sentence = "there is nothing to compare, since reordered columns fail"
        advice = "if they go by position, set named_columns = false"
        raise Inconclusive(failures[0].reason.within(sentence, advice=advice))
    if not compared:
        raise NothingToJudge(refusals[0].reason.within("reordered columns are refused"))


@check("consistency.concurrent", "required", cases=each_data, needs=_REPEATABLE)
def test_concurrent_callers(ctx: Context[Client]) -> None:
    """Callers who ask at the same time each get the answers to their own rows."""
    requests, attempts = valid_requests(ctx, ctx.case), Attempts()
    retries = ctx.run.retries(ctx.target, ctx.endpoint)
    count = callers_within(ctx.target.timeout, ctx.sample(ctx.case).seconds)

    def attempt(number: int, client: Client) -> Attempt:
        return attempts.add(requests[number].attempt_patiently(client, retries))

    def burst(calls: int, start: int = 0) -> None:
        call_together(ctx.client, range(start, start + 4 * count, 4), calls, attempt)
        ctx.note(answered=attempts.counts["answered"], shed=attempts.shed)

    when = f"among {count} callers at once"
    burst(_CALLS_EACH)
    try:
        attempts.require_all_answered(when)
    except Inconclusive:
        # It may be a rate limit, which nginx reports as 503. Short bursts can fit within one.
        attempts = Attempts()
        for start in range(_BURSTS):
            time.sleep(_REFILL_S)
            burst(1, start)
        attempts.require_all_answered(when)
