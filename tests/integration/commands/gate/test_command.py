"""`harness gate` on small servers. OLD is a recording wherever the load does not matter."""

import itertools
import json
import shutil
import time

import pytest

from harness import record, run_gate
from harness.asking import window
from harness.suite.check import Violation
from harness.suite.checks.model import test_accuracy as accuracy
from harness.suite.kit.context import Context
from harness.suite.kit.run import Run
from tests.support.command import harness
from tests.support.diff import Refusal, seeded_rows

ROWS = [row | {"late": "yes" if row["x"] > 0.5 else "no"} for row in seeded_rows(600)]
LABELLED = {"label": "late", "ignore": ["n"]}


def model(row):
    return {"late": "yes" if row["x"] > 0.5 else "no", "risk": row["x"], "why": [row["x"], 1.5]}


def wrong_in_lima(row):
    return model(row | {"x": 1 - row["x"]} if row["city"] == "Lima" else row)


@pytest.fixture
def old(serve, tmp_path):
    record(serve("old", model, ROWS, LABELLED), tmp_path / "old.parquet")
    return tmp_path / "old.parquet"


def test_a_twin_passes_with_an_added_output(old, serve):
    report = run_gate(old, serve("new", lambda row: model(row) | {"more": 1}, data=LABELLED))
    assert (report.verdict, report.speed) == ("pass", None)
    assert [c.name for c in report.quality.overall] == ["accuracy of late", "AUC of risk"]


def test_a_dead_output_that_the_label_does_not_score_does_not_pass(old, serve):
    report = run_gate(old, serve("new", lambda row: model(row) | {"why": [0, 0]}, data=LABELLED))
    assert (report.verdict, report.reason.code) == ("inconclusive", "dead-output")


def test_a_model_that_is_replaced_on_the_way_does_not_pass(old, serve):
    turns = itertools.count()

    def replaced(row):
        return model(row) | {"risk": row["x"] / (1 if next(turns) < 300 else 1.001)}

    report = run_gate(old, serve("new", replaced, data=LABELLED))
    assert (report.verdict, "changed during the run" in report.reason) == ("inconclusive", True)


def test_a_class_is_scored_although_the_labels_spell_it_otherwise(serve, tmp_path):
    rows = [row | {"late": int(row["x"] > 0.5)} for row in ROWS]
    record(serve("old", model, rows, LABELLED), old := tmp_path / "old.parquet")
    new = serve("new", lambda row: wrong_in_lima(row) | {"risk": row["x"]}, data=LABELLED)
    report = run_gate(old, new)
    assert (report.verdict, "accuracy of late" in report.reason) == ("fail", True), report.reason


def test_a_pass_counts_only_the_rows_that_have_a_label(serve, tmp_path):
    rows = [row | {"late": None} if n < 100 else row for n, row in enumerate(ROWS)]
    record(serve("old", model, rows, LABELLED), old := tmp_path / "old.parquet")
    report = run_gate(old, serve("new", model, data=LABELLED))
    assert (report.verdict, "on 500 rows" in report.reason) == ("pass", True), report.reason


def refuse(row):
    raise Refusal(422)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda row: {"late": "no", "risk": 0.1}, "'why' is missing from"),
        (lambda row: model(row) | {"risk": "0.1"}, "'risk' is text"),
        (lambda row: model(row) | {"risk": None}, "'risk' is null"),
        (lambda row: model(row) | {"why": [0.5, 1.5, 2.5]}, "'why' is a list of 3"),
        (refuse, "that OLD answers"),
    ],
)
def test_a_broken_contract_fails(old, serve, change, words):
    new = serve("new", lambda row: (change if row["x"] < 0.005 else model)(row), data=LABELLED)
    report = run_gate(old, new)
    assert report.verdict == "fail"
    assert words in report.reason


