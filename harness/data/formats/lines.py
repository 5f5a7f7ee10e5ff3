"""A text file with one input on each line, and no header."""

import sys
from collections.abc import Iterator

import numpy as np

from harness.data.formats.base import Table, batched, read_lines
from harness.rows import Array
from harness.target.data import Data


class LinesTable(Table):
    def __init__(self, spec: Data, name: str) -> None:
        self._spec, self.names, self.count = spec, [name], 0
        for text in self._texts():
            self.count += 1
            self.largest_row = max(self.largest_row, sys.getsizeof(text))

    def chunks(self, size: int) -> Iterator[dict[str, Array]]:
        return ({self.names[0]: np.array(texts, object)} for texts in batched(self._texts(), size))

    def _texts(self) -> Iterator[str]:
        return (line.rstrip("\r\n") for line in read_lines(self._spec) if line.strip())
