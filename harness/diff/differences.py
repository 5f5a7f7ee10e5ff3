"""Everything that a diff keeps of its rows. None of it grows with their number."""

from collections import Counter, defaultdict
from typing import Any, get_args

import numpy as np

from harness.answers.allowance import Allowance
from harness.answers.compare import (
    allowance_of,
    compare_output,
    row_shape,
    single_row,
    varies_by_row,
)
from harness.answers.worst import MOST_NAMES, differing_row, one_row, worst_of, worst_places
from harness.data import Dataset
from harness.data.recording import RowOutcomes
from harness.diff.causes import cause_of
from harness.diff.labels import flips
from harness.diff.noise import SpreadMeter
from harness.diff.pairs import Pair, has_value, pairs
from harness.diff.patterns import Commonalities
from harness.diff.similarity import SimilarityMeter, are_wide
from harness.results.diff import DifferingRow, ErrorBin, Problem
from harness.rows import Array
from harness.target.model import Accuracy, Tolerance

WORST_ROWS = 50
_MOST_SENTENCES = 10
_MOST_KINDS_OF_FLIP = 1000
_EQUAL = -999
_PROBLEMS: tuple[Problem, ...] = get_args(Problem)


class Differences:
    def __init__(self, tolerance: Tolerance, accuracy: Accuracy) -> None:
        self._tolerance, self._accuracy = tolerance, accuracy
        self.counts: Counter[str] = Counter()
        self.meters: dict[str, SpreadMeter] = defaultdict(SpreadMeter)
        self.similarities: dict[str, SimilarityMeter] = defaultdict(SimilarityMeter)
        self.rules: dict[str, str] = {}
        self.breaches: dict[str, dict[str, None]] = defaultdict(dict)
        self.allowances: dict[str, Allowance] = {}
        self.charged: Counter[Allowance] = Counter()
        """The differing rows that count against each `max_differing`."""
        self._shapes: dict[str, tuple[int, ...]] = {}
        self._varying: set[str] = set()
        self.flipped: dict[str, int] = {}
        self.flips: Counter[tuple[str, str, str]] = Counter()
        self.changes: list[str] = []
        self.changed_outputs: set[str] = set()
        self.causes: dict[str, str | None] = {}
        self.examples: dict[str, str] = {}
        self.new_outputs: dict[str, bool] = {}
        """NEW's outputs, and whether each was compared."""
        self.datatypes: dict[str, tuple[str, str]] = {}
        self.has_varied = False
        """Whether OLD gave any two rows different answers."""
        self._first_answers: dict[str, Array] = {}
        self.worst: list[DifferingRow] = []
        self.commonalities = Commonalities()
        self._bins: Counter[tuple[int, bool]] = Counter()

    def add(self, data: Dataset, old: RowOutcomes, new: RowOutcomes, batch: int) -> bool:
        """Count one chunk, which NEW took `batch` rows at a time. True if any row differs."""
        count = len(data)
        by_old, by_new = old.locate(count)[0] >= 0, new.locate(count)[0] >= 0
        not_old, not_new = _flags(old.refused, count), _flags(new.refused, count)
        problem = np.full(count, -1)
        problem[not_old & by_new] = _PROBLEMS.index("refused by old")
        problem[by_old & not_new] = _PROBLEMS.index("refused by new")
        self.counts["refused_by_old"] += int((not_old & by_new).sum())
        self.counts["refused_by_new"] += int((by_old & not_new).sum())
        self.counts["refused_by_both"] += int((not_old & not_new).sum())
        self.counts["skipped"] += len(old.skipped.keys() | new.skipped.keys())
        self.counts["answered_by_old"] += int(by_old.sum())
        self._keep_examples(data, old, new)
        for _, answers in new.parts:
            self.new_outputs = dict.fromkeys(list(answers)[:MOST_NAMES], False) | self.new_outputs

        error, excess = np.zeros(count), np.where(problem >= 0, np.inf, 0.0)
        flipped, valued = np.zeros(count, bool), np.zeros(count, bool)
        charged: dict[Allowance, Array] = defaultdict(lambda: np.zeros(count, bool))
        self._note_shapes(old)
        for pair in pairs(old, new, count, self._tolerance, self._varying):
            places, comparison = pair.places, pair.comparison
            flipped_here = self._add_pair(pair, data.positions[places] + 1)
            charged[self.allowances[pair.name]][places] |= comparison.differs
            kind = np.where(comparison.differs, 2 if pair.change else flipped_here.astype(int), -1)
            problem[places] = np.maximum(problem[places], kind)
            error[places] = np.maximum(error[places], comparison.error)
            excess[places] = np.maximum(
                excess[places], np.where(comparison.differs, comparison.error, 0.0)
            )
            flipped[places] |= flipped_here
            valued[places] |= has_value(pair.old)

        differs, answered = problem >= 0, by_old & by_new
        self.counts["rows"] += int((answered | differs).sum())
        self.counts["answered_by_both"] += int(answered.sum())
        self.charged.update({allowance: int(rows.sum()) for allowance, rows in charged.items()})
        self.counts["differing"] += int(differs.sum())
        self.counts["flipped"] += int(flipped.sum())
        self.counts["with_a_value"] += int(valued.sum())
        self._add_to_histogram(error[answered], differs[answered])
        self._keep_worst(data, old, new, problem, excess)
        where = {"the row number": data.positions + 1}
        where |= {"its place in NEW's request": np.arange(count) % batch + 1}
        self.commonalities.add(data.rows.columns | where, differs, answered & ~differs)
        return bool(differs.any())

    def histogram(self) -> list[ErrorBin]:
        powers = {power for power, _ in self._bins} - {_EQUAL}
        equal = [_EQUAL] if self._bins else []
        return [
            ErrorBin(
                low=0.0 if power == _EQUAL else float(f"1e{power}"),
                high=0.0 if power == _EQUAL else float(f"1e{power + 1}"),
                rows=self._bins[power, False] + self._bins[power, True],
                differing=self._bins[power, True],
            )
            for power in [*equal, *range(min(powers, default=0), max(powers, default=-1) + 1)]
        ]

    def _note_shapes(self, old: RowOutcomes) -> None:
        """Where OLD's own shape varies by row, another shape is just another answer."""
        for _, answers in old.parts:
            for name, output in answers.items():
                shape = row_shape(output)
                if self._shapes.setdefault(name, shape) != shape or varies_by_row(output):
                    self._varying.add(name)

    def _add_pair(self, pair: Pair, row_numbers: Array) -> Array:
        """Returns which of its rows have a flipped label."""
        name = pair.name
        bounds = self._tolerance.of(name, pair.new_name or name)
        self.rules[name] = bounds.rule
        self.allowances[name] = allowance_of(self._tolerance, name, pair.new_name or name)
        self.breaches[name] |= dict.fromkeys(filter(None, pair.comparison.breaches))
        self.meters[name].add(pair.comparison)
        if not self.has_varied and len(pair.old):
            first = self._first_answers.setdefault(name, pair.old[:1].copy())
            repeated = first.repeat(len(pair.old), 0)
            self.has_varied = name in self._varying or not compare_output(repeated, pair.old).same
        if not pair.comparison.same and name not in self.causes:
            self.causes[name] = cause_of(pair, bounds, self._accuracy.threshold)
        if pair.new_name is not None:
            self.new_outputs[pair.new_name] = True
        if pair.change:
            self.changed_outputs.add(name)
            if pair.change not in self.changes and len(self.changes) < _MOST_SENTENCES:
                self.changes.append(pair.change)
        if pair.change or pair.new is None:
            return np.zeros(len(pair.places), bool)
        types = single_row(pair.old, 0).dtype, single_row(pair.new, 0).dtype
        self.datatypes.setdefault(name, (str(types[0]), str(types[1])))
        if are_wide(pair.old) and are_wide(pair.new):
            self.similarities[name].add(pair.old, pair.new, row_numbers)
        found = flips(pair.old, pair.new, self._accuracy)
        if found is not None:
            self.flipped[name] = self.flipped.get(name, 0) + len(found)
            for before, after in found.values():
                if (name, before, after) in self.flips or len(self.flips) < _MOST_KINDS_OF_FLIP:
                    self.flips[name, before, after] += 1
        return _flags(found or {}, len(pair.places))

    def _add_to_histogram(self, errors: Array, differs: Array) -> None:
        errors, differs = errors[np.isfinite(errors)], differs[np.isfinite(errors)]
        powers = np.floor(np.log10(np.clip(errors, 1e-20, 1e20))).astype(int)
        powers[errors == 0] = _EQUAL
        self._bins.update(zip(powers.tolist(), differs.tolist(), strict=True))

    def _keep_examples(self, data: Dataset, old: RowOutcomes, new: RowOutcomes) -> None:
        for side, answered in (("OLD", old), ("NEW", new)):
            for what, reasons in (("refused", answered.refused), ("skipped", answered.skipped)):
                if reasons:
                    row, reason = data.row_name(min(reasons)), reasons[min(reasons)]
                    self.examples.setdefault(side + what, f"{side} {what} {row}: {reason}")

    def _keep_worst(
        self, data: Dataset, old: RowOutcomes, new: RowOutcomes, problem: Array, excess: Array
    ) -> None:
        rows = [
            differing_row(
                data,
                place,
                _PROBLEMS[problem[place]],
                excess[place],
                _answer(old, place),
                _answer(new, place),
            )
            for place in worst_places(problem >= 0, excess, self.worst, WORST_ROWS)
        ]
        self.worst = worst_of([*self.worst, *rows], WORST_ROWS)


def _flags(places: dict[int, Any], count: int) -> Array:
    flags = np.zeros(count, bool)
    flags[list(places)] = True
    return flags


def _answer(answered: RowOutcomes, place: int) -> dict[str, Array] | str:
    for places, answers in answered.parts:
        if (found := places == place).any():
            return one_row(answers, int(found.argmax()))
    return answered.refused[place]
