"""What the readers of all formats share."""

import codecs
import gzip
import io
import zlib
from abc import abstractmethod
from collections.abc import Callable, Container, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any, Protocol, TypeVar

import numpy as np

from harness.data.formats.workbook import sheet_as_csv
from harness.errors import DataError
from harness.rows import Array, as_column, data_error, from_values
from harness.target.data import Data, ending, is_gzipped

OMITS = "harness.omits."
"""With an input's name after it, the column that becomes its entry in `Dataset.omits`."""
PARAMETERS = "harness.parameters"
"""In a chunk, the column of each row's request parameters. It is not among a table's names."""
MOST_ROWS_AT_ONCE = 4096
CHUNK_BYTES = 2**23
_PIECE_CHARACTERS = 2**18
_ADVICE = (
    'name its encoding in [[data]], such as encoding = "cp1252" (Excel\'s CSV) '
    'or encoding = "utf-16"'
)
JSON_LINES = (".jsonl", ".ndjson", ".log")
T = TypeVar("T")


class CutOff(DataError):
    """A file ends in the middle of a row, as a log does that is still being written."""


def _pass_cut_character(error: UnicodeError) -> tuple[str, int]:
    if isinstance(error, UnicodeDecodeError) and error.reason == "unexpected end of data":
        return "\ufffd", error.end
    raise error


codecs.register_error("harness-cut-off", _pass_cut_character)


@dataclass(frozen=True)
class Pick:
    """Some of a file's rows."""

    rows: Array
    """Their places, counted from 0, in rising order."""
    names: Sequence[str]
    """The columns that are needed. A reader may give others too."""

    def within(self, start: int, count: int) -> Array:
        """Its places among the `count` rows from `start`, counted from there."""
        first, end = np.searchsorted(self.rows, (start, start + count))
        return self.rows[first:end] - start


class Table(Protocol):
    """An opened file. A column has the same type in every chunk."""

    names: list[str]
    count: int
    largest_row: int = 0
    """About how many bytes the largest row takes once it is read."""
    keys: Mapping[str, Any] = {}
    """The keys of `[[data]]` that the file itself supplies."""

    @abstractmethod
    def chunks(self, size: int, pick: Pick | None = None) -> Iterator[dict[str, Array]]:
        """All rows from the first, `size` at a time.

        With `pick`, only its rows, and fewer at a time where they would pass `CHUNK_BYTES`.
        """


def rows_per_chunk(row_size: int) -> int:
    """How many rows of this many bytes to hold at once."""
    return max(1, min(MOST_ROWS_AT_ONCE, CHUNK_BYTES // max(row_size, 1)))


def picked(items: Iterable[T], pick: Pick | None) -> Iterator[T]:
    """For a format that cannot seek. It stops after the last row that is wanted."""
    remaining = iter(items)
    if pick is None:
        yield from remaining
        return
    for gap in (np.diff(pick.rows, prepend=-1) - 1).tolist():
        yield from islice(remaining, gap, gap + 1)


def batched(
    items: Iterable[T], size: int, weigh: Callable[[T], int] | None = None
) -> Iterator[list[T]]:
    """With `weigh`, which gives an item's bytes, a batch also ends at `CHUNK_BYTES`."""
    remaining = iter(items)
    while True:
        batch, held = [], 0
        for item in islice(remaining, size):
            batch.append(item)
            if weigh and (held := held + weigh(item)) >= CHUNK_BYTES:
                break
        if not batch:
            return
        yield batch


@contextmanager
def reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (gzip.BadGzipFile, zlib.error, EOFError):
        raise data_error(f"{path} is damaged, or is not a whole compressed file") from None
    except OSError as error:
        raise data_error(f"cannot read {path}: {error.strerror or error}") from None


def too_large(spec: Data, what: str, size: int | None = None, advice: str = "") -> DataError:
    takes = f"takes {size / 2**20:,.1f} MB, which is" if size else "is"
    return data_error(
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
    """The lines of a text file, with their endings, in the encoding that `[[data]]` names.

    A workbook gives the lines of CSV, one for each row of its sheet.
    """
    return chain.from_iterable(read_blocks(spec))


def read_blocks(spec: Data) -> Iterator[list[str]]:
    """As `read_lines`, many lines at a time."""
    if spec.file.suffix.lower() == ".xlsx":
        with reading(spec.file):
            yield from batched(sheet_as_csv(spec.file, spec.sheet), MOST_ROWS_AT_ONCE)
        return
    most, before = spec.max_row_bytes + 1, 0
    for text in _read(spec, lambda file: file.read(_PIECE_CHARACTERS) + file.readline(most)):
        lines = io.StringIO(text, newline="").readlines()
        if len(text) >= most and len(longest := max(lines, key=len)) >= most:
            raise too_large(spec, f"line {before + lines.index(longest) + 1}")
        before += len(lines)
        yield lines


def read_pieces(spec: Data) -> Generator[str, None, None]:
    """As `read_lines`, but cut anywhere, for a file that may be one long line."""
    return _read(spec, lambda file: file.read(_PIECE_CHARACTERS))


def _read(spec: Data, read: Callable[[IO[str]], str]) -> Generator[str, None, None]:
    opener: Callable[..., IO[str]] = gzip.open if is_gzipped(spec.file) else open
    # Half a character at the end of JSON is reported as a line that is cut off.
    errors = "harness-cut-off" if ending(spec.file) in JSON_LINES else "strict"
    try:
        with (
            reading(spec.file),
            opener(spec.file, "rt", encoding=spec.encoding, errors=errors, newline="") as file,
        ):
            while text := read(file):
                if "\0" in text:
                    raise data_error(f"{spec.file} holds a NUL character; remove it, or {_ADVICE}")
                yield text
    except UnicodeError:
        encoding = spec.encoding.removesuffix("-sig")
        raise data_error(f"{spec.file} is not {encoding} text; {_ADVICE}") from None
