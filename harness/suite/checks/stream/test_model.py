"""The streams of the target's own model."""

import time
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import cycle, islice, pairwise
from statistics import median

import numpy as np

from harness.asking.choosing import Sample, batches, choose_rows
from harness.clients import Client, connect
from harness.clients.seldon.executor import NO_SUCH_MODEL
from harness.data import Dataset
from harness.errors import CallError, HarnessError, StreamFailed
from harness.exchange import Exchange
from harness.reasons import Reason
from harness.rows import Rows, row_bytes
from harness.suite.check import Context, Inconclusive, NothingToJudge, Violation, check, needs
from harness.suite.checks.stream.rules import (
    CALLERS,
    DECLARED,
    GRPC,
    STREAMING,
    USE_THE_PROBE,
    prepare,
    read_whole,
    require_answers_alone,
    require_answers_at_once,
    require_answers_together,
    require_some_answer_together,
    sizes_alone,
    streamed,
)
from harness.suite.kit.attempts import callers_within
from harness.suite.kit.bad_requests import require_client_error, send_bad
from harness.target.data import Input

_ROWS = 8
_TIMED_ROWS = 4
_SEEN_WAIT_S = 0.05
"""A shorter wait between a stream's events could be a delay of our own."""
_SEEN_SHARE = 0.1
"""A smaller share of a stream's time could be what a held reply takes to travel."""
_ROWS_TO_STREAM = [DECLARED, needs.data]
_ONLY_ENDED_WELL = (
    f"every stream ended well, but a mix-up would not show in random answers; {USE_THE_PROBE}"
)


def _chosen(ctx: Context[Client]) -> Dataset:
    """A few rows that can be streamed, with the file's answers if it has any."""
    data, seed = ctx.data(), ctx.run.seed
    return ctx.once(
        "rows to stream", lambda: choose_rows(ctx.client, data, _ROWS, seed, ask_server=False).data
    )


def _alone(ctx: Context[Client]) -> Sample:
    """As `ctx.sample`, which would first encode every row of the file as a request of its own."""
    data, seed = ctx.data(), ctx.run.seed
    sample = ctx.once("streamed alone", lambda: choose_rows(ctx.client, data, _ROWS, seed, twice=4))
    ctx.rely_on(sample.evidence(ctx.target.tolerance, is_own=data.expected is None))
    return sample


def _repeatable(ctx: Context[Client]) -> Sample:
    if not (sample := _alone(ctx)).repeatable:
        raise Inconclusive(
            Reason(
                "not-repeatable",
                "a row gets another answer each time it is streamed (see stream.rows)",
            )
        )
    return sample


def _expects_whole_texts(ctx: Context[Client], data: Dataset) -> bool:
    assert ctx.target.stream and data.expected
    firsts = (column[0] for column in data.expected.values())
    return not ctx.target.stream.join_text and any(isinstance(first, str) for first in firsts)


def _random_rows(ctx: Context[Client]) -> tuple[Dataset, float]:
    """Rows without answers to compare with, and how long the longest of a few streams took."""
    return replace(_chosen(ctx), expected=None), max(each.end for each in _timed(ctx))


@check("stream.rows", "required", on=STREAMING, needs=_ROWS_TO_STREAM)
def test_a_streamed_row_gets_its_answer(ctx: Context[Client]) -> None:
    """A row's events, in order, hold its expected answer, or else the same answer each time. Those
    of a random model only have to be well formed, and to end well."""
    has_plain_call, ctx = not ctx.target.streams, streamed(ctx)
    data = _chosen(ctx)
    if not ctx.target.deterministic:
        ctx.note("well-formed only, as the target says deterministic = false", rows=len(data))
        if not any(sizes_alone(ctx, list(batches(data, 1)))):
            raise Inconclusive(
                Reason("no-events", "no stream had an event, so a dead model would not show")
            )
        return
    if data.expected is None:
        ctx.note("self-consistent only", reference="self", rows=len(_alone(ctx).data))
        if not _alone(ctx).repeatable:
            ctx.quote(None)  # The last call need not be the one whose answer changed.
            raise Violation(
                "a row got another answer when streamed again; "
                "if the model is random, set deterministic = false"
            )
        return
    hint = ""
    if _expects_whole_texts(ctx, data):
        hint = "; if the events are pieces of the expected text, set join_text = true in [stream]"
    elif has_plain_call:
        hint = "; if a stream's answers are of another kind, give [stream] a `data` of its own"
    ctx.note(rows=len(data))
    require_answers_alone(ctx, data, "are wrong when streamed" + hint)
    ctx.rely_on(data)


