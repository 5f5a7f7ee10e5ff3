"""Keeps what the gate needs of each chunk of rows and answers, and notes breaches of contract."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from harness._util.text import counted
from harness.answers.evidence import Echo, too_few_rows
from harness.answers.labels import are_scores
from harness.answers.outputs import per_row, varies_by_row
from harness.answers.scores import as_floats, class_names
from harness.data import Dataset
from harness.gate import contract
from harness.gate.quality import TOP_CLASS, Paired
from harness.gate.slices import sliceable
from harness.outcomes import RowOutcomes
from harness.reasons import Reason
from harness.rows import Answers, Array, as_column, by_row, cells, find_name, join, missing, take
from harness.target.model import Accuracy

_WIDEST = 64
"""Of a wider output, only the class with the highest score is kept, or else the vector's length."""


class Gathered:
    def __init__(self, settings: Accuracy, *, names_must_match: bool) -> None:
        """Protocols name a lone output as they like, so its name counts only within one."""
        self._settings, self._names_must_match = settings, names_must_match
        self._forms = contract.Forms(whole_is_integer=False), contract.Forms(whole_is_integer=True)
        self._parts: list[tuple[Answers, Answers, Answers, Answers]] = []
        self._refused: list[Reason] = []
        self._counts, self._echo = Counter[str](), Echo()
        self._wide_scores: dict[str, bool] = {}

    def add(self, chunk: Dataset, old: RowOutcomes, new: RowOutcomes) -> None:
        lost = sorted(new.refused.keys() & set(old.answered.tolist()))
        self._refused += [new.refused[row].within(chunk.row_name(row)) for row in lost[:1]]
        self._counts.update(lost=len(lost), refused=len(old.refused), rows=len(chunk))
        self._counts.update(skipped=len(old.skipped.keys() | new.skipped.keys()))
        columns = sliceable(chunk.rows.columns)
        beside = {"position": chunk.positions} | (
            {} if chunk.labels is None else {"label": chunk.labels}
        )
        for places, before, after in old.beside(new, len(chunk)):
            self._counts.update(paired=len(places))
            stated = chunk.expected and take(chunk.expected, places)
            self._echo.add(before, take(chunk.rows.columns, places), stated)
            if len(before) == len(after) == 1 and not self._names_must_match:
                after = dict(zip(before, after.values(), strict=True))
            after = {find_name(name, before) or name: output for name, output in after.items()}
            for forms, answers in zip(self._forms, (before, after), strict=True):
                forms.add(answers, len(places))
            before, after = (self._narrowed(each, "label" in beside) for each in (before, after))
            self._parts.append((before, after, take(columns, places), take(beside, places)))

    def breaches(self) -> Iterator[Reason]:
        yield from contract.breaches(*self._forms)
        if lost := self._counts["lost"]:
            sentence = f"NEW refuses {counted(lost, 'row')} that OLD answers, such as"
            yield self._refused[0].within(sentence, code="refused")

    def doubts(self) -> Iterator[Reason]:
        paired, rows = self._counts["paired"], self._counts["rows"]
        yield from filter(None, [too_few_rows(paired, rows - paired), self._echo.doubt()])

    def notes(self) -> Iterator[Reason]:
        for key, why in (("refused", "OLD refuses"), ("skipped", "an encoding cannot carry")):
            if count := self._counts[key]:
                yield Reason("left-out", f"left out {counted(count, 'row')} that {why}")

    def paired(self, more_columns: Mapping[str, Array]) -> Paired:
        """`more_columns` hold a value for each of the file's rows."""
        if not self._parts:
            return Paired({}, {}, None, {})
        sizes = [len(part[3]["position"]) for part in self._parts]
        old, new, columns, beside = (
            _joined(each, sizes) for each in zip(*self._parts, strict=True)
        )
        labels = per_row(beside["label"]) if "label" in beside else None
        old, new = (_by_class(side, old, labels) for side in (old, new))
        new = {name: new.get(name, np.full(sum(sizes), None)) for name in old}
        return Paired(old, new, labels, columns | sliceable(take(more_columns, beside["position"])))

    def _narrowed(self, answers: Answers, is_labelled: bool) -> Answers:
        narrowed = {}
        for name, output in answers.items():
            if (output := _stacked(output)).ndim > 1 and output.dtype.kind in "iuf":
                output = as_floats(output) if missing(output).any() else output
                output = output.reshape(len(output), -1)
            if output.ndim == 2 and output.dtype.kind in "iuf" and output.shape[1] > _WIDEST:
                is_class = self._wide_scores.setdefault(name, is_labelled or are_scores(output))
                one = output.argmax(axis=1) if is_class else np.linalg.norm(output, axis=1)
                if is_class and len(self._settings.classes) == output.shape[1]:
                    one = np.array(self._settings.classes, object)[one]
                output = as_column(np.ma.MaskedArray(one, by_row(missing(output))))
            narrowed[name] = per_row(output)
        return narrowed


def _joined(parts: tuple[Answers, ...], sizes: list[int]) -> Answers:
    """A part that lacks a column has None there."""
    names = dict.fromkeys(name for part in parts for name in part)
    pairs = zip(parts, sizes, strict=True)
    whole = join([{n: part.get(n, np.full(size, None)) for n in names} for part, size in pairs])
    return {name: _stacked(column) for name, column in whole.items()}


def _stacked(output: Array) -> Array:
    """Vectors of one length as a matrix, although some rows have none."""
    if varies_by_row(output):
        rows = cells(output)
        lengths = {len(row) if isinstance(row, list) else -1 for row in rows if row is not None}
        if len(lengths) == 1 and (length := lengths.pop()) > 0:
            return as_column([row or [None] * length for row in rows])
    return output


def _by_class(answers: Answers, old: Answers, labels: Array | None) -> Answers:
    """Adds the winning class wherever scores go by their classes' names: as the outputs of a reply,
    as the keys of a record, or in a list of records that each hold a class and its score."""
    added = {}
    for name, output in answers.items():
        is_nested = output.dtype == object and (output.ndim > 1 or varies_by_row(output))
        if is_nested or any(isinstance(value, dict) for value in output[:100]):
            added[name + TOP_CLASS] = np.array(list(map(_top_class, cells(output))), object)
    if labels is not None and labels.dtype == object and len(old) > 1:
        known = set(class_names(labels)) - {None}
        named = {c: n for n in answers if (c := n.rpartition(".")[2]) in known}
        if len(named) == len(known) > 1 and all(
            answers[n].dtype.kind in "iuf" for n in named.values()
        ):
            best = np.stack([as_floats(answers[name]) for name in named.values()]).argmax(axis=0)
            added["top class"] = np.array(list(named), object)[best]
    return answers | added


def _top_class(value: Any) -> str | None:
    if isinstance(value, list):
        ends = (
            sorted(v.values(), key=lambda x: isinstance(x, str))
            for v in value
            if isinstance(v, dict)
        )
        value = {each[-1]: each[0] for each in ends if len(each) == 2 and isinstance(each[-1], str)}
    if (
        isinstance(value, dict)
        and value
        and all(isinstance(v, int | float) for v in value.values())
    ):
        return str(max(value, key=value.__getitem__))
    return None
