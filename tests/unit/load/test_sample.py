"""Rows read in a process of their own."""

import subprocess
import sys

import pytest

from harness.data import DataFile
from harness.data.formats.parquet import database
from harness.errors import DataError, HarnessError
from harness.load.pool.sample import sample_rows
from harness.rows import cells
from harness.target.data import Data


@pytest.fixture
def spec(tmp_path):
    file = tmp_path / "rows.parquet"
    columns = "nullif(n % 3, 0) gaps, '00' || n code, [n, 0.5]::FLOAT[] pair, n / 7 y"
    with database() as connection:
        connection.execute(f"COPY (SELECT {columns} FROM range(500) t(n)) TO '{file}'")
    return Data(file=file, expected="y")


def contents(data):
    columns = data.rows.columns | data.expected | {"position": data.positions}
    return {name: (column.dtype, cells(column)) for name, column in columns.items()}


def test_the_rows_are_the_same_and_duckdb_stays_out(spec, monkeypatch):
    in_place = DataFile(spec).sample(50, 3)
    monkeypatch.delitem(sys.modules, "duckdb")
    assert contents(sample_rows(spec, 50, 3)) == contents(in_place)
    assert "duckdb" not in sys.modules


def test_a_bad_file_is_explained_as_it_would_be_in_place(spec, monkeypatch):
    spec.file.write_bytes(spec.file.read_bytes()[:-20])
    monkeypatch.delitem(sys.modules, "duckdb")
    with pytest.raises(DataError, match="not a whole Parquet file"):
        sample_rows(spec, 50, 3)


def test_a_reader_that_dies_is_our_error(spec, monkeypatch):
    killed = subprocess.CompletedProcess([], -9, b"", b"")
    monkeypatch.setattr(subprocess, "run", lambda *_, **__: killed)
    monkeypatch.delitem(sys.modules, "duckdb")
    with pytest.raises(HarnessError, match=r"rows\.parquet ended with status -9$"):
        sample_rows(spec, 50, 3)


def test_a_folder_of_parquet_parts_has_its_own_reader_too(spec, monkeypatch):
    (folder := spec.file.parent / "table").mkdir()
    spec.file.rename(folder / "part-0.parquet")
    monkeypatch.delitem(sys.modules, "duckdb")
    assert len(sample_rows(Data(file=folder), 50, 3)) == 50
    assert "duckdb" not in sys.modules
