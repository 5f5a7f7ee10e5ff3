"""Faults that one pass over a file meets only by luck, and a model that changes on the way."""

from tests.scenarios.scenario import ASKING, FAIL, INCONCLUSIVE, PASS, Scenario, score
from tests.scenarios.servers import each, refusal

# `record` keeps the answers of one pass, and `load` sends the rows as they come.
CHECKING = ("conformance", "diff")
PEOPLE = [
    {
        "n": n,
        "text": " ".join(["word"] * (1 + n % 9) + ["x" * n]),
        "postcode": {58: "01234"}.get(n, f"B{n} 1AB"),
        "city": ("Oslo", "Lima", "Pune")[n % 3],
        "visits": None if n == 7 else n,
    }
    for n in range(90)
]


def wrong_if(holds):
    """A server that is wrong on all the rows of a request of which this holds."""
    return lambda asked: [score(row) + bool(holds(asked.rows)) for row in asked.rows]


def all_alike(trait):
    """Copies of one row do not count, or they would find every such fault."""
    return lambda rows: len({row["n"] for row in rows}) > 1 and len(set(map(trait, rows))) == 1


def odd(name, server, says, **keys):
    return Scenario(name, FAIL, server, rows=PEOPLE, commands=CHECKING, says=(says,), **keys)


def no_lone_gap(asked):
    is_blank = all(row["visits"] is None for row in asked.rows)
    return refusal(400, "the type of visits is unknown") if is_blank else each(score)(asked)


def one_replica_of(count):
    return lambda asked: [score(row) + (asked.connection % count == 0) for row in asked.rows]


def replaced(*, names_versions):
    """The second version takes over at the sixth request."""

    def server(asked):
        is_new = asked.number > 5
        answers = [1 - score(row) if is_new else score(row) for row in asked.rows]
        output = {"name": "answer", "datatype": "FP64", "shape": [len(answers)], "data": answers}
        version = {"model_version": "v-two" if is_new else "v-one"} if names_versions else {}
        return {"model_name": "m", "outputs": [output]} | version

    return server


equal_words = wrong_if(all_alike(lambda row: len(row["text"].split())))
ROLLOUT = {
    "protocol": "v2-rest",
    "target": {"max_batch": 10},
    "commands": ASKING,
    "checks": ("accuracy.rows", "consistency.*"),
}
SCENARIOS = [
    Scenario("odd-rows-sound", PASS, rows=PEOPLE, commands=CHECKING, says=("59 connections",)),
    odd("equal-lengths", equal_words, "same number of words in 'text'"),
    odd("equal-lengths-without-expected", equal_words, "number of words", expected=False),
    Scenario(
        "equal-lengths-on-both-sides",
        PASS,
        equal_words,
        old=equal_words,
        rows=PEOPLE,
        commands=("diff",),
    ),
    odd("one-category", wrong_if(all_alike(lambda row: row["city"])), "same value in 'city'"),
    odd(
        "only-digits",
        wrong_if(lambda rows: all(row["postcode"].isdigit() for row in rows)),
        "only digits in 'postcode'",
    ),
    odd("only-gaps", no_lone_gap, "missing value in 'visits'"),
    odd(
        "longest-alone",
        wrong_if(lambda rows: [row["n"] for row in rows] == [89]),
        "alone with the longest",
    ),
    Scenario(
        "one-replica-of-20", FAIL, one_replica_of(20), commands=CHECKING, says=("replicas? may",)
    ),
    Scenario(
        "one-replica-that-a-search-misses",
        FAIL,
        one_replica_of(50),
        commands=("capacity",),
    ),
    Scenario(
        "one-replica-without-expected",
        FAIL,
        one_replica_of(50),
        expected=False,
        commands=CHECKING,
        says=("replicas? may",),
    ),
    Scenario(
        "replaced-mid-run",
        INCONCLUSIVE,
        replaced(names_versions=True),
        says=("model was replaced.*first v-one, and then v-two",),
        **ROLLOUT,
    ),
    Scenario(
        "changed-mid-run",
        FAIL,
        replaced(names_versions=False),
        unless={"record": (INCONCLUSIVE, "it saves answers, and does not judge them")},
        says=("model changed during the run",),
        also_says={"conformance": (r"\b1 failed",)},
        **ROLLOUT,
    ),
]
