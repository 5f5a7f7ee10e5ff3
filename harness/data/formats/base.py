"""What the readers of all formats share."""

from abc import abstractmethod
from collections.abc import Callable, Container, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import IO, Any, Protocol, TypeVar

import numpy as np

from harness.errors import DataError
from harness.rows import Array, as_column, from_values
from harness.target.data import Data

PARAMETERS = "harness.parameters"
"""In a chunk, the column of each row's request parameters. It is not among a table's names."""
_PIECE_CHARACTERS = 2**20
_ADVICE = (
    'name its encoding in [[data]], such as encoding = "cp1252" (Excel\'s CSV) '
    'or encoding = "utf-16"'
)
T = TypeVar("T")


class Table(Protocol):
    """An opened file. A column has the same type in every chunk."""

    names: list[str]
    count: int
    largest_row: int = 0
    """About how many bytes the largest row takes once it is read."""
    keys: Mapping[str, Any] = {}
    """The keys of `[[data]]` that the file itself supplies."""

    @abstractmethod
    def chunks(self, size: int) -> Iterator[dict[str, Array]]:
        """All rows from the first, `size` at a time."""


def batched(items: Iterable[T], size: int) -> Iterator[list[T]]:
    remaining = iter(items)
    while batch := list(islice(remaining, size)):
        yield batch


@contextmanager
def reading(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise DataError(f"cannot read {path}: {error.strerror or error}") from None


def too_large(spec: Data, what: str, size: int | None = None, advice: str = "") -> DataError:
    takes = f"takes {size / 2**20:,.1f} MB, which is" if size else "is"
    return DataError(
        f"{spec.file}: {what} {takes} over the limit of {spec.max_row_mb:g} MB for one row; "
        f"{advice}raise `max_row_mb` in [[data]]"
    )


def tensor_column(values: Sequence[Any], dtype: str | None) -> Array:
    """Each row's nested lists as an array. A row whose value is None has no array."""
    arrays = [None if value is None else np.array(value, dtype=object) for value in values]
    if dtype is None and any(_holds_lists(array) for array in arrays if array is not None):
        return np.fromiter(values, object, len(values))
    try:
        return from_values([None if array is None else _typed(array, dtype) for array in arrays])
    except ValueError:  # A row whose own lists differ in length is no tensor, and stays lists.
        return np.fromiter(values, object, len(values))


def typed_column(values: Sequence[Any], dtype: str | None) -> Array:
    """Python values, or lists of them, as `dtype`. Lists that differ in shape are ragged."""
    objects = np.array(values, dtype=object)
    return tensor_column(values, dtype) if _holds_lists(objects) else _typed(objects, dtype)


def _holds_lists(objects: Array) -> bool:
    return not {list, tuple}.isdisjoint(map(type, objects.ravel().tolist()))


def _typed(objects: Array, dtype: str | None) -> Array:
    if dtype is None:
        return as_column(objects)
    absent = np.asarray(np.equal(objects, np.array(None)))
    objects[absent] = 0
    return as_column(np.ma.MaskedArray(objects.astype(dtype), absent))


def integer_type(low: int, high: int) -> str | None:
    """The type that holds this range exactly. None leaves Python's integers as they are."""
    if low >= -(2**63) and high < 2**63:
        return "int64"
    return "uint64" if low >= 0 and high < 2**64 else None


def typed_columns(
    records: Sequence[Sequence[Any]], dtypes: Mapping[str, str | None], tensors: Container[str]
) -> dict[str, Array]:
    """`tensors` names the columns of lists, which these records may happen to lack."""
    columns = zip(dtypes.items(), zip(*records, strict=True), strict=True)
    return {
        name: tensor_column(values, dtype)
        if name in tensors and None in values
        else typed_column(values, dtype)
        for (name, dtype), values in columns
    }


def read_lines(spec: Data) -> Iterator[str]:
    """The lines of a text file, with their endings, in the encoding that `[[data]]` names."""
    most = spec.max_row_bytes + 1
    for number, line in enumerate(_read(spec, lambda file: file.readline(most)), 1):
        if len(line) == most:
            raise too_large(spec, f"line {number}")
        yield line


def read_pieces(spec: Data) -> Generator[str, None, None]:
    """As `read_lines`, but cut anywhere, for a file that may be one long line."""
    return _read(spec, lambda file: file.read(_PIECE_CHARACTERS))


def _read(spec: Data, read: Callable[[IO[str]], str]) -> Generator[str, None, None]:
    try:
        with reading(spec.file), spec.file.open(encoding=spec.encoding, newline="") as file:
            while text := read(file):
                if "\0" in text:
                    raise DataError(f"{spec.file} holds a NUL character; remove it, or {_ADVICE}")
                yield text
    except UnicodeError:
        encoding = spec.encoding.removesuffix("-sig")
        raise DataError(f"{spec.file} is not {encoding} text; {_ADVICE}") from None
