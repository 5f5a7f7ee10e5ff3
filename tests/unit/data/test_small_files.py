"""Small CSV files, in which one odd row or cell weighs much."""

import pytest

from harness.data import load_data
from harness.errors import DataError
from harness.rows import cells
from harness.target.data import Data


def columns(folder, text):
    (folder / "rows.csv").write_text(text)
    rows = load_data(Data(file=folder / "rows.csv")).rows
    return {name: cells(column) for name, column in rows.columns.items()}


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        (",a\n0,1.5\n1,2\n", {"a": [1.5, 2]}),
        (",text\n0,hello\n1,bye\n", {"text": ["hello", "bye"]}),
        (",city\nBob,Oslo\nAl,Bern\n", {"city": ["Oslo", "Bern"]}),
        (",a,b\nr1,x,\nr2,z,1\n", {"a": ["x", "z"], "b": [None, 1]}),
        (",a,b\nr1,x,y\nr2,z,1\n", {"a": ["x", "z"], "b": ["y", "1"]}),
        (",Title\na,b\n1,2\n", {"a": [1], "b": [2]}),
    ],
)
def test_row_labels_without_a_name(tmp_path, text, wanted):
    assert columns(tmp_path, text) == wanted


@pytest.mark.parametrize(
    "text",
    ["a,b\nmiles,usd\n1,2\n3,4\n", "a,b\n1,2\na,b\n3,4\n", "a\n1.5\n(3.75)\n2.5\n(1.5)\n4\n"],
    ids=["units", "repeated names", "negatives in brackets"],
)
def test_stray_cells_do_not_turn_numbers_into_text(tmp_path, text):
    with pytest.raises(DataError, match="column 'a' holds numbers, but not on line"):
        columns(tmp_path, text)
