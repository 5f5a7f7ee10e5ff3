"""The statistics and the verdict, on answers and times whose truth is known."""

import numpy as np
import pytest

from benchmarks.gate.simulator import Servers, classifiers, regressors, scoring_twins
from harness.answers import intervals
from harness.answers.scores import score_parts
from harness.gate.quality import Paired, compare_quality
from harness.gate.slices import cuts, sliceable
from harness.gate.speed import compare_speed, looks
from harness.gate.verdict import judge
from harness.target.model import Accuracy, Gate

ROWS = 3000
RISKS = intervals.Risks(0.025, 0.025)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def judged(rows, **settings):
    quality = compare_quality(rows, Accuracy(**settings), Gate())
    return judge(quality, None), quality


def test_the_bounds_agree_with_the_published_ones():
    assert intervals.t_quantile(0.025, 14) == pytest.approx(2.145, rel=0.01)
    assert intervals.t_quantile(0.0001, 9) == pytest.approx(6.010, rel=0.02)
    none = np.zeros(100, bool)  # Without a disagreement, Tango's bound is z² / (n + z²).
    assert intervals.share(none, none, RISKS)[3:] == pytest.approx((-0.037, 0.037), rel=0.01)


def test_intervals_hold_the_truth_as_often_as_they_say(rng):
    held = np.zeros(4)
    for _ in range(150):
        luck, errors = rng.random(400), np.abs(rng.standard_t(4, (2, 400)))
        pairs = Servers(rng, 0.3).offer(30).pairs
        pairs = pairs[~np.isnan(pairs["old"] + pairs["new"])]
        is_class = luck[:, None] < 0.3
        found = [
            (intervals.share(luck < 0.1, (luck > 0.03) & (luck < 0.15), RISKS), 0.02),
            (intervals.ratio_of_means(errors[0], 1.1 * errors[1], RISKS), 0.1),
            (intervals.auc(*(is_class + rng.normal(size=(2, 400, 1))), is_class, RISKS), 0),
            (
                intervals.ratio_of_quantiles(pairs["old"], pairs["new"], pairs["due"], 0.95, RISKS),
                0.3,
            ),
        ]
        held += [each.low <= truth <= each.high for each, truth in found]
    assert ((held >= 135) & (held < 150)).all(), held


def test_twins_pass_and_a_drop_fails(rng):
    judgement, quality = judged(scoring_twins(rng, 10_000))
    assert (judgement.verdict, quality.slices_judged) == ("pass", 104)
    judgement, quality = judged(classifiers(rng, ROWS, 0.05))
    (accuracy,) = quality.overall
    assert judgement.verdict == "fail"
    assert accuracy.low < -0.05 < accuracy.high < accuracy.margin == -0.01
    assert accuracy.fixed - accuracy.broke == round(ROWS * accuracy.change)
    assert judged(regressors(rng, ROWS, 0.1))[0].verdict == "fail"
    assert judged(regressors(rng, ROWS, -0.1))[0].verdict == "pass"


def test_too_few_rows_say_how_many_would_decide(rng):
    rows = scoring_twins(rng, 100)
    judgement, quality = judged(Paired(rows.old, rows.old, rows.labels, rows.columns))
    assert judgement.verdict == "inconclusive"
    assert "about 280 rows would decide" in judgement.reason
    assert quality.slices_too_small > 50
    rows = scoring_twins(rng, 300)
    assert judged(Paired(rows.old, rows.old, rows.labels, {}))[0].verdict == "pass"


def test_a_model_that_is_inverted_in_one_tail_fails(rng):
    rows = scoring_twins(rng, 8000)
    is_tail = rows.columns["y"] > np.quantile(rows.columns["y"], 0.995)
    new = {"score": np.where(is_tail, 1 - rows.old["score"], rows.old["score"])}
    judgement, quality = judged(Paired(rows.old, new, rows.labels, rows.columns))
    assert judgement.verdict == "fail"
    assert "worse" not in [figure.standing for figure in quality.overall]
    assert (quality.by_slice[0].slice.column, quality.by_slice[0].slice.rows) == ("y", 40)


def test_slices_cover_categories_gaps_and_elements():
    columns = {"v": np.arange(200.0).reshape(100, 2) / 3, "picture": np.zeros((100, 8, 8))}
    columns["city"] = np.array(["Oslo", "Lima", None, "Oslo"] * 25, object)
    found = {(c.column, c.condition): len(c.places) for c in cuts(sliceable(columns))}
    assert {column for column, _ in found} == {"v[0]", "v[1]", "city"}
    assert found["city", "= Oslo"] == 50
    assert found["city", "is missing"] == 25
    assert found["v[1]", "<= 13"] == 20


NAMES = np.array(["dog", "cat", "fox"], object)


def softmax(logits):
    return np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True)


