"""Compares two sets of answers overall and by slice. Nothing here does I/O."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np

from harness._util.text import counted
from harness.answers import intervals, scores
from harness.answers.intervals import FEWEST_OF_A_CLASS, Risks
from harness.answers.labels import are_labels, are_scores
from harness.errors import TargetError
from harness.gate.readings import OutputReading, Pair, readings
from harness.gate.slices import FEWEST_ROWS, Cut, cuts
from harness.gate.verdict import FALSE_FAIL, FALSE_PASS, contrast, fraction
from harness.reasons import Reason
from harness.results.gate import Contrast, Quality, Slice
from harness.rows import Answers, Array, by_row, missing, take
from harness.target.model import Accuracy, Gate

TOP_CLASS = " (top class)"
"""Follows the name of an output that is derived from the scores of named classes."""
_MOST_LISTED = 200
_MOST_CLASSES = 50
_MOST_WHOLE_CLASSES = 20

Measure = Callable[[Array, Risks], Contrast | None]
"""One figure for the rows at some places, or None if they cannot give it."""


@dataclass(frozen=True)
class Paired:
    """The rows that both sides answered. The outputs go by OLD's names."""

    old: Answers
    new: Answers
    labels: Array | None
    columns: Mapping[str, Array]
    """Those to slice by."""

    def __len__(self) -> int:
        return len(next(iter(self.old.values()), ()))

    def take(self, places: Array) -> "Paired":
        old, new, columns = (take(each, places) for each in (self.old, self.new, self.columns))
        return Paired(old, new, None if self.labels is None else self.labels[places], columns)


def compare_quality(rows: Paired, settings: Accuracy, margins: Gate) -> Quality:
    result, margin = Quality(rows=len(rows)), fraction(margins.max_drop)
    labelled = np.flatnonzero([] if rows.labels is None else _is_known(rows.labels))
    if 0 < len(labelled) < len(rows):
        sentence = f"{counted(len(rows) - len(labelled), 'row')} had no label, and went unscored"
        result.notes.append(Reason("some-labels", sentence))
    if (count := len(labelled) or len(rows)) < FEWEST_ROWS:
        sentence = f"only {counted(count, 'row')} could be compared"
        advice = f"even equal answers take about {3 / (margin or 0.01):,.0f} rows to pass"
        result.doubts.append(Reason("few-rows", sentence, advice=advice))
    elif len(labelled):
        _with_labels(result, rows.take(labelled), settings, margin)
    else:
        measures = [m for name in rows.old for m in _distribution(name, rows, settings, margins)]
        sentence = "quality was not measured, since the rows have no labels"
        result.notes.append(Reason("no-labels", sentence, advice="`label` in [[data]] names them"))
        if not measures:
            sentence = "no output is a class or a number that varies, so a dead model would pass"
            result.doubts.append(Reason("no-evidence", sentence, advice="add varied rows"))
        _apply(result, [*measures, *_gaps(rows, margin)], rows, [])
    return result


def _is_known(labels: Array) -> Array:
    is_infinite = np.isinf(np.ma.getdata(labels)) if labels.dtype.kind == "f" else False
    return ~by_row(missing(labels) | is_infinite)


def _with_labels(result: Quality, rows: Paired, settings: Accuracy, margin: float) -> None:
    assert rows.labels is not None
    try:
        found = readings(rows.old, rows.new, rows.labels, settings)
    except TargetError as error:
        result.doubts.append(error.reason.within("the answers cannot be scored against the labels"))
        return
    best, result.labelled = found[0], len(rows)
    result.notes += filter(None, (reading.note for reading in found))
    if max(best.skills) < max(0.01, 0 if best.errors else 3 / len(rows) ** 0.5):
        sentence = f"neither side's {best.output!r} predicts the label better than a constant"
        advice = "check `label` in [[data]], and `output`, `classes` and `task` in [accuracy]"
        result.doubts.append(Reason("no-evidence", sentence, advice=advice))
    _unscored(result, rows, {reading.output.removesuffix(TOP_CLASS) for reading in found})
    truth = rows.labels if best.errors else scores.class_names(rows.labels)
    measures = [measure for reading in found for measure in _scores(reading, truth, margin)]
    _apply(result, measures, rows, list(_rare_classes(best, truth, margin)))
    if not result.overall:
        sentence = f"AUC needs {FEWEST_OF_A_CLASS} rows of each class"
        result.doubts.append(Reason("few-rows", sentence, advice="add rows, or set `threshold`"))


