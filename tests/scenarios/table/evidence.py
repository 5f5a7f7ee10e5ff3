"""A pass must rest on most of the rows, and on having asked the server in question."""

from tests.scenarios.scenario import (
    COMPARING,
    ERROR,
    FAIL,
    INCONCLUSIVE,
    PASS,
    SAME_ADDRESS,
    Scenario,
    numbered,
    score,
)
from tests.scenarios.servers import each, refusal

answers_three = each(lambda row: score(row) if row["n"] < 3 else refusal(500))


def wrong_as_canary(asked):
    return [score(row) + (asked.headers.get("x-route") == "canary") for row in asked.rows]


def routed(route):
    return {"headers": {"x-route": route}}


SCENARIOS = [
    Scenario("one-row", INCONCLUSIVE, rows=numbered(1)),
    Scenario("one-answer-for-all", INCONCLUSIVE, model=lambda row: 0.5),
    Scenario(
        "both-fail-most-rows",
        INCONCLUSIVE,
        answers_three,
        old=answers_three,
        rows=numbered(60),
        expected=False,
        commands=COMPARING,
        says=(r"\b(3|57)\b",),
    ),
    # A recording may be compared with the server that it came from, so these are for `diff` alone.
    Scenario("same-address", ERROR, old=SAME_ADDRESS, endpoint=routed("a"), commands=("diff",)),
    Scenario(
        "same-address-other-header",
        PASS,
        old=SAME_ADDRESS,
        endpoint=routed("canary"),
        old_endpoint=routed("stable"),
        commands=("diff",),
    ),
    Scenario(
        "same-address-wrong-canary",
        FAIL,
        wrong_as_canary,
        old=SAME_ADDRESS,
        endpoint=routed("canary"),
        old_endpoint=routed("stable"),
        commands=("diff",),
    ),
]