def test_lists_that_vary_and_scores_by_class_are_understood(serve, tmp_path):
    def scores(row, skill=1):
        yes = row["x"] * skill
        return {"scores": {"yes": yes, "no": 1 - yes}, "tags": ["a"] * int(4 * yes)}

    record(serve("old", scores, ROWS, LABELLED), old := tmp_path / "old.parquet")
    report = run_gate(old, serve("new", lambda row: scores(row, 0.7), data=LABELLED))
    assert (report.verdict, report.breaches) == ("fail", [])
    assert report.quality.overall[0].old == 1


def test_rows_without_an_answer_on_both_sides_do_not_hide_the_others(serve, tmp_path):
    def scores(row, skill=1):
        return None if row["x"] < 0.02 else [1 - skill * row["x"], skill * row["x"]]

    record(serve("old", scores, ROWS, LABELLED), old := tmp_path / "old.parquet")
    report = run_gate(old, serve("new", lambda row: scores(row, 0.7), data=LABELLED))
    assert (report.verdict, report.breaches) == ("fail", [])


def test_a_slice_is_named_unless_rows_are_left_out(old, serve, tmp_path):
    serve("new", wrong_in_lima, data=LABELLED, gate={"max_drop": "40%"})
    words = ["gate", old, tmp_path / "new.toml", "--report", tmp_path / "r"]
    assert harness(*map(str, words)).code == 1
    assert "city = Lima" in (tmp_path / "r/summary.md").read_text("utf-8")
    assert harness("report", str(tmp_path / "r")).code == 1
    assert harness(*map(str, words), "--without-rows").code == 1
    assert not [f.name for f in (tmp_path / "r").glob("*.*") if "Lima" in f.read_text("utf-8")]


def test_slice_adds_a_column_that_is_no_input(old, serve):
    early = {row["x"] for row in ROWS[:40]}
    new = serve(
        "new", lambda row: model({"x": 1 - row["x"]} if row["x"] in early else row), data=LABELLED
    )
    assert run_gate(old, new, max_drop="20%").verdict == "pass"
    report = run_gate(old, new, max_drop="20%", slices=["n"])
    assert (report.verdict, report.quality.by_slice[0].slice.column) == ("fail", "n")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ([], "same address"),
        (["--max-drop", "2"], "--max-drop takes a share"),
        (["--slice", "town"], "no column 'town'"),
    ],
)
def test_a_mistake_is_an_error(serve, tmp_path, options, words):
    serve("old", model, ROWS, LABELLED)
    run = harness("gate", *[str(tmp_path / "old.toml")] * 2, *options)
    assert (run.code, words in run.text) == (2, True), run.text


def test_a_slower_server_fails(serve):
    def slow(row):
        time.sleep(0.1 * (time.monotonic() - seen[0] > 0.005))  # once for each request
        seen[0] = time.monotonic()
        return model(row)

    seen = [0.0]
    old, new = serve("old", model, ROWS, LABELLED), serve("new", slow, data=LABELLED)
    new = new.model_copy(update={"data": ()})
    report = run_gate(old, new, rate=23, max_time_s=3)
    assert (report.verdict, report.speed.requests) == ("fail", 69)
    assert "p50 latency" in report.reason


def test_a_cache_does_not_hide_a_slower_model(serve):
    seen = {row["x"] for row in ROWS}

    def cached(row):
        time.sleep(0.1 * (row["x"] not in seen))
        seen.add(row["x"])
        return model(row)

    old, new = serve("old", model, ROWS, LABELLED), serve("new", cached, data=LABELLED)
    report = run_gate(old, new, rate=23, max_time_s=3)
    assert (report.verdict, "p50 latency" in report.reason) == ("fail", True), report.reason


def unlabelled(serve, tmp_path, before, after):
    record(serve("old", before, seeded_rows(2000)), old := tmp_path / "old.parquet")
    return run_gate(old, serve("new", after))


def test_a_pass_rests_on_most_of_the_rows(serve, tmp_path):
    def picky(row):
        return 2 * row["x"] if row["x"] < 0.4 else refuse(row)

    record(serve("old", picky, ROWS[:100]), old := tmp_path / "old.parquet")
    report = run_gate(old, serve("new", picky), max_drop="30%")
    assert (report.verdict, "could be judged" in report.reason) == ("inconclusive", True)


