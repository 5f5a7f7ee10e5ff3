import copy
import json
import math
import pickle

import pytest
from pydantic import ValidationError

from harness._util.text import keep_secret
from harness.errors import DataError, Refused
from harness.reasons import NO_REASON, UNSORTED, Reason
from harness.report.redaction import without_secrets
from harness.results.base import Judgement, Record, Verdict

BUSY = Reason("busy", "the server is busy", "row 'Oslo'", advice="wait")
SLOW = Reason("slow", "it is slow", advice="wait")


class Inner(Record):
    message: Reason = NO_REASON
    stopped: Reason | None = None
    notes: list[Reason] = []  # noqa: RUF012
    figure: float = 0.0


class Outer(Record):
    inner: list[Inner]


def parts(record):
    (inner,) = record.inner
    return [text and text.statements for text in (inner.message, inner.stopped, *inner.notes)]


def test_the_text_is_sentence_quote_and_advice():
    assert BUSY == "the server is busy: row 'Oslo'; wait"
    assert (BUSY.code, NO_REASON.code, NO_REASON) == ("busy", "", "")


def test_joining_drops_repeats_and_gives_shared_advice_once():
    joined = Reason.joined([BUSY, None, NO_REASON, SLOW, BUSY])
    assert joined == "the server is busy: row 'Oslo'; it is slow; wait"
    assert [each.code for each in joined.statements] == ["busy", "slow"]


def test_context_leaves_the_quote_apart():
    assert BUSY.within("NEW").without_rows() == "NEW: the server is busy: ...; wait"
    assert BUSY.within("NEW").code == "busy"
    assert BUSY.within("NEW", code="stopped", advice="rest").statements[0][::3] == (
        "stopped",
        "rest",
    )
    assert NO_REASON.within("NEW") == "NEW"


@pytest.mark.parametrize("cause", ["it said Oslo", ValueError("it said Oslo"), DataError("Oslo")])
def test_plain_text_is_wholly_quoted(cause):
    assert Reason.of(cause) == str(cause)
    assert (Reason.of(cause).code, Reason.of(cause).without_rows()) == (UNSORTED, "...")


def test_an_error_carries_its_reason():
    assert Reason.of(DataError(BUSY)).statements == BUSY.statements
    assert Reason.of(Refused(503, "Oslo")).without_rows() == "HTTP 503: ..."


def test_the_worst_judgement_has_the_reasons_of_all_that_reach_it():
    verdicts = {Reason("fine", "fine"): Verdict.PASS, BUSY: Verdict.FAIL, SLOW: Verdict.FAIL}
    worst = Judgement.worst(Judgement(verdict, reason) for reason, verdict in verdicts.items())
    assert worst == (Verdict.FAIL, Reason.joined([BUSY, SLOW]))


@pytest.mark.parametrize(
    "carry",
    [
        lambda record: Outer.model_validate_json(record.model_dump_json()),
        lambda record: Outer(**record.model_dump()),
        lambda record: record.model_copy(deep=True),
        lambda record: pickle.loads(pickle.dumps(record)),
        copy.deepcopy,
        without_secrets,
    ],
)
@pytest.mark.parametrize("stopped", [None, SLOW])
def test_a_record_keeps_the_statements_of_its_reasons(carry, stopped):
    inner = Inner(message=BUSY, stopped=stopped, notes=["plain", SLOW], figure=math.inf)
    record = Outer(inner=[inner])
    again = carry(record)
    assert (again, parts(again)) == (record, parts(record))


def test_the_text_is_stored_in_place_and_the_statements_beside_it():
    table = json.loads(Inner(notes=["plain", SLOW], figure=math.inf).model_dump_json())
    slow = {"code": "slow", "sentence": "it is slow", "quote": "", "advice": "wait"}
    assert table == {
        "message": "",
        "stopped": None,
        "notes": ["plain", "it is slow; wait"],
        "figure": "Infinity",
        "reasons": {"notes.1": [slow]},
    }


def test_statements_that_do_not_spell_the_text_are_ignored():
    table = Inner(message=SLOW).model_dump() | {"message": "rewritten"}
    assert Inner(**table).message.statements == Reason.of("rewritten").statements


def test_damaged_statements_are_named():
    with pytest.raises(ValidationError, match=r"reasons\.message"):
        Inner(reasons={"message": "text"})


def test_a_secret_is_masked_in_the_statements_too():
    secret = keep_secret("s3cret-of-a-reason")
    masked = without_secrets(Inner(message=Reason("code", secret, secret, advice=secret)))
    assert masked.message.statements == (("code", "***", "***", "***"),)
