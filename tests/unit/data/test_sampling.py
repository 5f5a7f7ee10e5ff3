"""A sample covers the whole file, whatever its format and the sizes of its rows."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.data import DataFile, dataset
from harness.data.formats.folder import FolderTable
from harness.data.formats.header import Header, read_records, split_plainly
from harness.data.formats.parquet import database
from harness.data.recording import RecordingHeader, RecordingWriter
from harness.data.sampling import Thinning
from harness.outcomes import RowOutcomes
from harness.reasons import Reason
from harness.results.diff import Side
from harness.rows import Rows, cells
from harness.target.data import Data

COUNT = 6000


def text(n):
    return "a" * (200_000 if n in (0, 3000, COUNT - 1) else 5) + str(n)


def write(folder, kind):
    """Row n holds `text(n)`, and only rows 4321 and 4322 have the answer 1."""
    rows = [{"x": text(n), "y": int(n in (4321, 4322))} for n in range(COUNT)]
    lines = folder / "rows.jsonl"
    lines.write_text("\n\n".join(map(json.dumps, rows)))
    path = folder / f"rows.{kind}"
    if kind == "csv":  # Empty lines and cells of several lines must not shift the row numbers.
        body = (f'{r["x"]},{r["y"]},"a\nb"\n' + "\n" * (n % 3) for n, r in enumerate(rows))
        path.write_text("Title\nx,y,note\n" + "".join(body))
    elif kind == "json":
        path.write_text(json.dumps(rows))
    elif kind != "jsonl":
        options = "ROW_GROUP_SIZE 2048" + ", ROW_GROUPS_PER_FILE 1" * (kind == "parts")
        with database() as connection:
            connection.execute(f"COPY (FROM '{lines}') TO '{path}' (FORMAT parquet, {options})")
    return Data(file=path, expected="y")


@pytest.mark.parametrize("kind", ["csv", "jsonl", "json", "parquet", "parts"])
def test_a_sample_is_even_full_and_truly_numbered_despite_large_rows(tmp_path, kind):
    sample = DataFile(write(tmp_path, kind)).sample(600, seed=1, rare=8, most_bytes=2**19)
    assert np.bincount(sample.positions[:600] // 600).tolist() == [60] * 10
    assert cells(sample.rows.columns["x"]) == list(map(text, sample.positions))
    assert set(sample.positions[sample.expected["y"] == 1]) == {4321, 4322}


def test_the_whole_file_is_searched_if_a_share_of_it_has_one_answer(tmp_path, monkeypatch):
    monkeypatch.setattr(dataset, "_SEARCHED_ROWS", 20)
    assert 4321 in DataFile(write(tmp_path, "csv")).sample(20, rare=4).positions


def test_rows_past_the_budget_go_by_size_and_not_by_place():
    thinning, held = Thinning(40_000, fewest=4, seed=0), []
    for chunk in np.arange(1000).reshape(10, 100):
        kept = thinning.add(np.where(chunk % 100 == 7, 10**6, 100), np.zeros(100, bool))
        held = [places[keep] for places, keep in zip([*held, chunk], kept, strict=True)]
    assert all(35 < len(places) < 65 for places in held)
    assert not (np.concatenate(held) % 100 == 7).any()


def test_only_the_sampled_files_of_a_folder_are_read(tmp_path, monkeypatch):
    for n in range(200):
        (tmp_path / f"{n:03}.png").write_bytes(bytes([n]) * 1000)
    read, original = [], FolderTable._read
    monkeypatch.setattr(FolderTable, "_read", lambda *call: read.append(1) or original(*call))
    sample = DataFile(Data(file=tmp_path)).sample(200, most_bytes=20_000)
    assert len(read) <= len(sample) + 1 <= 21
    assert [content[0] for content in sample.rows.columns["content"]] == sample.positions.tolist()
    assert sample.positions[-1] > 180


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_arrays_are_sampled_by_seeking(tmp_path, save):
    save(tmp_path / "rows.npz", x=np.arange(300).repeat(999).reshape(300, -1), y=np.arange(300))
    sample = DataFile(Data(file=tmp_path / "rows.npz", expected="y")).sample(30, rare=4)
    assert (sample.rows.columns["x"] == sample.positions[:, None]).all()
    assert sample.expected["y"].tolist() == sample.positions.tolist()


@pytest.mark.parametrize("name", ["n", "file_row_number"])
def test_long_parquet_lists_stay_with_their_rows(tmp_path, name):
    pixels = "CASE WHEN n % 5 > 0 THEN list_resize([n], 3000, 0) END"
    with database() as connection:
        query = f"SELECT -n AS {name}, {pixels} AS x FROM range(100) t(n)"
        connection.execute(f"COPY ({query}) TO '{tmp_path}/rows.parquet'")
    sample = DataFile(Data(file=tmp_path / "rows.parquet")).sample(40)
    places = sample.positions.tolist()
    assert cells(-sample.rows.columns[name]) == places
    assert [x and x[0] for x in cells(sample.rows.columns["x"])] == [
        n if n % 5 else None for n in places
    ]


@given(st.lists(st.sampled_from(['"', ",", "\n", "\r\n", " ", "a", '"a"', "a,b\n"]), max_size=12))
def test_the_quick_split_agrees_with_the_csv_reader(pieces):
    lines = "".join(pieces).splitlines(keepends=True)
    if columns := split_plainly(lines, Header(",", 1, ["x", "y"], spaced=False)):
        rows = map(list, zip(*columns, strict=True))
        assert list(read_records(lines, ",", 1)) == list(enumerate(rows, 1))


def test_a_csv_file_that_stops_being_plain_keeps_its_types_and_row_numbers(tmp_path, monkeypatch):
    monkeypatch.setattr("harness.data.formats.base._PIECE_CHARACTERS", 40)
    rows = [f'{n},"a"\n' for n in range(100)]
    rows[50], rows[99] = '50,"a,\nb"\n\n', "99.0,a"
    (path := tmp_path / "rows.csv").write_text("Title\n\nn,s\n" + "".join(rows))
    sample = DataFile(Data(file=path)).sample(60)
    assert repr(cells(sample.rows.columns["n"])) == repr((sample.positions * 1.0).tolist())


def test_a_recording_is_sampled_with_its_rare_answers(tmp_path):
    places = np.flatnonzero(np.arange(500) % 10)
    outcomes = RowOutcomes([(places, {"y": (places == 333) * 1})])
    outcomes.refused.update(dict.fromkeys(range(0, 500, 10), Reason("refused", "HTTP 400")))
    writer = RecordingWriter(tmp_path, None)
    writer.add(Rows({"n": np.arange(500)}), None, outcomes)
    header = RecordingHeader(source=Side(name="s", protocol="json"), data="d", file="f")
    writer.write(tmp_path / "rows.parquet", header)
    sample = DataFile(Data(file=tmp_path / "rows.parquet")).sample(50, rare=4)
    assert sample.rows.columns["n"].tolist() == sample.positions.tolist()
    assert (sample.positions % 10).all()
    assert sample.positions[sample.expected["y"] == 1].tolist() == [333]
