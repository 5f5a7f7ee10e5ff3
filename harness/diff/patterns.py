"""What the differing rows have in common, judged on an even sample of them and of the others."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import islice

import numpy as np

from harness.answers.outputs import single_row, varies_by_row
from harness.results.diff import Pattern
from harness.rows import Array, as_column, by_row, cells, join, missing, take

_SAMPLE_ROWS = 2000
_MOST_FEATURES = 300
_LONGEST_VECTOR = 64
_LONGEST_TEXT = 80
_VALUES_TO_TRY = 5
_MOST_PATTERNS = 3
# A G statistic. Chance alone passes it about once in 100,000 tries.
_SIGNIFICANT = 19.5


class _Sample:
    """The rows with the lowest random keys so far, which is an even sample of all."""

    def __init__(self) -> None:
        self.columns: dict[str, Array] = {}
        self.keys: Array = np.empty(0)
        self._random = np.random.default_rng(0)

    def add(self, columns: Mapping[str, Array], chosen: Array) -> None:
        keys = self._random.random(len(chosen))
        highest = self.keys.max() if len(self.keys) == _SAMPLE_ROWS else 1.0
        if not (chosen := chosen & (keys < highest)).any():
            return
        fresh = take(columns, chosen)
        if self.columns:  # an input's shape may vary, and its features with it
            fresh = {name: column for name, column in fresh.items() if name in self.columns}
        keys = np.concatenate([keys[chosen], self.keys])
        kept = np.argsort(keys)[:_SAMPLE_ROWS]
        self.columns = take(join([fresh, self.columns]) if self.columns else fresh, kept)
        self.keys = keys[kept]


class Commonalities:
    def __init__(self) -> None:
        self._differing, self._others = _Sample(), _Sample()

    def add(self, columns: Mapping[str, Array], differing: Array, same: Array) -> None:
        features = dict(islice(_features(columns), _MOST_FEATURES))
        self._differing.add(features, differing)
        self._others.add(features, same)

    def patterns(self) -> list[Pattern]:
        """The patterns, strongest first. Each covers rows that the earlier ones leave out."""
        samples = [self._differing.columns, self._others.columns]
        shared = [name for name in samples[0] if name in samples[1]]
        if not shared:
            return []
        columns = join([{name: sample[name] for name in shared} for sample in samples])
        differs = np.repeat([True, False], [len(self._differing.keys), len(self._others.keys)])
        left, found = np.ones(len(differs), bool), list[Pattern]()
        while len(found) < _MOST_PATTERNS and (differs & left).any():
            trials = (
                (_strength(holds[left], differs[left]), name, condition, holds)
                for name, column in columns.items()
                for condition, holds in _conditions(column, differs & left)
            )
            best = max(trials, key=lambda trial: trial[0], default=None)
            if best is None or best[0] < _SIGNIFICANT:
                break
            _, name, condition, holds = best
            found.append(
                Pattern(
                    column=name,
                    condition=condition,
                    share_of_differing=float(holds[differs].mean()),
                    share_of_others=float(holds[~differs].mean()),
                )
            )
            left &= ~holds
        return found


def _features(columns: Mapping[str, Array]) -> Iterator[tuple[str, Array]]:
    """Small stand-ins for the inputs, so that a sample holds no image and no long text."""
    for name, column in columns.items():
        if column.ndim == 1 and column.dtype == object and dict in map(type, column):
            objects = [value if isinstance(value, dict) else {} for value in column]
            yield f"{name} has a missing value", missing(column)
            keys = Counter(key for each in objects for key in each).most_common(_MOST_FEATURES)
            for key, _ in keys:
                values = np.fromiter((each.get(key) for each in objects), object, len(objects))
                yield from _features({f"{name}.{key}": as_column(values)})
        elif varies_by_row(column):
            rows = [single_row(column, row) for row in range(len(column))]
            yield f"{name} has a missing value", np.array([missing(row).any() for row in rows])
            yield f"the size of {name}", np.array([row.size for row in rows])
        elif column.ndim == 1:
            yield name, _excerpts(column)
            if column.dtype == object:
                lengths = [len(value) if isinstance(value, str | bytes) else 0 for value in column]
                yield f"the length of {name}", np.array(lengths)
        else:
            if column.ndim == 2 and column.shape[1] <= _LONGEST_VECTOR:
                for place in range(column.shape[1]):
                    yield f"{name}[{place}]", _excerpts(column[:, place])
            yield f"{name} has a missing value", by_row(missing(column))
            yield f"the size of {name}", np.full(len(column), column[:1].size)


def _excerpts(column: Array) -> Array:
    if column.dtype != object:
        return column
    with suppress(TypeError):  # Short text, the commonest case, needs no look at each cell.
        if max(map(str.__len__, column), default=0) <= _LONGEST_TEXT:
            return column
    return np.fromiter(map(_excerpt, column), object)


def _excerpt(value: object) -> object:
    """As much of a value as the conditions look at."""
    if isinstance(value, str) and len(value) > _LONGEST_TEXT:
        return value[:_LONGEST_TEXT] + ("..." if value.isascii() else "\u2026") + value[-1]
    return b"" if isinstance(value, bytes | dict | list) else value


def _conditions(column: Array, differs: Array) -> Iterator[tuple[str, Array]]:
    """Candidate conditions, simplest first, because a tie goes to the earlier one."""
    absent = missing(column)
    yield "is missing", absent
    yield "is present", ~absent
    values = cells(column)
    theirs = [v for v in cells(column[differs]) if isinstance(v, str | int | float)]
    if column.dtype == object:
        texts = [value if isinstance(value, str) else "" for value in values]
        yield "is not ASCII", np.array([not text.isascii() for text in texts])
        yield "starts or ends with a space", np.array([text != text.strip() for text in texts])
    for value, _ in Counter(theirs).most_common(_VALUES_TO_TRY):
        yield f"is {value!r}"[:80], np.array([other == value for other in values])
    if column.dtype.kind in "iuf" and theirs:
        numbers = np.ma.getdata(column)
        ordered = sorted(theirs)
        for share in (0.0, 0.02, 0.1, 0.25, 0.5, 0.75):
            low, high = ordered[int(share * len(ordered))], ordered[-1 - int(share * len(ordered))]
            yield f">= {low:.7g}", ~absent & (numbers >= low)
            yield f"<= {high:.7g}", ~absent & (numbers <= high)
        yield "is not whole", ~absent & (numbers != np.floor(numbers))


def _strength(holds: Array, differs: Array) -> float:
    """How unlikely by chance, if the condition is common here and far rarer in the other rows."""
    if differs.all() or holds[differs].mean() < max(0.2, 2 * holds[~differs].mean()):
        return 0.0
    strength = 0.0
    for rows in (differs, ~differs):
        for meets in (holds, ~holds):
            if seen := int((rows & meets).sum()):
                strength += 2 * seen * math.log(seen / (rows.sum() * meets.mean()))
    return strength
