"""Requests overlap, and a server that mixes them up is told from a wrong model."""

import threading
import time

import pytest

from harness.asking import replicas, window
from harness.diff import record, run_diff

ROWS = [{"n": n} for n in range(40)]


@pytest.fixture(autouse=True)
def overlap_at_once(monkeypatch):
    monkeypatch.setattr(window, "_ALONE_FIRST_S", 0)
    monkeypatch.setattr(window, "_JITTER_S", 10)
    monkeypatch.setattr(replicas, "CONNECTIONS", 4)


class Model:
    """It counts the calls that are inside it, and may be wrong while it has company."""

    def __init__(self, *, mixes_up=False, offset=0):
        self.mixes_up, self.offset = mixes_up, offset
        self.inside, self.most, self.lock = 0, 0, threading.Lock()

    def __call__(self, row):
        with self.lock:
            self.inside += 1
            self.most = max(self.most, inside := self.inside)
        time.sleep(0.005)
        with self.lock:
            self.inside -= 1
        return 2.0 * row["n"] + self.offset + (self.mixes_up and inside > 1)


def blamed(report):
    return [note.split()[0] for note in report.notes if note.code == "concurrency"]


@pytest.mark.parametrize(("concurrency", "most"), [(1, {1}), (2, {3, 4})])
def test_both_sides_work_at_once_within_the_limit(serve, concurrency, most):
    shared = Model()
    old, new = (serve(name, shared, ROWS, max_batch=1) for name in ("old", "new"))
    assert run_diff(old, new, concurrency=concurrency).verdict == "pass"
    assert shared.most in most


@pytest.mark.parametrize(
    ("old", "new", "verdict", "at_fault"),
    [
        ({"mixes_up": True}, {}, "pass", ["OLD"]),
        ({}, {"mixes_up": True}, "fail", ["NEW"]),
        ({}, {"offset": 1}, "fail", []),
    ],
)
def test_a_mix_up_is_told_from_a_wrong_model(serve, old, new, verdict, at_fault):
    report = run_diff(
        serve("old", Model(**old), ROWS, max_batch=1), serve("new", Model(**new), ROWS, max_batch=1)
    )
    assert (report.verdict, blamed(report)) == (verdict, at_fault)


def test_a_mix_up_is_not_recorded(serve, tmp_path):
    file = tmp_path / "answers.parquet"
    assert blamed(record(serve("old", Model(mixes_up=True), ROWS, max_batch=1), file)) == ["old"]
    assert run_diff(file, serve("new", Model(), ROWS)).verdict == "pass"
