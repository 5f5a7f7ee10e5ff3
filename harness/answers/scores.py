"""Accuracy and AUC of a model's answers against labels."""

from collections.abc import Iterable

import numpy as np

from harness.answers.compare import per_row, varies_by_row
from harness.errors import TargetError
from harness.rows import Answers, Array, as_column, by_row, cells, join, missing
from harness.target.base import suggestion
from harness.target.model import Accuracy

_NO_LABELS = "the `label` column is empty"


def score(answers: Answers, labels: Array, settings: Accuracy) -> dict[str, float]:
    """`accuracy`, and `auc` where the output scores one of two classes.

    The output may be a class, the score of the positive class, or a score for each class.
    """
    output = _predicting_output(answers, settings)
    if varies_by_row(output) or not output.size:
        raise TargetError(
            "an output that is empty, or whose shape varies by row, does not fit [accuracy]; "
            "set `output` there to one that holds a class or the scores of the classes"
        )
    labelled = ~missing(labels)
    output, truth = output[labelled], cells(labels[labelled])
    output = per_row(output)
    if not truth:
        raise TargetError(_NO_LABELS)
    positive_scores: Array | None = None
    classes = list(settings.classes) or list(range(output.shape[1] if output.ndim == 2 else 2))
    if output.ndim == 2 and output.dtype.kind in "iuf" and output.shape[1] == len(classes):
        predicted = [classes[best] for best in output.argmax(axis=1)]
        positive_scores = output[:, 1] if len(classes) == 2 else None
    elif output.ndim > 1:
        raise TargetError(f"an output of shape {list(output.shape)} does not fit [accuracy]")
    elif output.dtype.kind == "f" and len(classes) == 2 and set(truth) <= set(classes):
        predicted = [classes[bool(above)] for above in output > settings.threshold]
        positive_scores = output
    elif output.dtype.kind == "f" and (output != np.round(output))[~missing(output)].any():
        predicted = []
    else:
        predicted, classes = cells(output), truth
    if not predicted or not set(truth) <= set(classes):
        raise TargetError(
            f"the labels are not the classes {classes} that the output scores; "
            "list the labels in the output's order under `classes` in [accuracy]"
        )
    answered = ~by_row(missing(output))
    right = [ours == theirs for ours, theirs in zip(truth, predicted, strict=True)]
    scores = {"accuracy": float(np.mean(answered & right))}
    if positive_scores is not None and len(set(truth)) == 2:
        scores["auc"] = auc(positive_scores, as_column([label == classes[1] for label in truth]))
    return scores


def score_parts(parts: Iterable[tuple[Answers, Array]], settings: Accuracy) -> dict[str, float]:
    """As `score`, for answers and labels that come a few rows at a time.

    Only AUC needs all rows at once. It does not apply to the scores of over two classes, which may
    be too many to hold, so those are counted as they come.
    """
    held, right, labelled = [], 0, 0
    for answers, labels in parts:
        output = _predicting_output(answers, settings)
        if output[:1].size <= 2:
            held.append({"output": output, "label": labels})
        elif count := int((~missing(labels)).sum()):
            right += round(count * score(answers, labels, settings)["accuracy"])
            labelled += count
    if held:
        whole = join(held)
        return score({settings.output or "": whole["output"]}, whole["label"], settings)
    if not labelled:
        raise TargetError(_NO_LABELS)
    return {"accuracy": right / labelled}


def auc(scores: Array, positive: Array) -> float:
    """The chance that a positive row outscores a negative one, with ties counted as half."""
    _, group, sizes = np.unique(scores, return_inverse=True, return_counts=True)
    ranks = (np.cumsum(sizes) - (sizes - 1) / 2)[group]
    positives = int(positive.sum())
    wins = ranks[positive].sum() - positives * (positives + 1) / 2
    return float(wins / (positives * (len(scores) - positives)))


def _predicting_output(answers: Answers, settings: Accuracy) -> Array:
    if settings.output is None and len(answers) == 1:
        return next(iter(answers.values()))
    if settings.output not in answers:
        advice = suggestion(settings.output or "", answers)
        raise TargetError(
            f"set `output` in [accuracy] to the one that predicts the label; {advice}"
        )
    return answers[settings.output]
