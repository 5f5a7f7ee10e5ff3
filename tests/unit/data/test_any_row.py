"""Ragged rows, folders, request files and lines of text, and the limits on their size."""

import base64
import json

import numpy as np
import pytest

from harness.codecs.tensors import convert
from harness.data import DataFile, dataset, load_data
from harness.data.formats import base, format_of
from harness.errors import CannotEncode, DataError
from harness.rows import cells, is_ragged
from harness.target.data import Data
from tests.unit.data.test_formats import parquet, values


@pytest.fixture
def saved(tmp_path):
    def saved(name, content, **keys):
        if name.endswith(".jsonl"):
            content = "\n".join(map(json.dumps, content))
        text = content if isinstance(content, str) else json.dumps(content, indent=1)
        (tmp_path / name).write_text(text, encoding="utf-8", newline="")
        return Data(file=tmp_path / name, **keys)

    return saved


@pytest.mark.parametrize("rows_at_once", [1, 2, 4])
@pytest.mark.parametrize("ending", ["jsonl", "json", "parquet"])
def test_values_of_any_shape_are_ragged(saved, tmp_path, monkeypatch, ending, rows_at_once):
    monkeypatch.setattr(base, "MOST_ROWS_AT_ONCE", rows_at_once)
    records = [
        {"ids": [1], "mask": [0.5], "boxes": [[1, 2]]},
        {"ids": [2, 3], "boxes": []},
        {"ids": [4, 5], "boxes": [[1, 2], [3, 4]]},
    ]
    spec = saved("rows.jsonl" if ending == "parquet" else f"rows.{ending}", records)
    file = spec.file
    if ending == "parquet":
        file = parquet(tmp_path / "rows.parquet", f"FROM read_json('{file}')")
    data = load_data(Data(file=file, expected="boxes"))
    ids, mask = data.rows.columns.values()
    assert all(map(is_ragged, (ids, mask, data.expected["boxes"])))
    assert (cells(ids), ids[0].dtype) == ([[1], [2, 3], [4, 5]], np.int64)
    assert (mask[0].tolist(), mask[1], mask[2]) == ([0.5], None, None)
    assert cells(data.expected["boxes"]) == [record["boxes"] for record in records]


@pytest.mark.parametrize("piece", [1, 7, 1000])
def test_a_json_array_is_read_however_it_is_cut(saved, monkeypatch, piece):
    monkeypatch.setattr(base, "_PIECE_CHARACTERS", piece)
    records = [{"t": 'é😀 ], "' * 9, "n": -1.5e-7, "b": True}, {"t": "", "n": 12345.0, "b": False}]
    rows = load_data(saved("rows.json", records)).rows
    assert [rows.record(0), rows.record(1)] == records


def test_each_file_of_a_folder_is_a_named_row(tmp_path):
    (tmp_path / "cats").mkdir()
    files = {"b.png": b"\x89PNG\0", "cats/tom.txt": b"tom", ".DS_Store": b"x", "Thumbs.db": b"x"}
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    data = load_data(Data(file=tmp_path))
    assert values(data.rows.columns) == {"content": [b"\x89PNG\0", b"tom"]}
    assert data.take([1]).row_name(0) == "row 2 (cats/tom.txt)"
    with pytest.raises(CannotEncode, match="decode and resize them"):
        convert("content", data.rows.columns["content"], "FP32", null=False)


def test_any_column_can_name_the_rows(saved):
    data = load_data(saved("rows.csv", "id,x\nA7,1\n", row_name="id"))
    assert (data.rows.names, data.row_name(0)) == (["x"], "row 1 (A7)")


def test_lines_of_text_have_no_header(saved):
    spec = saved("texts.txt", '\ufeffGood, "very"\r\n\r\n007\n', lines="text")
    assert values(load_data(spec).rows.columns) == {"text": ['Good, "very"', "007"]}


def tensor(shape, data, name="x", datatype="INT32", **keys):
    return {"name": name, "datatype": datatype, "shape": shape, "data": data} | keys


def test_request_bodies_bring_their_tensors_and_parameters(saved):
    words = tensor([1], ["a"], "w", "BYTES", parameters={"content_type": "str"})
    bodies = [
        {"inputs": [tensor([2, 2], [1, 2, 3, 4])], "parameters": {"binary_data_output": True}},
        {"inputs": [tensor([1, 1], [[5]]), words], "parameters": {"sequence_id": 7}},
    ]
    data = load_data(spec := saved("requests.jsonl", bodies))
    assert format_of(spec) == "v2-requests"
    assert values(data.rows.columns) == {"x": [[1, 2], [3, 4], [5]], "w": [None, None, "a"]}
    assert data.parameters.tolist() == [{}, {}, {"sequence_id": 7}]
    assert [(i.name, i.datatype, i.shape, i.parameters) for i in data.inputs] == [
        ("x", "INT32", (-1, -1), {}),
        ("w", "BYTES", (-1,), {"content_type": "str"}),
    ]


