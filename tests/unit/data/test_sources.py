"""Folders of parts, compressed files, workbooks, saved requests, and a path given to --data."""

import gzip
import json
from datetime import date, datetime

import openpyxl
import pytest

from harness.data import DataFile, load_data
from harness.data.formats.arrow import Fold
from harness.data.formats.parquet import database
from harness.errors import DataError, TargetError
from harness.rows import as_column, cells
from harness.target import make_target
from harness.target.data import Data

# What pyarrow 26 writes for a column `image` of fixed_shape_tensor(float32, [2, 3]).
ARROW_SCHEMA = (
    "/////3ABAAAQAAAAAAAKAAwABgAFAAgACgAAAAABBAAMAAAACAAIAAAABAAIAAAABAAAAAEAAAAYAAAAAAASABgACAAG"
    "AAcADAAAABAAFAASAAAAAAABEBgAAADUAAAACAAAABgAAAABAAAA3AAAAAUAAABpbWFnZQAAAAIAAABYAAAABAAAALj/"
    "//8oAAAABAAAABgAAABhcnJvdy5maXhlZF9zaGFwZV90ZW5zb3IAAAAAFAAAAEFSUk9XOmV4dGVuc2lvbjpuYW1lAAAA"
    "AAgADAAEAAgACAAAADAAAAAEAAAAIwAAAHsic2hhcGUiOlsyLDNdLCJwZXJtdXRhdGlvbiI6WzAsMV19ABgAAABBUlJP"
    "VzpleHRlbnNpb246bWV0YWRhdGEAAAYACAAEAAYAAAAGAAAAEAAUAAgABgAHAAwAAAAQABAAAAAAAAEDEAAAABwAAAAE"
    "AAAAAAAAAAQAAABpdGVtAAAGAAgABgAGAAAAAAABAA=="
)


def inputs(path, **keys):
    return {n: cells(c) for n, c in load_data(Data(file=path, **keys)).rows.columns.items()}


def copy(query, path, options="FORMAT parquet"):
    path.parent.mkdir(parents=True, exist_ok=True)
    with database() as connection:
        connection.execute(f"COPY ({query}) TO '{path}' ({options})")
    return path


@pytest.mark.parametrize("ending", ["snappy.parquet", "csv", "csv.gz", "json"])
def test_a_folder_of_parts_is_one_table(tmp_path, ending):
    for name, query in {
        "year=2023/city=New%20York/part-2": "SELECT 1 AS x, 'a' AS s",
        "year=2023/city=New%20York/part-10": "SELECT 'b' AS s, 2.5::DOUBLE AS x",
        "year=2024/city=Oslo/part-0": "SELECT 0 AS x, '' AS s LIMIT 0",
        "year=2024/city=__HIVE_DEFAULT_PARTITION__/part-0": "SELECT 3 AS x, 'c' AS s",
    }.items():
        copy(query, tmp_path / f"{name}.{ending}", "USE_TMP_FILE false")
    for name in ("_SUCCESS", "._SUCCESS.crc", "_committed_1"):
        (tmp_path / name).touch()
    assert inputs(tmp_path) == {
        "x": [1, 2.5, 3],
        "s": ["a", "b", "c"],
        "year": [2023, 2023, 2024],
        "city": ["New York", "New York", None],
    }
    sample = DataFile(Data(file=tmp_path, expected="year")).sample(2, rare=4)
    assert sample.expected["year"].tolist() == [[2023, 2023, 2024][n] for n in sample.positions]


@pytest.mark.parametrize("names", [["a.txt", "b.txt"], ["a.json"], ["label=cat/part-1.png"]])
def test_other_folders_stay_files(tmp_path, names):
    for name in names:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text('{"a": 1}')
    assert inputs(tmp_path) == {"content": [b'{"a": 1}'] * len(names)}


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"part-0.csv": "a,b\nc,d", "part-1.csv": "e,f\ng,h"}, "header=true"),
        ({"part-0.orc": "", "_SUCCESS": ""}, "parts of a table"),
        ({"part-0.parquet": "", "notes.txt": ""}, "notes.txt is not Parquet"),
        ({"part-0.parquet": "", "_delta_log": ""}, "since deleted"),
        ({"part-0.csv": "a\n1.5\n2.5", "part-1.csv": "a\nx"}, "line 2 of part-1.csv"),
    ],
)
def test_parts_that_make_no_table_are_refused(tmp_path, files, message):
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    with pytest.raises(DataError, match=message):
        inputs(tmp_path)


def test_parquet_times_are_rfc_3339_at_any_depth(tmp_path):
    at = "TIMESTAMPTZ '2024-01-02 08:00:00.25+01'"
    query = (
        f"SELECT {at} AS a, [{at}, NULL] AS b, {{'at': [{at}], 'n': 1}} AS c, MAP {{'k': {at}}} d,"
        " TIMESTAMP '2024-01-02 07:00:00' AS e, TIME '07:00' AS f, TIMETZ '07:00:00+00' AS g"
    )
    text = "2024-01-02T07:00:00.25Z"
    assert [value for (value,) in inputs(copy(query, tmp_path / "rows.parquet")).values()] == [
        *(text, [text, None], {"at": [text], "n": 1}, {"k": text}),
        *("2024-01-02T07:00:00", "07:00:00", "07:00:00Z"),
    ]


