"""A known deviation, a tolerance or an allowance must not excuse a dead model.

One whose answers break the tolerance fails. A tolerance too wide to tell is no evidence.
"""

from tests.scenarios.scenario import FAIL, INCONCLUSIVE, PASS, Scenario, score, wrong_on
from tests.scenarios.servers import dead, each

RARE = (17, 41, 83)
KNOWN = {"known": [{"check": "accuracy.rows", "reason": "three rows are off"}]}
WIDE = {"tolerance": {"atol": 0.45}}
ALLOWANCE = {"tolerance": {"max_differing": "5%"}}


def common_class(row):
    return "cat" if row["n"] % 2 else "dog"


def any_class(row):
    return "fox" if row["n"] in RARE else common_class(row)


def risk(row):
    return 0.7 if row["n"] in RARE else 0.3


SCENARIOS = [
    Scenario(
        "known-few-wrong",
        FAIL,
        wrong_on(*RARE),
        target=KNOWN,
        unless={"conformance": (PASS, "a [[known]] names a check, and no other command runs one")},
    ),
    Scenario("known-dead", FAIL, dead, target=KNOWN),
    Scenario("known-constant", FAIL, each(lambda row: 0.5), target=KNOWN),
    Scenario("known-never-rare", FAIL, each(common_class), model=any_class, target=KNOWN),
    Scenario(
        "narrow-tolerance-drift",
        PASS,
        each(lambda row: score(row) + 0.001),
        target={"tolerance": {"atol": 0.01}},
    ),
    Scenario("wide-tolerance-dead", FAIL, dead, target=WIDE),
    Scenario("wide-tolerance-constant", INCONCLUSIVE, each(lambda row: 0.5), target=WIDE),
    Scenario(
        "wide-tolerance-never-rare", INCONCLUSIVE, each(lambda row: 0.3), model=risk, target=WIDE
    ),
    Scenario("allowance-few-wrong", PASS, wrong_on(*RARE), target=ALLOWANCE),
    Scenario("allowance-dead", FAIL, dead, target=ALLOWANCE),
    Scenario("allowance-constant", FAIL, each(lambda row: 0.3), model=risk, target=ALLOWANCE),
    Scenario("allowance-never-rare", FAIL, each(common_class), model=any_class, target=ALLOWANCE),
    Scenario(
        "limit-equals-file",
        FAIL,
        wrong_on(*RARE),
        target={"tolerance": {"max_differing": "1%"}},
        options={"diff": {"limit": 100}, "record": {"limit": 100}},
    ),
]
