"""A production log stands for OLD, and gives `init` its first draft."""

import json
import uuid
from itertools import count
from pathlib import Path

import pytest

from harness import record, run_diff
from harness.data import load_data
from harness.target import load_target
from tests.support.command import harness
from tests.support.diff import Refusal
from tests.support.fakes import fake_server
from tests.support.fakes.serving import Reply, http_server, json_reply
from tests.unit.data.test_logs import plain, row, write

TICKS = count()


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def body(n):
    return {"tenant": "a", "order": {"lines": [row(n)]}}


def predict(request, shift=0):
    assert request["tenant"] == "a"
    answers = [
        {
            "result": {"score": line["age"] / 128 + shift, "turn": next(TICKS)},
            "late": line["age"] > 25,
        }
        for line in request["order"]["lines"]
    ]
    return {"ref": uuid.uuid4().hex, "out": answers}


def serving(shift=0, refused=None):
    def answer(call):
        if call.method == "GET":
            return Reply(404)
        try:
            return json_reply(predict(json.loads(call.body), shift))
        except (AssertionError, LookupError, TypeError):
            refused.append(call.path)
            return Reply(422)

    return http_server(answer)


def logged(shift_from=99):
    calls = [(n, body(n % 12)) for n in range(48)]
    records = [plain(n, request=b, response=predict(b, n >= shift_from)) for n, b in calls]
    return write(Path("log.jsonl"), [*records, plain(50, status=500)])


@pytest.mark.parametrize(("shift", "code"), [(0, 0), (0.125, 1)])
def test_a_log_gives_the_target_file_and_then_the_verdict(shift, code):
    with serving(shift, refused := []) as url:
        made = harness("init", f"{url}/score", "--data", logged())
        compared = harness("diff", "log.jsonl", "target.toml")
    assert (made.code, refused) == (0, []), made.text
    target = load_target(Path("target.toml"))
    assert (target.endpoint().request_path, [*target.outputs]) == (
        "order.lines",
        ["result.score", "late"],
    )
    assert compared.code == code, compared.text
    for text in (" ".join(each.text.split()) for each in (made, compared)):
        assert "failed calls (1)" in text
        assert "result.turn (it changes between repeats" in text


@pytest.mark.parametrize("outputs", ["", 'outputs = { p = "result.score" }'])
def test_a_target_without_rows_is_compared_on_the_logged_fields(outputs):
    for shift, code in ((0, 0), (0.125, 1)):
        with serving(shift) as url:
            Path("new.toml").write_text(
                f'name = "new"\n{outputs}\n[[endpoints]]\nprotocol = "json"\nurl = "{url}/score"\n'
                'request_path = "order.lines"\nrequest_fields = { tenant = "a" }\n'
                'reply_path = "out"'
            )
            ended = harness("diff", logged(), "new.toml")
        assert ended.code == code, ended.text
        assert ("leave out the logged late" in " ".join(ended.text.split())) == bool(outputs)


def test_a_change_of_model_is_not_blamed_on_the_server():
    with serving(1) as url:
        assert harness("init", f"{url}/score", "--data", logged(shift_from=24)).code == 0
        whole = harness("diff", "log.jsonl", "target.toml")
        checked = harness("conformance", "target.toml", "--check", "accuracy.rows")
        window = 'since = "2026-03-02T09:00:24Z"'
        target = Path("target.toml")
        target.write_text(target.read_text().replace("\n[[data]]", f"\n[[data]]\n{window}"))
        later = harness("diff", "log.jsonl", "target.toml")
        turned = harness("diff", "target.toml", "log.jsonl")
    assert (whole.code, later.code, turned.code) == (2, 0, 2)
    assert window in whole.text
    assert checked.code == 3, checked.text
    assert "failed calls (1)" in " ".join(checked.text.split())
    assert "can only be OLD" in turned.text


def test_a_log_of_seldon_calls_tests_a_v2_server(tmp_path):
    with fake_server(tmp_path, rows=12) as fake:
        data = load_data(fake.target.data_named())
        (scores,) = data.expected.values()
        records = (
            {
                "request": {"data": {"names": [*record], "ndarray": [[*record.values()]]}},
                "response": {"data": {"ndarray": scores[n : n + 1].tolist()}},
            }
            for n, record in enumerate(map(data.rows.record, range(len(data))))
        )
        log = write(tmp_path / "seldon.jsonl", records)
        url = fake.target.endpoint("v2-rest").url
        made = harness("init", url, "--model", fake.target.model, "--data", log, "--out", "v2.toml")
        assert made.code == 0, made.text
        assert (compared := harness("diff", log, "v2.toml")).code == 0, compared.text


def test_the_gate_takes_a_log_as_old():
    for shift, code in ((0, 3), (0.5, 1)):  # So few rows can show harm, but not its absence.
        with serving(shift) as url:
            harness("init", f"{url}/score", "--data", logged(), "--force")
            ended = harness("gate", "log.jsonl", "target.toml")
        assert "failed calls (1)" in " ".join(ended.text.split())
        assert ended.code == code, ended.text


def test_an_input_that_a_request_lacked_is_left_out_and_a_logged_null_stays(serve, tmp_path):
    def model(row, city="city"):
        if row.get("tip", 0) is None:
            raise Refusal(422)
        return row["age"] + row.get("tip", 0) + {None: 0.25, "Oslo": 0.5}.get(row.get(city, ""), 0)

    extras = [{}, {"tip": 2}, {"city": None}, {"city": "Oslo", "tip": 1}]
    rows = [{"age": 20 + n} | extras[n % 4] for n in range(24)]
    calls = [plain(n, request=[r], response=[model(r)]) for n, r in enumerate(rows)]
    assert record(serve("old", model, calls), tmp_path / "old.parquet").answered == len(rows)
    new = serve("new", lambda row: model(row, "town"), data={"rename": {"city": "town"}})
    for old in ("rows.jsonl", "old.parquet"):
        report = run_diff(tmp_path / old, new)
        assert (report.verdict, report.rows) == ("pass", len(rows)), report.reason
