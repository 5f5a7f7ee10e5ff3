"""Whether a fault could have shown, judging by the answers that the rows must get."""

from collections.abc import Mapping

import numpy as np

from harness.answers.compare import compare
from harness.answers.gaps import Gaps
from harness.answers.outputs import kind_of, single_row, varies_by_row
from harness.codecs.fields import flat_values, leaves
from harness.data.strata import strata
from harness.reasons import Reason
from harness.rows import Answers, Array, by_row, cells, join, missing, take
from harness.target.model import Tolerance

_ROWS_FOR_AN_ECHO = 64
_ADD_ROWS = "add rows whose answers differ, with `expected` or `label` if they are rare"


class Evidence:
    """Takes the reference answers a few rows at a time. Its memory does not grow with them."""

    def __init__(self, tolerance: Tolerance) -> None:
        self._tolerance = tolerance
        self.rows = 0
        self.telling = 0
        """How many rows have another answer than the usual one, which the first rows set. Only
        they can show a mix-up or a dead model."""
        self._usual: Answers | None = None
        self._has_value = self._varies = self._rules_out_constant = False
        self._echo = Echo()
        self._extremes: Answers | None = None
        self.gaps = Gaps()

    @classmethod
    def of(
        cls, answers: Answers, tolerance: Tolerance, inputs: Mapping[str, Array] | None = None
    ) -> "Evidence":
        evidence = cls(tolerance)
        evidence.add(answers, inputs)
        return evidence

    def add(
        self,
        answers: Answers,
        inputs: Mapping[str, Array] | None = None,
        stated: Answers | None = None,
    ) -> Array:
        """Count these rows, and return which of them are telling.

        Give `inputs` where the answers are a server's own, since that may only echo its requests.
        Its nulls then count only for rows that have one in `stated`, the file's expected answers.
        """
        self._usual = self._usual or usual_answer(answers)
        telling = differs_from(self._usual, answers, self._tolerance)
        self.rows += len(telling)
        self.telling += int(telling.sum())
        self._has_value = self._has_value or any(has_value(a).any() for a in answers.values())
        self._varies = self._varies or bool(differs_from(self._usual, answers, Tolerance()).any())
        if inputs is not None:
            self.gaps.add(answers, stated)
            self._echo.add(answers, inputs)
        if not self._rules_out_constant:
            with np.errstate(over="ignore", invalid="ignore"):  # An answer may be infinite.
                self._try_constants(answers)
        return telling

    def _try_constants(self, answers: Answers) -> None:
        """A constant between two answers may be close enough to both, though they differ."""
        if self._extremes and self._extremes.keys() == answers.keys():
            answers = join([self._extremes, answers])
        ends = {name: _ends(output) for name, output in answers.items()}
        middle = {
            name: low + _halved(high - low) for name, (low, high) in ends.items() if _is_plain(low)
        }
        mean = {n: answers[n].mean(0, keepdims=True) for n in middle if middle[n].dtype.kind == "f"}
        first = take(answers, [0])
        self._rules_out_constant = all(
            differs_from(first | constant, answers, self._tolerance, is_received=True).any()
            for constant in (middle, middle | mean, {})
        )
        self._extremes = join([{n: pair[side] for n, pair in ends.items()} for side in (0, 1)])

    def doubt(self) -> Reason | None:
        """Why a pass on these rows would prove nothing, if that is so."""
        if not self._has_value:
            sentence = "every answer is null or NaN or empty, so there is nothing to compare"
            return Reason("blank-answers", sentence)
        if doubt := self._echo.doubt() or self.gaps.doubt():
            return doubt
        if not self._varies:
            return one_answer(self.rows)
        if not (self.telling and self._rules_out_constant):
            return Reason(
                "wide-tolerance",
                "the tolerance is so wide that a dead model with one constant answer would pass",
                advice="narrow it, or add rows whose answers lie further apart",
            )
        return None


class Echo:
    """Sees whether a server's answers only copy the rows, apart from fields that never change."""

    def __init__(self) -> None:
        self._holds: bool | None = None
        self._first: Answers | None = None

    def add(
        self, answers: Answers, inputs: Mapping[str, Array], stated: Answers | None = None
    ) -> None:
        """With `stated`, the file's expected answers, the model is meant to answer as it does."""
        self._first = self._first or take(answers, [0])
        if self._holds is not False:
            self._holds = not stated and _is_echo(answers, inputs, self._first)

    def doubt(self) -> Reason | None:
        if not self._holds:
            return None
        advice = "check `url` and `outputs`, or add `expected` if the model should do that"
        return Reason("echo", "the answers only echo the request", advice=advice)


