"""A model's answers against labels: accuracy and AUC, or the errors of a regression."""

from collections.abc import Iterable, Sequence

import numpy as np

from harness.answers.labels import are_labels, are_scores, winners
from harness.answers.outputs import per_row, varies_by_row
from harness.rows import Answers, Array, by_row, cells, join, missing
from harness.target.base import suggestion, target_error
from harness.target.model import Accuracy

_NO_LABELS = "the `label` column is empty"
_MOST_WHOLE_CLASSES = 20


def score(answers: Answers, labels: Array, settings: Accuracy) -> dict[str, float]:
    """A classifier's `accuracy`, and `auc` where the output scores one of two classes.

    The output may be a class, the score of the positive class, or a score for each class.
    """
    output, labels = _labelled(answers, labels, settings)
    truth = class_names(labels)
    classes = scored_classes(output, set(truth), settings)
    scores = {"accuracy": float(np.mean(predicted(output, classes, settings.threshold) == truth))}
    if len(classes) == len(set(truth)) == 2:
        positive = truth == classes[1]
        ranking = output.reshape(len(output), -1)[:, -1]
        scores["auc"] = float(placements(ranking, positive)[positive].mean())
    return scores


def score_parts(parts: Iterable[tuple[Answers, Array]], settings: Accuracy) -> dict[str, float]:
    """As `score`, or else `mae`, `rmse` and `r2`, for rows that come a few at a time.

    The scores of over two classes may be too many to hold, so those are counted as they come.
    """
    held, right, labelled = [], 0, 0
    for answers, labels in parts:
        output = predicting_output(answers, settings)
        if output[:1].size <= max(2, labels[:1].size):
            held.append({"output": output, "label": labels})
        elif count := int((~missing(labels)).sum()):
            right += round(count * score(answers, labels, settings)["accuracy"])
            labelled += count
    if held:
        whole = join(held)
        answers = {settings.output or "": whole["output"]}
        output, labels = _labelled(answers, whole["label"], settings)
        if not is_regression(output, labels, settings):
            return score(answers, whole["label"], settings)
        errors = np.nan_to_num(as_floats(output) - as_floats(labels), nan=np.inf, posinf=np.inf)
        squared, variance = float(np.mean(errors**2)), float(as_floats(labels).var(axis=0).mean())
        scores = {"mae": float(np.abs(errors).mean()), "rmse": squared**0.5}
        return scores | ({"r2": 1 - squared / variance} if variance else {})
    if not labelled:
        raise target_error(_NO_LABELS)
    return {"accuracy": right / labelled}


def is_regression(output: Array, labels: Array, settings: Accuracy) -> bool:
    """Whether the output estimates the label as an amount. No label may be missing."""
    fits = output.shape == labels.shape and {output.dtype.kind, labels.dtype.kind} <= set("iuf")
    if settings.stated_task or not fits:
        return fits and settings.stated_task == "regression"
    if not are_labels(labels):
        return True
    distinct = len(np.unique(labels))
    if not are_labels(output):
        return distinct > 2 and not are_scores(output)
    # A wrong class is as far from the label as any other, but a wrong amount is near it.
    misses = np.abs(as_floats(output) - as_floats(labels))
    misses = misses[misses > 0]
    return distinct > _MOST_WHOLE_CLASSES and bool(2 * misses.sum() < len(misses) * labels.std())


def as_floats(column: Array) -> Array:
    """With NaN for what is missing."""
    return np.asarray(np.ma.filled(column.astype(np.float64), np.nan))


def class_names(values: Array) -> Array:
    """Each class as text, or None. A CSV file's `1` or `True` is a reply's `1.0` or `true`."""

    def name(value: object) -> str | None:
        if isinstance(value, bool) or (isinstance(value, float) and value.is_integer()):
            value = int(value)
        text = value.decode(errors="replace") if isinstance(value, bytes) else str(value)
        return None if value is None else {"true": "1", "false": "0"}.get(text.lower(), text)

    return np.array(list(map(name, cells(values))), object)


def scored_classes(output: Array, truth: set[str], settings: Accuracy) -> list[str]:
    """The classes that the output scores, in its order. Empty if it holds classes itself."""
    width = output.shape[1] if output.ndim == 2 else 2
    classes: list[str] = class_names(np.array(settings.classes or range(width), object)).tolist()
    if output.ndim > 1 and (output.shape[1:] != (len(classes),) or output.dtype.kind not in "iuf"):
        raise target_error(f"an output of shape {list(output.shape)} does not fit [accuracy]")
    may_score = (output.ndim > 1 or output.dtype.kind == "f") and len(classes) == width
    if may_score and truth <= set(classes):
        return classes
    if not are_labels(output):
        raise target_error(
            f"the labels are not the classes {', '.join(classes[:30])} that the output scores; "
            "list the labels in the output's order under `classes` in [accuracy]"
        )
    return []


def predicted(output: Array, classes: Sequence[str], threshold: float) -> Array:
    """The name of each row's class, or None. `classes` are those that the output scores."""
    if not classes:
        return class_names(output)
    names = np.array([*classes, None], object)
    return np.asarray(names[np.where(by_row(missing(output)), -1, winners(output, threshold))])


def placements(scores: Array, positive: Array) -> Array:
    """For each row, the share of the other kind's rows against which it is ranked rightly, with
    ties counted as half. Their mean over either kind is the AUC."""
    group = np.unique(scores, return_inverse=True)[1]
    shares = (np.bincount(group, kind) / kind.sum() for kind in (positive, ~positive))
    positives, negatives = (share.cumsum() - share / 2 for share in shares)
    return np.asarray(np.where(positive, negatives[group], 1 - positives[group]))


def predicting_output(answers: Answers, settings: Accuracy) -> Array:
    if settings.output is None and len(answers) == 1:
        return next(iter(answers.values()))
    if settings.output not in answers:
        advice = suggestion(settings.output or "", answers)
        raise target_error(
            f"set `output` in [accuracy] to the one that predicts the label; {advice}"
        )
    return answers[settings.output]


def likely_predictor(answers: Answers, labels: Array) -> str | None:
    """The only output that holds the labels' classes, or else the only one that holds scores."""
    truth = set(class_names(labels))
    classes = [n for n, own in answers.items() if are_labels(own) and truth & set(class_names(own))]
    found = classes or [name for name, own in answers.items() if are_scores(own)]
    return found[0] if len(found) == 1 else None


def _labelled(answers: Answers, labels: Array, settings: Accuracy) -> tuple[Array, Array]:
    output = predicting_output(answers, settings)
    if varies_by_row(output) or not output.size:
        raise target_error(
            "an output that is empty, or whose shape varies by row, does not fit [accuracy]; "
            "set `output` there to one that holds a class or the scores of the classes"
        )
    if not (labelled := ~by_row(missing(labels))).any():
        raise target_error(_NO_LABELS)
    return per_row(output[labelled]), per_row(labels[labelled])