def _unscored(result: Quality, rows: Paired, scored: set[str]) -> None:
    """An output that the label does not score may change as it likes, but it must not die."""
    others = [name for name in rows.old if name.removesuffix(TOP_CLASS) not in scored]
    for name in others:
        old, new = rows.old[name], rows.new[name]
        is_number = old.dtype.kind in "iuf" and new.dtype.kind in "iuf"
        if is_number and (new == new[0]).all() and by_row(old != old[0]).sum() >= FEWEST_ROWS:
            sentence = f"NEW's {name!r} is the same for every row, and OLD's is not"
            advice = "if that is meant, list the others under `outputs`"
            result.doubts.append(Reason("dead-output", sentence, advice=advice))
    if others:
        sentence = f"the quality of {counted(len(others), 'other output')} was not measured"
        result.notes.append(Reason("not-scored", sentence, ", ".join(others[:30])))


def _apply(
    result: Quality, measures: list[Measure], rows: Paired, more: list[tuple[Cut, list[Measure]]]
) -> None:
    """The chance of a wrong `worse` is shared among all the figures of a family (Bonferroni)."""
    risks = Risks(FALSE_FAIL / max(len(measures), 1), FALSE_PASS)
    result.overall = [c for measure in measures if (c := measure(np.arange(len(rows)), risks))]
    every = list(cuts(rows.columns)) if measures else []
    small = [_slice(cut) for cut in every if len(cut.places) < FEWEST_ROWS]
    judged = [(cut, measures) for cut in every if len(cut.places) >= FEWEST_ROWS] + more
    risks = Risks(FALSE_FAIL / max(sum(len(own) for _, own in judged), 1), FALSE_PASS)
    worst = []
    for cut, own in judged:
        if figures := [c for measure in own if (c := measure(cut.places, risks))]:
            worst.append(figure := max(figures, key=_severity))
            figure.slice, figure.is_required = _slice(cut), False
        else:
            small.append(_slice(cut))
    result.slices_judged, result.slices_too_small = len(worst), len(small)
    result.slices_worse = sum(figure.standing == "worse" for figure in worst)
    result.by_slice = sorted(worst, key=_severity, reverse=True)[:_MOST_LISTED]
    result.too_small = sorted(small, key=lambda part: -part.rows)[:_MOST_LISTED]


def _slice(cut: Cut) -> Slice:
    return Slice(column=cut.column, condition=cut.condition, rows=len(cut.places))


def _severity(figure: Contrast) -> float:
    """How far past the margin even the better end of its interval lies. Over 0 is `worse`."""
    sign, near = (-1, figure.high) if np.signbit(figure.margin) else (1, figure.low)
    return -np.inf if near is None else sign * (near - figure.margin)


def _scores(reading: OutputReading, truth: Array, margin: float) -> Iterator[Measure]:
    if reading.errors:
        yield partial(_error, f"mean absolute error of {reading.output}", reading.errors, margin)
    if reading.given:
        right = tuple(side == truth for side in reading.given)
        yield partial(_accuracy, f"accuracy of {reading.output}", right, margin)
    if reading.ranks:
        is_class = np.stack([truth == name for name in reading.ranked], axis=1)
        yield partial(_auc, f"AUC of {reading.output}", reading.ranks, is_class, margin)


def _rare_classes(
    best: OutputReading, truth: Array, margin: float
) -> Iterator[tuple[Cut, list[Measure]]]:
    """The margin would excuse losing a rare class whole, so it must keep half its right rows."""
    right = tuple(side == truth for side in best.given)
    for name, hits in Counter(truth[right[0]].tolist() if right else ()).items():
        if FEWEST_OF_A_CLASS <= hits <= 2 * margin * len(truth):
            cut = Cut("label", f"= {name}", np.flatnonzero(truth == name))
            half = max(margin, hits / len(cut.places) / 2)
            yield cut, [partial(_accuracy, f"accuracy of {best.output}", right, half)]


def _accuracy(name: str, right: Pair, margin: float, places: Array, risks: Risks) -> Contrast:
    old, new = (side[places] for side in right)
    found = intervals.share(~old, ~new, risks)
    found = found._replace(old=1 - found.old, new=1 - found.new)
    fixed, broke = int((new & ~old).sum()), int((old & ~new).sum())
    return contrast(found, margin, -1, name=name, unit="points", fixed=fixed, broke=broke)


def _error(name: str, errors: Pair, margin: float, places: Array, risks: Risks) -> Contrast:
    old, new = (side[places] for side in errors)
    found, differs = intervals.ratio_of_means(old, new, risks), ~np.isclose(old, new, atol=0)
    fixed, broke = int((differs & (new < old)).sum()), int((differs & (new > old)).sum())
    return contrast(found, margin, name=name, unit="relative", fixed=fixed, broke=broke)


