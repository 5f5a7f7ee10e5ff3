"""Values at the edges of every datatype, and settings that keep property tests quick and seeded."""

import math

import numpy as np
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

from harness.codecs.tensors import DATATYPES
from harness.rows import Rows

quick = settings(
    max_examples=40,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)

texts = st.text(max_size=6) | st.sampled_from(["", "NaN", "null", "a\0", "東京", '"\\'])
_EDGES = [0, 1, -1, 2**11 + 1, 2**24 + 1, 2**31, 2**53, 2**53 + 1, 2**63 - 1, -(2**63), 2**64 - 1]


def elements(datatype, *, finite=False):
    dtype = DATATYPES[datatype].dtype
    if dtype.kind in "iu":
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        edges = [edge for edge in (low, high, *_EDGES) if low <= edge <= high]
        return st.sampled_from(edges) | st.integers(low, high)
    if dtype.kind == "f":
        return st.floats(width=8 * dtype.itemsize, allow_nan=not finite, allow_infinity=not finite)
    return st.booleans() if dtype.kind == "b" else texts


@st.composite
def arrays(draw, datatype, shape=None, *, finite=False):
    shape = draw(st.lists(st.integers(0, 3), min_size=1, max_size=3)) if shape is None else shape
    size = math.prod(shape)
    flat = draw(st.lists(elements(datatype, finite=finite), min_size=size, max_size=size))
    return np.array(flat, DATATYPES[datatype].dtype).reshape(shape)


@st.composite
def columns(draw, length, datatypes=tuple(DATATYPES)):
    """Of any datatype, sometimes with missing values."""
    column = draw(arrays(draw(st.sampled_from(datatypes)), [length]))
    gaps = draw(st.just(False) | st.lists(st.booleans(), min_size=length, max_size=length))
    return np.ma.MaskedArray(column, gaps)


@st.composite
def tables(draw, datatypes=tuple(DATATYPES)):
    length = draw(st.integers(1, 3))
    names = ["z", "a", "é m"][: draw(st.integers(1, 3))]
    return Rows({name: draw(columns(length, datatypes)) for name in names})


def plain(value):
    """Nested Python values, with None for NaN and masked elements, so that `==` is exact."""
    if isinstance(value, np.ndarray):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return [plain(inner) for inner in value]
    return None if value != value else value
