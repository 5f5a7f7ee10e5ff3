"""What the readers of all formats share."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, Protocol, TypeVar

import numpy as np

from harness.errors import DataError
from harness.rows import Array, as_column
from harness.target.data import Data

MOST_CHARACTERS = 2**26
_ADVICE = (
    'name its encoding in [[data]], such as encoding = "cp1252" (Excel\'s CSV) '
    'or encoding = "utf-16"'
)
T = TypeVar("T")


class Table(Protocol):
    """An opened file. A column has the same type in every chunk."""

    names: list[str]
    count: int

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


def typed_column(values: Sequence[Any], dtype: str | None) -> Array:
    """Python values, or lists of them, as `dtype`. Lists of unequal length stay lists."""
    objects = np.array(values, dtype=object)
    if dtype is None or list in set(map(type, objects.ravel().tolist())):
        return as_column(objects)
    absent = np.equal(objects, np.array(None))
    objects[absent] = 0
    return as_column(np.ma.MaskedArray(objects.astype(dtype), absent))


def integer_type(low: int, high: int) -> str | None:
    """The type that holds this range exactly. None leaves Python's integers as they are."""
    if low >= -(2**63) and high < 2**63:
        return "int64"
    return "uint64" if low >= 0 and high < 2**64 else None


def typed_columns(
    records: Sequence[Sequence[Any]], dtypes: Mapping[str, str | None]
) -> dict[str, Array]:
    columns = zip(dtypes.items(), zip(*records, strict=True), strict=True)
    return {name: typed_column(values, dtype) for (name, dtype), values in columns}


def read_lines(spec: Data) -> Iterator[str]:
    """The lines of a text file, with their endings, in the encoding that `[[data]]` names."""
    try:
        with reading(spec.file), spec.file.open(encoding=spec.encoding, newline="") as file:
            for line in iter(partial(file.readline, MOST_CHARACTERS), ""):
                if len(line) == MOST_CHARACTERS:
                    raise DataError(f"{spec.file} has a line of {len(line):,} characters or more")
                if "\0" in line:
                    raise DataError(f"{spec.file} holds a NUL character; remove it, or {_ADVICE}")
                yield line
    except UnicodeError:
        encoding = spec.encoding.removesuffix("-sig")
        raise DataError(f"{spec.file} is not {encoding} text; {_ADVICE}") from None