@check(
    "stream.many_rows", "required", on=GRPC, needs=[*_ROWS_TO_STREAM, needs.key("stream.multiplex")]
)
def test_rows_share_a_call(ctx: Context[Client]) -> None:
    """N requests on one gRPC call get N right answers: by id in Triton's dialect, and in order in
    MLServer's. Random answers are only counted."""
    if (ctx := streamed(ctx)).target.deterministic:
        require_answers_together(ctx, _repeatable(ctx).data)
    else:
        require_some_answer_together(ctx, _chosen(ctx))


@check("stream.concurrent", "required", on=STREAMING, needs=_ROWS_TO_STREAM)
def test_concurrent_streams(ctx: Context[Client]) -> None:
    """Streams that are open at the same time each hold the events of their own row."""
    if (ctx := streamed(ctx)).target.deterministic:
        data, seconds = _repeatable(ctx).data, _repeatable(ctx).seconds
    else:
        data, seconds = _random_rows(ctx)
    require_answers_at_once(ctx, data, 4, min(CALLERS, callers_within(ctx.target.timeout, seconds)))
    if not ctx.target.deterministic:
        raise NothingToJudge(_ONLY_ENDED_WELL)


@dataclass(frozen=True)
class _Timed:
    """One stream, in seconds since its request."""

    row: Dataset
    arrivals: list[float]
    end: float
    waited: float
    """The time from the first event to the last, less all that we spent computing."""
    exchange: Exchange

    @property
    def is_paced(self) -> bool:
        return self.waited >= max(_SEEN_WAIT_S, _SEEN_SHARE * self.end)


def _timed(ctx: Context[Client]) -> list[_Timed]:
    """A few streams, of the rows with the longest expected answers."""

    def time_one(row: Dataset) -> _Timed:
        computed = time.process_time()
        stream, events = read_whole(ctx.client, row)
        computed = time.process_time() - computed
        arrivals = [event.at - stream.began for event in events]
        spread = arrivals[-1] - arrivals[0] if events else 0.0
        assert stream.ended
        return _Timed(
            row, arrivals, stream.ended - stream.began, spread - computed, stream.exchange
        )

    data = _chosen(ctx)
    if data.expected:
        data = data.take(np.argsort(-row_bytes(data.expected), kind="stable"))
    rows = islice(cycle(batches(data, 1)), _TIMED_ROWS)
    return ctx.once("timed streams", lambda: list(map(time_one, rows)))


def _note_timings(ctx: Context[Client], streams: list[_Timed]) -> None:
    assert ctx.target.stream
    seconds = {
        "first_event_ms": [each.arrivals[0] for each in streams if each.arrivals],
        "event_gap_ms": [b - a for each in streams for a, b in pairwise(each.arrivals)],
        "stream_ms": [each.end for each in streams],
    }
    ctx.note(dialect=ctx.target.stream.dialect, most_events=max(len(s.arrivals) for s in streams))
    ctx.note(**{key: round(1000 * median(each), 2) for key, each in seconds.items() if each})


