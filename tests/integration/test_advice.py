"""Following our own advice never passes a fault, and does pass lower precision."""

import math
import random
import re
import tomllib

import pytest

from tests.support import structured
from tests.support.structured import halved
from tests.unit.answers.judging import tallied

ROWS = 40
SETTING = re.compile(r"set (\w+ = \S+) in \[tolerance(?:\.outputs\.(\w+))?\]")


def probability(seed):
    draw = random.Random(seed)
    return 0.5 + draw.choice([-1, 1]) * draw.uniform(0.01, 0.49)


def detections(seed):
    draw = random.Random(seed)
    return [{"label": "car", "score": draw.uniform(0.3, 1), "box": [draw.uniform(9, 600)] * 4}]


MODELS = {
    "probability": probability,
    "price": lambda seed: random.Random(seed).lognormvariate(5, 1.2),
    "labelled": lambda seed: {"label": "ab"[probability(seed) > 0.5], "p": probability(seed)},
    "classifier": structured.labels,
    "entities": structured.entities,
    "detections": detections,
    "pairs": lambda seed: structured.pairs(structured.ranking(seed)),
    "embedding": structured.embedding,
}


def mapped(change, value):
    if isinstance(value, dict):
        return {key: mapped(change, inner) for key, inner in value.items()}
    if isinstance(value, list):
        return [mapped(change, inner) for inner in value]
    return change(value) if isinstance(value, float) else value


def in_rows(count, change):
    return lambda rows: [mapped(change, row) for row in rows[:count]] + rows[count:]


FAULTS = {
    "one outlier": in_rows(1, lambda x: x * 1.03),
    "a few outliers": in_rows(5, lambda x: x * 0.95),
    "most rows": in_rows(30, lambda x: x * 1.03),
    "scale": in_rows(ROWS, lambda x: x * 1.05),
    "bias": in_rows(ROWS, lambda x: x + 0.05),
    "one zero": in_rows(1, lambda x: 0.0),
    "two rows swapped": lambda rows: [rows[1], rows[0], *rows[2:]],
    "constant": lambda rows: rows[:1] * len(rows),
}


def verdict_after_advice(old, new):
    keys = {}
    for _ in range(5):
        verdict, reason = tallied(old, new, **keys).judge()
        if not (settings := SETTING.findall(reason)):
            return verdict
        for setting, output in settings:
            table = keys.setdefault("outputs", {}).setdefault(output, {}) if output else keys
            table.update(tomllib.loads(setting))
    raise AssertionError(f"the advice never ends: {reason}")


def answers(model, seed):
    return [MODELS[model](1000 * seed + n) for n in range(ROWS)]


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("seed", range(2))
def test_advice_passes_lower_precision_and_no_fault(model, seed):
    old = answers(model, seed)
    assert tallied(old, halved(old)).judge().verdict == "fail"
    assert verdict_after_advice(old, halved(old)) == "pass"
    for name, fault in FAULTS.items():
        if (model, name) != ("price", "bias"):  # Five cents are within a price's half precision.
            assert verdict_after_advice(old, halved(fault(old))) != "pass", name
        assert verdict_after_advice(old, fault(old)) != "pass", name


def test_a_label_that_rounding_flips_stays_caught():
    old = [*answers("probability", 0), 0.50001]
    tally = tallied(old, halved(old))
    assert "would hide flipped labels" in tally.judge().reason
    assert verdict_after_advice(old, halved(old)) == "fail"


def test_rounding_beside_an_outlier_gets_a_tolerance_that_still_catches_it():
    old = answers("probability", 0)
    reason = tallied(old, halved(FAULTS["one outlier"](old))).judge().reason
    assert [each.code for each in reason.statements[1:]] == ["percentiles", "outliers", "rounding"]
    assert SETTING.search(reason)


def confident(seed, error):
    """The probabilities of a model that is sure of all rows but three. `error` is in its logits."""
    draw, rounding = random.Random(seed), random.Random(-seed - 1)
    logits = [draw.uniform(0.5, 1.5) if row < 3 else draw.uniform(6, 9) for row in range(ROWS)]
    return [1 / (1 + math.exp(rounding.gauss(0, error) - logit)) for logit in logits]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("error", [0.002, 0.01])
def test_the_unsure_rows_of_a_confident_model_are_no_outliers(seed, error):
    assert verdict_after_advice(confident(seed, 0), confident(seed, error)) == "pass"


def test_a_fault_in_a_confident_row_does_not_hide_among_the_unsure_rows():
    old, new = confident(0, 0), confident(0, 0.002)
    new[-1] -= 5e-4
    assert "in 1 row, the error in log-odds" in tallied(old, new).judge().reason
    assert verdict_after_advice(old, new) == "fail"


def reranked(error, scramble=False):
    """One relevant document, and two whose scores are near 0. `error` is in the logits."""
    draw, rounding, rows = random.Random(0), random.Random(1), []
    for _ in range(20):
        logits = [draw.uniform(-1, 4), *sorted((-7 - draw.random(), -9), reverse=not scramble)]
        scores = [1 / (1 + math.exp(rounding.gauss(0, error) - logit)) for logit in logits]
        order = sorted(range(3), key=lambda place: -scores[place])
        rows.append({"index": order, "score": [scores[place] for place in order]})
    return rows


def test_advice_does_not_hide_a_wrong_order_among_small_scores():
    old, faulty = reranked(0), reranked(0.01, scramble=True)
    assert verdict_after_advice(old, reranked(0.01)) == "pass"
    assert verdict_after_advice(old, faulty) == "fail"
    assert "rank correlation 0.5" in tallied(old, faulty).judge().reason


def test_a_wrong_offset_is_named_before_the_rounding_around_it():
    old = answers("entities", 0)
    new = halved(old)
    row = max(row for row, entities in enumerate(old) if entities)
    new[row][0]["start"] += 1
    tally = tallied(old, new)
    assert tally.wrong.worst[0].row == row + 1
    assert "largest error" not in tallied(old, new, rtol=0.01).judge().reason
    [changed, rounding] = tally.advice("predictions")
    assert (changed.code, rounding.code) == ("changed", "rounding")
    assert changed.endswith("predictions[].start")


def test_only_large_errors_in_most_rows_are_called_beyond_rounding():
    old = answers("probability", 0)
    for new, is_beyond in ((answers("probability", 1), True), (halved(old), False)):
        errors = tallied(old, new).advisor.errors["predictions"]
        assert bool(errors.beyond_rounding()) == is_beyond
