"""Does the server answer rightly again after it was disturbed, and how soon?"""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import count

from google.protobuf.wrappers_pb2 import BytesValue

from harness.clients import Client, Request, status
from harness.errors import HarnessError, TimedOut
from harness.reasons import Reason
from harness.suite.check import Context, Inconclusive, Need, NothingToJudge, Violation, check, needs
from harness.suite.checks.lifecycle.control import commands_of, settings_of
from harness.suite.kit.attempts import (
    Attempt,
    Attempts,
    ValidRequest,
    ValidRequests,
    valid_requests,
)
from harness.suite.kit.callers import Callers
from harness.suite.kit.run import Run

_RIGHT_IN_A_ROW = 5
_RETRY_S = 0.05
_LONGEST_DISTURBANCE_S = 10.0
_IMPATIENT_CALLERS = 8
_CANCELLATIONS = 32
_MOST_TRIES = 400
_PATIENCE = (0.1, 0.3, 0.5, 0.8)
"""Fractions of the usual time to answer, so that requests are dropped at every stage."""
_CALLS_IN_BURST = 3
_ROWS_IN_BURST = 32
_GRPC_DEFAULT_MB = 4.0
_MARGIN_BYTES = 1024
_UNUSED_FIELD = b"\xfa\x7f"  # the key of field 2047, of type bytes


def _deadline(client: Client) -> float:
    return min(client.target.timeout, settings_of(client.target).recover)


def _wait_for_recovery(
    client: Client, requests: ValidRequests, attempts: Attempts
) -> float | Attempt:
    """Seconds until the first of several right answers in a row, or else the last failure."""
    began, patience = time.monotonic(), settings_of(client.target).recover
    streak, seconds, failure = 0, 0.0, None
    while streak < _RIGHT_IN_A_ROW:
        left = patience - (time.monotonic() - began)
        if failure and left <= 0:
            return failure
        # A call after a failure ends with the time to recover, and then adds nothing to it.
        deadline = min(_deadline(client), left) if failure else _deadline(client)
        made = attempts.add(requests[attempts.sent].attempt(client, deadline))
        if made.ending == "answered":
            streak, seconds = streak + 1, seconds if streak else time.monotonic() - began
            failure = None
        else:
            was_cut_short = deadline < _deadline(client) and isinstance(made.problem, TimedOut)
            failure = failure if was_cut_short else made
            # A rate limit that lets some through is no relapse.
            streak = streak if made.was_shed else 0
            time.sleep(_RETRY_S)
    return seconds


@contextmanager
def _recovering(ctx: Context[Client], what: str) -> Iterator[tuple[ValidRequests, Attempts]]:
    """The block disturbs the server. No answer may be wrong, and right ones must come back."""
    client, requests, during, after = ctx.client, valid_requests(ctx), Attempts(), Attempts()
    before = requests[0].attempt(client)
    if before.ending != "answered" and not before.was_shed:
        ctx.run.has_stopped_answering(client.target, client.endpoint)
        raise Inconclusive(
            Reason.of(before.problem).within("not run, since a valid request failed beforehand")
        )
    yield requests, during
    ctx.note(**during.figures())
    recovery = _wait_for_recovery(client, requests, after)
    if isinstance(recovery, Attempt):
        _revive(ctx.run, client)
        limit = settings_of(client.target).recover
        raise recovery.violation(f"the server has not recovered {limit:g} s after {what}")
    ctx.note(recovery_s=round(recovery, 3))
    ctx.note(f"{during}; {_recovered(ctx)}")
    during.require_none_wrong(f"during {what}")
    after.require_none_wrong(f"after {what}")


def _recovered(ctx: Context[Client]) -> str:
    return f"the answers were right again after {ctx.notes.measured['recovery_s']:.2f} s"


def _revive(run: Run, client: Client) -> None:
    """Restart a stuck server if it has commands. Otherwise later checks are spared it."""
    if commands := commands_of(run, client.target):
        with suppress(HarnessError), commands.running():
            commands.stop()
    run.has_stopped_answering(client.target, client.endpoint)


@check("lifecycle.cancellation", "required", needs=[needs.data])
def test_recovers_from_cancelled_requests(ctx: Context[Client]) -> None:
    """While and after callers hang up on their requests, other callers get right answers."""
    cancelled: list[Attempt] = []
    tries = count()
    with _recovering(ctx, "cancelled requests") as parts:
        requests, attempts = parts

        def hang_up_early(client: Client) -> None:
            while len(cancelled) < _CANCELLATIONS and not callers.stopping.is_set():
                if (number := next(tries)) >= _MOST_TRIES:
                    return
                began = time.monotonic()
                callers.heed(attempts.add(requests[number].attempt(client, _deadline(client))))
                if callers.stopping.is_set():
                    return
                patience = (time.monotonic() - began) * _PATIENCE[number % len(_PATIENCE)]
                made = requests[number + 1].attempt(client, patience)
                if isinstance(made.problem, TimedOut):
                    cancelled.append(made)
                elif made.ending == "wrong":
                    attempts.add(made)

        with Callers() as callers:
            for _ in range(_IMPATIENT_CALLERS):
                callers.add(ctx.client, hang_up_early)
            callers.wait(_LONGEST_DISTURBANCE_S)
        ctx.note(cancelled=len(cancelled))
    attempts.require_all_answered("while other callers hung up")
    if not cancelled:
        raise Inconclusive(
            Reason("too-quick", "every request was answered before it could be cancelled")
        )
    ctx.note(f"{len(cancelled)} cancelled; {_recovered(ctx)}")


