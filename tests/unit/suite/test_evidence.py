"""A result quotes the call that showed its fault, and never a later one that succeeded."""

from contextlib import suppress

import pytest

from harness.errors import Refused
from harness.suite.check import Violation
from tests.support.fakes import fake_server
from tests.unit.suite.running import result_of_check

BAD, GOOD = "/v2/models/absent", "/v2/health/live"


def call(ctx, route):
    return ctx.client.fetch(ctx.client.get(route)) if route == BAD else send(ctx, route)


def send(ctx, route):
    return ctx.client.send(ctx.client.get(route))


def bare_violation(ctx):
    send(ctx, BAD)
    raise Violation("it is absent")


def failed_assertion(ctx):
    assert send(ctx, BAD).ok


def violation_before_a_clean_up(ctx):
    try:
        bare_violation(ctx)
    finally:
        send(ctx, GOOD)


def refusal_raised_after_a_success(ctx):
    try:
        call(ctx, BAD)
    except Refused:
        send(ctx, GOOD)
        raise


def violation_caused_by_a_refusal(ctx):
    try:
        call(ctx, BAD)
    except Refused:
        send(ctx, GOOD)
        raise Violation("it is absent") from None


def violation_after_a_reference_call(ctx):
    with suppress(Refused):
        call(ctx, BAD)
    ctx.for_reference(lambda: send(ctx, GOOD))
    raise Violation("it is absent")


@pytest.fixture(scope="module")
def target(tmp_path_factory):
    with fake_server(tmp_path_factory.mktemp("evidence"), protocols=["v2-rest"], rows=4) as fake:
        yield fake.target


@pytest.mark.parametrize(
    "function",
    [
        bare_violation,
        failed_assertion,
        violation_before_a_clean_up,
        refusal_raised_after_a_success,
        violation_caused_by_a_refusal,
        violation_after_a_reference_call,
    ],
)
def test_a_failure_quotes_its_own_call(target, function):
    result = result_of_check(target, function)
    assert result.outcome == "failed"
    assert result.request.endswith(BAD) and result.reply.startswith("404")


def test_the_first_contact_is_no_evidence_for_a_check(target):
    def sends_nothing(ctx):
        assert ctx.client is None

    result = result_of_check(target, sends_nothing)
    assert (result.outcome, result.request) == ("failed", "")
