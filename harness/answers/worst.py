"""The rows that differ most, in a form that is short enough to show. Diffs and checks share it."""

import math
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from harness._util.text import masked, numbered, sanitize
from harness.answers.arrays import compare_output
from harness.answers.outputs import pair_outputs, per_row, single_row
from harness.answers.structure.nested import Spot, Words
from harness.errors import TargetError
from harness.results.diff import DifferingRow, Problem, value_text
from harness.rows import Array, cells

if TYPE_CHECKING:
    from harness.data import Dataset

MOST_NAMES = 100
"""Of a row's inputs, and of its outputs."""
_MOST_ITEMS = 12
_MOST_CHARACTERS = 200
_LARGEST_TENSOR = 256
_LEAD_IN = 20
_NAMED_ROWS = 10
_MOST_SPOTS = 3


class RowNames:
    """Counts some rows, and names the first ten."""

    def __init__(self) -> None:
        self.count = 0
        self._names: list[str] = []

    def add(self, data: "Dataset", places: Iterable[int]) -> None:
        for place in sorted(places):
            self.count += 1
            if len(self._names) < _NAMED_ROWS:
                self._names.append(numbered(int(data.positions[place]) + 1, data.own_name(place)))

    def __str__(self) -> str:
        more = ", ..." if self.count > _NAMED_ROWS else ""
        return f"{'row' if self.count == 1 else 'rows'} {', '.join(self._names)}{more}"


class WrongRows:
    """The rows that got a wrong answer or none: how many different ones, and the worst in full."""

    def __init__(self, most: int = 10) -> None:
        self.worst: list[DifferingRow] = []
        self._most, self._seen = most, np.zeros(0, bool)

    def __len__(self) -> int:
        return int(self._seen.sum())

    def count_in(self, positions: Array, differs: Array, error: Array) -> list[int]:
        """Count the rows that differ, and return the places of those to `keep`."""
        self._mark(positions[differs])
        # A batch may repeat a row, which must not crowd out the others.
        places = np.flatnonzero(differs)
        ranked, once = places[np.argsort(-error[places], kind="stable")], np.zeros_like(differs)
        once[ranked[np.unique(positions[ranked], return_index=True)[1]]] = True
        return worst_places(once, error, self.worst, self._most)

    def keep(self, *rows: DifferingRow) -> None:
        self.worst = worst_of([*self.worst, *rows], self._most)

    def add(self, other: "WrongRows") -> None:
        self._mark(np.flatnonzero(other._seen))
        self.keep(*other.worst)

    def _mark(self, positions: Array) -> None:
        if (lacking := positions.max(initial=-1) + 1 - len(self._seen)) > 0:
            self._seen = np.pad(self._seen, (0, max(lacking, len(self._seen))))
        self._seen[positions] = True


def worst_places(differs: Array, error: Array, kept: list[DifferingRow], most: int) -> list[int]:
    """The places of the differing rows that belong among the `most` worst, given those kept."""
    bar = _badness(kept[-1]) if len(kept) >= most else -1.0
    places = np.flatnonzero(differs & (error > bar))
    return [int(place) for place in places[np.argsort(-error[places], kind="stable")][:most]]


def worst_of(rows: Iterable[DifferingRow], most: int) -> list[DifferingRow]:
    """Worst first, and each row once. Among equals, the earlier one comes first."""
    once: dict[int, DifferingRow] = {}
    for row in sorted(rows, key=_badness, reverse=True):
        once.setdefault(row.row, row)
    return list(once.values())[:most]


def _badness(row: DifferingRow) -> float:
    return math.inf if row.error is None else row.error


def one_row(columns: Mapping[str, Array], place: int) -> dict[str, Array]:
    return {name: single_row(column, place) for name, column in columns.items()}


def differing_row(
    data: "Dataset",
    place: int,
    problem: Problem,
    error: float,
    old: Mapping[str, Array] | str,
    new: Mapping[str, Array] | str,
    spots: Iterable[Spot] = (),
) -> DifferingRow:
    """`old` and `new` are the answers of that row alone, or the words of a refusal."""
    old_answer, new_answer = brief_answers(old, new)
    return DifferingRow(
        row=int(data.positions[place]) + 1,
        name=data.own_name(place),
        problem=problem,
        error=float(error) if math.isfinite(error) else None,
        inputs=_brief_columns(one_row(data.rows.columns, place)),
        old=old_answer,
        new=new_answer,
        differences=list(map(_spot_text, sorted(spots, key=lambda s: -s.error)[:_MOST_SPOTS])),
    )


def inputs_text(data: "Dataset", place: int) -> str:
    return differing_row(data, place, "value", 0, "", "").texts[2]


