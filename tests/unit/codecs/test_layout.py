"""Rows, and the V2 tensors that they become."""

import numpy as np
import pytest

from harness.codecs.layout import input_tensors
from harness.errors import DataError, TargetError
from harness.rows import Rows, cells, join
from harness.target.data import Input


def laid_out(columns, *inputs):
    specs = [Input(name=name, datatype="FP32", shape=shape) for name, shape in inputs]
    return {t.name: t.values.shape for t in input_tensors(Rows(columns), specs, null=True)}


def test_columns_go_to_their_namesakes_or_into_one_matrix():
    columns = {"Trip Miles": [1.0, 2.0], "age": [3, 4]}
    named = laid_out(columns, ("age", (-1,)), ("trip_miles", (-1, 1)))
    assert named == {"trip_miles": (2, 1), "age": (2,)}
    assert laid_out(columns, ("features", (-1, 2))) == {"features": (2, 2)}
    assert laid_out(columns) == {"input-0": (2, 2)}


def test_a_flat_row_is_folded_but_an_image_is_never_reshaped():
    assert laid_out({"x": np.zeros((1, 12))}, ("x", (-1, 3, 2, 2))) == {"x": (1, 3, 2, 2)}
    with pytest.raises(TargetError, match=r"a row holds \[2, 2, 3\]"):
        laid_out({"x": np.zeros((1, 2, 2, 3))}, ("x", (-1, 3, 2, 2)))


def test_columns_that_do_not_fit_the_inputs_are_named():
    with pytest.raises(TargetError, match="takes b, but the rows have a, c"):
        laid_out({"a": [1], "c": [1]}, ("a", None), ("b", None))
    with pytest.raises(TargetError, match="takes no c"):
        laid_out({"a": [1], "c": [1]}, ("a", None))


def test_rows_need_columns_of_one_length():
    with pytest.raises(DataError, match="a has 1, b has 2"):
        Rows({"a": [1], "b": [1, 2]})


def test_joining_keeps_gaps_large_integers_and_ragged_rows():
    parts = [Rows({"n": [2**53 + 1], "v": [[1, 2]]}), Rows({"n": [None], "v": [[3]]})]
    joined = join([part.columns for part in parts])
    assert (cells(joined["n"]), cells(joined["v"])) == ([2**53 + 1, None], [[1, 2], [3]])
