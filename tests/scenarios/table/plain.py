"""Servers that are plainly sound, wrong or dead."""

from tests.scenarios.scenario import ERROR, EVERY, FAIL, PASS, Scenario, score, wrong_on
from tests.scenarios.servers import dead, each


def is_high(row):
    return score(row) > 0.5


def one_if_high(row):
    return int(is_high(row))


SCENARIOS = [
    Scenario("sound", PASS, commands=EVERY),
    Scenario("sound-v2", PASS, protocol="v2-rest"),
    Scenario(
        "sound-without-expected",
        PASS,
        expected=False,
        named=False,
        also_says=dict.fromkeys(("conformance", "load"), ("self-consistent only",)),
    ),
    Scenario("sound-booleans", PASS, model=is_high),
    Scenario(
        "sound-with-labels",
        PASS,
        label=one_if_high,
        target={"accuracy": {"min_accuracy": 0.99}},
        checks=("accuracy.labels",),
    ),
    Scenario("wrong", FAIL, each(lambda row: score(row) + 0.1), commands=EVERY),
    Scenario("wrong-on-one-row", FAIL, wrong_on(41), says=("row-041",)),
    Scenario("one-for-true", FAIL, each(one_if_high), model=is_high),
    Scenario("true-for-one", FAIL, each(is_high), model=one_if_high),
    Scenario(
        "dead",
        FAIL,
        dead,
        commands=EVERY,
        options={"capacity": {"max_time_s": 10}},
        says=("HTTP 500", "the model has crashed"),
    ),
    Scenario("nothing-listens", ERROR, listens=False),
]