def _spot_text(spot: Spot) -> str:
    old, new = spot.old, spot.new
    path = sanitize(spot.path, _MOST_CHARACTERS)
    if type(old) is type(new) is str and (start := _start_of_difference(old, new)):
        path, old, new = f"{path}[{start}:]", masked(old)[start:], masked(new)[start:]
    was, now = (v if isinstance(v, Words) else value_text(_brief(v)) for v in (old, new))
    return f"{path}: {now}, was {was}"


def _start_of_difference(old: str, new: str) -> int:
    """Where to quote two texts from, so that a long shared start does not hide the rest."""
    old, new = masked(old), masked(new)  # A cut must not split a secret.
    apart = (n for n, (a, b) in enumerate(zip(old, new, strict=False)) if a != b)
    return max(0, next(apart, min(len(old), len(new))) - _LEAD_IN)


def brief_answers(
    old: Mapping[str, Array] | str, new: Mapping[str, Array] | str
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Two answers to one row. The start of a long value may hide the difference, so the part that
    differs most comes first, under a name such as `embedding[700]`."""
    ours, theirs = (
        {"refused": answer}
        if isinstance(answer, str)
        else _brief_columns({name: per_row(output) for name, output in answer.items()})
        for answer in (old, new)
    )
    if isinstance(old, str) or isinstance(new, str):
        return ours, theirs
    try:
        pairs = pair_outputs(old, new)
    except TargetError:
        return ours, theirs
    for name, other in reversed(list(pairs.items())[:MOST_NAMES]):
        if other is not None and (found := _hidden_part(per_row(old[name]), per_row(new[other]))):
            where, before, after = found
            ours, theirs = {name + where: before} | ours, {other + where: after} | theirs
    return ours, theirs


def _hidden_part(old: Array, new: Array) -> tuple[str, Any, Any] | None:
    """Where two long values differ most, and what each holds there. None for short values."""
    shapes = old.shape[1:], new.shape[1:]
    size = min(old.size, new.size)
    if not size or len(shapes[0]) != len(shapes[1]) or shapes[0][1:] != shapes[1][1:]:
        return None
    flat = old.ravel()[:size], new.ravel()[:size]
    elements = compare_output(*flat)
    if not elements.error.any():
        return None
    index = int(np.argmax(elements.error if elements.same else elements.error * elements.differs))
    where = str(list(map(int, np.unravel_index(index, shapes[0])))) if shapes[0] else ""
    before, after = (cells(values[index : index + 1])[0] for values in flat)
    if isinstance(before, dict | list):
        return None  # `DifferingRow.differences` has the path.
    if type(before) is type(after) is str and (start := _start_of_difference(before, after)):
        return f"{where}[{start}:]", _brief(masked(before)[start:]), _brief(masked(after)[start:])
    return (where, _brief(before), _brief(after)) if old.size > _MOST_ITEMS // 3 else None


def _brief_columns(row: Mapping[str, Array]) -> dict[str, Any]:
    brief = {name: _brief_row(row[name]) for name in list(row)[:MOST_NAMES]}
    return brief | ({"...": f"{len(row) - MOST_NAMES:,} more"} if len(row) > MOST_NAMES else {})


def _brief_row(row: Array) -> Any:
    """The value of a column's only row. A large tensor, such as an image, is just described."""
    if row.ndim > 2 and row.size > _LARGEST_TENSOR:
        return f"{' x '.join(map(str, row.shape[1:]))} values"
    if row.ndim == 2 and row.size > _MOST_ITEMS:
        return [*_brief(cells(row[0, :_MOST_ITEMS])), f"... {row.size - _MOST_ITEMS:,} more"]
    return _brief(cells(row)[0])


def _brief(value: Any, items: int = _MOST_ITEMS) -> Any:
    """A value that is short and that JSON can hold."""
    if isinstance(value, list):
        rest = [f"... {len(value) - items:,} more"] if len(value) > items else []
        return [_brief(inner, max(1, items // 3)) for inner in value[:items]] + rest
    if isinstance(value, dict):
        keys = list(value)[:_MOST_ITEMS]
        more = {"...": f"{len(value) - len(keys):,} more"} if len(value) > len(keys) else {}
        return {_brief(str(key)): _brief(value[key], max(1, items // 3)) for key in keys} | more
    if (
        value is None
        or isinstance(value, int)
        or (isinstance(value, float) and math.isfinite(value))
    ):
        return value
    if isinstance(value, bytes) and len(value) > _LARGEST_TENSOR:
        return f"{len(value):,} bytes"
    return sanitize(value if isinstance(value, str | bytes) else str(value), _MOST_CHARACTERS)
