"""One refusal is no fact, refused rows hide no others, and nothing excuses a dead model."""

import json

import pytest

from harness.suite.checks.model import test_accuracy as accuracy
from harness.suite.checks.model import test_consistency as consistency
from harness.target import Known
from tests.support.fakes import fake_server
from tests.support.fakes.refusing import Refusing
from tests.support.fakes.serving import Reply
from tests.unit.suite.running import result_of_check, results_of_checks

OPTIONS = {"protocols": ["v2-rest"], "probes": None, "rows": 12}


def first_row(ctx):
    ctx.client.predict(ctx.rows().data.take([0]))


@pytest.fixture
def picky(tmp_path):
    """It refuses every request that holds the first row."""

    def wrap(answer):
        return lambda call: Reply(413, b"too long") if b"Long" in call.body else answer(call)

    with fake_server(tmp_path, wrap=wrap, **OPTIONS) as fake:
        rows = [line.split(",") for line in (tmp_path / "fake.csv").read_text("utf-8").splitlines()]
        rows[1][2] = "Long"
        (tmp_path / "fake.csv").write_text("\n".join(map(",".join, rows)), "utf-8")
        yield fake.target


def test_a_refused_row_is_one_finding(picky):
    others = (
        accuracy.test_scores_reach_their_floors,
        consistency.test_any_batch_size,
        consistency.test_concurrent_callers,
    )
    rows, *rest = results_of_checks(
        picky, accuracy.test_every_row_gets_its_answer, *others, first_row
    )
    assert rows.outcome == "failed" and "1 of 12 rows got no answer: row 1," in rows.message
    assert "Long" in rows.request and rows.reply == "413 too long"
    assert [result.outcome for result in rest] == ["passed"] * 4


def test_a_sample_names_the_rows_that_it_goes_without(picky):
    result = result_of_check(picky, consistency.test_any_row_order)
    assert (result.outcome, result.message) == ("passed", "the server refuses 1 row: 1")


@pytest.mark.parametrize("status", [503, 502])
@pytest.mark.parametrize(
    ("function", "after"),
    [
        (accuracy.test_every_row_gets_its_answer, 1),
        (first_row, 1),
        (consistency.test_concurrent_callers, 30),
    ],
)
def test_a_single_refusal_fails_no_check_and_is_counted(tmp_path, status, function, after):
    with fake_server(tmp_path, wrap=Refusing((status,), after, 1), **OPTIONS) as fake:
        result = result_of_check(fake.target, function)
    assert result.outcome == "passed", result.message
    assert result.retried == {f"HTTP {status}": 1} or result.measured["shed"] == 1


def garbled(answer):
    return lambda call: Reply(200, b"{}") if call.path.endswith("infer") else answer(call)


def never_positive(answer):
    def halved(call):
        reply = answer(call)
        if not call.path.endswith("infer"):
            return reply
        body = json.loads(reply.body)
        body["outputs"][0]["data"] = [value / 2 for value in body["outputs"][0]["data"]]
        return Reply(200, json.dumps(body).encode())

    return halved


@pytest.mark.parametrize(
    ("function", "flags", "wrap", "outcome"),
    [
        (accuracy.test_every_row_gets_its_answer, ["slightly_off"], None, "known"),
        (accuracy.test_every_row_gets_its_answer, ["constant"], None, "failed"),
        (accuracy.test_every_row_gets_its_answer, [], garbled, "failed"),
        (accuracy.test_every_row_gets_its_answer, [], never_positive, "failed"),
        (accuracy.test_every_row_gets_its_answer, [], Refusing((500,)), "failed"),
        (accuracy.test_scores_reach_their_floors, ["constant"], None, "failed"),
        (accuracy.test_scores_reach_their_floors, [], never_positive, "failed"),
    ],
)
def test_a_known_deviation_excuses_no_dead_model(tmp_path, function, flags, wrap, outcome):
    known = (Known(check=function.harness_check.id, reason="some rows are off"),)
    with fake_server(tmp_path, *flags, wrap=wrap, **OPTIONS | {"rows": 40}) as fake:
        result = result_of_check(fake.target.model_copy(update={"known": known}), function)
    assert result.outcome == outcome, result.message
    assert ("no [[known]] excuses" in result.message) == (outcome == "failed")
