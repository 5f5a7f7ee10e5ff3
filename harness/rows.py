"""Rows: named columns of equal length, the common source of every request."""

import math
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from harness.errors import DataError
from harness.reasons import Reason

Array: TypeAlias = NDArray[Any]
Positions: TypeAlias = slice | Sequence[int] | Array
Answers: TypeAlias = dict[str, Array]
"""Outputs by name, each with one entry per row along its first axis."""


def data_error(sentence: str, quote: object = "", advice: str = "") -> DataError:
    """Files, columns and lines are named in `sentence`. What a cell holds belongs in `quote`."""
    return DataError(Reason("data", sentence, quote, advice=advice))


def as_column(values: ArrayLike | Sequence[Any]) -> Array:
    """An array in which a missing value is NaN (floats), None (text) or masked (the rest)."""
    array = values if isinstance(values, np.ndarray) else np.array(values, dtype=object)
    if array.dtype.kind in "US":
        array = array.astype(object)
    if isinstance(array, np.ma.MaskedArray):
        absent = np.ma.getmaskarray(array)
        if array.dtype.kind in "iub" and absent.any():
            return array
        array = np.array(array.data)
        if absent.any():
            array[absent] = np.nan if array.dtype.kind == "f" else None
    return _narrowed(array) if array.dtype == object and not is_ragged(array) else array


def _narrowed(objects: Array) -> Array:
    """Python objects as booleans, integers or floats, where that changes none of them."""
    flat = objects.ravel().tolist()
    kinds = set(map(type, flat))
    if any(issubclass(kind, np.generic) for kind in kinds):
        flat = [value.item() if isinstance(value, np.generic) else value for value in flat]
        kinds = set(map(type, flat))
    present = kinds - {type(None)}
    if present == {float} or (present == {int, float} and all(map(_fits_a_float, flat))):
        return np.array(flat, dtype=np.float64).reshape(objects.shape)
    if present in ({int}, {bool}):
        filled = [value or 0 for value in flat]
        # NumPy 1 would wrap a negative number around to fit it in an unsigned type.
        is_unsigned = max(filled) >= 2**63 and min(filled) >= 0
        dtype = bool if present == {bool} else np.uint64 if is_unsigned else np.int64
        try:
            array = np.array(filled, dtype=dtype).reshape(objects.shape)
        except OverflowError:
            return objects
        if present == kinds:
            return array
        return np.ma.MaskedArray(array, mask=np.equal(objects, np.array(None)))
    if float in present:  # pandas marks missing text with NaN
        flat = [None if value != value else value for value in flat]
        return np.fromiter(flat, dtype=object, count=len(flat)).reshape(objects.shape)
    return objects


def from_values(values: Sequence[Array | None]) -> Array:
    """A column from each row's own array, with None for a row that has no value.

    Values of one shape are stacked. Otherwise the column is ragged: it has one axis, and holds
    each row's array as an object.
    """
    present = [value for value in values if value is not None]
    if len(present) == len(values) and len({value.shape for value in present}) == 1:
        return concatenate([value[np.newaxis] for value in present], axis=0)
    return np.fromiter(values, dtype=object, count=len(values))


def is_ragged(column: Array) -> bool:
    """Whether the column holds an array of its own for each row."""
    if column.dtype != object or column.ndim != 1:
        return False
    return isinstance(next((value for value in column if value is not None), None), np.ndarray)


def value_at(column: Array, row: int) -> Array | None:
    """One row's value as an array of any rank. In a ragged column, a row may have none."""
    value: Array | None = column[row] if is_ragged(column) else column[row, ...]
    return value


def flattened(answers: Answers) -> Answers:
    """Each row's answer as one flat list, which is the form of a streamed answer."""

    def flat(column: Array) -> Array:
        if is_ragged(column):
            return from_values([None if value is None else value.ravel() for value in column])
        size = math.prod(column.shape[1:])
        return column.reshape(len(column), size) if column.ndim > 2 else column

    return {name: flat(column) for name, column in answers.items()}


def row_bytes(columns: Mapping[str, Array]) -> Array:
    """About how much memory each row takes. Chunks, samples and pools are sized by this."""
    sizes = [
        _object_bytes(column) if column.dtype == object else np.full(len(column), column[:1].nbytes)
        for column in columns.values()
    ]
    return np.asarray(np.sum(sizes, axis=0))


def _object_bytes(column: Array) -> Array:
    try:  # Most such columns hold only text, which is measured far quicker this way.
        return np.fromiter(map(str.__sizeof__, column), np.int64, len(column))
    except TypeError:
        return np.fromiter(map(value_bytes, column), np.int64, len(column))


def value_bytes(value: object) -> int:
    if type(value) is str:  # It is by far the commonest, and this runs for every cell.
        return sys.getsizeof(value)
    if isinstance(value, np.ndarray):
        return sum(map(value_bytes, value.flat)) if value.dtype == object else value.nbytes
    parts = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return sys.getsizeof(value) + sum(map(value_bytes, parts))


