"""CSV and TSV files, as programs and spreadsheets save them."""

import csv
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.data import DataFile, load_data
from harness.errors import DataError
from harness.rows import cells
from harness.target.data import Data

CLEAN = {"size": [1.5, -0.25], "age": [31, 45], "city": ["Zürich", "Lima, Peru"]}


@pytest.fixture
def read(tmp_path):
    def read(content, **keys):
        path = tmp_path / "rows.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        columns = load_data(Data(file=path, **keys)).rows.columns
        return {name: cells(column) for name, column in columns.items()}

    return read


SAVED_FORMS = {
    "clean": 'size,age,city\n1.5,31,Zürich\n-0.25,45,"Lima, Peru"\n',
    "mark and CRLF": '\ufeffsize,age,city\r\n1.5,31,Zürich\r\n-0.25,45,"Lima, Peru"',
    "mixed endings": 'size,age,city\r1.5,31,Zürich\r\n-0.25,45,"Lima, Peru"\n',
    "tabs": "size\tage\tcity\n1.5\t31\tZürich\n-0.25\t45\tLima, Peru\n",
    "decimal commas": "size;age;city\n1,5;31;Zürich\n-0,25;45;Lima, Peru\n",
    "quoted commas": 'size,age,city\n"1,5",31,Zürich\n"-0,25",45,"Lima, Peru"\n',
    "hint": "sep=;\nsize;age;city\n1,5;31;Zürich\n-0,25;45;Lima, Peru\n",
    "title": 'Export, March\n\nsize,age,city\n1.5,31,Zürich\n-0.25,45,"Lima, Peru"\n',
    "padded title": "Export;;\n;;\nsize;age;city\n1,5;31;Zürich\n;;\n-0,25;45;Lima, Peru\n;;\n",
    "spare columns": 'size,age,city,,\n1.5,31,Zürich,,\n\n-0.25,45,"Lima, Peru",,\n',
    "pandas index": ',size,age,city\n0,1.5,31,Zürich\n1,-0.25,45,"Lima, Peru"\n',
    "spaces": 'size , age, city\n1.5, 31, Zürich\n-0.25, 45, "Lima, Peru"\n',
}


@pytest.mark.parametrize("form", SAVED_FORMS)
def test_every_saved_form_gives_the_clean_rows(read, form):
    assert repr(read(SAVED_FORMS[form])) == repr(CLEAN)


@pytest.mark.parametrize(
    ("saved", "values"),
    [
        (["007", "12", "NA"], ["007", "12", "NA"]),
        (["NA", "null", "NA"], ["NA", "null", "NA"]),
        (["US", "", " NA "], ["US", None, " NA "]),
        (["+4712345678", "+4787654321"], ["+4712345678", "+4787654321"]),
        (["2024-01-02", "2024-01-03"], ["2024-01-02", "2024-01-03"]),
        (["1", "NA", ""], [1, None, None]),
        (["9007199254740993", ""], [2**53 + 1, None]),
        (["18446744073709551615", "1"], [2**64 - 1, 1]),
        (["18446744073709551615", "-1"], [2**64 - 1, -1]),
        (["9007199254740993", "0.5"], [2**53 + 1, 0.5]),
        (["1e-3", "-inf", "2", "NaN"], [0.001, -float("inf"), 2.0, None]),
        (['"1,234.5"', '"2,000"'], [1234.5, 2000.0]),
        (["1.234", "2.345"], [1.234, 2.345]),
        (["TRUE", "false", ""], [True, False, None]),
        (['"a\r\nb"', '"say ""hi"""'], ["a\r\nb", 'say "hi"']),
    ],
)
def test_values_arrive_as_saved(read, saved, values):
    text = "id,value\n" + "".join(f"1,{cell}\n" for cell in saved)
    assert repr(read(text)["value"]) == repr(values)


def test_the_last_row_counts_towards_a_columns_type(tmp_path):
    path = tmp_path / "rows.csv"
    path.write_text("code,size\n" + "12,1\n" * 60_000 + "007,0.5\n")
    first = next(DataFile(Data(file=path)).chunks()).rows
    assert repr(first.record(0)) == repr({"code": "12", "size": 1.0})


def test_a_single_column_may_have_decimal_commas(read):
    assert read("size\n1,5\n2,25\n") == {"size": [1.5, 2.25]}


def test_numbered_columns_are_names(read):
    assert read("0,1,2\n4,5,6\n") == {"0": [4], "1": [5], "2": [6]}


@pytest.mark.parametrize(
    ("content", "message", "keys", "values"),
    [
        ("a;b\n1.234;x\n", "line 2.*: '1.234'.*decimal", {"decimal": ","}, [1234]),
        ('a,b\n"1,234",x\n', "line 2.*: '1,234'.*decimal", {"decimal": ","}, [1.234]),
        ("a;b\n1.234;0,5\n", None, {}, [1234]),
        ("a;b\n1,2;0.5\n", "two decimal marks", {"text": ["a"]}, ["1,2"]),
        ("a\né\n".encode("cp1252"), 'encoding = "cp1252"', {"encoding": "cp1252"}, ["é"]),
        ("a\né\n".encode("utf-16"), 'encoding = "utf-16"', {"encoding": "utf-16"}, ["é"]),
        ("a\n" + "1\n" * 5 + "x\n", "line 7.*: 'x'", {"text": ["a"]}, [*"11111x"]),
        ("a,b\nx,1\nTotal,1\n", "line 3 .* totals", {"text": ["a"]}, ["x", "Total"]),
        ("By,me\nOn,Monday\na,b\n1,2\n" + "1,2\n" * 9, "line 2.*: 'On'", {"header_line": 3}, None),
    ],
)
def test_doubt_is_named_and_a_setting_settles_it(read, content, message, keys, values):
    if message:
        with pytest.raises(DataError, match=message):
            read(content)
    assert read(content, **keys)["a"] == (values or [1] * 10)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no rows"),
        ("a,b\n", "no rows"),
        ("1.5,2\n3.5,4\n", "line 1 holds numbers where the column names should be"),
        ("a,a\n1,2\n", "two columns 'a'"),
        ("a,b\n1,2\n3,4\n5\n", "line 4 has 1 cell, but line 1 names 2 columns"),
        ("a,b\n1,2\n3,4\n5,6,7\n", "line 4 has 3 cells"),
        ("a,,c\n1,2,3\n", "column 2 has a value on line 2, but no name"),
        ('a,b\n1,x\n2,"open\n3,y\n', "line 3 cannot be split"),
    ],
)
def test_a_broken_file_is_refused_with_its_cause(read, content, message):
    with pytest.raises(DataError, match=f"rows.csv.*{message}"):
        read(content)


def test_a_column_that_is_not_sent_cannot_stop_the_run(read):
    assert read("a,note\n" + "1,1\n" * 9 + "1,x\n", ignore=["note"]) == {"a": [1] * 10}


_TEXT = st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\0")).map("x{}".format)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    rows=st.lists(st.tuples(st.integers(), st.floats(allow_nan=False), _TEXT), min_size=1),
    separator=st.sampled_from(",;\t"),
)
def test_what_a_program_writes_is_read_back_exactly(tmp_path_factory, rows, separator):
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows([("n", "x", "t"), *rows])
    path = tmp_path_factory.getbasetemp() / "written.csv"
    path.write_bytes(text.getvalue().encode())
    columns = load_data(Data(file=path, decimal=".")).rows.columns.values()
    assert list(zip(*map(cells, columns), strict=True)) == rows