@check("stream.pacing", "required", on=STREAMING, needs=_ROWS_TO_STREAM, alone=True)
def test_events_arrive_as_they_are_made(ctx: Context[Client]) -> None:
    """Events arrive as they are made. A model may make them all at once, so only the other
    transport can show that they were held back."""
    streams = _timed(ctx := streamed(ctx))
    _note_timings(ctx, streams)
    if sum(each.is_paced for each in streams) > 1:
        return
    if all(len(each.arrivals) < 2 for each in streams):
        raise NothingToJudge(f"no stream has a second event to wait for; {USE_THE_PROBE}")
    if sibling := ctx.sibling_endpoint():
        pairs = zip(streams, _timed_elsewhere(ctx.on(sibling)), strict=False)
        held = [(here, there) for here, there in pairs if _was_held(here, there)]
        if len(held) > 1:
            here, there = held[0]
            raise Violation(
                f"events that come one by one on {sibling.name} all come at the end; "
                "look for a proxy that buffers",
                expected=f"the first after about {there.arrivals[0]:.3f} s, as on {sibling.name}",
                received=f"the first after {here.arrivals[0]:.3f} s, of {here.end:.3f} s in all",
                exchange=here.exchange,
            )
    raise NothingToJudge(
        f"events come within {_SEEN_WAIT_S * 1000:g} ms of each other or all at the end, "
        f"which may be how the model makes them; {USE_THE_PROBE}"
    )


def _timed_elsewhere(other: Context[Client]) -> list[_Timed]:
    """Nothing if that endpoint fails, which is for its own checks to report."""
    with suppress(CallError, HarnessError):
        return other.for_reference(lambda: _timed(other))
    return []


def _was_held(here: _Timed, there: _Timed) -> bool:
    """A cached answer also comes all at once, but it comes early."""
    return (
        there.is_paced
        and np.array_equal(here.row.positions, there.row.positions)
        and len(here.arrivals) > 1
        and here.waited < _SEEN_SHARE * there.waited
        and here.arrivals[0] > there.arrivals[0] + there.waited / 2
    )


@check("stream.cancel", "required", on=STREAMING, needs=_ROWS_TO_STREAM, disruptive=True)
def test_a_cancelled_stream_leaves_nothing_behind(ctx: Context[Client]) -> None:
    """After streams that the caller left at their first event, others get their right answers."""
    client = (ctx := streamed(ctx)).client
    longest = max(_timed(ctx), key=lambda each: each.waited)
    if longest.waited < _SEEN_WAIT_S:
        raise NothingToJudge(f"streams end before they can be cancelled; {USE_THE_PROBE}")
    data = (_repeatable(ctx).data if ctx.target.deterministic else _chosen(ctx)).take(slice(4))
    for _ in range(CALLERS):
        with client.stream(prepare(client, longest.row)) as stream:
            next(iter(stream), None)
    ctx.note(cancelled=CALLERS)
    if not ctx.target.deterministic:
        sizes_alone(ctx, list(batches(data, 1)))
        raise NothingToJudge(_ONLY_ENDED_WELL)
    require_answers_alone(ctx, data, "get another answer after cancelled streams")


@check(
    "stream.bad_request",
    "recommended",
    on=STREAMING,
    cases=("unknown_input", "unknown_model"),
    needs=_ROWS_TO_STREAM,
    disruptive=True,
)
def test_a_bad_request_is_refused(ctx: Context[Client]) -> None:
    """A stream that cannot begin ends in an error event, or in a status that blames the caller."""
    row = _chosen(ctx := streamed(ctx)).take([0])
    unknown = Input(name="harness_no_such_input", datatype="INT32")
    bad = replace(row, rows=Rows({unknown.name: [0]}), inputs=(unknown,))
    changes = {"model": NO_SUCH_MODEL, "version": None} if ctx.case == "unknown_model" else {}
    with connect(ctx.target.model_copy(update=changes), ctx.endpoint) as other:
        request = other.prepare(bad)
    sent = send_bad(ctx, request, lambda: read_whole(ctx.client, row))
    sent.require_recovery()
    if isinstance(sent.outcome, StreamFailed):
        ctx.note("refused in an error event")
        return
    require_client_error(sent.require_reply(), f"a stream with an {ctx.case.replace('_', ' ')}")
