"""Recordings: what they keep, who can use them, and what an interruption leaves."""

import json
import random
import shutil
import signal
import threading

import duckdb
import numpy as np
import pytest

from harness.data import load_data
from harness.data.formats.parquet import database
from harness.diff import record, run_diff
from harness.errors import DataError, HarnessError
from harness.rows import cells
from harness.target.data import Data
from tests.integration import released
from tests.support.command import harness, start_harness
from tests.support.diff import Refusal, risk
from tests.support.fakes import fake_server

pytestmark = pytest.mark.slow


@pytest.fixture
def out(tmp_path):
    return tmp_path / "it's [answers].parquet"


def score(row):
    if row.get("n") == 2:
        raise Refusal(400)
    return risk(row)


def values(columns):
    return {name: cells(column) for name, column in columns.items()}


def test_a_recording_stands_in_for_either_side(serve, out):
    old = serve("old", score, rows=5000)
    report = record(old, out)
    assert (report.rows, report.answered) == (5000, 4999)
    new = serve("new", lambda row: risk(row) + (row["n"] == 4500))
    for sides in ((out, old), (old, out)):
        report = run_diff(*sides)
        assert (report.verdict, report.rows, report.refused_by_both) == ("pass", 4999, 1)
    for sides in ((out, new), (new, out)):
        assert [row.row for row in run_diff(*sides).worst] == [3, 4501]
    assert run_diff(new, out, limit=2).verdict == "pass"


def test_a_target_may_take_its_rows_from_the_recording_that_it_is_compared_with(serve, out):
    record(serve("old", score, rows=5), out)
    report = run_diff(serve("new", lambda row: risk(row), data={"file": out.name}), out)
    assert (report.rows, report.refused_by_new, report.differing) == (5, 1, 1)


def test_a_recording_of_other_rows_is_an_error_not_a_difference(serve, out, tmp_path):
    old = serve("old", score, rows=[{"x": 0.5}, {"x": 0.25}])
    record(old, out)
    (tmp_path / "rows.jsonl").write_text('{"x": 0.5}\n{"x": 0.75}\n')
    with pytest.raises(HarnessError, match="row 2 differs in column 'x'"):
        run_diff(old, out)
    (tmp_path / "rows.jsonl").write_text('{"x": 0.5}\n' * 3)
    with pytest.raises(HarnessError, match="has 2 rows"):
        run_diff(old, out)


def test_rows_and_answers_of_every_kind_come_back_exactly(serve, out, tmp_path):
    rows = [
        {"id": 2**64 - 1, "huge": 2**70, "code": "007", "Code": "a", "v": [1], "x": 0.1 + 0.2},
        {"id": None, "huge": 1, "code": None, "Code": "é\0", "v": [1, 2], "x": None},
    ]
    answers = {
        "a": {"a": 1, "b": [[0.5]], "c": "x"},
        "é\0": {"a": 0.5, "b": [[0.5], [1.5]], "c": 3},
    }
    old = serve("old", lambda row: answers[row["Code"]], rows, {"label": "huge"}, max_batch=1)
    record(old, out)
    data = load_data(Data(file=out))
    assert data.labels.tolist() == [2**70, 1]
    assert [data.rows.record(n) | {"huge": rows[n]["huge"]} for n in (0, 1)] == rows
    assert values(data.expected) == {"a": [1, 0.5], "b": [[[0.5]], [[0.5], [1.5]]], "c": ["x", 3]}


def test_tensors_keep_their_type_and_shape(serve, out, tmp_path):
    images = np.arange(24, dtype=np.float16).reshape(2, 2, 2, 3)
    np.savez(tmp_path / "images.npz", image=images, raw=np.array([b"a", b"\xff"]))
    record(serve("old", lambda row: row["image"][0][0], data={"file": "images.npz"}), out)
    data = load_data(Data(file=out))  # JSON cannot carry the second row's bytes
    assert data.rows.columns["image"].dtype == np.float16
    assert values(data.rows.columns) == {"image": images[:1].tolist(), "raw": ["a"]}
    assert run_diff(out, shutil.copy(out, tmp_path / "copy.parquet")).skipped == 1


def test_noise_tolerance_and_column_names_are_recorded(serve, out):
    rng = random.Random(0)
    keys = {"data": {"rename": {"x": "size"}}, "tolerance": {"atol": 1e-4}}
    report = record(serve("old", lambda row: risk(row, "size") + rng.random() / 100, **keys), out)
    assert "not repeatable" in report.notes[0]
    report = run_diff(out, serve("new", lambda row: risk(row) + rng.random() / 100))
    assert (report.verdict, report.atol) == ("inconclusive", 1e-4)


def test_a_recording_of_format_1_stays_readable(out):
    data = load_data(Data(file=released.RECORDING))
    assert data.positions.tolist() == [0, 2]
    assert values(data.rows.columns) == {"size": [0.25, 0.75], "code": ["007", None]}
    assert values(data.expected) == {"scores": [[0.75, 0.25], [0.25, 0.75]], "class": ["no", "yes"]}
    assert data.labels.tolist() == [0, 1]
    report = run_diff(released.RECORDING, shutil.copy(released.RECORDING, out))
    assert (report.verdict, report.rows, report.refused_by_both) == ("pass", 2, 1)


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("", "not a recording"),
        (""", KV_METADATA {'serving-harness': '{"format": 3}'}""", "format 3.*upgrade"),
        (""", KV_METADATA {'serving-harness': '{"format": 1}'}""", "damaged"),
    ],
)
def test_other_parquet_files_are_told_apart(tmp_path, option, message):
    path = tmp_path / "other.parquet"
    with database() as connection:
        connection.execute(f"COPY (SELECT 1) TO '{path}' (FORMAT parquet {option})")
    with pytest.raises(DataError, match=message):
        run_diff(path, released.RECORDING)


