"""A reply may hold more than the outputs that a target judges."""

import uuid

from tests.scenarios.scenario import EVERY, INCONCLUSIVE, PASS, Scenario, score
from tests.scenarios.servers import each


def decided(limit):
    return each(lambda row: {"p": score(row), "allow": score(row) < limit, "key": uuid.uuid4().hex})


def echoing(row):
    return {"request": {"id": row["order"]["id"]}, "status": "ok"}


SCENARIOS = [
    Scenario(
        "unjudged-fields",
        PASS,
        decided(0.5),
        old=decided(0.6),
        target={"outputs": ["p"]},
        commands=EVERY,
        says=(r"not compared:\s+predictions\[\]\.allow,\s+predictions\[\]\.key",),
        also_says={"diff": (r"judged\s+differ:\s+predictions\[\]\.allow\s+\(1\d\s+rows\);",)},
    ),
    Scenario(
        "nested-id-comes-back",
        INCONCLUSIVE,
        model=echoing,
        rows=[{"order": {"id": f"r{n}", "amount": n}} for n in range(40)],
        expected=False,
        says=(r"only\s+echo",),
    ),
]
