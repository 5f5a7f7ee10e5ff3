"""One refusal is not yet a fact, and a few refused rows say nothing about the others."""

from tests.scenarios.scenario import ASKING, ERROR, FAIL, PASS, Scenario, score
from tests.scenarios.servers import each, refusal

sound = each(score)
NO_MODEL = refusal(404, "no version of the model is loaded")
BUSY = refusal(503, "busy", retry_after=0)
TOO_LONG = (17, 41, 83)
# Load neither retries nor splits. It counts each refusal, as the server's callers would meet it.
SOME_ERRORS = {"load": {"objectives": ("errors<50%",)}}
NAMES_THE_ROWS = dict.fromkeys(ASKING, tuple(f"row-{n:03}" for n in TOO_LONG))
RETRIED = r"(retr[iy]|again\b)"
COUNTS_RETRIES = dict.fromkeys(ASKING, (rf"\b[1-9].*{RETRIED}|{RETRIED}.*\b[1-9]",))


def length_limit(wrong=()):
    too_long = refusal(413, "the text is too long")
    return each(lambda row: too_long if row["n"] in TOO_LONG else score(row) + (row["n"] in wrong))


SCENARIOS = [
    Scenario(
        "metadata-503-once",
        PASS,
        protocol="v2-rest",
        metadata=lambda asked: refusal(503) if asked.number == 1 else None,
    ),
    Scenario("brief-404", PASS, lambda asked: NO_MODEL if asked.seconds < 0.3 else sound(asked)),
    Scenario(
        "404-once-midway",
        PASS,
        lambda asked: NO_MODEL if asked.number == 5 else sound(asked),
        target={"max_batch": 10},
        options=SOME_ERRORS,
    ),
    Scenario("lasting-404", ERROR, lambda asked: NO_MODEL, says=("HTTP 404",)),
    Scenario(
        "sporadic-503",
        PASS,
        lambda asked: sound(asked) if asked.number % 7 else BUSY,
        target={"max_batch": 10},
        checks=("accuracy.rows", "consistency.batch_size"),
        options=SOME_ERRORS,
        also_says=COUNTS_RETRIES,
    ),
    Scenario(
        "few-refused",
        FAIL,
        length_limit(),
        says=("HTTP 413", "the text is too long"),
        also_says=NAMES_THE_ROWS,
    ),
    # OLD's answer is an expected answer too, so here OLD refuses the same rows.
    Scenario(
        "few-refused-without-expected",
        PASS,
        length_limit(),
        old=length_limit(),
        expected=False,
        options=SOME_ERRORS,
        also_says=NAMES_THE_ROWS,
    ),
    Scenario(
        "few-refused-one-wrong",
        FAIL,
        length_limit(wrong=[90]),
        says=("row-090",),
        also_says=NAMES_THE_ROWS,
    ),
]