def test_arrow_tensors_keep_their_shape(tmp_path):
    query = "SELECT unnest([[1, 2, 3, 4, 5, 6], NULL]::FLOAT[][]) AS image"
    options = f"KV_METADATA {{'ARROW:schema': '{ARROW_SCHEMA}'}}"
    path = copy(query, tmp_path / "rows.parquet", options)
    assert inputs(path) == {"image": [[[1, 2, 3], [4, 5, 6]], None]}
    assert Fold([2, 3, 4], [2, 0, 1]).apply(as_column([list(range(24))])).shape == (1, 4, 2, 3)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("rows.CSV.GZ", "a\n1\n2"),
        ("rows.jsonl.gz", '{"a":1}\n{"a":2}'),
        ("rows.json.gz", '[{"a":1},{"a":2}]'),
    ],
)
def test_text_may_be_compressed(tmp_path, name, text):
    (path := tmp_path / name).write_bytes(packed := gzip.compress(text.encode()))
    assert (inputs(path), Data(file=path).name) == ({"a": [1, 2]}, "rows")
    path.write_bytes(packed[:-9])
    with pytest.raises(DataError, match="damaged"):
        inputs(path)


def test_a_sheet_is_read_as_its_csv(tmp_path):
    book = openpyxl.Workbook()
    for row in (
        ["Trips; March"],
        [],
        ["Miles", "Day", "At", "Paid", "Zip", "Note"],
        [1.234, date(2024, 1, 2), datetime(2024, 1, 2), True, 123, "a, b\nc"],
        [],
        [2, date(2024, 1, 3), datetime(2024, 1, 3, 7), False, 45678],
    ):
        book.active.append(row)
    book.active["E4"].number_format = "00000"
    other = book.create_sheet("Other")
    for row in (["a"], [1.5], [], ["#DIV/0!"], [2.5]):
        other.append(row)
    book.save(path := tmp_path / "rows.XLSX")
    (tmp_path / "rows.csv").write_text(
        "Miles,Day,At,Paid,Zip,Note\n"
        '1.234,2024-01-02,2024-01-02T00:00:00,TRUE,00123,"a, b\nc"\n'
        "2,2024-01-03,2024-01-03T07:00:00,FALSE,45678,\n"
    )
    assert inputs(path, ignore=["zip"]).keys() == {"Miles", "Day", "At", "Paid", "Note"}
    assert repr(inputs(path)) == repr(inputs(tmp_path / "rows.csv"))
    with pytest.raises(DataError, match="line 4: '#DIV/0!'") as caught:
        inputs(path, sheet="other")
    assert "DIV" not in (kept := caught.value.reason.without_rows())
    assert "column 'a' holds numbers, but not on line 4" in kept


SPLIT = {"columns": ["a", "b"], "data": [[1, "x"], [2, "y"]]}
RECORDS = [{"a": 1, "b": "x"}, {"a": 2, "b": "y"}]
NAMED, VECTORS = {"a": [1, 2], "b": ["x", "y"]}, {"input": [[1, 2], [3, 4]]}


@pytest.mark.parametrize(
    ("body", "columns"),
    [
        ({"dataframe_split": SPLIT, "params": {}}, NAMED),
        (SPLIT | {"index": [0, 1]}, NAMED),
        ({"dataframe_records": RECORDS}, NAMED),
        ({"instances": RECORDS, "signature_name": "s"}, NAMED),
        ({"instances": VECTORS["input"]}, VECTORS),
        ({"inputs": NAMED}, NAMED),
        ({"inputs": VECTORS["input"]}, VECTORS),
        ({"inputs": RECORDS[0]}, {"a": [1], "b": ["x"]}),
        ({"input_data": SPLIT}, NAMED),
        ({"data": {"names": ["a", "b"], "ndarray": SPLIT["data"]}, "meta": {}}, NAMED),
        ({"data": {"tensor": {"shape": [2, 2], "values": [1, 2, 3, 4]}}}, VECTORS),
        ({"binData": "AAE="}, {"input": [b"\0\1"]}),
        ({"instances": [1, 2], "id": 3}, {"instances": [[1, 2]], "id": [3]}),
    ],
)
def test_saved_requests_give_their_rows(tmp_path, body, columns):
    (tmp_path / "one.json").write_text(json.dumps(body, indent=2))
    (tmp_path / "two.jsonl").write_text(f"{json.dumps(body)}\n" * 2)
    assert inputs(tmp_path / "one.json") == columns
    assert inputs(tmp_path / "two.jsonl") == {name: 2 * rows for name, rows in columns.items()}


def test_columns_settle_what_a_body_leaves_open(tmp_path):
    (path := tmp_path / "rows.jsonl").write_text('{"inputs": [[1, "x"], [2, "y"]]}')
    assert inputs(path, columns=["a", "b"]) == NAMED
    assert inputs(path, columns=["inputs"]) == {"inputs": [SPLIT["data"]]}
    with pytest.raises(DataError, match="line 1: a row does not hold one value for each of the 3"):
        inputs(path, columns=["a", "b", "c"])
    path.write_text('{"inputs": [1, 2]}\n' * 2)
    assert inputs(path) == {"inputs": [[1, 2], [1, 2]]}


def test_a_path_takes_the_roles_for_which_it_has_columns(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    keys = {"expected": "y", "label": "truth", "ignore": ["id"], "rename": {"A": "a"}}
    endpoints = [{"protocol": "json", "url": "http://127.0.0.1:1/predict"}]
    table = {"name": "t", "endpoints": endpoints}
    target = make_target(table | {"data": [{"file": "own.csv", "separator": ";", **keys}]})
    (tmp_path / "new.csv").write_text("A,Y,id\n1,2,3\n")
    data = load_data(target.data_named("new.csv"))
    assert (data.rows.record(0), cells(data.expected["y"]), data.labels) == ({"a": 1}, [2], None)
    assert load_data(make_target(table).data_named("new.csv")).rows.names == ["A", "Y", "id"]
    with pytest.raises(TargetError, match="nor is that a file; did you mean 'own'"):
        target.data_named("owns")
