"""Finds which output predicts the label, and how, where `[accuracy]` does not say."""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from harness.answers import scores
from harness.answers.labels import are_labels, are_scores
from harness.answers.outputs import varies_by_row
from harness.errors import TargetError
from harness.reasons import Reason
from harness.rows import Answers, Array
from harness.target.base import target_error
from harness.target.model import Accuracy

_ROUNDING = 1e-6
_NEARLY = 0.98
Pair = tuple[Array, ...]
"""For OLD and for NEW."""


@dataclass(frozen=True)
class OutputReading:
    """One output as a prediction of the label, row by row. What it cannot give is empty."""

    output: str
    skills: list[float]
    """For OLD and NEW: 0 for a constant answer, and 1 for a perfect model."""
    errors: Pair = ()
    given: Pair = ()
    """The name of each row's class."""
    ranks: Pair = ()
    """The scores of each of `ranked`. Of two classes, only the second is ranked."""
    ranked: tuple[str, ...] = ()
    note: Reason | None = None


def readings(old: Answers, new: Answers, labels: Array, settings: Accuracy) -> list[OutputReading]:
    """That of the output which predicts best, and that of any score behind its class.

    A class is preferred to a score, since callers act on it, whatever threshold made it.
    """
    if settings.output:
        scores.predicting_output(old, settings)
    found, failure = [], target_error("the replies hold no output")
    for name in old:
        try:
            found.append(_reading(name, (old[name], new[name]), labels, settings))
        except TargetError as error:
            failure = error if settings.output in (name, None) else failure
    if not (named := [each for each in found if settings.output in (each.output, None)]):
        raise failure
    best = max(named, key=lambda r: r.skills[0] * (4 if r.given and not r.ranks else 1))
    if best.ranks:
        renamed = (_renamed(each, labels) for each in found if each.given and not each.ranks)
        return [best, *(each for each in renamed if each and _is_behind(best, each))]
    if best.errors:
        return [best]
    behind = [replace(each, given=()) for each in found if each.ranks and _is_behind(each, best)]
    return [best, *sorted(behind, key=lambda each: -each.skills[0])[:1]]


def _renamed(chosen: OutputReading, labels: Array) -> OutputReading | None:
    """A class that the server spells in its own way, such as `fraud` where the label is 1."""
    truth = scores.class_names(labels)
    own, known = sorted(set(chosen.given[0]) - {None}), sorted(set(truth))
    if not (1 < len(own) <= len(known) and set(own).isdisjoint(known)):
        return None
    places = np.array([own.index(name) if name in own else -1 for name in chosen.given[0]])
    order = _likely_order(places, truth, known, len(own), is_index=True)
    names = dict(zip(own, order, strict=True))
    given = tuple(np.array(list(map(names.get, side)), object) for side in chosen.given)
    return replace(chosen, given=given)


def _is_behind(scored: OutputReading, chosen: OutputReading) -> bool:
    """A confidence in whichever class was chosen ranks nothing, so its AUC would mean nothing."""
    return _mean_auc(scored.ranks[0], scored.ranked, chosen.given[0]) >= _NEARLY


def _reading(name: str, sides: Pair, labels: Array, settings: Accuracy) -> OutputReading:
    old, new = sides
    if varies_by_row(old) or varies_by_row(labels) or old.shape != new.shape:
        raise target_error(f"the shape of {name!r}, or of the label, varies by row")
    if old.dtype != object and new.dtype == object:
        raise target_error(f"NEW's {name!r} holds other values than OLD's")
    if scores.is_regression(old, labels, settings):
        return _regression(name, sides, scores.as_floats(labels))
    if settings.stated_task == "regression" or not are_labels(labels):
        raise target_error(f"{name!r} does not hold amounts of the same shape as the labels")
    truth, note = scores.class_names(labels), None
    known = sorted(set(truth), key=lambda text: (len(text) * text.isdigit(), text))
    is_numeric = old.dtype.kind in "iufb" and old.ndim <= 2
    is_score = is_numeric and (not are_labels(old) or len(known) == 2 < len(np.unique(old)))
    width = old.shape[1] if old.ndim == 2 else 2 if is_score else len(settings.classes or known)
    positions = set(map(str, range(width)))
    own = set(scores.class_names(old)) - {None} if is_numeric and not is_score else set()
    is_index = own <= positions and not own <= set(known)
    is_unnamed = not (settings.classes or set(known) <= positions)
    if (is_score or is_index) and is_unnamed and len(known) <= width:
        order = _likely_order(old, truth, known, width, is_index=is_index)
        settings = settings.model_copy(update={"classes": tuple(order)})
        sentence = f"{name!r} was taken to stand for these classes, in this order"
        advice = "`classes` in [accuracy] sets them"
        note = Reason("classes", sentence, ", ".join(order[:30]), advice=advice)
    if is_score:
        return replace(_scored(name, sides, truth, settings), note=note)
    if not are_labels(old):
        raise target_error(f"{name!r} holds neither a class nor the scores of the classes")
    given = tuple(map(scores.class_names, sides))
    if is_index:
        names = {str(n): x for n, x in enumerate(scores.class_names(np.array(settings.classes)))}
        given = tuple(np.array([names.get(x, x) for x in side], object) for side in given)
    return OutputReading(name, [_kappa(side, truth) for side in given], given=given, note=note)