def test_recording_never_overwrites_its_own_rows(serve, tmp_path):
    with pytest.raises(HarnessError, match="another name"):
        record(serve("old", score), tmp_path / "rows.jsonl")


@pytest.mark.parametrize("name", ["other.csv", "new.toml", "other.parquet"])
def test_recording_overwrites_no_other_rows_or_settings(serve, tmp_path, name):
    other = tmp_path / name
    duckdb.sql("select 1 as x").write_parquet(str(other))
    if other.suffix != ".parquet":
        other.write_text("x = 1")
    before = other.read_bytes()
    with pytest.raises(HarnessError, match="is not a recording"):
        record(serve("old", score), other)
    assert other.read_bytes() == before


@pytest.mark.parametrize("first_refused", [0, 3])
def test_a_server_that_fails_leaves_the_earlier_recording(serve, out, tmp_path, first_refused):
    def model(row):
        if row["n"] >= first_refused:
            raise Refusal(503)
        return 1

    old = serve("old", model, rows=5, max_batch=1)
    out.write_text("earlier")
    with pytest.raises(HarnessError, match="was not written"):
        record(old, out, force=True)
    assert out.read_text() == "earlier"
    assert not list(tmp_path.glob(".*"))


def test_a_recording_is_replaced_only_with_force_and_by_a_run_that_passes(serve, out, tmp_path):
    def few(row):
        return score(row if row["n"] < 2 else {"n": 2})

    sound, broken = serve("old", score, rows=30), serve("broken", few)
    record(sound, out, limit=20)
    before = out.read_bytes()
    with pytest.raises(HarnessError, match="--force"):
        record(sound, out)
    with pytest.raises(HarnessError, match="left as it is: only 2 of 30 rows"):
        record(broken, out, force=True)
    assert out.read_bytes() == before
    assert record(broken, tmp_path / "few.parquet").verdict == "inconclusive"
    assert record(sound, out, force=True).rows == 30
    assert out.read_bytes() != before


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
def test_an_interrupted_run_leaves_the_earlier_recording(serve, out, tmp_path, how):
    reached, ended = threading.Event(), threading.Event()

    def model(row):
        if row["n"] == 4200:  # after one chunk is on disk
            reached.set()
            ended.wait(60)
        return 1

    old = serve("old", model, rows=4300)
    out.write_text("earlier")
    with start_harness("record", old.file, "--out", out, "--force") as process:
        assert reached.wait(60)
        process.send_signal(how)
        assert "Traceback" not in process.communicate()[0]
        ended.set()
    assert process.returncode not in (0, 1)
    assert list(tmp_path.glob("*.parquet")) == [out]
    assert out.read_text() == "earlier"
    assert how == signal.SIGKILL or not list(tmp_path.glob(".*"))


def test_the_commands_record_then_hold_another_server_to_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with fake_server(tmp_path, name="old", protocols=["seldon-grpc"]):
        assert harness("record", "old.toml", "--out", "answers.parquet").code == 0
    data = [{"file": "answers.parquet", "expected": "expected", "label": "label"}]
    with fake_server(tmp_path, name="new", protocols=["v2-rest"], data=data) as new:
        for flags, code in ((set(), 0), ({"slightly_off"}, 1)):
            new.model.flags = flags
            assert (
                harness("diff", "answers.parquet", "new.toml", "--report", "reports").code == code
            )
            assert harness("conformance", "new.toml", "--check", "accuracy.*").code == code
        assert (
            harness(
                "load",
                "new.toml",
                "--rate",
                "10",
                "--duration",
                "1s",
                "--warmup",
                "0s",
                "--report",
                "load",
            ).code
            == 1
        )
    report = json.loads((tmp_path / "load" / "report.json").read_text())
    assert report["wrong"] == report["requests"] > 0
    report = json.loads((tmp_path / "reports" / "report.json").read_text())
    assert (report["kind"], report["rows"], report["differing"]) == ("diff", 40, 40)
    assert report["max_abs_error"] == pytest.approx(1e-4)


def test_chunks_shrink_to_fit_large_answers_and_rows_keep_their_names(serve, out, monkeypatch):
    monkeypatch.setattr("harness.data.formats.base.CHUNK_BYTES", 8000)
    old, done = serve("old", lambda row: [risk(row)] * 250, rows=10, data={"row_name": "n"}), []
    record(old, out, progress=lambda rows, total: done.append(rows))
    assert done == [0, 4, 8, 10]
    assert run_diff(old, out).verdict == "pass"
    new = serve("new", lambda row: [0.5] * 250, data={"row_name": "n"})
    assert all(row.name == str(row.row - 1) for row in run_diff(out, new).worst)
