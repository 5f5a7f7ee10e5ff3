"""What splitting costs, and which failures it must not hide."""

from types import SimpleNamespace

import numpy as np
import pytest

from harness.asking.asker import Asker
from harness.codecs.outputs import Prediction
from harness.data import Dataset
from harness.errors import Refused, WrongRowCount
from harness.rows import Rows


class Stub:
    """A client that fails as `failure` says, given the request's values and the call's number."""

    def __init__(self, failure):
        self.target, self.retries = SimpleNamespace(rowwise=True), None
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