def _auc(
    name: str, ranks: Pair, is_class: Array, margin: float, places: Array, risks: Risks
) -> Contrast | None:
    found = intervals.auc(ranks[0][places], ranks[1][places], is_class[places], risks)
    return contrast(found, margin, -1, name=name, unit="points") if found else None


def _distribution(name: str, rows: Paired, settings: Accuracy, margins: Gate) -> Iterator[Measure]:
    """An output that is the same for all of OLD's rows, such as a version, is no answer."""
    old, new = sides = rows.old[name], rows.new[name]
    if old.shape != new.shape:
        return
    given: Pair = ()
    is_numeric = old.dtype.kind in "iuf" and new.dtype.kind in "iuf"
    if are_labels(old):
        given = tuple(map(scores.class_names, sides))
        if len(set(given[0])) > (_MOST_WHOLE_CLASSES if is_numeric else len(old) // FEWEST_ROWS):
            given = ()
    elif is_numeric and are_scores(old):
        classes = scores.scored_classes(
            old, set(), settings if _fits(old, settings) else Accuracy()
        )
        given = tuple(scores.predicted(side, classes, settings.threshold) for side in sides)
    counts = Counter(np.concatenate(given).tolist() if given else ())
    if given and (len(set(given[0])) > 1 or not are_labels(old)):
        for label, _ in counts.most_common(_MOST_CLASSES)[len(counts) == 2 :]:
            has = tuple(side == label for side in given)
            # The margin must not excuse losing a rare class whole.
            half = has[0].mean() / 2 if has[0].sum() >= FEWEST_ROWS else 1
            margin = fraction(margins.max_drop), float(half)
            if len(counts) > 1:
                yield partial(_rate, f"share of one class in {name}", str(label), has, *margin)
    if is_numeric and not (given and are_labels(old)):
        before, after = (scores.as_floats(side).reshape(len(side), -1).T for side in sides)
        for number in range(len(before) == 2 and are_scores(old), len(before)):
            title = f"{name}[{number}]" if old.ndim > 1 else name
            yield from _shape(title, before[number], after[number], fraction(margins.max_shift))


def _gaps(rows: Paired, margin: float) -> Iterator[Measure]:
    """A mean leaves out the rows that have no number, so it cannot show that NEW has more."""
    for name, old in rows.old.items():
        has = tuple(~by_row(missing(side)) for side in (old, rows.new[name]))
        if old.dtype.kind in "iuf" and (has[0] & ~has[1]).any():
            yield partial(_accuracy, f"share of rows with a value in {name}", has, margin)


def _fits(output: Array, settings: Accuracy) -> bool:
    return len(settings.classes) == max(output[0].size, 2)


def _shape(name: str, old: Array, new: Array, margin: float) -> Iterator[Measure]:
    known = old[np.isfinite(old)]
    if len(known) and known.min() < known.max():
        spreads = tuple(np.abs(side - known.mean()) for side in (old, new))
        yield partial(_mean, f"mean of {name}", (old, new), float(known.std()), margin)
        yield partial(_mean, f"spread of {name}", spreads, float(known.std()), margin)


def _rate(
    name: str, label: str, has: Pair, margin: float, half: float, places: Array, risks: Risks
) -> Contrast:
    """A move either way counts, so the harm is taken to lie where the estimate does."""
    old, new = (side[places] for side in has)
    sign = 1 if new.sum() >= old.sum() else -1
    fewer, more = (old, new)[::sign]
    found = intervals.share(fewer, more, _either_way(risks))
    found = found._replace(old=float(old.mean()), new=float(new.mean()))
    margin = min(margin, half) if sign < 0 and len(places) == len(has[0]) else margin
    return contrast(found, margin, sign, name=name, of_class=label, unit="points")


def _mean(
    name: str, values: Pair, deviation: float, margin: float, places: Array, risks: Risks
) -> Contrast | None:
    old, new = (side[places] for side in values)
    if (known := np.isfinite(old) & np.isfinite(new)).sum() < FEWEST_ROWS:
        return None
    old, new = old[known], new[known]
    sign = 1 if new.sum() >= old.sum() else -1
    found = intervals.mean(sign * old / deviation, sign * new / deviation, _either_way(risks))
    found = found._replace(old=float(old.mean()), new=float(new.mean()))
    return contrast(found, margin, sign, name=name, unit="deviations")


def _either_way(risks: Risks) -> Risks:
    return Risks(risks.low / 2, risks.high)