@pytest.mark.parametrize(
    ("classes", "labels", "reply", "figures"),
    [
        (2, NAMES, lambda z: {"p": softmax(z)[:, 1]}, ["accuracy of p", "AUC of p"]),
        (2, np.array([False, True]), lambda z: {"z": z[:, 1] - z[:, 0]}, ["AUC of z"]),
        (2, np.array([1, 2]), lambda z: {"c": z.argmax(1) + 1.0}, ["accuracy of c"]),
        (3, NAMES, lambda z: {"p": softmax(z)}, ["accuracy of p", "AUC of p"]),
        (3, np.array([1, 2, 3]), lambda z: {"z": z}, ["accuracy of z", "AUC of z"]),
        (3, NAMES, lambda z: {"index": z.argmax(1)}, ["accuracy of index"]),
        (
            2,
            NAMES,
            lambda z: {
                "version": np.full(len(z), 3),
                "confidence": softmax(z).max(1),
                "p": softmax(z)[:, 1],
                "class": NAMES[z.argmax(1)],
            },
            ["accuracy of class", "AUC of p"],
        ),
    ],
)
def test_the_output_that_predicts_is_found(rng, classes, labels, reply, figures):
    truth = rng.integers(classes, size=1000)
    noise = rng.normal(size=(1000, classes))
    good, bad = (reply(np.eye(classes)[truth] * skill + noise) for skill in (2, 1))
    judgement, quality = judged(Paired(good, bad, labels[truth], {}))
    assert (judgement.verdict, [c.name for c in quality.overall]) == ("fail", figures)
    assert min(c.old for c in quality.overall) > 0.8
    assert judged(Paired(bad, good, labels[truth], {}))[0].verdict == "pass"


def test_labels_that_the_answers_do_not_predict_are_no_evidence(rng):
    answers = {"class": rng.choice(NAMES, ROWS)}
    for labels in (rng.integers(3, size=ROWS), rng.random(ROWS)):
        assert judged(Paired(answers, answers, labels, {}))[0].verdict == "inconclusive"


@pytest.mark.parametrize("is_labelled", [True, False])
def test_the_margin_does_not_excuse_losing_a_rare_class(is_labelled):
    labels = (np.arange(10_000) < 50).astype(int)
    rows = Paired({"c": labels}, {"c": 0 * labels}, labels if is_labelled else None, {})
    assert judged(rows)[0].verdict == "fail"


def test_without_labels_distributions_are_compared(rng):
    rows = scoring_twins(rng, 8000)
    judgement, _ = judged(Paired(rows.old, rows.new, None, rows.columns))
    assert judgement.verdict == "pass"
    assert "quality was not measured" in judgement.reason
    moved = {"score": np.where(rows.columns["city"] == "city 7", 0.99, rows.old["score"])}
    judgement, _ = judged(Paired(rows.old, moved, None, rows.columns))
    assert judgement.verdict == "fail"
    assert "city = city 7" in judgement.reason
    prices, dead = {"price": rows.columns["x"]}, {"price": np.zeros(8000)}
    assert "spread of price" in judged(Paired(prices, dead, None, {}))[0].reason
    assert judged(Paired(dead, dead, None, {}))[0].verdict == "inconclusive"


def standings(offer, seconds=180):
    speed = compare_speed(offer, seconds, Gate())
    return {c.name.split()[0]: c.standing for c in speed.overall}, speed


def changed(rng, change):
    def offer(seconds):
        made = servers.offer(seconds)
        change(made.pairs)
        return made

    servers = Servers(rng)
    return offer


def test_the_load_goes_on_until_it_decides(rng):
    assert looks(180) == [30, 44, 64, 93, 135, 180]
    assert looks(5) == [5]
    found, speed = standings(Servers(rng).offer)
    assert found["p50"] == found["p95"] == found["error"] == "within"
    assert speed.seconds < 180
    found, speed = standings(Servers(rng, 1.0).offer)
    assert (found["p50"], speed.seconds) == ("worse", 30)
    found, speed = standings(Servers(rng, 0.18).offer, 44)
    assert (found["p50"], speed.seconds) == ("unclear", 44)
    _, quality = judged(scoring_twins(rng, 1000))
    assert "seconds of load (--max-time) would decide" in judge(quality, speed).reason


@pytest.mark.parametrize(
    ("figure", "every", "factor"), [("p95", 10, 5), ("p99", 30, 50), ("error", 15, np.nan)]
)
def test_a_fault_in_some_requests_shows(rng, figure, every, factor):
    def spoil(pairs):
        pairs["new"][::every] *= factor

    assert standings(changed(rng, spoil))[0][figure] == "worse"


def test_one_slow_spell_is_not_many_slow_requests(rng):
    def stall(pairs):
        pairs["new"][100:200] *= 10

    assert "worse" not in standings(changed(rng, stall), 30)[0].values()


def test_a_rise_under_the_floor_is_within_the_margin(rng):
    def shrink(pairs):
        pairs["old"] /= 100
        pairs["new"] /= 50

    assert "worse" not in standings(changed(rng, shrink))[0].values()


def test_a_regression_has_scores_of_its_own():
    parts = [
        ({"y": np.array([1.5, 2.0])}, np.array([1, 2])),
        ({"y": np.array([4.0])}, np.array([3])),
    ]
    expected = {"mae": 0.5, "rmse": (1.25 / 3) ** 0.5, "r2": 1 - 1.25 / 2}
    assert score_parts(parts, Accuracy()) == pytest.approx(expected)
