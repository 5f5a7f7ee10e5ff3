"""A recording gives back exactly the values that it was given."""

import numpy as np
import pytest

from harness.data import load_data
from harness.data.formats.parquet import ParquetTable, database
from harness.data.recording import RecordingHeader, RecordingWriter, RowOutcomes
from harness.results.diff import Side
from harness.rows import Rows, from_values, value_at
from harness.target.data import Data

VALUES = {
    "boxes": [
        np.ones((2, 4), "f4"),
        np.ones(4, "f4"),
        np.ones((0, 4), "f4"),
        np.ones((1, 4), "f4"),
    ],
    "wide": [np.full(2000, value, "f2") for value in (0.1, np.nan, np.inf, -0.0)],
    "bytes": [np.array([v] * n, object) for n, v in enumerate([b"", b"\xff\0", "é", b"a"])],
    "absent": [np.array(1), None, np.array([2, 3]), np.array(4)],
}


def described(value):
    return None if value is None else (value.shape, value.dtype, repr(value.tolist()))


@pytest.mark.parametrize("rows_a_reply", [1, 4])
def test_ragged_empty_wide_and_absent_values_come_back(tmp_path, rows_a_reply):
    inputs = {name: from_values(values) for name, values in VALUES.items()}
    parts = [
        (places, {n: from_values([VALUES[n][p] for p in places]) for n in VALUES if n != "absent"})
        for places in np.arange(4).reshape(-1, rows_a_reply)
    ]
    parameters = np.array([{"id": n} for n in range(4)])
    header = RecordingHeader(source=Side(name="old", protocol="v2-rest"), data="rows", file="rows")
    writer = RecordingWriter(tmp_path, None)
    writer.add(Rows(inputs), None, RowOutcomes(parts), parameters, np.array([*"abcd"], object))
    writer.write(tmp_path / "out.parquet", header)
    data = load_data(Data(file=tmp_path / "out.parquet"))
    data = data.take(np.argsort(data.positions))
    assert (data.row_name(3), data.parameters[3]) == ("row 4 (d)", {"id": 3})
    for name, column in [*data.rows.columns.items(), *data.expected.items()]:
        found = [described(value_at(column, row)) for row in range(4)]
        assert found == list(map(described, VALUES[name])), name


def test_large_rows_are_written_in_order_and_in_small_groups(tmp_path):
    """A reader holds whole row groups, so their size bounds its memory."""
    writer, out = RecordingWriter(tmp_path, None), tmp_path / "out.parquet"
    for first in range(0, 120, 10):
        texts = np.array([f"{n:03}" + "x" * 420_000 for n in range(first, first + 10)], object)
        writer.add(Rows({"x": texts}), None, RowOutcomes([(np.arange(10), {"y": np.ones(10)})]))
    source = Side(name="old", protocol="v2-rest")
    writer.write(out, RecordingHeader(source=source, data="rows", file="rows"))
    assert [int(row[0][:3]) for (row,) in ParquetTable(out).records(1)] == list(range(120))
    with database() as connection:
        sql = "SELECT max(row_group_num_rows) FROM parquet_metadata(?)"
        assert connection.execute(sql, [str(out)]).fetchall()[0][0] <= 20


@pytest.mark.parametrize("last", [3.0, np.inf])
def test_awkward_text_and_infinities_come_back(tmp_path, last):
    texts, scores = ['},{"c0":1', "},{", "Zürich\n"], [1.0, 1e-300, last]
    writer, out = RecordingWriter(tmp_path, None), tmp_path / "out.parquet"
    answered = RowOutcomes([(np.arange(3), {"y": np.array(scores)})])
    writer.add(Rows({"x": np.array(texts, object)}), None, answered)
    source = Side(name="old", protocol="v2-rest")
    writer.write(out, RecordingHeader(source=source, data="rows", file="rows"))
    [rows] = ParquetTable(out).records(3)
    assert [row[:2] for row in rows] == list(zip(texts, scores, strict=True))
