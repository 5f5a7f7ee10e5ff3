"""Finds the fields that no output holds, and that differ between two servers all the same."""

from collections import Counter
from itertools import islice

import numpy as np

from harness.answers.uncompared import differing_rows, unjudged_differences
from harness.data import Dataset
from harness.diff.sides import Served
from harness.reasons import Reason

_REQUESTS_AGAIN = 8


class Unjudged:
    def __init__(self) -> None:
        self._rows = Counter[str]()
        self._is_volatile: dict[str, bool] = {}

    def add(self, chunk: Dataset, old: Served, new: Served) -> None:
        """Both sides have just answered the chunk. OLD is asked again when a field first differs,
        since one that changes between its own replies says nothing about NEW."""
        first = old.asker.left_out
        for path, rows in differing_rows(first, new.asker.left_out).items():
            if path not in self._is_volatile:
                differing = set(rows)
                requests = (each.places for each in first if differing.intersection(each.places))
                old.answer(chunk, np.concatenate(list(islice(requests, _REQUESTS_AGAIN))))
                self._is_volatile[path] = path in differing_rows(first, old.asker.left_out)
            if not self._is_volatile[path]:
                self._rows[path] += len(rows)

    def remark(self) -> Reason | None:
        return unjudged_differences(self._rows)
