"""Whether NEW keeps OLD's outputs, types and shapes. Nothing here does I/O."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator

import numpy as np

from harness.answers.outputs import per_row
from harness.reasons import Reason
from harness.rows import Answers, Array, cells, missing

_Path = tuple[str | None, ...]
"""An output, then the keys within it. None stands for the elements of a list."""
_NOTHING, _INTEGER, _NUMBER, _OBJECT = (
    "null or no finite number",
    "an integer",
    "a number",
    "a record",
)
_FEWEST_TO_MISS = 20
_MOST_PATHS = 10_000


class Forms:
    """How often each kind of value, or length of list, stands at each place in a side's answers."""

    def __init__(self, *, whole_is_integer: bool) -> None:
        """NEW may write 2.0 for OLD's 2, but OLD's 2.0 promises no integer."""
        self.seen: dict[_Path, Counter[str | int]] = defaultdict(Counter)
        self._whole_is_integer = whole_is_integer

    def add(self, answers: Answers, rows: int) -> None:
        self.seen[()][_OBJECT] += rows
        for name, output in answers.items():
            self._add_array((name,), per_row(output))

    def _add_array(self, path: _Path, values: Array) -> None:
        if values.ndim > 1:
            self.seen[path][values.shape[1]] += len(values)
            inner = values.reshape(len(values) * values.shape[1], *values.shape[2:])
            self._add_array((*path, None), inner)
        elif values.dtype.kind in "iuf":
            known = values[np.isfinite(values) if values.dtype.kind == "f" else ~missing(values)]
            is_whole = self._whole_is_integer and (known == np.floor(known)).all()
            kind = _INTEGER if is_whole or values.dtype.kind != "f" else _NUMBER
            self.seen[path] += Counter({kind: len(known), _NOTHING: len(values) - len(known)})
        else:
            for value in cells(values):
                self._add_value(path, value)

    def _add_value(self, path: _Path, value: object) -> None:
        kind: str | int = _NOTHING if value is None else "text"
        if isinstance(value, list | dict):
            kind = len(value) if isinstance(value, list) else _OBJECT
            pairs = value.items() if isinstance(value, dict) else ((None, each) for each in value)
            for key, each in pairs if len(self.seen) < _MOST_PATHS else ():
                self._add_value((*path, key), each)
        elif isinstance(value, bool):
            kind = "a boolean"
        elif isinstance(value, int | float):
            is_whole = isinstance(value, int) or (self._whole_is_integer and value.is_integer())
            kind = _INTEGER if is_whole else _NUMBER if math.isfinite(value) else _NOTHING
        self.seen[path][kind] += 1

    def absences(self, path: _Path) -> int:
        """How many of the records that could hold this key do not."""
        if path[-1] is None:
            return 0
        return self.seen.get(path[:-1], Counter())[_OBJECT] - self.seen.get(path, Counter()).total()


def breaches(old: Forms, new: Forms) -> Iterator[Reason]:
    """NEW may add outputs. What OLD varies, such as the length of a list, NEW may vary too."""
    for path, ours in old.seen.items():
        if not path or set(ours) <= {_NOTHING}:
            continue
        theirs = new.seen.get(path, Counter())
        where = f"NEW's {path[0]!r}" if not path[1:] else f"a part of NEW's {path[0]!r}"
        inner = "".join("[]" if key is None else f".{key}" for key in path[1:])
        is_optional = _NOTHING in ours or old.absences(path) > 0
        is_gone = set(theirs) <= {_NOTHING} and ours.total() - ours[_NOTHING] >= _FEWEST_TO_MISS
        if (absent := new.absences(path)) > 0 and (is_gone or not is_optional):
            yield Reason("contract", f"{where} is missing from {absent:,} of its answers", inner)
        lengths = {kind for kind in ours if isinstance(kind, int)}
        # A list of one value is read as that value, so it shows that the length varies too.
        varies = len(lengths) > 1 or bool(lengths and set(ours) - lengths - {_NOTHING})
        allowed = {*ours, *[_INTEGER] * (_NUMBER in ours), *[_NOTHING] * is_optional}
        for kind in set(theirs) - (allowed - {_NOTHING} if is_gone else allowed):
            if not (varies and (isinstance(kind, int) or kind in old.seen.get((*path, None), ()))):
                found, usual = _in_words(kind), _in_words(max(set(ours) - {_NOTHING}, key=str))
                sentence = f"{where} is {found} in {theirs[kind]:,} places, where OLD's is {usual}"
                yield Reason("contract", sentence, inner)


def _in_words(kind: str | int) -> str:
    return f"a list of {kind}" if isinstance(kind, int) else kind
