"""What splitting costs, and which failures it must not hide."""

import threading
import time
from types import SimpleNamespace

import numpy as np
import pytest

from harness.asking import window
from harness.asking.asker import Asker
from harness.codecs.outputs import Prediction
from harness.data import Dataset
from harness.errors import Refused, WrongRowCount
from harness.rows import Rows
from harness.target.model import Tolerance


class Stub:
    """A client that fails as `failure` says, given the request's values and the call's number."""

    def __init__(self, failure):
        self.target, self.retries = SimpleNamespace(rowwise=True, tolerance=Tolerance()), None
        self.failure, self.calls = failure, 0

    def max_batch(self, data):
        return 256

    def predict(self, data, encoding):
        self.calls += 1
        x = data.rows.columns["x"]
        if error := self.failure(x, self.calls):
            raise error
        return Prediction({"y": 2 * x})


def ask(failure, x=None):
    x = np.arange(1000.0) if x is None else x
    asker = Asker(Stub(failure), "json")
    return asker, asker.ask(Dataset("rows", Rows({"x": x})))


@pytest.mark.parametrize(("rows", "most_calls"), [(100, 210), (500, 230)])
def test_a_refused_row_costs_about_two_calls(rows, most_calls):
    x = np.arange(float(rows))
    gaps = np.random.default_rng(0).choice(rows, 95, replace=False)
    x[gaps] = np.nan
    asker, outcomes = ask(lambda x, _: np.isnan(x).any() and Refused(400, "no gaps"), x)
    assert sorted(outcomes.refused) == sorted(gaps)
    ((places, answers),) = outcomes.parts
    assert answers["y"].tolist() == (2 * places).tolist() and len(places) == rows - 95
    assert asker.client.calls <= most_calls


def test_a_limit_on_batches_is_paid_for_once():
    asker, outcomes = ask(lambda x, _: len(x) > 100 and Refused(413, "too many"))
    assert (len(outcomes.answered), asker.batch, asker.refused_batch.status) == (1000, 64, 413)
    assert asker.client.calls < 25


@pytest.mark.parametrize(("failing", "is_fault"), [({2}, False), ({2, 6}, True)])
def test_one_server_error_is_not_yet_a_fact(failing, is_fault):
    asker, outcomes = ask(lambda _, call: call in failing and Refused(500, "oops"))
    assert (len(outcomes.answered), bool(asker.fault)) == (1000, is_fault)
    assert asker.retries.overcome == {"HTTP 500": len(failing)}


def test_a_malformed_success_is_a_fault_though_its_halves_are_answered():
    asker, outcomes = ask(lambda _, call: call == 1 and WrongRowCount("257 answers"))
    assert len(outcomes.answered) == 1000 and isinstance(asker.fault, WrongRowCount)


def test_refusals_at_the_start_of_an_outage_are_not_held_against_the_rows():
    asker, outcomes = ask(lambda _, call: call > 1 and Refused(500, "down"))
    assert (len(outcomes.answered), outcomes.refused, asker.stopped.status) == (256, {}, 500)


class Crowded(Stub):
    """A client whose calls take a while. It may give a wrong answer while it has company."""

    def __init__(self, mixes_up):
        super().__init__(lambda *_: None)
        self.mixes_up, self.inside, self.most, self.lock = mixes_up, 0, 0, threading.Lock()

    def predict(self, data, encoding):
        with self.lock:
            self.inside += 1
            self.most = max(self.most, inside := self.inside)
        time.sleep(0.005)
        with self.lock:
            self.inside -= 1
        return Prediction({"y": 2 * data.rows.columns["x"] + (self.mixes_up and inside > 1)})


def test_a_server_whose_replies_turn_malformed_has_stopped():
    asker, outcomes = ask(lambda _, call: call > 1 and WrongRowCount("no answers"))
    assert (len(outcomes.answered), type(asker.stopped)) == (256, WrongRowCount)


@pytest.mark.parametrize("mixes_up", [False, True])
def test_requests_overlap_in_order_and_a_mix_up_is_not_the_models(monkeypatch, mixes_up):
    monkeypatch.setattr(window, "_ALONE_FIRST_S", 0)
    monkeypatch.setattr(window, "_JITTER_S", 10)
    asker, x = Asker(Crowded(mixes_up), "json", batch=1, concurrency=4), np.arange(60.0)
    outcomes = asker.ask(data := Dataset("rows", Rows({"x": x})))
    assert [int(places[0]) for _, places in asker.requests] == list(range(60))
    assert 1 < asker.client.most <= 4
    wrong = np.flatnonzero(outcomes.parts[0][1]["y"] != 2 * x)
    assert bool(len(wrong)) == mixes_up
    assert asker.changes_alone(data, outcomes, wrong if mixes_up else np.arange(60)) == mixes_up
    assert (asker.window.size == 1) == mixes_up


@pytest.mark.parametrize(("workers", "size"), [(1, 1), (2, 2), (4, 4), (100, 8)])
def test_the_window_settles_at_what_the_server_serves_at_once(workers, size):
    found = window.Window()
    for _ in range(500):
        found.answered(0.02 * max(1, found.size / workers))
    assert found.size == size
