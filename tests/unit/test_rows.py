"""Columns whose rows differ in shape."""

import numpy as np

from harness.rows import Rows, cells, from_values, is_ragged, join, missing, row_bytes, value_at


def test_values_of_one_shape_are_stacked():
    column = from_values([np.zeros(2), np.ones(2)])
    assert (column.shape, is_ragged(column)) == ((2, 2), False)


def test_a_ragged_column_keeps_each_shape_and_type():
    column = Rows({"x": from_values([None, np.ones((1, 4), "f4"), np.ones((0, 4), "f4")])})
    column = column.columns["x"]
    assert cells(column) == [None, [[1, 1, 1, 1]], []]
    assert missing(column).tolist() == [True, False, False]
    assert (value_at(column, 2).shape, value_at(column, 2).dtype) == ((0, 4), "f4")
    assert row_bytes({"x": column, "y": np.zeros(3)}).tolist()[1:] == [24, 8]


def test_parts_of_different_shapes_join_as_a_ragged_column():
    joined = join([{"x": np.zeros((2, 1), int)}, {"x": np.ones((1, 2), int)}])["x"]
    assert is_ragged(joined) and cells(joined) == [[0], [0], [1, 1]]
