"""The lines of a text file, in the encoding that `[[data]]` names."""

from collections.abc import Iterator
from functools import partial

from harness.data.formats.base import reading
from harness.errors import DataError
from harness.target.data import Data

MOST_CHARACTERS = 2**26
_ADVICE = (
    'name its encoding in [[data]], such as encoding = "cp1252" (Excel\'s CSV) '
    'or encoding = "utf-16"'
)


def read_lines(spec: Data) -> Iterator[str]:
    """Each with its line ending as saved."""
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
