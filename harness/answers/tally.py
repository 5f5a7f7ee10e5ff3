"""The one judge of answers: are they right, and could a fault have shown?"""

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from harness._util.text import counted, sanitize
from harness.answers.advice.advisor import Advisor
from harness.answers.allowance import Allowance, is_chance
from harness.answers.classes import ClassCounts, is_wide
from harness.answers.compare import allowance_of, compare
from harness.answers.comparison import Comparison
from harness.answers.evidence import Evidence, too_few_rows
from harness.answers.labels import flips_by_output
from harness.answers.outputs import answering, pair_outputs, row_shape, varies_by_row
from harness.answers.structure.nested import Spot, difference
from harness.answers.structure.rankings import RankingCounts
from harness.answers.structure.rules import RuleUse, bounds_by_output
from harness.answers.worst import RowNames, WrongRows, differing_row, one_row
from harness.codecs.paths import with_paths
from harness.reasons import Reason
from harness.results.base import Judgement, Verdict
from harness.results.diff import Problem
from harness.rows import Answers, Array, cells
from harness.target.model import Accuracy, Tolerance

if TYPE_CHECKING:
    from harness.data import Dataset

_FEWEST_FOR_ADVICE = 10
_MOST_SHOWN = 6
_LONGEST_WALKED = 10_000
_MOST_SENTENCES = 10
_MOST_KINDS_OF_FLIP = 1000


@dataclass
class OutputTally:
    """How one output fared."""

    allowance: Allowance
    classes: ClassCounts
    differing: int = 0
    is_off: bool = False
    """Whether a number is outside the tolerance, rather than only an id or a text."""
    largest_error: float = 0.0
    lowest_cosine: float = 1.0
    mismatches: dict[str, None] = field(default_factory=dict)
    breaches: dict[str, None] = field(default_factory=dict)
    flipped: int | None = None
    """The rows whose label changed. None for an output that is neither a label nor a score."""
    flips: Counter[tuple[str, str]] = field(default_factory=Counter)
    rankings: RankingCounts = field(default_factory=RankingCounts)

    def add_flips(self, found: dict[int, tuple[str, str]]) -> None:
        self.flipped = (self.flipped or 0) + len(found)
        is_full = len(self.flips) >= _MOST_KINDS_OF_FLIP
        self.flips.update(flip for flip in found.values() if not is_full or flip in self.flips)

    def add(self, found: Comparison) -> None:
        self.differing += int(found.differs.sum())
        self.is_off |= bool((found.differs & ~found.changed).any())
        self.is_off |= any(detail.is_off for detail in found.details.values())
        self.largest_error = max(self.largest_error, found.max_abs_error)
        self.lowest_cosine = min(self.lowest_cosine, found.lowest_cosine)
        self.rankings.add(found)
        self.breaches |= dict.fromkeys(found.breaches)
        if len(self.mismatches) < _MOST_SENTENCES:
            self.mismatches |= dict.fromkeys(found.mismatches)


