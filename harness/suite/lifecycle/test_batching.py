"""Do callers stay apart when the server answers several of them in one batch?"""

import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

from harness.clients import Client, Request
from harness.clients.transport import exchange
from harness.errors import CallError
from harness.suite.check import Inconclusive, Notes, Unsupported, Violation, check
from harness.suite.kit.attempts import Questions, Tally, attempt, questions_for
from harness.suite.kit.callers import Crowd
from harness.suite.kit.session import Bench
from harness.suite.lifecycle.bad_requests import bad_pair, kinds

Caller = Callable[[Client, int], object]
"""Makes one call, given the number of the round."""

_CALLERS = 6
_ROUNDS = 16
_LONGEST_S = 20.0
_STAGGER_S = 0.002
_TAG = "harness_caller"


def _in_rounds(like: Client, callers: Sequence[Caller]) -> None:
    """In each round all callers send at nearly the same moment, so that they share a batch."""
    together = threading.Barrier(len(callers))

    def take_part(place: int, client: Client) -> None:
        with suppress(threading.BrokenBarrierError):
            for number in range(_ROUNDS):
                together.wait()
                # Some rounds keep the callers' order, and others suit the shortest batch window.
                time.sleep(place * _STAGGER_S * (number % 2))
                callers[place](client, number)

    with Crowd() as crowd:
        for place in range(len(callers)):
            crowd.add(like, partial(take_part, place))
        crowd.wait(_LONGEST_S)
        together.abort()


def _good_callers(questions: Questions, tally: Tally, count: int) -> list[Caller]:
    def ask(place: int, client: Client, number: int) -> None:
        tally.add(attempt(client, questions[number * count + place]))

    return [partial(ask, place) for place in range(count)]


@check(
    "lifecycle.batch_rows",
    "required",
    "Callers who send different numbers of rows at the same moment each get their own back.",
)
def test_callers_get_their_own_rows(
    harness_bench: Bench, harness_client: Client, harness_notes: Notes
) -> None:
    questions, tally = questions_for(harness_bench, harness_client), Tally()
    if not questions.are_comparable:
        raise Unsupported("the target says deterministic = false or rowwise = false")
    _in_rounds(harness_client, _good_callers(questions, tally, _CALLERS))
    harness_notes.measured |= tally.figures()
    tally.require_all_answered("when sent at the same moment")


@check(
    "lifecycle.batch_tags",
    "required",
    "Callers who send different tags at the same moment each get their own back.",
)
def test_callers_get_their_own_tags(
    harness_bench: Bench, harness_client: Client, harness_notes: Notes
) -> None:
    if not (harness_client.target.tags and harness_client.target.tags.pass_through):
        raise Unsupported("the target declares no [tags] that pass through")
    questions = questions_for(harness_bench, harness_client)
    data = questions[0].data
    replies: list[tuple[str, object, exchange.Exchange | None]] = []

    def ask(tag: str, request: Request, client: Client, number: int) -> None:
        with suppress(CallError):  # lifecycle.batch_rows judges those
            received = client.read(client.send(request), len(data)).tags.get(_TAG)
            replies.append((tag, received, exchange.latest()))

    prepare = partial(harness_client.prepare, data, questions.encoding)
    tags = [f"caller-{place}" for place in range(_CALLERS)]
    _in_rounds(harness_client, [partial(ask, tag, prepare(tags={_TAG: tag})) for tag in tags])
    strays = [reply for reply in replies if reply[0] != reply[1]]
    harness_notes.measured |= {"answered": len(replies), "wrong": len(strays)}
    if strays:
        sent, received, call = strays[0]
        problem = f"{len(strays)} of {len(replies)} replies lack their own caller's tag"
        raise Violation(problem, expected=sent, received=received, exchange=call)
    if not replies:
        raise Inconclusive("no request with a tag was answered")


@check(
    "lifecycle.batch_isolation",
    "required",
    "One caller's bad request does not change or take away another caller's answer.",
    cases=kinds,
)
def test_bad_request_harms_no_other(
    harness_bench: Bench, harness_client: Client, harness_case: str, harness_notes: Notes
) -> None:
    questions, tally = questions_for(harness_bench, harness_client), Tally()

    def send_bad(request: Request, client: Client, number: int) -> None:
        with suppress(CallError):  # what becomes of it is for the protocol's checks
            client.send(request)

    first, last = (partial(send_bad, request) for request in bad_pair(questions, harness_case))
    _in_rounds(harness_client, [first, *_good_callers(questions, tally, 2), last])
    harness_notes.measured |= tally.figures()
    tally.require_all_answered("next to another caller's bad request")
