"""What only load can show: a queue, a stall, and answers that go wrong among many callers."""

import threading
import time

from tests.scenarios.scenario import FAIL, INCONCLUSIVE, PASS, Scenario, numbered, score

_ONE_AT_A_TIME = threading.Lock()


def right(asked):
    return [score(row) for row in asked.rows]


def serves_twenty_a_second(asked):
    with _ONE_AT_A_TIME:
        time.sleep(0.05)
    return right(asked)


def has_cached_the_file(asked):
    time.sleep(0.1 * any(row["x"] != row["n"] / 4 for row in asked.rows))
    return right(asked)


def stalls_once(asked):
    time.sleep(0.8 if asked.number == 20 else 0.002)
    return right(asked)


def mixes_up_one_in_fifty(asked):
    is_mixed_up = 10 < asked.number < 300 and asked.number % 50 == 0
    return [score({"n": row["n"] + is_mixed_up}) for row in asked.rows]


def rare_class_dies(asked):
    """It is right for the first round of the rows, which a load sends five times."""
    return [rare_class(row) if asked.number < 110 else row["n"] % 2 for row in asked.rows]


def differs_now_and_then(asked):
    """One answer in 21 differs, on other rows in each round of a hundred."""
    differs = asked.number % 21 == 20
    return [score(row) + differs for row in asked.rows]


def rare_class(row):
    return 2 if row["n"] in (17, 41, 83) else row["n"] % 2


FRACTIONS = [{"n": n, "x": n / 4} for n in range(100)]

SCENARIOS = [
    Scenario(
        "warm-cache",
        INCONCLUSIVE,
        has_cached_the_file,
        rows=FRACTIONS,
        commands=("load", "capacity"),
        says=("were in it before the run",),
    ),
    Scenario(
        "growing-queue",
        FAIL,
        serves_twenty_a_second,
        commands=("load",),
        options={"load": {"rate": 60, "duration_s": 1}},
        says=("latency grew", r"replies a second: (1\d|2[0-3])\b"),
    ),
    Scenario(
        "closed-loop-stall",
        INCONCLUSIVE,
        stalls_once,
        commands=("load",),
        options={"load": {"concurrency": 1, "duration_s": 1.5, "objectives": ("p75<200ms",)}},
        says=("unsent",),
    ),
    Scenario(
        "mix-ups-without-expected",
        FAIL,
        mixes_up_one_in_fifty,
        rows=numbered(300),
        expected=False,
        commands=("load",),
    ),
    Scenario(
        "allowance-now-and-then",
        PASS,
        differs_now_and_then,
        target={"tolerance": {"max_differing": "9%"}},
        commands=("load",),
        options={"load": {"duration_s": 2.5}},
    ),
    Scenario(
        "allowance-rare-class-dies",
        FAIL,
        rare_class_dies,
        model=rare_class,
        target={"tolerance": {"max_differing": "5%"}},
        commands=("load",),
        options={"load": {"duration_s": 2.5}},
    ),
]