def _heavy_requests(requests: ValidRequests) -> list[ValidRequest]:
    return [requests.make(start, _ROWS_IN_BURST) for start in range(8)]


def _burst(ctx: Context[Client]) -> Attempts:
    """Send a burst, and wait for the server to recover. A later check may judge the same one."""
    burst, numbers = settings_of(ctx.target).burst, count()
    with _recovering(ctx, "a burst of load") as parts:
        requests, attempts = parts
        heavy = _heavy_requests(requests)

        def press(client: Client) -> None:
            callers.line_up(burst)
            for _ in range(_CALLS_IN_BURST):
                if not callers.stopping.is_set():
                    request = heavy[next(numbers) % len(heavy)]
                    callers.heed(attempts.add(request.attempt(client, _deadline(client))))

        with Callers() as callers:
            for _ in range(burst):
                callers.add(ctx.client, press)
            callers.wait(_LONGEST_DISTURBANCE_S)
        ctx.note(callers=burst)
    return attempts


def _shared_burst(ctx: Context[Client]) -> Attempts:
    return ctx.run.try_once(("burst", ctx.client), lambda: _burst(ctx))


@check("lifecycle.overload", "required", needs=[needs.data])
def test_recovers_from_overload(ctx: Context[Client]) -> None:
    """A burst of callers may be queued or refused, but right answers come back after it."""
    _shared_burst(ctx)


@check("lifecycle.overload_status", "recommended", needs=[needs.data], any_answers=True)
def test_overload_invites_a_retry(ctx: Context[Client]) -> None:
    """Requests that are refused in a burst get a status that lets callers retry, such as 429, 503,
    RESOURCE_EXHAUSTED or UNAVAILABLE."""
    try:
        attempts = _shared_burst(ctx)
    except Violation:
        raise NothingToJudge(
            "the server gave wrong answers or did not recover, which lifecycle.overload reports"
        ) from None
    ctx.note(**attempts.figures())
    if not attempts.refusals:
        raise NothingToJudge(
            "no request was refused, so there is no status to judge; raise `burst` in [lifecycle]"
        )
    ctx.note(f"refused with {', '.join(map(str, attempts.refusals))}")
    final = [made for code, made in attempts.refusals.items() if code not in status.TRANSIENT]
    if not final:
        return
    for request in _heavy_requests(valid_requests(ctx)):
        if (alone := request.attempt(ctx.client)).ending != "answered" and not alone.was_shed:
            raise Inconclusive(
                Reason.of(alone.problem).within(
                    "a request of the burst fails without load too", advice="check `max_batch`"
                )
            )
    raise Violation(
        f"overload is refused with a status that tells callers not to retry: {final[0].problem}",
        expected="429, 503, RESOURCE_EXHAUSTED or UNAVAILABLE",
        received=", ".join(map(str, attempts.refusals)),
        exchange=final[0].exchange,
    )


def _padded(request: Request, size: int) -> Request:
    """The same request in about `size` bytes. JSON ignores spaces, and protobuf unknown fields."""
    padding = b" " * (size - len(request.body))
    if request.message_classes:
        padding = _UNUSED_FIELD + BytesValue(value=padding).SerializeToString()[1:]
    return replace(request, body=request.body + padding)


@check("lifecycle.message_size", "required", cases=("under", "over"), needs=[needs.data])
def test_recovers_from_large_messages(ctx: Context[Client]) -> None:
    """A request on either side of the size limit gets the right answer or is refused, and does no
    harm."""
    promised = settings_of(ctx.target).max_request_mb
    limit = int((promised or _GRPC_DEFAULT_MB) * 2**20)
    size = limit + (_MARGIN_BYTES if ctx.case == "over" else -_MARGIN_BYTES)
    what = f"a request of {size:,} bytes"
    with _recovering(ctx, what) as (requests, attempts):
        small = requests[0]
        too_large = "one row is already larger than the size to test; set `max_request_mb`"
        ctx.require(Need("a smaller row", lambda _: len(small.request.body) < size, too_large))
        made = attempts.add(
            replace(small, request=_padded(small.request, size)).attempt(
                ctx.client, _deadline(ctx.client)
            )
        )
        ctx.note(bytes=size)
    ctx.note(f"{what} was {made.ending}; {_recovered(ctx)}")
    if promised and ctx.case == "under" and made.ending != "answered":
        raise made.violation(f"{what} is within max_request_mb = {promised:g}, yet got no answer")
