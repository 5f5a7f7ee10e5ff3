"""Finds where an answer jumps as one number changes, many searches to a batch. No I/O."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from random import Random
from typing import Any

import numpy as np

from harness.explore.domains import Numbers
from harness.explore.space import Candidate, Space
from harness.outcomes import RowOutcomes
from harness.rows import Array, cells
from harness.target.model import Tolerance

POINTS = 13
_DEGREE = 4
_MOST_ELEMENTS = 32


@dataclass
class Line:
    """One row, with one number at several places on its grid."""

    row: Candidate
    variable: int
    steps: list[int]


class Boundaries:
    """Each turn, a search tries evenly spaced values, and goes on in the gap that holds a jump. It
    ends when it has tried neighbouring values, or when the answers turn out to be smooth."""

    def __init__(self, space: Space, rng: Random, tolerance: Tolerance) -> None:
        self._space, self._rng, self._tolerance = space, rng, tolerance
        self._numbers = {n: d for n, d in enumerate(space.domains) if isinstance(d, Numbers)}
        self._lines: list[Line] = []
        self._found: dict[int, set[int]] = {n: set() for n in self._numbers}
        self._begun: Counter[int] = Counter()

    def rows(self, count: int, near: list[Candidate]) -> list[Candidate]:
        """About `count` rows. Give their outcomes to `narrow`, as the first of its rows."""
        while self._numbers and len(self._lines) < count // POINTS:
            self._lines.append(self._begin(near))
        return [
            line.row.having({line.variable: self._numbers[line.variable].at(step)})
            for line in self._lines
            for step in line.steps
        ]

    def _begin(self, near: list[Candidate]) -> Line:
        """A number that keeps showing new jumps gets more searches."""
        rng = self._rng
        weights = [(len(self._found[n]) + 2) / (self._begun[n] + 8) + 0.05 for n in self._numbers]
        (variable,) = rng.choices(list(self._numbers), weights)
        self._begun[variable] += 1
        seen = self._numbers[variable].steps
        # A small jump on a curve shows only in a narrow window, where the curve is nearly straight.
        width = max(1, len(seen) // rng.choice([1, 2, 4, 8, 16]))
        start = rng.randint(-(width // 2), len(seen) - 1 - (width + 1) // 2)
        low, high = seen[max(start, 0)], seen[min(start + width, len(seen) - 1)]
        row = rng.choice(near if near and rng.random() < 0.2 else self._space.rows)
        return Line(row._replace(kind="boundaries"), variable, _spaced(low, high))

    def narrow(self, outcomes: RowOutcomes, count: int, noise: float) -> None:
        """A jump that is within the tolerance or the `noise` is not followed."""
        numbers, labels = _signals(outcomes, count)
        lines, self._lines, end = self._lines, [], 0
        for line in lines:
            start, end = end, end + len(line.steps)
            steps, found, answers = line.steps, self._found[line.variable], numbers[start:end]
            least = self._tolerance.atol + self._tolerance.rtol * np.abs(answers).max() + noise
            scores = jumps(steps, answers, least)
            if (flips := labels[start : end - 1] != labels[start + 1 : end]).any():
                scores = flips.astype(float)
            if not scores.any():
                continue
            for gap in np.flatnonzero(scores).tolist():  # A known jump must not hide the others.
                if any(steps[gap] <= step < steps[gap + 1] for step in found):
                    scores[gap] /= 10
            (gap,) = self._rng.choices(range(len(scores)), (scores / scores.max()).tolist())
            if steps[gap + 1] - steps[gap] > 1:
                self._lines.append(Line(line.row, line.variable, _spaced(*steps[gap : gap + 2])))
            elif len(found) < 500:
                found.add(steps[gap])


def _spaced(low: int, high: int) -> list[int]:
    return sorted({low + (high - low) * n // (POINTS - 1) for n in range(POINTS)})


def jumps(steps: list[int], answers: Array, least: float) -> Array:
    """For each gap between steps, how well a jump there explains the answers. It is 0 where the
    jump would be under `least`.

    A polynomial takes up the slope and the curve, and a step function is fitted to what is left.
    """
    changes = np.abs(np.diff(answers, axis=0)).max(axis=1, initial=0.0)
    if len(steps) < _DEGREE + 4 or (changes == 0).sum() > 1:  # Between flats, any change is a jump.
        return np.asarray(changes > least, float)
    x = np.array([2 * (step - steps[0]) / (steps[-1] - steps[0]) - 1 for step in steps])
    smooth = np.linalg.qr(np.vander(x, _DEGREE + 1))[0]
    stairs = np.tri(len(x), len(x) - 1, -1)
    stairs -= smooth @ (smooth.T @ stairs)
    lengths = np.linalg.norm(stairs, axis=0)
    fits = np.abs(stairs.T @ answers).max(axis=1) / lengths
    fits[(fits / lengths <= least) | (changes == 0)] = 0
    return np.asarray((fits / (fits.max() or 1)) ** 16)


def _signals(outcomes: RowOutcomes, count: int) -> tuple[Array, Array]:
    """For each row, the first numbers in its answer, and a hash of what is not a number."""
    numbers, labels = np.zeros((count, _MOST_ELEMENTS)), np.zeros(count, np.int64)
    for places, answers in outcomes.parts:
        starts = (a.reshape(len(a), a[:1].size)[:, : _MOST_ELEMENTS // 2] for a in answers.values())
        for place, *row in zip(places, *map(cells, starts), strict=True):
            found, words = list[float](), list[object]()
            for leaf in _leaves(row):
                is_number = type(leaf) in (int, float) and abs(leaf) < 1e150
                (found if is_number else words).append(leaf)
            numbers[place, : len(found)] = found[:_MOST_ELEMENTS]
            labels[place] = hash((len(found), repr(words)))
    return numbers, labels


def _leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, np.ndarray):
        yield from value.ravel()[:_MOST_ELEMENTS].tolist()
    elif isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _leaves(inner)
    else:
        yield value
