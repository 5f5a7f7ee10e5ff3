"""Samples hold rows whose answers differ, however rare those are."""

from types import SimpleNamespace

import numpy as np
import pytest

from harness.answers.evidence import telling_rows
from harness.asking import choosing as asking
from harness.asking.choosing import choose_rows
from harness.clients import Encodable
from harness.codecs.outputs import Prediction
from harness.data import DataFile, Dataset
from harness.rows import Rows
from harness.target.data import Data
from harness.target.model import Tolerance

X = np.arange(5000)
IS_RARE = X % 1000 == 999


class Stub:
    """A client whose model is a function of `x`, and whose calls take simulated time."""

    def __init__(self, model, seconds=0.0):
        self.target = SimpleNamespace(tolerance=Tolerance(), rowwise=True)
        self.model, self.seconds, self.calls = model, seconds, 0
        self.codec, self.retries = self, None

    def encodable(self, data, encoding=None):
        return Encodable(data, "json", 0, "")

    def max_batch(self, data):
        return 64

    def predict(self, data, encoding):
        self.calls += 1
        return Prediction({"y": self.model(data.rows.columns["x"])})


def fraud(x):
    return IS_RARE[x].astype(float)


def dataset(**known):
    return Dataset("rows", Rows({"x": X}), **known)


@pytest.mark.parametrize("typical", [False, True])
@pytest.mark.parametrize("known", [{"expected": {"y": fraud(X)}}, {"labels": IS_RARE}, {}])
def test_rare_answers_are_found_and_come_early(known, typical):
    sample = choose_rows(Stub(fraud), dataset(**known), 24, 0, typical=typical)
    answers = sample.data.expected["y"]
    assert len(set(sample.data.positions)) == len(answers) == 24
    assert answers.tolist() == fraud(sample.data.positions).tolist()
    assert sample.telling == answers.sum() == (2 if typical else 5)
    assert answers[0] != answers[1]


def test_a_rare_answer_is_found_though_batches_come_back_sorted():
    assert choose_rows(Stub(lambda x: np.sort(fraud(x))), dataset(), 24, 0).telling == 5


@pytest.mark.parametrize(
    "answers",
    [
        IS_RARE,
        np.where(IS_RARE, "fraud", "fine").astype(object),
        np.where(IS_RARE, 0.9, X * 1e-14),
        np.eye(3)[IS_RARE * 2],
        np.where(IS_RARE, np.nan, 1.0),
    ],
)
def test_any_kind_of_expected_answer_is_used_without_a_call(answers):
    client = Stub(None)
    sample = choose_rows(client, dataset(expected={"y": answers}), 24, 0, ask_server=False)
    assert IS_RARE[sample.data.positions].sum() == sample.telling == 5 and not client.calls


def test_load_keeps_the_mix_of_rows_that_can_tell_already():
    data = dataset(expected={"y": (X % 4 == 0).astype(int)})
    sample = choose_rows(Stub(None), data, 1000, 0, ask_server=False, typical=True)
    assert 200 < sample.telling < 300


def test_answers_within_tolerance_of_each_other_cannot_tell():
    assert not len(telling_rows({"y": 1 + X * 1e-14}, Tolerance()))


def test_a_slow_constant_model_costs_a_bounded_time(monkeypatch):
    client = Stub(lambda x: x * 0, seconds=10)
    clock = SimpleNamespace(monotonic=lambda: client.calls * client.seconds)
    monkeypatch.setattr(asking, "time", clock)
    assert choose_rows(client, dataset(), 24, 0).telling == 0
    assert client.calls <= 8


def test_a_sample_of_a_file_is_joined_by_its_rare_rows(tmp_path):
    file = tmp_path / "rows.csv"
    file.write_text("x,y\n" + "".join(f"{x},{int(IS_RARE[x])}\n" for x in X))
    rows = DataFile(Data(file=file, expected="y")).sample(50, 0, rare=5)
    assert IS_RARE[rows.positions].sum() == 5 and len(set(rows.positions)) == len(rows) <= 55
