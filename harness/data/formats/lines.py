"""A text file with one input on each line, and no header."""

import sys
from collections.abc import Iterator, Sequence
from itertools import chain

import numpy as np

from harness.data.formats.base import Pick, Table, batched, picked, read_lines
from harness.rows import Array
from harness.target.data import Data


class LinesTable(Table):
    def __init__(self, parts: Sequence[Data], name: str) -> None:
        self._parts, self.names, self.counts = parts, [name], [0] * len(parts)
        for number, part in enumerate(parts):
            for text in _texts(part):
                self.counts[number] += 1
                self.largest_row = max(self.largest_row, sys.getsizeof(text))
        self.count = sum(self.counts)

    def chunks(self, size: int, pick: Pick | None = None) -> Iterator[dict[str, Array]]:
        texts = picked(chain.from_iterable(map(_texts, self._parts)), pick)
        return ({self.names[0]: np.array(some, object)} for some in batched(texts, size, len))


def _texts(spec: Data) -> Iterator[str]:
    return (line.rstrip("\r\n") for line in read_lines(spec) if line.strip())
