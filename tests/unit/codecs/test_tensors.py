import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.codecs.tensors import DATATYPES, Tensor, convert, from_raw, to_raw
from harness.errors import CannotEncode, MalformedReply
from harness.rows import as_column
from harness.target.data import Missing
from tests.support.strategies import arrays, columns, plain, quick


@pytest.mark.parametrize("datatype", DATATYPES)
@quick
@given(column=columns(2).map(as_column), null=st.booleans())
def test_conversion_changes_nothing_but_to_round_a_float(datatype, column, null):
    try:
        converted = convert("x", column, datatype, null=null)
    except CannotEncode:
        return
    dtype = DATATYPES[datatype].dtype
    assert converted.dtype == dtype
    for old, new in zip(plain(column), plain(converted), strict=True):
        if old != new:
            assert datatype in ("FP16", "FP32")
            assert isinstance(old, float)
            assert not old.is_integer() or abs(old) >= 2**53
            assert np.isfinite(new)
            assert new == float(dtype.type(old))


@pytest.mark.parametrize(
    ("value", "datatype", "expected"),
    [
        (3.0, "INT8", 3),
        (1, "BOOL", True),
        (True, "FP32", 1.0),
        (2**64 - 1, "UINT64", 2**64 - 1),
        (0.1, "FP32", 0.10000000149011612),
        (1e20, "FP32", float(np.float32(1e20))),
        (np.inf, "FP16", np.inf),
    ],
)
def test_what_fits_is_converted(value, datatype, expected):
    assert convert("x", as_column([value]), datatype, null=False).tolist() == [expected]


@pytest.mark.parametrize(
    ("value", "datatype"),
    [
        (1.5, "INT64"),
        (128, "INT8"),
        (-1, "UINT64"),
        (2**63, "INT64"),
        (2, "BOOL"),
        (2**24 + 1, "FP32"),
        (2.0**24 + 1, "FP32"),
        (2**53 + 1, "FP64"),
        (1e39, "FP32"),
        (70000.5, "FP16"),
        (np.inf, "INT32"),
        ("1", "FP64"),
        (1, "BYTES"),
    ],
)
def test_what_would_change_is_refused(value, datatype):
    with pytest.raises(CannotEncode, match="column 'x' holds"):
        convert("x", as_column([value]), datatype, null=True)


@pytest.mark.parametrize(
    ("column", "datatype", "stand_in", "expected"),
    [
        (["a", None], "BYTES", {"text": ""}, ["a", ""]),
        ([None, None], "BYTES", {"text": "?"}, ["?", "?"]),
        ([np.nan], "BYTES", {"text": "?"}, ["?"]),
        ([1, None], "INT8", {"integer": -1}, [1, -1]),
        ([1.0, None], "INT64", {"integer": 2**63 - 1}, [1, 2**63 - 1]),
        (np.ma.MaskedArray([1, 0], [0, 1], np.uint8), "INT32", {"integer": -1}, [1, -1]),
        ([1, None], "FP32", {"integer": -1}, [1, None]),
    ],
)
def test_a_stand_in_arrives_as_it_was_written(column, datatype, stand_in, expected):
    column = as_column(column)
    before = plain(column)
    assert plain(convert("x", column, datatype, Missing(**stand_in), null=False)) == expected
    assert plain(column) == before


def test_a_stand_in_is_not_used_where_there_is_a_null():
    converted = convert("x", as_column([1, None]), "INT8", Missing(integer=-1), null=True)
    assert plain(converted) == [1, None]


@pytest.mark.parametrize(("stand_in", "advice"), [(None, "name a stand-in"), (-1, "does not fit")])
def test_a_gap_without_a_fitting_stand_in_is_refused(stand_in, advice):
    with pytest.raises(CannotEncode, match=advice) as caught:
        convert("x", as_column([1, None]), "UINT8", Missing(integer=stand_in), null=False)
    assert caught.value.positions == [1]


@quick
@given(data=st.data(), datatype=st.sampled_from(list(DATATYPES)))
def test_raw_bytes_read_back(data, datatype):
    values = data.draw(arrays(datatype))
    read = from_raw("x", datatype, values.shape, to_raw(Tensor("x", datatype, values)))
    assert (read.shape, plain(read)) == (values.shape, plain(values))


@pytest.mark.parametrize(
    ("datatype", "values", "raw"),
    [
        ("INT16", [1, -2], b"\x01\x00\xfe\xff"),
        ("FP16", [1.0], b"\x00\x3c"),
        ("BOOL", [True, False], b"\x01\x00"),
        ("BYTES", ["é", "", b"\xff"], b"\x02\0\0\0\xc3\xa9\0\0\0\0\x01\0\0\0\xff"),
    ],
)
def test_the_raw_layout(datatype, values, raw):
    assert to_raw(Tensor("x", datatype, np.array(values, DATATYPES[datatype].dtype))) == raw
    assert from_raw("x", datatype, [len(values)], raw).tolist() == values


def test_any_raw_byte_but_zero_is_true():
    assert from_raw("x", "BOOL", [2], b"\x02\xff").tobytes() == b"\x01\x01"


@pytest.mark.parametrize(
    ("datatype", "shape", "raw"),
    [
        ("FP32", [2], b"\0" * 7),
        ("FP32", [2**40, 2**40], b"\0" * 4),
        ("FP32", [0, 2**63], b""),
        ("BYTES", [1], b"\x05\0\0\0abc"),
        ("BYTES", [1], b"\x01\0\0\0ab"),
        ("BYTES", [1], b"\x01\0"),
        ("BYTES", [1], b"\xff\xff\xff\xff"),
        ("BYTES", [2**40], b"\0\0\0\0"),
    ],
)
def test_raw_bytes_that_do_not_fit_their_shape_are_malformed(datatype, shape, raw):
    with pytest.raises(MalformedReply):
        from_raw("x", datatype, shape, raw)
