"""Load passes only on rows that can tell, and a wrong number of answers is no mere error."""

from tests.support.fakes import fake_server
from tests.support.fakes.model import score

REST = {"protocols": ["v2-rest"]}


def test_rows_with_one_answer_are_inconclusive(tmp_path, load):
    data = [{"file": "fake.csv", "ignore": ["expected", "label"]}]
    with fake_server(tmp_path, "constant", data=data, rows=6, **REST) as fake:
        report = load(fake.target)
    assert (report.verdict, report.telling_rows) == ("inconclusive", 0)
    assert "add rows whose answers differ" in report.reason


def test_a_dead_model_fails_though_other_answers_are_rare(tmp_path, load):
    lines = [f"-500,{age % 50},Oslo,0" for age in range(3000)] + [f"1,30,Oslo,{score(1, 30)}"]
    (tmp_path / "rare.csv").write_text("\n".join(["size,age,city,expected", *lines]))
    data = [{"file": "rare.csv", "expected": "expected"}]
    with fake_server(tmp_path, "constant", data=data, **REST) as fake:
        report = load(fake.target)
    assert (report.verdict, report.wrong_examples[0].row) == ("fail", 3001)


def test_no_error_objective_excuses_an_extra_answer(tmp_path, load):
    with fake_server(tmp_path, "extra_row", **REST) as fake:
        report = load(fake.target, batch=2, objectives=("errors<99%",))
    assert (report.verdict, report.errors, report.wrong) == ("fail", 0, report.requests)


def test_rows_that_were_never_answered_are_no_evidence(tmp_path, load):
    with fake_server(tmp_path, **REST) as fake:
        report = load(fake.target, rate=1)
    assert (report.verdict, report.verified, report.telling_rows) == ("inconclusive", 1, 0)
