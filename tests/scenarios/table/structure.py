"""Real answers are records: ids, labels, scores and ranked lists."""

import random

from tests.scenarios.scenario import (
    COMPARING,
    ERROR,
    FAIL,
    INCONCLUSIVE,
    PASS,
    Scenario,
    numbered,
    score,
)
from tests.scenarios.servers import each
from tests.support.structured import embedding, entities, halved, labels, objects, pairs, ranking

ROWS = numbered(40)
SHOWING = ("conformance", *COMPARING)
BY_LABEL = {"tolerance": {"match_by": "label"}}
COSINE = {"tolerance": {"min_cosine": 0.99}}


def parallel(items):
    return {"ids": [item for item, _ in items], "scores": [value for _, value in items]}


def top(form, **changes):
    return lambda row: form(ranking(row["n"], **changes))


def wrong_last_id(row):
    *others, (item, value) = ranking(row["n"])
    return objects([*others, (item + 1, value)])


def in_fixed_order(row):
    return labels(row["n"])


def by_score(row):
    return sorted(labels(row["n"]), key=lambda entry: -entry["score"])


def tagged(row, shift=0):
    *others, last = entities(row["n"])
    return [*others, last | {"start": last["start"] + shift}]


def two_vectors(row, scale=1):
    return {"embedding": embedding(row["n"]), "box": [scale * score(row), scale * 0.5]}


def sometimes_null(row):
    return embedding(row["n"]) if row["n"] % 10 else [None] * 32


def long_score(row):
    return random.Random(row["n"]).uniform(0.1, 0.9)


def scenario(name, verdict, answer, model, **keys):
    return Scenario(name, verdict, each(answer), model=model, rows=ROWS, **keys)


SCENARIOS = [
    scenario("ties-swap", PASS, top(objects, tie_break=-1), top(objects)),
    scenario("ties-swap-in-pairs", PASS, top(pairs, tie_break=-1), top(pairs)),
    scenario(
        "ties-swap-side-by-side", PASS, top(parallel, tie_break=-1), top(parallel), expected=False
    ),
    scenario(
        "wrong-last-id", INCONCLUSIVE, wrong_last_id, top(objects), says=("ends with another id",)
    ),
    scenario(
        "wrong-ids-in-pairs",
        FAIL,
        top(pairs, shift=1),
        top(pairs),
        says=("overlap at 7",),
    ),
    scenario("other-order", FAIL, by_score, in_fixed_order, says=('match_by = "label"',)),
    scenario("other-order-matched", PASS, by_score, in_fixed_order, target=BY_LABEL),
    scenario(
        "entity-starts-late",
        FAIL,
        lambda row: tagged(row, shift=1),
        tagged,
        says=(r"\[\d\]\.start: \d+, was \d+",),
    ),
    scenario("cosine-meets-no-vector", ERROR, top(pairs), top(pairs), target=COSINE),
    scenario(
        "cosine-beside-second-vector",
        ERROR,
        lambda row: two_vectors(row, scale=50),
        two_vectors,
        target=COSINE,
        expected=False,
        says=("'box' or 'embedding'",),
    ),
    scenario("some-nulls", INCONCLUSIVE, sometimes_null, sometimes_null, expected=False),
    scenario(
        "expected-is-a-path",
        FAIL,
        lambda row: {"result": {"score": score(row) + (row["n"] == 7), "took": random.random()}},
        lambda row: {"score": score(row)},
        data={"expected": {"result.score": "expected.score"}},
        commands=("conformance", "load"),
        says=("1 of 40 rows",),
    ),
    scenario("some-nulls-expected", PASS, sometimes_null, sometimes_null),
    scenario(
        "half-precision",
        FAIL,
        lambda row: halved(long_score(row)),
        long_score,
        says=("p99", "set [ar]tol = "),
    ),
    scenario(
        "one-outlier",
        FAIL,
        lambda row: long_score(row) * (1 + 1e-8) + 1e-4 * (row["n"] == 7),
        long_score,
        # Load keeps no reply that was right, so it takes those for exact.
        also_says=dict.fromkeys(SHOWING, ("rounding does not explain",)),
    ),
]