def _fits_a_float(value: float | None) -> bool:
    return not isinstance(value, int) or abs(value) <= 2**53


def missing(column: Array) -> Array:
    """Which elements are missing."""
    if column.dtype.kind == "f":
        return np.asarray(np.isnan(column))
    if is_ragged(column):
        return np.array([value is None for value in column])
    if column.dtype == object:
        return np.asarray(np.equal(column, np.array(None)))
    return np.ma.getmaskarray(column)


def lacks_value(column: Array) -> Array:
    """Which rows have no value at all. An empty tensor is a value."""
    absent = missing(column)
    return np.asarray(absent.all(axis=tuple(range(1, absent.ndim))) & (absent.size > 0))


def by_row(flags: Array) -> Array:
    """For each row, whether any of its elements is flagged."""
    return np.asarray(flags.any(axis=tuple(range(1, flags.ndim))))


def cells(column: Array) -> list[Any]:
    """Python values, nested for a tensor, with None for what is missing."""
    if is_ragged(column):
        return [None if value is None else cells(value[np.newaxis])[0] for value in column]
    if column.dtype.kind == "f" and (absent := missing(column)).any():
        column = np.ma.MaskedArray(column, mask=absent)
    values: list[Any] = column.tolist()
    return values


def take(columns: Mapping[str, Array], positions: Positions) -> dict[str, Array]:
    index = positions if isinstance(positions, slice | np.ndarray) else np.array(positions, np.intp)
    return {name: column[index] for name, column in columns.items()}


def join(parts: Sequence[Mapping[str, Array]]) -> dict[str, Array]:
    """Parts with the same names, one after another."""
    return {name: _join_column([part[name] for part in parts]) for name in parts[0]}


def _join_column(pieces: list[Array]) -> Array:
    if any(map(is_ragged, pieces)) or len({piece.shape[1:] for piece in pieces}) > 1:
        return from_values([value for piece in pieces for value in _row_values(piece)])
    if len({(piece.dtype, piece.shape[1:]) for piece in pieces}) > 1:
        return as_column([row for piece in pieces for row in cells(piece)])
    return concatenate(pieces, axis=0)


def _row_values(piece: Array) -> list[Array | None]:
    """A piece of a ragged column may hold only rows without a value, and so not look ragged."""
    if piece.dtype == object and piece.ndim == 1 and missing(piece).all():
        return [None] * len(piece)
    return [value_at(piece, row) for row in range(len(piece))]


def concatenate(pieces: Sequence[Array], axis: int) -> Array:
    """As NumPy's, but what is masked stays masked."""
    joined = np.concatenate([np.ma.getdata(piece) for piece in pieces], axis)
    if not any(isinstance(piece, np.ma.MaskedArray) for piece in pieces):
        return joined
    return np.ma.MaskedArray(joined, np.concatenate([missing(piece) for piece in pieces], axis))


class Rows:
    """Columns by name. A column may hold a tensor per row, such as an image."""

    def __init__(self, columns: Mapping[str, ArrayLike | Sequence[Any]]) -> None:
        self.columns: dict[str, Array] = {name: as_column(v) for name, v in columns.items()}
        lengths = {name: column.shape[:1] for name, column in self.columns.items()}
        if not lengths:
            raise data_error("rows need at least one input column")
        if len(set(lengths.values())) > 1 or () in lengths.values():
            sizes = ", ".join(f"{n} has {s[0] if s else 'no axis'}" for n, s in lengths.items())
            raise data_error(f"every column needs one entry per row, but {sizes}")

    @classmethod
    def _of(cls, columns: dict[str, Array]) -> "Rows":
        rows = cls.__new__(cls)  # the columns are in form already
        rows.columns = columns
        return rows

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def __repr__(self) -> str:
        return f"<{len(self)} rows of {', '.join(self.columns)}>"

    @property
    def names(self) -> list[str]:
        return list(self.columns)

    def take(self, positions: Positions) -> "Rows":
        return self._of(take(self.columns, positions))

    def select(self, names: Iterable[str]) -> "Rows":
        """These columns, in this order."""
        return self._of({name: self.columns[name] for name in names})

    def record(self, position: int) -> dict[str, Any]:
        return {name: cells(column)[0] for name, column in self.take([position]).columns.items()}

    def incomplete(self) -> Array:
        """Which rows have a missing value."""
        return np.asarray(np.any([by_row(missing(c)) for c in self.columns.values()], axis=0))


def plain_name(name: str) -> str:
    """A column's name without the differences that spreadsheets and people add."""
    return "_".join(name.casefold().replace("-", " ").split())


def find_name(wanted: str, names: Iterable[str]) -> str | None:
    """The one of `names` that is `wanted`, or else differs only in case and spacing."""
    names = list(names)
    if wanted in names:
        return wanted
    alike = [name for name in names if plain_name(name) == plain_name(wanted)]
    return alike[0] if len(alike) == 1 else None
