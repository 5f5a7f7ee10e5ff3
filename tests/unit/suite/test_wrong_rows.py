"""A check that finds wrong rows shows the worst of them, in every format."""

import json
from types import SimpleNamespace

import numpy as np
import pytest

from harness.data import Dataset
from harness.report.files import read_report
from harness.results.conformance import SIDES
from harness.results.diff import rows_text
from harness.rows import Rows, from_values
from harness.suite.kit.attempts import Attempt, Attempts
from harness.suite.kit.context import Context
from harness.suite.kit.endings import Violation
from harness.target.model import Tolerance
from tests.support.command import harness
from tests.support.fakes import fake_server

pytestmark = pytest.mark.slow

FORMATS = ("report.json", "junit.xml", "summary.md", "report.html")
SPOILED = range(3, 39, 3)
"""Twelve rows, each further off than the one before."""


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rows")
    with fake_server(folder, protocols=["v2-rest"], max_batch=8) as fake:
        file = folder / "fake.csv"
        rows = [line.split(",") for line in file.read_text("utf-8").splitlines()]
        for number in SPOILED:
            rows[number][2:4] = f"Town{number}", str(number + 0.125)
        file.write_text("\n".join(map(",".join, rows)), "utf-8")
        words = ("--check", "accuracy.rows", "--report", folder / "out")
        return harness("conformance", fake.file, *words), folder / "out"


def test_the_result_keeps_the_worst_rows_of_all_requests_and_quotes_the_worst_one(run):
    [result] = read_report(run[1]).results
    assert (result.differing, [row.row for row in result.worst]) == (12, [*SPOILED[:1:-1]])
    assert result.worst[0].inputs["city"] == "Town36"
    assert list(result.worst[0].old.values()) == [36.125]
    assert "Town36" in result.command


@pytest.mark.parametrize(
    ("name", "last", "cut"),
    [
        ("terminal", 24, "the 5 worst of 12 differing rows"),
        ("summary.md", 24, "And 5 more"),
        ("junit.xml", 9, "the 10 worst of 12 differing rows"),
        ("report.html", 9, "the 10 worst of 12 differing rows"),
    ],
)
def test_each_format_lists_them_and_says_that_it_is_cut(run, name, last, cut):
    text = run[0].text if name == "terminal" else (run[1] / name).read_text("utf-8")
    assert all(f"{n}.125" in text and f"Town{n}" in text for n in SPOILED if n >= last)
    assert cut in text


def test_the_wrong_row_is_kept_in_the_middle_of_a_long_request_and_its_reply(tmp_path):
    with fake_server(tmp_path, protocols=["v2-rest", "v2-grpc", "seldon-rest"], rows=200) as fake:
        rows = [line.split(",") for line in (tmp_path / "fake.csv").read_text("utf-8").splitlines()]
        rows[100][2:4] = "Town100", "9.125"
        (tmp_path / "fake.csv").write_text("\n".join(map(",".join, rows)), "utf-8")
        harness("conformance", fake.file, "--check", "accuracy.rows", "--report", tmp_path / "out")
    results = read_report(tmp_path / "out").results
    assert len(results) == 3
    for result in results:
        assert '"Town100"' in result.request and ",0.0809060" in result.reply.replace("[", "")
        assert result.request.endswith("(the worst row is number 100 of these 200)")


def test_a_baseline_sees_more_rows_differ_within_max_differing(tmp_path):
    allowed = {"max_differing": "40%"}
    with fake_server(tmp_path, protocols=["v2-rest"], rows=100, tolerance=allowed) as fake:
        words = ("conformance", fake.file, "--check", "accuracy.rows")
        assert harness(*words, "--report", tmp_path / "old").code == 0
        rows = [line.split(",") for line in (tmp_path / "fake.csv").read_text("utf-8").splitlines()]
        for row in rows[1:31]:
            row[3] = "9"
        (tmp_path / "fake.csv").write_text("\n".join(map(",".join, rows)), "utf-8")
        ended = harness(*words, "--baseline", tmp_path / "old", "--margin", 20)
    assert ended.code == 1 and "wrong rows in accuracy.rows on fake v2-rest rows rose" in ended.text


def test_without_rows_drops_them(run, tmp_path):
    ended = harness("report", run[1], "--without-rows", "--report", tmp_path)
    for text in (ended.text, *((tmp_path / name).read_text("utf-8") for name in FORMATS)):
        assert "Town" not in text and "36.125" not in text
    assert json.loads((tmp_path / "report.json").read_bytes())["results"][0]["worst"] == []


def violation(inputs, expected, received, order=slice(None)):
    ctx = Context(None, SimpleNamespace(tolerance=Tolerance(), accuracy=None), None)
    data = Dataset("rows", Rows(inputs), {"y": expected}).take(order)
    with pytest.raises(Violation) as caught:
        ctx.require_same(data, {"y": received[order]}, "differ")
    return caught.value


def changed(values, place, value):
    values = values.copy()
    values[place] = value
    return values


WIDE, MASKS = np.zeros((2, 4096)), np.zeros((2, 64, 64), int)
TEXT = np.array(["word " * 5000 + "end"] * 2, object)
TOKENS = from_values([np.arange(500), np.arange(700)])


@pytest.mark.parametrize(
    ("expected", "received", "shown"),
    [
        (WIDE, changed(WIDE, (1, 700), 0.5), "received y[700] = 0.5, y = [0, 0,"),
        (MASKS, changed(MASKS, (1, 20, 30), 7), "y[20, 30] = 7, y = '64 x 64 values'"),
        (TEXT, changed(TEXT, 1, "word " * 5000 + "END"), "y[24980:] = 'word word word word END'"),
        (TOKENS, changed(TOKENS, 1, changed(np.arange(650), 600, -1)), "y[600]: -1, was 600"),
    ],
    ids=["vector", "mask", "text", "tokens"],
)
def test_large_values_are_short_and_show_where_they_differ(expected, received, shown):
    inputs = {"image": np.zeros((2, 3, 224, 224)), "file": [b"\xff" * 9000] * 2, "text": TEXT}
    [row] = violation(inputs, expected, received).rows.worst
    text = rows_text([row], 1, SIDES)
    assert shown in text and "image = '3 x 224 x 224 values', file = '9,000 bytes'" in text
    assert len(text) < 1400 and len(row.model_dump_json()) < 1400


def test_inputs_that_are_left_out_are_counted():
    inputs = {f"x{n}": [n] for n in range(130)}
    [row] = violation(inputs, np.zeros(1), np.ones(1)).rows.worst
    assert row.inputs["..."] == "30 more" and "more characters" in row.texts[2]


def test_a_row_counts_once_however_often_it_was_sent():
    attempts, values = Attempts(), np.arange(3.0)
    for order in ([2] * 20 + [1], [0, 2]):
        attempts.add(
            Attempt("wrong", violation({"x": values}, values, 2 * values + 1, order), None)
        )
    with pytest.raises(Violation) as caught:
        attempts.require_none_wrong("at once")
    assert len(caught.value.rows) == 3
    assert [row.row for row in caught.value.rows.worst] == [3, 2, 1]
