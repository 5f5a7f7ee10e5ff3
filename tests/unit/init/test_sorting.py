"""`harness init` judges every field of a reply unless it is shown not to be an answer."""

import itertools
import json
import random
import time
import uuid
from pathlib import Path

import pytest

from harness import load_target
from harness.clients import connect
from harness.data import DataFile
from tests.unit.init.test_init import in_empty_folder, init  # noqa: F401
from tests.unit.init.test_json_shapes import app

pytestmark = pytest.mark.slow


def write_rows(**more):
    rows = (
        {"id": f"r{n}", "order": {"amount": 3 * n}} | {k: value(n) for k, value in more.items()}
        for n in range(1, 31)
    )
    Path("rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))


def result(row):
    score = row["order"]["amount"] / 100
    return {"score": score, "decision": "review" if score > 0.2 else "allow"}


def token():
    return uuid.uuid4().hex


def written(predict, *options):
    """The endpoint that `init` wrote, the outputs that it judges, and the fields left out."""
    with app(predict) as url:
        init(f"{url}/score", "--data", "rows.jsonl", *options)
        target = load_target("target.toml")
        with connect(target) as client:
            data = DataFile(target.data_named()).first(30)
            outputs = [
                client.predict(data.take(slice(start, start + client.max_batch(data)))).outputs
                for start in range(0, 30, client.max_batch(data))
            ]
            return target, set(outputs[0]), set(client.uncompared)


counter = itertools.count()
REPLIES = {
    "an echo and a trace beside a nested answer": (
        lambda row: {"id": row["id"], "trace": token(), "result": result(row)},
        {"score", "decision"},
        {"id", "trace"},
    ),
    "answers in two places": (
        lambda row: {"a": {"p": result(row)["score"], "n": next(counter)}, "b": result(row)},
        {"a.p", "b"},
        {"a.n"},
    ),
    "a constant may be a rare answer": (
        lambda row: result(row) | {"blocked": False, "scorer": "v2", "at": int(time.time())},
        {"score", "decision", "blocked"},
        {"scorer", "at"},
    ),
    "one answer so far, beside a trace": (
        lambda row: {"fraud": row["order"]["amount"] < 0, "trace": token()},
        {"fraud"},
        {"trace"},
    ),
    "a field that only some rows have": (
        lambda row: (
            {"ts": token(), "p": result(row)["score"]}
            | ({"why": "large"} if row["order"]["amount"] % 2 else {})
        ),
        {"p", "why?"},
        {"ts"},
    ),
    "keys that follow the row": (
        lambda row: {f"class{row['order']['amount']}": result(row)["score"]},
        {"."},
        set(),
    ),
    "a volatile field inside a list": (
        lambda row: {"hits": [result(row) | {"key": token()}] * (row["order"]["amount"] % 4)},
        {"score", "decision"},
        {"hits[].key"},
    ),
    "a ranked list stays whole": (
        lambda row: {"ts": token(), "hits": [result(row), {"score": 0.0, "decision": "none"}]},
        {"hits"},
        {"ts"},
    ),
    "a ranked list for each row stays whole": (
        lambda rows: [[result(row), {"score": 0.0, "decision": "none"}] for row in rows],
        {"output"},
        set(),
    ),
    "usage and places beside a list": (
        lambda rows: {
            "object": "list",
            "data": [{"index": n, "v": [result(r)["score"], 1.5]} for n, r in enumerate(rows)],
            "usage": {"total_tokens": sum(row["order"]["amount"] for row in rows)},
        },
        {"v"},
        {"object", "data[].index", "usage.total_tokens"},
    ),
    "columns beside the usual place": (
        lambda rows: {
            "predictions": [result(row)["decision"] for row in rows],
            "extra": {"scores": [result(row)["score"] for row in rows], "classes": ["a", "b"]},
        },
        {"predictions", "extra.scores"},
        {"extra.classes"},
    ),
    "records with an echo and a time": (
        lambda rows: [result(row) | {"id": row["id"], "ms": random.random()} for row in rows],
        {"score", "decision"},
        {"[].id", "[].ms"},
    ),
}


@pytest.mark.parametrize("case", REPLIES)
def test_every_answer_is_judged_and_nothing_else(case):
    predict, judged, left_out = REPLIES[case]
    write_rows()
    _, *found = written(predict)
    assert found == [judged, left_out]


def test_the_table_is_written_into_the_file():
    write_rows()
    written(REPLIES["an echo and a trace beside a nested answer"][0])
    lines = [line.split()[1:4] for line in Path("target.toml").read_text().splitlines()]
    for row in (
        ["id", "echo", "no"],
        ["trace", "volatile", "no"],
        ["result.score", "answer", "yes"],
    ):
        assert row in lines


def test_one_expected_answer_leaves_the_other_answers_judged():
    write_rows(expected=lambda n: 3 * n / 100)
    target, judged, _ = written(lambda row: {"result": result(row), "id": row["id"]})
    assert (judged, target.data[0].expected) == ({"score", "decision"}, {"score": "expected"})


@pytest.mark.parametrize(("shift", "encoding"), [(0, "records"), (1, "record")])
def test_a_list_is_chosen_if_it_gets_the_answers_that_single_rows_get(shift, encoding):
    def predict(body):
        if isinstance(rows := body["inputs"], list):
            return [{"p": result(row)["score"] + shift} for row in rows]
        return {"p": result(rows)["score"]}

    write_rows()
    page = {"properties": {"inputs": {"properties": {"order": {}}}}}
    post = {"requestBody": {"content": {"application/json": {"schema": page}}}}
    with app(predict, {"/openapi.json": {"paths": {"/score": {"post": post}}}}) as url:
        init(f"{url}/score", "--data", "rows.jsonl", "--protocol", "json")
    assert load_target("target.toml").endpoint().encodings == (encoding,)
