"""Do callers stay apart when the server answers several of them in one batch?"""

import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

from harness.clients import Client, Request, Response, client_class
from harness.errors import CallError
from harness.suite.check import Context, Need, Violation, check, needs
from harness.suite.kit.attempts import (
    Attempts,
    ValidRequests,
    require_enough_answered,
    valid_requests,
)
from harness.suite.kit.callers import Callers

Call = Callable[[Client, int], object]
"""Makes one call, given the number of the round."""

_CALLERS = 6
_ROUNDS = 16
_LONGEST_S = 20.0
_STAGGER_S = 0.002
_TAG = "harness_caller"


def _in_rounds(like: Client, calls: Sequence[Call]) -> None:
    """In each round all callers send at nearly the same moment, so that they share a batch."""
    together = threading.Barrier(len(calls))

    def take_part(place: int, client: Client) -> None:
        with suppress(threading.BrokenBarrierError):
            for number in range(_ROUNDS):
                together.wait()
                # Some rounds keep the callers' order, and others suit the shortest batch window.
                time.sleep(place * _STAGGER_S * (number % 2))
                began = time.monotonic()
                calls[place](client, number)
                if time.monotonic() - began >= like.target.timeout:  # So might every other round.
                    together.abort()

    with Callers() as callers:
        for place in range(len(calls)):
            callers.add(like, partial(take_part, place))
        callers.wait(_LONGEST_S)
        together.abort()


def _good_callers(requests: ValidRequests, attempts: Attempts, count: int) -> list[Call]:
    def ask(place: int, client: Client, number: int) -> None:
        attempts.add(requests[number * count + place].attempt(client))

    return [partial(ask, place) for place in range(count)]


@check("lifecycle.batch_rows", "required", needs=[needs.data, needs.deterministic, needs.rowwise])
def test_callers_get_their_own_rows(ctx: Context[Client]) -> None:
    """Callers who send different numbers of rows at the same moment each get their own back."""
    requests, attempts = valid_requests(ctx), Attempts()
    _in_rounds(ctx.client, _good_callers(requests, attempts, _CALLERS))
    ctx.note(**attempts.figures())
    attempts.require_all_answered("when sent at the same moment")


@check(
    "lifecycle.batch_tags",
    "required",
    needs=[needs.key("tags.pass_through"), needs.data, needs.request_tags],
    any_answers=True,
)
def test_callers_get_their_own_tags(ctx: Context[Client]) -> None:
    """Callers who send different tags at the same moment each get their own back."""
    requests = valid_requests(ctx)
    data = requests[0].data
    replies: list[tuple[str, object, Response]] = []

    sent_tags: list[str] = []

    def ask(tag: str, request: Request, client: Client, number: int) -> None:
        sent_tags.append(tag)
        with suppress(CallError):  # lifecycle.batch_rows judges those
            response = client.send(request)
            replies.append((tag, client.codec.read(response, len(data)).tags.get(_TAG), response))

    prepare = partial(ctx.client.prepare, data, requests.encoding)
    tags = [f"caller-{place}" for place in range(_CALLERS)]
    _in_rounds(ctx.client, [partial(ask, tag, prepare(tags={_TAG: tag})) for tag in tags])
    strays = [reply for reply in replies if reply[0] != reply[1]]
    ctx.note(answered=len(replies), wrong=len(strays))
    if strays:
        sent, received, response = strays[0]
        problem = f"{len(strays)} of {len(replies)} replies lack their own caller's tag"
        raise Violation(problem, expected=sent, received=received, exchange=response.exchange)
    require_enough_answered(len(replies), len(sent_tags), "when sent at the same moment")


def _bad_pair(ctx: Context[Client]) -> tuple[Request, Request] | None:
    sound = valid_requests(ctx).make(0, 2)
    return ctx.client.codec.bad_pair(sound.data, sound.request, ctx.case)


@check(
    "lifecycle.batch_isolation",
    "required",
    cases=lambda _, endpoint: client_class(endpoint.protocol).batchable_faults,
    needs=[
        needs.data,
        Need(
            "a column that can be made invalid",
            _bad_pair,
            "the rows have no column that can be made invalid in this way",
        ),
    ],
)
def test_bad_request_harms_no_other(ctx: Context[Client]) -> None:
    """One caller's bad request does not change or take away another caller's answer."""
    requests, attempts = valid_requests(ctx), Attempts()

    def send_bad(request: Request, client: Client, number: int) -> None:
        with suppress(CallError):  # what becomes of it is for the protocol's checks
            client.send(request)

    first, last = (partial(send_bad, request) for request in _bad_pair(ctx) or ())
    _in_rounds(ctx.client, [first, *_good_callers(requests, attempts, 2), last])
    ctx.note(**attempts.figures())
    attempts.require_all_answered("next to another caller's bad request")
