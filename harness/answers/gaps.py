"""Rows that get null or NaN where other rows get numbers."""

from collections import Counter
from typing import Any

import numpy as np

from harness._util.text import counted
from harness.answers.structure.fields import is_number
from harness.reasons import Reason
from harness.rows import Answers, Array, cells, lacks_value

_MOST_FIELDS = 1000


class Gaps:
    """For a server's own answers. A server that fails on a row may do so every time, so the same
    null twice proves nothing."""

    def __init__(self) -> None:
        self._rows = 0
        self._nulls: Counter[tuple[str, str]] = Counter()
        self._numeric: set[tuple[str, str]] = set()
        """Each is an output, and a path within it."""

    def add(self, answers: Answers, expected: Answers | None = None) -> None:
        """A row that has a null in the file's `expected` answers may have one here."""
        count = len(next(iter(answers.values())))
        self._rows += count
        unexcused = np.ones(count, bool)
        for output in (expected or {}).values():
            for rows in _survey(output)[0].values():
                unexcused[rows] = False
        for name, output in answers.items():
            nulls, numeric = _survey(output)
            if len(self._nulls) + len(self._numeric) < _MOST_FIELDS:
                self._numeric |= {(name, path) for path in numeric}
            for path, rows in nulls.items():
                if (name, path) in self._nulls or len(self._nulls) < _MOST_FIELDS:
                    self._nulls[name, path] += int(unexcused[rows].sum())

    @property
    def are_expected(self) -> bool:
        """Whether some rows got a null, and `expected` had one for each."""
        return bool(self._nulls) and self.doubt() is None

    def doubt(self) -> Reason | None:
        for (name, path), rows in self._nulls.most_common():
            if rows and any(
                output == name and f"{inner}.".startswith(f"{path}.")
                for output, inner in self._numeric
            ):
                return Reason(
                    "null-answers",
                    f"{rows:,} of {counted(self._rows, 'row')} got null or NaN in {name!r}, where "
                    "the others got numbers",
                    advice="if that is right, say so with `expected`",
                )
        return None


def _survey(output: Array) -> tuple[dict[str, list[int]], set[str]]:
    """By path, the rows that hold nothing but nulls there. And the paths that hold a number."""
    if output.dtype != object and output.ndim != 3:
        blank = lacks_value(output)
        is_numeric = output.dtype != bool and not blank.all()
        rows = {"": np.flatnonzero(blank).tolist()} if blank.any() else {}
        return rows, {""} if is_numeric else set()
    if output.dtype != object and not np.isnan(output).any():
        return {}, {""}
    nulls: dict[str, list[int]] = {}
    numeric: set[str] = set()
    for row in range(len(output)):
        value = output[row]
        if isinstance(value, np.ndarray) and value.dtype != object and not np.isnan(value).any():
            numeric.add("")
            continue
        kinds: dict[str, set[bool]] = {}
        _note(cells(output[row : row + 1])[0], "", kinds)
        for path, are_numbers in kinds.items():
            if True in are_numbers:
                numeric.add(path)
            else:
                nulls.setdefault(path, []).append(row)
    return nulls, numeric


def _note(value: Any, path: str, kinds: dict[str, set[bool]]) -> None:
    if isinstance(value, dict):
        for key, inner in value.items():
            _note(inner, f"{path}.{key}", kinds)
    elif isinstance(value, list):
        for inner in value:
            # The first of a pair is its id, which does not stand in for a score.
            is_pair = isinstance(inner, list) and len(inner) == 2
            _note(inner[1] if is_pair else inner, path, kinds)
    elif value is None or is_number(value):
        kinds.setdefault(path, set()).add(value is not None and value == value)