def _regression(name: str, sides: Pair, labels: Array) -> OutputReading:
    """Rounding is added to each error, so that a perfect OLD still has one to compare with."""
    labels = labels.reshape(len(labels), -1)
    rounding = _ROUNDING * (float(np.abs(labels).mean()) or 1)
    answers = (_filled(side.reshape(labels.shape), labels.mean(axis=0)) for side in sides)
    errors = tuple(np.abs(side - labels).mean(axis=1) + rounding for side in answers)
    constant = np.abs(labels - labels.mean(axis=0)).mean() + rounding
    return OutputReading(name, [float(1 - side.mean() / constant) for side in errors], errors)


def _scored(name: str, sides: Pair, truth: Array, settings: Accuracy) -> OutputReading:
    sides = tuple(map(scores.as_floats, sides))
    classes = scores.scored_classes(sides[0], set(truth), settings)
    ranked = tuple(classes[len(classes) == 2 :])
    ranks = tuple(
        _filled(side.reshape(len(side), -1)[:, -len(ranked) :], -np.inf) for side in sides
    )
    skills = [2 * _mean_auc(side, ranked, truth) - 1 for side in ranks]
    # The default threshold means nothing to a logit, or to a score in points.
    decides = sides[0].ndim > 1 or are_scores(sides[0]) or "threshold" in settings.model_fields_set
    given = tuple(scores.predicted(side, classes, settings.threshold) for side in sides if decides)
    return OutputReading(name, skills, (), given, ranks, ranked)


def _filled(output: Array, guess: Array | float) -> Array:
    """A row without an answer counts as a blind guess, so leaving out hard rows gains nothing."""
    numbers = scores.as_floats(output)
    return np.where(np.isfinite(numbers), numbers, guess)


def _likely_order(
    old: Array, truth: Array, known: list[str], width: int, *, is_index: bool
) -> list[str]:
    """The sorted labels, as most libraries order them, unless OLD's answers show another order."""
    if width == len(known) == 2 and not is_index:
        is_reversed = _mean_auc(old.reshape(len(old), -1)[:, -1:], (known[1],), truth) < 0.5
        return known[::-1] if is_reversed else known
    places = old.argmax(axis=1) if old.ndim == 2 else _filled(old, -1).astype(int)
    counts = Counter(zip(places[places >= 0].tolist(), truth[places >= 0].tolist(), strict=True))
    taken: dict[int, str] = {}
    for (place, label), _ in counts.most_common():
        if place not in taken and label not in taken.values():
            taken[place] = label
    as_sorted, as_taken = (
        sum(counts[x] for x in each) for each in (enumerate(known), taken.items())
    )
    if len(known) == width and as_sorted >= _NEARLY * as_taken:
        return known
    left = (label for label in known if label not in taken.values())
    return [taken.get(place) or next(left, f"class {place}") for place in range(width)]


def _mean_auc(ranks: Array, classes: tuple[str, ...], truth: Array) -> float:
    each = [(column, truth == name) for column, name in zip(ranks.T, classes, strict=False)]
    areas = [scores.placements(s, own)[own].mean() for s, own in each if 0 < own.sum() < len(own)]
    return float(np.mean(areas or 0.5))


def _kappa(given: Array, truth: Array) -> float:
    """Cohen's: the agreement beyond what the rates of the classes would bring by chance."""
    theirs = Counter(given.tolist())
    chance = sum(n * theirs[name] for name, n in Counter(truth.tolist()).items()) / len(truth) ** 2
    return float((np.mean(given == truth) - chance) / (1 - chance)) if chance < 1 else 0.0