def test_answers_that_echo_the_rows_do_not_pass(serve, tmp_path):
    report = unlabelled(serve, tmp_path, *[lambda row: {"x": row["x"]}] * 2)
    assert (report.verdict, report.reason.code) == ("inconclusive", "echo")


def test_a_few_nulls_from_old_do_not_excuse_many_from_new(serve, tmp_path):
    def price(every):
        return lambda row: 100 * row["x"] if row["n"] % every else None

    report = unlabelled(serve, tmp_path, price(500), price(4))
    assert (report.verdict, "rows with a value" in report.reason) == ("fail", True)


def test_answers_that_change_when_requests_overlap_do_not_pass(old, serve, monkeypatch):
    monkeypatch.setattr(window, "_ALONE_FIRST_S", 0)
    monkeypatch.setattr(window, "_JITTER_S", 1)
    shared = {}

    def racing(row):
        shared["x"] = row["x"]
        time.sleep(0.0005)
        return model(shared)

    report = run_gate(old, serve("new", racing, data=LABELLED, max_batch=20))
    assert (report.verdict, report.reason.code) == ("inconclusive", "overlap")
    assert report.quality.overall[0].broke == 0


@pytest.mark.parametrize("command", ["gate", "diff"])
def test_two_folders_are_paired_by_name(old, serve, tmp_path, command):
    before, after = tmp_path / "before", tmp_path / "after"
    before.mkdir()
    after.mkdir()
    for name, answer in {"same": model, "worse": wrong_in_lima}.items():
        serve(name, answer, data=LABELLED | {"file": str(tmp_path / "rows.jsonl")})
        shutil.copy(tmp_path / f"{name}.toml", after)
    for name in ("same", "worse", "lost"):
        shutil.copy(old, before / f"{name}.parquet")
    assert harness(command, str(before), str(after), "--report", str(tmp_path / "r")).code == 1
    parts = json.loads((tmp_path / "r/report.json").read_text("utf-8"))["parts"]
    verdicts = {part["source"]: part["verdict"] for part in parts}
    assert verdicts == {"lost": "error", "same": "pass", "worse": "fail"}


def test_the_labels_check_bounds_a_regression(serve):
    rows = [{"x": row["x"], "price": 10 * row["x"]} for row in ROWS[:50]]
    bounds = {"max_mae": 0.4, "min_r2": 0.9}
    target = serve("it", lambda row: 10 * row["x"] + 0.5, rows, {"label": "price"}, accuracy=bounds)
    run = Run([target], 0)
    try:
        ctx = Context(run, target, target.endpoints[0], "rows")
        with pytest.raises(Violation, match="mae is over its ceiling"):
            accuracy.test_scores_reach_their_floors(ctx)
        assert ctx.notes.measured["rmse"] == pytest.approx(0.5)
    finally:
        run.close()


def logged(size):
    """A hundred calls in five seconds."""
    return [
        {
            "timestamp": 1_772_442_000 + n / 20,
            "request": [{"x": row["x"]}] * size,
            "response": {"predictions": [row["x"] / 2] * size},
        }
        for n, row in enumerate(ROWS[:100])
    ]


def test_a_log_sets_the_load_within_the_time_limit(serve):
    calls = logged(1)
    old, new = (serve(name, lambda row: row["x"] / 2, calls) for name in ("old", "new"))
    speed = run_gate(old, new, replay=1, max_time_s=1).speed
    assert (speed.seconds, speed.requests) == (1, pytest.approx(20, abs=1))


def test_single_rows_are_not_timed_against_logged_batches(serve):
    old = serve("old", lambda row: row["x"] / 2, logged(4))
    new = serve("new", lambda row: row["x"] / 2, max_batch=1)
    report = run_gate(old, new, replay=1, max_time_s=1)
    assert (report.verdict, report.reason.code) == ("inconclusive", "unequal-load")