def test_a_body_is_one_row_for_a_model_without_a_batch_axis(saved):
    body = {"inputs": [tensor([2], [1, 2]), tensor([], [3], "k")]}
    data = load_data(saved("request.json", body, batch_axis=False))
    assert values(data.rows.columns) == {"x": [[1, 2]], "k": [3]}
    assert ([i.shape for i in data.inputs], data.parameters) == ([(2,), ()], None)
    with pytest.raises(DataError, match="batch_axis = false"):
        load_data(saved("request.json", body))


def test_perf_analyzer_data_brings_its_answers(saved):
    raw = base64.b64encode(np.array([5, 6], "<i4").tobytes()).decode()
    document = {
        "validation_data": [{"y": [1, 2, 3, 4]}] * 3,
        "data": [{"x": [1]}, {"x": {"content": [2, 3], "shape": [2, 1]}}, {"x": {"b64": raw}}],
    }
    keys = {
        "inputs": [{"name": "x", "datatype": "INT32"}],
        "outputs": [{"name": "y", "datatype": "INT32", "shape": [-1, 2, 2]}],
    }
    data = load_data(spec := saved("input.json", document, **keys))
    assert format_of(spec) == "perf-analyzer"
    assert values(data.rows.columns) == {"x": [[1], [[2], [3]], [5, 6]]}
    assert values(data.expected) == {"y": [[[1, 2], [3, 4]]] * 3}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('[{"a": 1},\n{"a": 2}', "line 2 is not JSON .Expecting ',' or ']'"),
        ('[{"a": 1},\n\n{"a": oops}]', "line 3 is not JSON"),
        ("[[1, 2]]", "line 1 is not a JSON object"),
        ("[]", "has no rows"),
        ({"inputs": [tensor([1, 3], [1, 2])]}, r"shape \[1, 3\] but 2 elements"),
        ({"inputs": [tensor([1], [0.5])]}, "which INT32 would change"),
        ({"inputs": [tensor([1], [1], datatype="INT")]}, "unknown datatype"),
        ({"inputs": [tensor([1], [1]) | {"name": ""}]}, "`name` is empty"),
        ({"data": [{"x": {"b64": "AAAA"}}]}, "does not say its datatype"),
        ({"data": [[{"x": [1]}]]}, "sequence of steps"),
        ({"data": [{"x": [1]}] * 2, "validation_data": [{"y": [1]}]}, "one entry for each"),
    ],
)
def test_a_faulty_json_file_is_named_with_its_cause(saved, content, message):
    with pytest.raises(DataError, match=message):
        load_data(saved("rows.json", content))


def test_a_row_over_the_limit_is_refused(saved, tmp_path):
    np.savez_compressed(tmp_path / "rows.npz", x=np.zeros((1, 1000)))
    (tmp_path / "folder").mkdir()
    (tmp_path / "folder" / "a.png").write_bytes(bytes(8000))
    parquet(tmp_path / "rows.parquet", "SELECT range(1000) AS x")
    saved("rows.jsonl", [{"x": "a" * 8000}])
    saved("rows.json", [{"x": "a" * 8000}])
    for name in ("rows.npz", "folder", "rows.parquet", "rows.jsonl", "rows.json"):
        with pytest.raises(DataError, match=r"limit of 0\.001 MB .* `max_row_mb`"):
            DataFile(Data(file=tmp_path / name, max_row_mb=0.001))
        assert len(DataFile(Data(file=tmp_path / name, max_row_mb=0.1))) == 1


def test_chunks_and_samples_are_sized_by_the_largest_row(saved, monkeypatch):
    monkeypatch.setattr(base, "CHUNK_BYTES", 5000)
    monkeypatch.setattr(dataset, "_SAMPLE_BYTES", 20_000)
    records = [{"x": "a" * (1000 if n else 1), "y": int(n == 77)} for n in range(200)]
    file = DataFile(saved("rows.jsonl", records, expected="y"))
    assert {len(chunk) for chunk in file.chunks()} == {4}
    sample = file.sample(len(file), rare=32)
    assert len(sample) < 25
    assert 77 in sample.positions