def one_answer(rows: int) -> Reason:
    seen = "there is only one row" if rows == 1 else f"all {rows:,} rows tried have one answer"
    sentence = f"{seen}, so neither a mix-up nor a dead model would show"
    return Reason("one-answer", sentence, advice=_ADD_ROWS)


def too_few_rows(judged: int, left_out: int) -> Reason | None:
    """A pass must rest on most of the rows."""
    if judged > left_out:
        return None
    return Reason(
        "few-rows",
        f"only {judged:,} of {judged + left_out:,} rows could be judged, since the rest were "
        "refused or could not be sent",
        advice="see why, or take those rows out of the file",
    )


def usual_answer(answers: Answers) -> Answers:
    """One row that has the commonest answer."""
    numbers = strata(answers.values(), _count(answers))
    return take(answers, [int(np.argmax(numbers == np.bincount(numbers).argmax()))])


def telling_rows(answers: Answers | None, tolerance: Tolerance) -> Array:
    """The places of the rows whose answer is not the commonest."""
    if not answers:
        return np.empty(0, np.intp)
    return np.flatnonzero(differs_from(usual_answer(answers), answers, tolerance))


def differs_from(
    one: Answers, answers: Answers, tolerance: Tolerance, *, is_received: bool = False
) -> Array:
    """For each row, whether its answer differs from that of the single row in `one`."""
    repeated = take(one, np.zeros(_count(answers), np.intp))
    if one.keys() != answers.keys():
        return np.ones(_count(answers), bool)
    sides = (answers, repeated) if is_received else (repeated, answers)
    return compare(*sides, tolerance).differs


def has_value(output: Array) -> Array:
    """Which rows hold anything but null and NaN."""
    if varies_by_row(output):
        return np.array([not missing(single_row(output, row)).all() for row in range(len(output))])
    return by_row(~missing(output))


def _count(answers: Answers) -> int:
    return len(next(iter(answers.values())))


def _is_plain(output: Array) -> bool:
    return type(output) is np.ndarray and output.dtype != object and kind_of(output) == "number"


def _ends(output: Array) -> tuple[Array, Array]:
    """The lowest and the highest of each element, as two rows. Others keep the first and last."""
    if not _is_plain(output):
        return output[:1], output[-1:]
    return output.min(0, keepdims=True), output.max(0, keepdims=True)


def _halved(span: Array) -> Array:
    return span / 2 if span.dtype.kind == "f" else span // 2


def _copies(answers: Answers, inputs: Mapping[str, Array]) -> dict[str, bool]:
    """For each field of the answers, whether it holds just values that were sent: all of them,
    or one field of the rows."""
    count = min(_count(answers), _ROWS_FOR_AN_ECHO)

    def by_field(columns: Mapping[str, Array], rows: int) -> dict[str, list[list[object]]]:
        found: dict[str, list[list[object]]] = {}
        for name, column in columns.items():
            for row, cell in enumerate(cells(column[:rows])):
                for path, value in leaves({name: cell}).items():
                    found.setdefault(path, [[] for _ in range(rows)])[row] += flat_values(value)
        return found

    def sent(rows: int) -> list[list[list[object]]]:
        apart = list(by_field(inputs, rows).values())
        return [*apart, [[v for field in apart for v in field[row]] for row in range(rows)]]

    first = sent(1)
    copies = {path: values in first for path, values in by_field(answers, 1).items()}
    if not any(copies.values()):
        return copies  # This is the usual way out, and it spares reading many images.
    every = sent(count)
    return {path: values in every for path, values in by_field(answers, count).items()}


def _is_echo(answers: Answers, inputs: Mapping[str, Array], first: Answers) -> bool:
    copies = _copies(answers, inputs)
    if not any(copies.values()):
        return False
    constant = leaves({name: cells(output)[0] for name, output in first.items()})
    for row in zip(*map(cells, answers.values()), strict=True):
        for path, value in leaves(dict(zip(answers, row, strict=True))).items():
            if not copies.get(path) and constant.get(path) != value:
                return False
    return True
