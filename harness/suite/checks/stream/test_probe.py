"""The server's streams, with a model that counts, pauses and fails on request."""

import secrets
import time
from dataclasses import replace

from harness._util.polling import wait_until
from harness.clients import Client
from harness.errors import ConnectionLost, Refused
from harness.reasons import Reason
from harness.suite.check import Context, Inconclusive, NothingToJudge, Violation, check
from harness.suite.checks.stream.probe import TICK, TICKER, ticker, ticks
from harness.suite.checks.stream.rules import (
    CALLERS,
    DECLARED,
    GRPC,
    STREAMING,
    read_whole,
    require_answers_alone,
    require_answers_at_once,
    require_answers_together,
)
from harness.suite.kit.streams import require_failure_shows, require_not_held_back

_COUNTS = {"one": 1, "many": 40, "none": 0}
_EVENTS_BEFORE_FAILURE = {"first_event": 0, "later_event": 2}
_PAUSE_S = 0.02
_STOPS_WITHIN_S = 5.0
_WRONG = "get other ticks than they asked for"


@check(
    "stream.probe.events",
    "required",
    on=STREAMING,
    cases=(*_COUNTS,),
    probe=TICKER,
    needs=[DECLARED],
)
def test_every_event_arrives(ctx: Context[Client]) -> None:
    """A stream of one event, of many or of none arrives whole and in order, and ends well."""
    ctx = ticker(ctx)
    if ctx.case == "none":  # A server that never sends an event would pass on this alone.
        ctx.for_reference(lambda: require_answers_alone(ctx, ticks([1]), _WRONG))
    require_answers_alone(ctx, ticks([_COUNTS[ctx.case]]), _WRONG)


@check("stream.probe.many_rows", "required", on=GRPC, probe=TICKER, needs=[DECLARED])
def test_requests_share_a_call(ctx: Context[Client]) -> None:
    """Requests on one gRPC call each get all of their events, however many those are."""
    require_answers_together(ticker(ctx), ticks([3, 1, 5, 2], pause_s=0.002))


@check("stream.probe.concurrent", "required", on=STREAMING, probe=TICKER, needs=[DECLARED])
def test_slow_streams_do_not_mix(ctx: Context[Client]) -> None:
    """Streams whose events are made in turn each hold their own."""
    require_answers_at_once(ticker(ctx), ticks([6] * CALLERS, pause_s=_PAUSE_S), 1, CALLERS)


@check("stream.probe.pacing", "required", on=STREAMING, probe=TICKER, needs=[DECLARED])
def test_events_are_not_held_back(ctx: Context[Client]) -> None:
    """An event arrives when it is made, not when the stream ends."""
    client = (ctx := ticker(ctx)).client

    def arrivals(pause_s: float) -> list[float]:
        row = ticks([2], pause_s=pause_s)
        stream, events = read_whole(client, row)
        ctx.require_same(
            row, client.codec.read_events(e.prediction for e in events).outputs, _WRONG
        )
        return [event.at - stream.began for event in (events[0], events[-1])]

    require_not_held_back(ctx, arrivals, "event")


def _failure(ctx: Context[Client]) -> Refused | ConnectionLost:
    client = ctx.client
    request = client.prepare(ticks([4], fail_after=_EVENTS_BEFORE_FAILURE[ctx.case]))

    def good() -> None:
        require_answers_alone(ctx, ticks([2]), _WRONG)

    def failing() -> object:
        # A header of ours may ask for errors as statuses, and most callers send no such header.
        headers = {} if ctx.endpoint.is_grpc else request.headers
        response = client.send(replace(request, headers=headers))
        return client.codec.read(response, 1).outputs[TICK].ravel().tolist()

    return require_failure_shows(ctx, good, failing, "an error status or event, or a cut stream")


@check(
    "stream.probe.failure",
    "required",
    on=STREAMING,
    cases=(*_EVENTS_BEFORE_FAILURE,),
    probe=TICKER,
    needs=[DECLARED],
    disruptive=True,
)
def test_a_failure_shows(ctx: Context[Client]) -> None:
    """A stream that fails, before its first event or later, never ends as if it were complete."""
    ctx.note(str(_failure(ticker(ctx))))


@check(
    "stream.probe.failure_reported",
    "recommended",
    on=STREAMING,
    cases=(*_EVENTS_BEFORE_FAILURE,),
    probe=TICKER,
    needs=[DECLARED],
    disruptive=True,
)
def test_a_failure_is_reported(ctx: Context[Client]) -> None:
    """A stream that fails ends in an error status or event. A bare cut looks like a fault of the
    network, and a proxy may turn it into a clean end."""
    try:
        ending = _failure(ticker(ctx))
    except Violation:
        raise NothingToJudge("there is no failure to judge (see stream.probe.failure)") from None
    if isinstance(ending, ConnectionLost):
        raise Violation(
            "a stream that failed was cut without a word",
            expected="an error status or event",
            received=ending,
            exchange=ending.exchange,
        )


@check(
    "stream.probe.cancel",
    "recommended",
    on=STREAMING,
    probe=TICKER,
    needs=[DECLARED],
    disruptive=True,
)
def test_cancelling_stops_the_model(ctx: Context[Client]) -> None:
    """The model stops making a stream once its caller has left."""
    client, start = (ctx := ticker(ctx)).client, secrets.randbelow(2**30)
    patience_s = min(_STOPS_WITHIN_S, ctx.target.timeout / 3)
    # Left alone, the stream would go on for twice as long as we wait for it to stop.
    long = ticks([int(2 * patience_s / _PAUSE_S) + 2], start=start, pause_s=_PAUSE_S)

    def is_running() -> bool:
        return bool(client.predict(ticks([-1], start=start)).outputs[TICK].any())

    with client.stream(client.prepare(long)) as stream:
        exchange = stream.exchange
        next(iter(stream), None)
        was_running = is_running()
    left = time.monotonic()
    if not was_running or left - stream.began > patience_s / 2:
        raise Inconclusive(
            Reason(
                "probe-not-seen",
                "the probe was not seen early in a stream",
                advice="it needs one replica, and events that are not held back (see "
                "stream.probe.pacing)",
            )
        )
    has_stopped = wait_until(lambda: not is_running(), patience_s)
    ctx.quote(exchange)
    if not has_stopped:
        raise Violation(f"the model still makes a stream {patience_s:.2g} s after its caller left")
    ctx.note(stopped_ms=round(1000 * (time.monotonic() - left), 1))
