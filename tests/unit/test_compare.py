"""What counts as the same answer, and which outputs are judged."""

import numpy as np
import pytest

from harness.answers.compare import compare
from harness.codecs.outputs import Prediction, select
from harness.errors import MalformedReply, TargetError
from harness.rows import as_column
from harness.target.model import Tolerance

INF = float("inf")


@pytest.mark.parametrize(
    ("expected", "received", "differs"),
    [
        ([1.0, 1.0], [1.00001, 1.0001], [False, True]),
        ([None, None, 1.0], [None, 1.0, None], [False, True, True]),
        ([INF, INF, INF], [INF, -INF, 1e308], [False, True, True]),
        ([2**53 + 1, 10**6], [2**53, 10**6 + 1], [True, True]),
        (["a", "1"], ["a", "1.0"], [False, True]),
        (["1", "2"], [1, 2], [True, True]),
        ([1.0, 2.0], [[1.0], [2.0]], [False, False]),
        ([1.0, 2.0], [[1.0, 1.0], [2.0, 2.0]], [True, True]),
        ([[[1.0, 2.0]]], [[[1.0], [2.0]]], [True]),
        ([1.0, 1.0], [1.0], [True, True]),
        ([[1.0], [1.0, 2.0]], [[1.000001], [1.0, 3.0]], [False, True]),
    ],
)
def test_rows_that_differ(expected, received, differs):
    comparison = compare({"a": as_column(expected)}, {"b": as_column(received)})
    assert comparison.differs.tolist() == differs


def test_each_output_may_have_its_own_tolerance():
    tolerance = Tolerance.model_validate({"outputs": {"loose": {"atol": 0.5}}})
    expected = {"loose": np.zeros(3), "tight": np.zeros(3)}
    received = {"loose": np.array([0.4, 0.6, 0.0]), "tight": np.array([0.0, 0.0, 0.1])}
    comparison = compare(expected, received, tolerance)
    assert (comparison.worst, comparison.max_abs_error) == ([1, 2], 0.6)


def test_a_missing_output_differs_and_an_unclear_one_is_an_error():
    one = np.ones(1)
    assert compare({"a": one, "b": one}, {"a": one}).mismatches == ("output 'b' is missing",)
    with pytest.raises(TargetError, match="name it with `outputs`"):
        compare({"a": one}, {"b": one, "c": one})


def test_outputs_are_picked_by_name_by_column_and_by_seldons_names():
    prediction = Prediction({"output": np.array([[0.25, 0.75]])}, column_names=["no", "yes"])
    picked = select(prediction, {"p": "output[0]", "q": "yes"}, 1)
    assert {name: array.tolist() for name, array in picked.items()} == {"p": [0.25], "q": [0.75]}
    with pytest.raises(MalformedReply, match="outside an output"):
        select(prediction, {"p": "output[2]"}, 1)
    with pytest.raises(MalformedReply, match="for 2 rows"):
        select(prediction, {}, 2)