class Tally:
    """Counts right and wrong answers a few rows at a time, and keeps the worst.

    Every command feeds one with `add`, `refuse` and `leave_out`, and gets a verdict from `judge`.
    A caller that weighs several tallies uses the two halves of that, `fault` and `doubt`.
    """

    def __init__(
        self,
        tolerance: Tolerance,
        accuracy: Accuracy | None = None,
        *,
        is_sample: bool = False,
        is_own: bool = False,
        most_kept: int = 10,
    ) -> None:
        """`is_sample` says that the rows are only some of the file's, so that `max_differing` must
        leave room for chance. `is_own` says that the expected answers came from a server."""
        self.tolerance, self.is_sample = tolerance, is_sample
        self._is_own, self._accuracy = is_own, accuracy or Accuracy()
        self.evidence = Evidence(tolerance)
        self.outputs: dict[str, OutputTally] = {}
        self.rows = self.differing = self.flipped = self.refused = self.left_out = 0
        """`rows` were answered and compared, and `differing` counts among those."""
        self.wrong = WrongRows(most_kept)
        """The rows that differ or were refused."""
        self.charged: Counter[Allowance] = Counter()
        """The differing rows that count against each `max_differing`."""
        self._differing_telling = 0
        self._shapes: dict[str, tuple[int, ...] | None] = {}
        self.advisor = Advisor(tolerance)
        self._rules = RuleUse(tolerance)
        self._received: dict[str, None] = {}
        """The first outputs of the first reply."""
        self._lacks_output = False
        self._refused_names = RowNames()
        self._first_refusal: Reason | None = None

    def add(self, data: "Dataset", received: Answers, stated: Answers | None = None) -> Comparison:
        """Compare these answers with `data.expected`. Add a row that is known to be right with
        its expected answer. Where that is a server's own, `stated` is the file's, if it has any."""
        assert data.expected is not None
        expected = {name: self._as_varying(name, output) for name, output in data.expected.items()}
        self._received |= dict.fromkeys(list(received)[:_MOST_SENTENCES] if not self.rows else ())
        received = dict(with_paths(expected, received))
        found = compare(expected, received, self.tolerance)
        inputs = data.rows.columns if self._is_own else None
        telling = self.evidence.add(data.expected, inputs, stated)
        self.rows += len(data)
        self.differing += int(found.differs.sum())
        self._differing_telling += int((found.differs & telling).sum())
        charged: dict[Allowance, Array] = {}
        flipped = np.zeros(len(data), bool)
        pairs = pair_outputs(expected, received)
        self._lacks_output |= None in pairs.values()
        self._rules.add(expected, received, pairs)
        for name, other in pairs.items():
            if name not in self.outputs:
                allowance = allowance_of(self.tolerance, name, other or name)
                self.outputs[name] = OutputTally(
                    allowance, ClassCounts(name, self._accuracy.threshold)
                )
            output, part = self.outputs[name], found.outputs[name]
            output.add(part)
            charged[output.allowance] = part.differs | charged.get(output.allowance, False)
            if other is None or part.mismatches:
                continue
            if output.allowance.share or is_wide(self.tolerance.of(name, other)):
                output.classes.add(expected[name], received[other], part)
        for name, flips in flips_by_output(expected, received, found, self._accuracy).items():
            self.outputs[name].add_flips(flips)
            flipped[list(flips)] = True
        self.advisor.add(expected, received, found, flipped)
        self.flipped += int(flipped.sum())
        self.charged.update({allowance: int(rows.sum()) for allowance, rows in charged.items()})
        if not found.same:
            self._keep_worst(data, answering(expected, received) or received, found, flipped)
        return found

    def _as_varying(self, name: str, output: Array) -> Array:
        """Where the expected shape varies from part to part, another shape is another answer."""
        shape = None if varies_by_row(output) else row_shape(output)
        if self._shapes.setdefault(name, shape) != shape:
            self._shapes[name] = None
        if shape is None or self._shapes[name] is not None:
            return output
        return np.fromiter((output[row, ...] for row in range(len(output))), object, len(output))

    def _keep_worst(
        self, data: "Dataset", received: Answers, found: Comparison, flipped: Array
    ) -> None:
        assert data.expected is not None
        # A wrong id or text ranks first, however well the scores beside it agree.
        changed = np.any([part.changed for part in found.outputs.values()], axis=0)
        errors = np.where(changed & ~flipped, np.inf, found.error)
        for place in self.wrong.count_in(data.positions, found.differs, errors):
            problem: Problem = (
                "form" if found.mismatches else "label" if flipped[place] else "value"
            )
            ours, theirs = one_row(data.expected, place), one_row(received, place)
            spots = self._spots(ours, theirs, found, place)
            error = errors[place]
            self.wrong.keep(differing_row(data, place, problem, error, ours, theirs, spots))

    def _spots(self, old: Answers, new: Answers, found: Comparison, place: int) -> list[Spot]:
        """Where one row's answers differ. A few numbers or labels are clear without that."""
        parts = {name: part for name, part in found.outputs.items() if part.differs[place]}
        is_nested = any(old[name].dtype == object and old[name].ndim > 1 for name in parts)
        is_crowded = len(old) > 1 and sum(output.size for output in old.values()) > _MOST_SHOWN
        if not (is_nested or is_crowded or any(place in part.details for part in parts.values())):
            return []
        pairs, spots = pair_outputs(old, new), []
        bounds = bounds_by_output(old, new, pairs, self.tolerance)
        for name, part in parts.items():
            if place in part.details:
                spots += part.details[place].spots
            elif (other := pairs[name]) and old[name].size <= _LONGEST_WALKED:
                values = cells(old[name])[0], cells(new[other])[0]
                spots += difference(other, *values, bounds[name]).spots
        return spots

    def refuse(self, data: "Dataset", place: int, refusal: Reason) -> None:
        """Count a row that the server refuses. With an expected answer, that is a failure."""
        if data.expected is None:
            self.leave_out(1)
            return
        self.refused += 1
        self._first_refusal = self._first_refusal or refusal
        self._refused_names.add(data, [place])
        row = slice(place, place + 1)
        if self.wrong.count_in(data.positions[row], np.ones(1, bool), np.full(1, np.inf)):
            ours = one_row(data.expected, place)
            self.wrong.keep(differing_row(data, place, "refused by new", np.inf, ours, refusal))

    def leave_out(self, count: int) -> None:
        """Count rows that could not be sent, or that have no answer to compare."""
        self.left_out += count

    def judge(
        self, what: str = "differ", *, noisy: Collection[str] = (), advises: bool = True
    ) -> Judgement:
        """`what` ends the sentence "N of M rows ...". The `noisy` outputs differ no more than
        their reference differs from itself, so they cannot fail. A caller that shows the errors'
        percentiles and the `advice` elsewhere turns `advises` off."""
        if fault := self.fault(what, noisy=noisy, advises=advises):
            return fault
        if doubt := self.doubt():
            return Judgement(Verdict.INCONCLUSIVE, doubt)
        sentence = f"{counted(self.rows, 'row')} got the same answers"
        if self.differing:
            used = (str(allowance) for allowance, rows in self.charged.items() if rows)
            sentence = f"{self._seen(what)}, which is within {' and '.join(used)}"
        if tied := max((output.rankings.tied for output in self.outputs.values()), default=0):
            sentence += f"; in {tied:,}, other ids tied for the last places"
        if self.left_out:
            sentence += f"; {self.left_out:,} more could not be compared"
        return Judgement(Verdict.PASS, Reason("right-answers", sentence))

    def doubt(self) -> Reason | None:
        """Why a pass would prove nothing, if that is so."""
        return too_few_rows(self.rows + self.refused, self.left_out) or self.evidence.doubt()

    def fault(
        self, what: str = "differ", *, noisy: Collection[str] = (), advises: bool = True
    ) -> Judgement | None:
        """A failure, or differences that allow no verdict. None if the answers are acceptable."""
        if misfit := self.misfit():
            return Judgement(Verdict.ERROR, misfit)
        found = [*self._faults(what, noisy, advises)]
        return Judgement.worst(found) if found else None

    def misfit(self) -> Reason | None:
        """Why the tolerance cannot be applied to these answers, if that is so."""
        return self._rules.misfit()

    def advice(self, name: str) -> list[Reason]:
        """What kind of difference an output has, and a setting for it if one is safe."""
        found = [] if self.outputs[name].mismatches else self.advisor.advice(name)
        # A few rows cannot tell rounding from a fault.
        return [each for each in found if self.rows >= _FEWEST_FOR_ADVICE or each.code == "order"]

    def _explanations(self, names: list[str]) -> Iterator[Reason]:
        for name in names:
            errors = self.advisor.errors[name].absolute
            if errors.count and self.rows >= _FEWEST_FOR_ADVICE:
                sizes = ", ".join(f"{key} {size:.2g}" for key, size in errors.percentiles.items())
                where = f" in {name!r}" if len(self.outputs) > 1 else ""
                yield Reason("percentiles", f"errors{where}: {sizes}")
            yield from self.advice(name)

    def beyond(self, *, is_sample: bool = False) -> list[str]:
        """The outputs in which more rows differ than `max_differing` allows."""
        return [
            name
            for name, output in self.outputs.items()
            if output.mismatches
            or (
                output.differing
                and not output.allowance.covers(
                    self.charged[output.allowance], self.rows, is_sample=is_sample
                )
            )
        ]

    def _faults(self, what: str, noisy: Collection[str], advises: bool) -> Iterator[Judgement]:
        seen, beyond = self._seen(what), self.beyond(is_sample=self.is_sample)
        if any(name not in noisy or self.outputs[name].mismatches for name in beyond):
            how = f" ({self.how})" if self.how else ""
            rows = sorted(self.wrong.worst, key=lambda row: row.problem != "label")
            first = next((row for row in rows if row.differences), None)
            quote = f"in row {first.row:,}, {first.differences[0]}" if first else ""
            more = self._explanations(beyond) if advises else ()
            reasons = [Reason("wrong-answers", seen + how, quote), *more]
            if self._lacks_output:
                names = sanitize(", ".join(self._received), 200)
                reasons.append(Reason("outputs", f"the reply has the outputs {names}"))
            yield Judgement(Verdict.FAIL, Reason.joined(reasons))
        elif beyond:
            sentence = f"{seen}, but the reference differs from itself about as much"
            advice = "make the model repeatable, or set a [tolerance] above its noise"
            yield Judgement(Verdict.INCONCLUSIVE, Reason("noise", sentence, advice=advice))
        else:
            yield from self._what_an_excuse_hides(seen)
        if self._first_refusal:
            total = counted(self.rows + self.refused, "row")
            sentence = f"{self.refused:,} of {total} got no answer"
            quote = f"{self._refused_names}, the first with {self._first_refusal}"
            yield Judgement(Verdict.FAIL, Reason("refused-rows", sentence, quote))

    def _what_an_excuse_hides(self, seen: str) -> Iterator[Judgement]:
        """A tolerance or a share that would also excuse a dead model is no evidence."""
        for name, output in self.outputs.items():
            if doubt := output.rankings.doubt(name):
                yield Judgement(Verdict.INCONCLUSIVE, doubt)
            if lost := output.classes.judge(output.allowance.share):
                yield lost
        lost_rows, telling = self._differing_telling, self.evidence.telling
        if 2 * lost_rows > telling:
            share = max(output.allowance.share for output in self.outputs.values())
            sentence = f"{seen}, among them {lost_rows:,} of the {telling:,} with an unusual answer"
            if lost_rows == telling and not is_chance(lost_rows, telling, share):
                sentence += ", and `max_differing` does not excuse a dead model"
                yield Judgement(Verdict.FAIL, Reason("dead-model", sentence))
            else:
                sentence += ", so `max_differing` would excuse a dead model too"
                advice = "add rows with varied answers, or lower the share"
                yield Judgement(Verdict.INCONCLUSIVE, Reason("dead-model", sentence, advice=advice))
        elif 2 * self.differing > self.rows and self.beyond():
            sentence = f"{seen}, which is too few rows to judge by `max_differing`"
            yield Judgement(Verdict.INCONCLUSIVE, Reason("small-sample", sentence))

    def _seen(self, what: str) -> str:
        return f"{self.differing:,} of {counted(self.rows, 'row')} {what}"

    @property
    def max_abs_error(self) -> float:
        """The largest of the errors that are numbers."""
        return max((output.largest_error for output in self.outputs.values()), default=0.0)

    @property
    def how(self) -> str:
        """How the rows differ, in the terms of the rules that they broke."""
        outputs = {name: output for name, output in self.outputs.items() if output.differing}
        if mismatches := [text for output in outputs.values() for text in output.mismatches]:
            return "; ".join(mismatches)
        ways = []
        # Where only the scores of a ranking differ, its ids still have another order.
        for name, output in self.outputs.items() if outputs else ():
            where = f"in {name!r}, " if len(self.outputs) > 1 else ""
            ways += [where + breach for breach in output.breaches if breach]
            if output.lowest_cosine < 1:
                ways.append(f"{where}lowest cosine {output.lowest_cosine:.6g}")
            ranking = output.rankings.figures()
            if ranking and (ranking.mean_overlap, ranking.rank_correlation) != (1, 1):
                ways.append(where + ranking.text)
        errors = (o.largest_error for o in outputs.values() if o.is_off and "" in o.breaches)
        if largest := max(errors, default=0):
            ways.append(f"largest error {largest:.3g}")
        if self.flipped:
            ways.append(f"{counted(self.flipped, 'label')} flipped")
        ways += [
            f"more than {allowance}"
            for allowance, rows in self.charged.items()
            if allowance.share and not allowance.covers(rows, self.rows)
        ]
        return "; ".join(ways)
