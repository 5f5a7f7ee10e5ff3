"""Parquet, JSON Lines and .npz, and the keys of [[data]] that apply to every format."""

import numpy as np
import pytest
from pydantic import ValidationError

from harness.data import DataFile, load_data
from harness.data.formats.parquet import database
from harness.errors import DataError
from harness.rows import cells
from harness.target.data import Data


def values(columns):
    return {name: cells(column) for name, column in columns.items()}


def parquet(path, query):
    with database() as connection:
        connection.execute(f"COPY ({query}) TO '{path}' (FORMAT parquet)")
    return path


def test_parquet_keeps_its_types(tmp_path):
    path = parquet(
        tmp_path / "rows.parquet",
        "SELECT * FROM (VALUES (9007199254740993, 0.5::FLOAT, '007', [[1, 2]], 1.10::DECIMAL(4, 2),"
        " DATE '2024-01-02', 0), (NULL, NULL, NULL, [[3, 4]], NULL, NULL, 1))"
        " t(id, size, code, image, price, day, __index_level_0__)",
    )
    columns = load_data(Data(file=path)).rows.columns
    assert values(columns) == {
        "id": [2**53 + 1, None],
        "size": [0.5, None],
        "code": ["007", None],
        "image": [[[1, 2]], [[3, 4]]],
        "price": [1.1, None],
        "day": ["2024-01-02", None],
    }
    assert (columns["size"].dtype, columns["image"].dtype) == (np.float32, np.int32)


def test_a_files_path_is_neither_a_pattern_nor_a_partition(tmp_path):
    (folder := tmp_path / "year=2024").mkdir()
    parquet(folder / "rows1.parquet", "SELECT 1 AS a")
    path = parquet(folder / "rows[1].parquet", "SELECT 2 AS a")
    assert values(load_data(Data(file=path)).rows.columns) == {"a": [2]}


def test_duckdb_downloads_no_extension():
    names = ("autoinstall_known_extensions", "autoload_known_extensions")
    with database() as connection:
        for name in names:
            assert connection.execute("SELECT current_setting(?)", [name]).fetchone() == (False,)


def test_json_lines_keep_their_values(tmp_path):
    path = tmp_path / "rows.jsonl"
    path.write_text(
        '\ufeff{"id": 9007199254740993, "code": "007", "x": 1, "v": [1, 2], "ragged": [1]}\n\n'
        '{"code": "2024-01-02", "x": 0.5, "v": [3, 4], "ragged": [1, 2], "late": true}\n',
        encoding="utf-8",
    )
    assert repr(values(load_data(Data(file=path)).rows.columns)) == repr(
        {
            "id": [2**53 + 1, None],
            "code": ["007", "2024-01-02"],
            "x": [1.0, 0.5],
            "v": [[1, 2], [3, 4]],
            "ragged": [[1], [1, 2]],
            "late": [None, True],
        }
    )


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@pytest.mark.parametrize("order", "CF")
def test_npz_gives_tensors_of_any_rank_in_chunks(tmp_path, save, order):
    images = np.arange(5 * 24, dtype=">u2").reshape(5, 2, 4, 3).copy(order=order)
    save(tmp_path / "rows.npz", image=images, name=list("abcde"), expected=np.eye(5))
    chunks = list(DataFile(Data(file=tmp_path / "rows.npz", expected="expected")).chunks(2))
    assert [chunk.positions.tolist() for chunk in chunks] == [[0, 1], [2, 3], [4]]
    assert chunks[1].rows.columns["image"].dtype == np.uint16
    assert values(chunks[1].rows.columns) == {"image": images[2:4].tolist(), "name": ["c", "d"]}
    assert chunks[2].expected["expected"].tolist() == [[0, 0, 0, 0, 1]]


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"a": np.array([{}], object)}, "pickled objects"),
        ({"a": np.zeros(2), "b": np.zeros(3)}, "a has 2, b has 3"),
        ({"a": np.float32(1)}, "needs a value for each row"),
        ({"a": np.zeros(2, complex)}, "has type complex128"),
        ({}, "no rows"),
    ],
)
def test_unfit_arrays_are_refused(tmp_path, arrays, message):
    np.savez(tmp_path / "rows.npz", **arrays)
    with pytest.raises(DataError, match=message):
        load_data(Data(file=tmp_path / "rows.npz"))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("rows.parquet", "PAR1 cut short", "not a whole Parquet file"),
        ("rows.npz", "PK cut short", "not a whole .npz file"),
        ("rows.jsonl", '{"a": 1}\n{"a": ', "line 2 is not JSON"),
        ("rows.jsonl", '[{"a": 1}]', "line 1 is not a JSON object"),
        ("rows.jsonl", "[" * 100_000, "line 1 is not JSON"),
        ("rows.xlsx", "PK", "not a whole .xlsx file"),
        ("rows.xls", "PK", "save the sheet as .xlsx or CSV"),
        ("rows.csv.gz", "a,b", "not a whole compressed file"),
        ("rows.csv", None, "there is no data file"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_an_unreadable_file_is_named_with_its_cause(tmp_path, name, content, message):
    if content:
        (tmp_path / name).write_text(content)
    with pytest.raises(DataError, match=message):
        load_data(Data(file=tmp_path / name))


@pytest.fixture
def sheet(tmp_path):
    path = tmp_path / "rows.csv"
    path.write_text(" ID ,Trip Miles,ZIP,P0,P1,Class,Is-Fraud\n9,1.5,1234,0.25,0.75,b,1\n")
    return path


def test_keys_find_columns_whatever_their_case_and_spacing(sheet):
    keys = {"expected": {"scores": ["p0", "p1"], "class": "class"}, "label": "is_fraud"}
    keys |= {"ignore": ["id"], "rename": {"trip_miles": "miles"}, "text": ["zip"]}
    data = load_data(Data(file=sheet, **keys))
    assert data.rows.record(0) == {"miles": 1.5, "ZIP": "1234"}
    assert values(data.expected) == {"scores": [[0.25, 0.75]], "class": ["b"]}
    assert data.labels.tolist() == [1]


def test_columns_picks_spells_and_orders_the_inputs(sheet):
    rows = load_data(Data(file=sheet, columns=["zip", "trip_miles"])).rows
    assert list(rows.record(0).items()) == [("zip", 1234), ("trip_miles", 1.5)]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"expected": "clas"}, "no column 'clas', which `expected` names; did you mean 'Class'"),
        ({"rename": {"nope": "x"}}, "which `rename` names"),
        ({"rename": {"P0": "P1"}}, "gives two columns"),
        ({"columns": ["P0"], "expected": "P0"}, "which `columns` names"),
    ],
)
def test_a_key_that_fits_no_column_is_an_error(sheet, keys, message):
    with pytest.raises(DataError, match=message):
        load_data(Data(file=sheet, **keys))


def test_an_unknown_encoding_is_a_mistake_in_the_target(sheet):
    with pytest.raises(ValidationError, match="no such text encoding"):
        Data(file=sheet, encoding="ansi-ish")


def test_a_sample_is_seeded_and_keeps_its_rows_places(tmp_path):
    spec = Data(file=parquet(tmp_path / "rows.parquet", "SELECT * FROM range(10000) t(n)"))
    sample = DataFile(spec).sample(50, seed=3)
    assert sample.rows.columns["n"].tolist() == sample.positions.tolist()
    assert len(set(sample.positions)) == 50
    assert sample.positions.max() > 5000
    assert DataFile(spec).sample(50, seed=3).positions.tolist() == sample.positions.tolist()
