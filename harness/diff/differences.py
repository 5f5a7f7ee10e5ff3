"""Everything that a diff keeps of its rows beside the tally. None of it grows with their number."""

from collections import Counter, defaultdict
from dataclasses import replace

import numpy as np

from harness.answers.comparison import Comparison
from harness.answers.outputs import pair_outputs, single_row
from harness.answers.structure.rules import bounds_by_output
from harness.answers.tally import Tally
from harness.answers.worst import MOST_NAMES, RowNames, differing_row
from harness.data import Dataset
from harness.diff.causes import Pair, cause_of
from harness.diff.noise import SpreadMeter
from harness.diff.patterns import Commonalities
from harness.diff.similarity import SimilarityMeter, are_wide
from harness.outcomes import RowOutcomes
from harness.reasons import Reason
from harness.results.diff import ErrorBin
from harness.rows import Array
from harness.target.model import Accuracy, Tolerance

WORST_ROWS = 50
_EQUAL = -999


class Differences:
    def __init__(
        self,
        tolerance: Tolerance,
        accuracy: Accuracy,
        *,
        is_sample: bool,
        expects_nulls: bool = False,
    ) -> None:
        self._expects_nulls = expects_nulls
        self.tally = Tally(
            tolerance, accuracy, is_sample=is_sample, is_own=True, most_kept=WORST_ROWS
        )
        self._threshold = accuracy.threshold
        self.answered_by_old = 0
        self.unanswered: dict[str, RowNames] = defaultdict(RowNames)
        """The rows that OLD refused, that both did, and that were skipped."""
        self.meters: dict[str, SpreadMeter] = defaultdict(SpreadMeter)
        self.similarities: dict[str, SimilarityMeter] = defaultdict(SimilarityMeter)
        self.rules: dict[str, str] = {}
        self.causes: dict[str, Reason | None] = {}
        self.examples: dict[str, Reason] = {}
        self.new_outputs: dict[str, bool] = {}
        """NEW's outputs, and whether each was compared."""
        self.datatypes: dict[str, tuple[str, str]] = {}
        self.commonalities = Commonalities()
        self._bins: Counter[tuple[int, bool]] = Counter()

    def add(self, data: Dataset, old: RowOutcomes, new: RowOutcomes, batch: int) -> Array:
        """Count one chunk, which NEW took `batch` rows at a time. Returns which rows differ."""
        count = len(data)
        differs, same = np.zeros(count, bool), np.zeros(count, bool)
        for places, before, after in old.beside(new, count):
            rows = data.take(places)
            stated = before if self._expects_nulls else rows.expected
            found = self.tally.add(replace(rows, expected=before), after, stated)
            differs[places], same[places] = found.differs, ~found.differs
            self._add_to_histogram(found)
            self.new_outputs = dict.fromkeys(list(after)[:MOST_NAMES], False) | self.new_outputs
            pairs = pair_outputs(before, after)
            bounds = bounds_by_output(before, after, pairs, self.tally.tolerance)
            for name, other in pairs.items():
                self.meters[name].add(found.outputs[name])
                self.rules[name] = bounds[name].rule
                if other is not None:
                    pair = Pair(name, other, before[name], after[other], found.outputs[name])
                    self._add_pair(pair, rows.positions + 1)
        differs[self._add_unanswered(data, old, new)] = True
        where = {"the row number": data.positions + 1}
        where |= {"its place in NEW's request": np.arange(count) % batch + 1}
        self.commonalities.add(data.rows.columns | where, differs, same)
        return differs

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

    def _add_pair(self, pair: Pair, row_numbers: Array) -> None:
        name = pair.name
        self.new_outputs[pair.new_name] = True
        if not pair.comparison.same and name not in self.causes:
            bounds = self.tally.tolerance.of(name, pair.new_name)
            self.causes[name] = cause_of(pair, bounds, self._threshold)
        if not pair.comparison.mismatches:
            types = single_row(pair.old, 0).dtype, single_row(pair.new, 0).dtype
            self.datatypes.setdefault(name, (str(types[0]), str(types[1])))
            if are_wide(pair.old) and are_wide(pair.new) and not pair.comparison.details:
                self.similarities[name].add(pair.old, pair.new, row_numbers)

    def _add_unanswered(self, data: Dataset, old: RowOutcomes, new: RowOutcomes) -> list[int]:
        """Returns the places of the rows that only one side refused."""
        tally, one_sided = self.tally, []
        for place, refusal in new.refused.items():
            if answer := old.answer_to(place):
                tally.refuse(replace(data.take([place]), expected=answer), 0, refusal)
                one_sided.append(place)
        for place, refusal in old.refused.items():
            if answer := new.answer_to(place):
                self.unanswered["refused_by_old"].add(data, [place])
                if len(tally.wrong.worst) < WORST_ROWS:
                    row = differing_row(data, place, "refused by old", np.inf, refusal, answer)
                    tally.wrong.keep(row)
                one_sided.append(place)
        left_out = {
            "refused_by_both": old.refused.keys() & new.refused.keys(),
            "skipped": old.skipped.keys() | new.skipped.keys(),
        }
        for why, places in left_out.items():
            self.unanswered[why].add(data, places)
            tally.leave_out(len(places))
        self.answered_by_old += len(old.answered)
        for side, outcomes in (("OLD", old), ("NEW", new)):
            for what, reasons in (("refused", outcomes.refused), ("skipped", outcomes.skipped)):
                if reasons:
                    quote = f"{data.row_name(min(reasons))}: {reasons[min(reasons)]}"
                    self.examples.setdefault(side + what, Reason(what, f"{side} {what}", quote))
        return one_sided

    def _add_to_histogram(self, found: Comparison) -> None:
        finite = np.isfinite(found.error)
        errors = found.error[finite]
        powers = np.floor(np.log10(np.clip(errors, 1e-20, 1e20))).astype(int)
        powers[errors == 0] = _EQUAL
        bins, counts = np.unique(2 * powers + found.differs[finite], return_counts=True)
        for key, count in zip(bins.tolist(), counts.tolist(), strict=True):
            self._bins[key // 2, bool(key % 2)] += count
