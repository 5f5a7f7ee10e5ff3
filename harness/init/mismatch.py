"""Which output the expected answers stand for, and why it may not match them."""

from collections.abc import Callable

import numpy as np

from harness.answers.compare import compare
from harness.answers.outputs import answering, per_row
from harness.asking.advice import read_as_numbers, rounding_advice, saved_as_text
from harness.data import Dataset
from harness.rows import Answers, Array, find_name
from harness.target.model import Tolerance

_COLUMNS_TO_TRY = 100
_FEW = 0.25
"""Under this share of differing rows, those rows are in doubt rather than the output."""
_SAME_DIRECTION = Tolerance(min_cosine=0.99)


def is_near(expected: Answers, answers: Answers) -> bool:
    """Whether the answers match, or would with another `text` or `atol`."""
    return bool(
        compare(expected, answers).same
        or read_as_numbers(expected, answers)
        or rounding_advice(expected, answers, Tolerance())
    )


def output_meant(expected: Answers, answers: Answers) -> Answers:
    """The output, or the column of one, that a lone expected answer holds. Empty if none does."""
    columns = {
        f"{name}[{place}]": array[:, place]
        for name, array in answers.items()
        if array.ndim == 2 and array.shape[1] > 1
        for place in range(min(array.shape[1], _COLUMNS_TO_TRY))
    }
    if len(answers) > 1 and (namesake := find_name(next(iter(expected)), answers)):
        if is_near(expected, answers):
            return answers
        answers, columns = {}, {n: a for n, a in columns.items() if n.startswith(f"{namesake}[")}
    candidates = [{name: array} for name, array in (answers | columns).items()]
    tests: list[Callable[[Answers], bool]] = [
        lambda each: compare(expected, each).same,
        lambda each: is_near(expected, each),
        lambda each: bool(compare(expected, each).differs.mean() < _FEW),
    ]
    return next((each for test in tests for each in candidates if test(each)), {})


def likely_cause(rows: Dataset, answers: Answers, tolerance: Tolerance) -> str:
    """Why the answers differ from `rows.expected`, as far as the values show. Else empty."""
    expected = rows.expected or {}
    comparison = compare(expected, answers, tolerance)
    if names := saved_as_text(expected, answers):
        return f"the file holds {names[0]!r} as text; save one plain number in each column"
    if advice := rounding_advice(expected, answers, tolerance):
        return advice.removeprefix("; ")
    if comparison.mismatches:
        return "`expected` may hold another output, or a part of one; say which under `outputs`"
    if len(rows) > 1 and np.array_equal(comparison.differs, rows.rows.incomplete()):
        return "only rows with a missing value differ; see [missing] for what is sent in its place"
    if comparison.differs.mean() < _FEW:
        worst = rows.row_name(comparison.worst[0])
        return f"most rows match, so the file may be wrong in the others, such as {worst}"
    received = answering(expected, answers)
    if len(expected) == len(received) == 1:
        ours, theirs = (per_row(*each.values()) for each in (expected, received))
        if ours.dtype.kind in "iufb" and theirs.dtype.kind in "iuf":
            return _numeric_cause(ours.astype(float), theirs.astype(float))
    return ""


def _numeric_cause(ours: Array, theirs: Array) -> str:
    def match(a: Array, b: Array) -> bool:
        return compare({"": a}, {"": b}).same

    if len(ours) > 1 and (theirs == theirs[0]).all() and (ours != ours[0]).any():
        return "every row got the same answer, so the model may not be reading these inputs"
    if match(ours, 1 - theirs):
        return "they are 1 minus the expected ones, so `expected` may be for the other class"
    if match(np.sort(ours, axis=0), np.sort(theirs, axis=0)):
        return "the values are the same in another order, so the file's rows may be misaligned"
    if (ours == ours.round()).all() and (theirs != theirs.round()).any():
        return "`expected` holds classes and the model gives scores; name the column with --label"
    if ours.ndim > 1 and compare({"": ours}, {"": theirs}, _SAME_DIRECTION).same:
        return "the vectors point the same way; if that is enough, set min_cosine in [tolerance]"
    return ""
