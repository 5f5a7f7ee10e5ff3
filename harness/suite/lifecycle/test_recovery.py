"""Does the server answer rightly again after it was disturbed, and how soon?"""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import count

from google.protobuf.wrappers_pb2 import BytesValue

from harness.clients import Client, Request
from harness.errors import HarnessError, TimedOut
from harness.suite.check import Inconclusive, Notes, Unsupported, check
from harness.suite.kit.attempts import Attempt, Questions, Tally, attempt, questions_for
from harness.suite.kit.callers import Crowd
from harness.suite.kit.session import Bench
from harness.suite.lifecycle.control import commands_of, settings_of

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


def _wait_for_recovery(client: Client, questions: Questions, tally: Tally) -> float | Attempt:
    """Seconds until the first of several right answers in a row, or else the last failure."""
    began, patience = time.monotonic(), settings_of(client.target).recover
    streak, seconds = 0, 0.0
    while streak < _RIGHT_IN_A_ROW:
        made = tally.add(attempt(client, questions[tally.sent], _deadline(client)))
        if made.ending == "answered":
            streak, seconds = streak + 1, seconds if streak else time.monotonic() - began
        elif time.monotonic() - began > patience:
            return made
        else:
            # A rate limit that lets some through is no relapse.
            streak = streak if made.was_shed else 0
            time.sleep(_RETRY_S)
    return seconds


@contextmanager
def _recovering(
    bench: Bench, client: Client, notes: Notes, what: str
) -> Iterator[tuple[Questions, Tally]]:
    """The block disturbs the server. No answer may be wrong, and right ones must come back."""
    questions, during, after = questions_for(bench, client), Tally(), Tally()
    before = attempt(client, questions[0])
    if before.ending != "answered" and not before.was_shed:
        bench.has_stopped_answering(client.target, client.endpoint)
        raise Inconclusive(f"not run, since a valid request failed beforehand: {before.problem}")
    yield questions, during
    notes.measured |= during.figures()
    recovery = _wait_for_recovery(client, questions, after)
    if isinstance(recovery, Attempt):
        _revive(bench, client)
        limit = settings_of(client.target).recover
        raise recovery.violation(f"it has not recovered {limit:g} s after {what}")
    notes.measured["recovery_s"] = round(recovery, 3)
    notes.message = f"{during}; {_recovered(notes)}"
    during.require_none_wrong(f"during {what}")
    after.require_none_wrong(f"after {what}")


def _recovered(notes: Notes) -> str:
    return f"right again after {notes.measured['recovery_s']:.2f} s"


def _revive(bench: Bench, client: Client) -> None:
    """Leave no server stuck that has commands, and spare later checks one that has none."""
    if commands := commands_of(bench, client.target):
        with suppress(HarnessError), commands.running():
            commands.stop()
    bench.has_stopped_answering(client.target, client.endpoint)


@check(
    "lifecycle.cancellation",
    "required",
    "While and after callers hang up on their requests, other callers get right answers.",
)
def test_recovers_from_cancelled_requests(
    harness_bench: Bench, harness_client: Client, harness_notes: Notes
) -> None:
    cancelled: list[Attempt] = []
    tries = count()
    with _recovering(harness_bench, harness_client, harness_notes, "cancelled requests") as parts:
        questions, tally = parts

        def hang_up_early(client: Client) -> None:
            while len(cancelled) < _CANCELLATIONS and not crowd.stopping.is_set():
                if (number := next(tries)) >= _MOST_TRIES:
                    return
                began = time.monotonic()
                tally.add(attempt(client, questions[number], _deadline(client)))
                patience = (time.monotonic() - began) * _PATIENCE[number % len(_PATIENCE)]
                made = attempt(client, questions[number + 1], patience)
                if isinstance(made.problem, TimedOut):
                    cancelled.append(made)
                elif made.ending == "wrong":
                    tally.add(made)

        with Crowd() as crowd:
            for _ in range(_IMPATIENT_CALLERS):
                crowd.add(harness_client, hang_up_early)
            crowd.wait(_LONGEST_DISTURBANCE_S)
        harness_notes.measured["cancelled"] = len(cancelled)
    tally.require_all_answered("while other callers hung up")
    if not cancelled:
        raise Inconclusive("every request was answered before it could be cancelled")
    harness_notes.message = f"{len(cancelled)} cancelled; {_recovered(harness_notes)}"


@check(
    "lifecycle.overload",
    "required",
    "A burst of callers may be queued or refused, but right answers come back after it.",
)
def test_recovers_from_overload(
    harness_bench: Bench, harness_client: Client, harness_notes: Notes
) -> None:
    callers, numbers = settings_of(harness_client.target).burst, count()
    with _recovering(harness_bench, harness_client, harness_notes, "a burst of load") as parts:
        questions, tally = parts
        heavy = [questions.make(start, _ROWS_IN_BURST) for start in range(8)]

        def press(client: Client) -> None:
            crowd.line_up(callers)
            for _ in range(_CALLS_IN_BURST):
                if not crowd.stopping.is_set():
                    tally.add(attempt(client, heavy[next(numbers) % len(heavy)]))

        with Crowd() as crowd:
            for _ in range(callers):
                crowd.add(harness_client, press)
            crowd.wait(_LONGEST_DISTURBANCE_S)
        harness_notes.measured["callers"] = callers


def _padded(request: Request, size: int) -> Request:
    """The same request in about `size` bytes. JSON ignores spaces, and protobuf unknown fields."""
    padding = b" " * (size - len(request.body))
    if request.message_classes:
        padding = _UNUSED_FIELD + BytesValue(value=padding).SerializeToString()[1:]
    return replace(request, body=request.body + padding)


@check(
    "lifecycle.message_size",
    "required",
    "A request on either side of the size limit is answered rightly or refused, and does no harm.",
    cases=("under", "over"),
)
def test_recovers_from_large_messages(
    harness_bench: Bench, harness_client: Client, harness_case: str, harness_notes: Notes
) -> None:
    promised = settings_of(harness_client.target).max_request_mb
    limit = int((promised or _GRPC_DEFAULT_MB) * 2**20)
    size = limit + (_MARGIN_BYTES if harness_case == "over" else -_MARGIN_BYTES)
    what = f"a request of {size:,} bytes"
    with _recovering(harness_bench, harness_client, harness_notes, what) as (questions, tally):
        small = questions[0]
        if len(small.request.body) >= size:
            raise Unsupported("one row is already larger than that; set `max_request_mb`")
        made = tally.add(
            attempt(harness_client, replace(small, request=_padded(small.request, size)))
        )
        harness_notes.measured["bytes"] = size
    harness_notes.message = f"{what} was {made.ending}; {_recovered(harness_notes)}"
    if promised and harness_case == "under" and made.ending != "answered":
        raise made.violation(f"{what} is within max_request_mb = {promised:g}, yet got no answer")
