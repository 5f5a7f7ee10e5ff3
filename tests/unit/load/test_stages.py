"""Stages and weights, on made-up samples."""

import itertools
import math

import numpy as np
import pytest

from harness.errors import HarnessError
from harness.load import Plan
from harness.load.figures.stages import StageTotals
from harness.load.judging.objectives import Stretch, judge_objective, worst_stage
from harness.load.messages import SAMPLE, WorkerReport
from harness.load.plan import parse_stage
from harness.load.run import split
from harness.load.schedule import planned_times


def staged(*texts, **keys):
    return Plan(stages=tuple(map(parse_stage, texts)), **keys)


def times_of(plan, *share):
    return np.array(list(itertools.takewhile(math.isfinite, planned_times(plan, *share))))


@pytest.mark.parametrize(("arrivals", "within"), [("even", 0.001), ("poisson", 0.1)])
def test_each_second_gets_the_area_under_the_rate(arrivals, within):
    plan = staged("1s:2000", "2s:0-8000", "1s:9000", "2s:8000-0", arrivals=arrivals)
    counts = np.bincount(times_of(plan).astype(int))
    assert counts == pytest.approx([2000, 2000, 2000, 6000, 9000, 6000, 2000], rel=within)
    assert (plan.duration_s, plan.expected_requests) == (6, 29_000)
    assert [plan.rate_at(second) for second in (-1, 2, 3, 6)] == [2000, 4000, 9000, 0]


def test_any_number_of_workers_keeps_one_schedule():
    plan = staged("1s:0-50", "500ms:400")
    shares = np.concatenate([times_of(plan, worker, 3) for worker in range(3)])
    assert sorted(shares) == times_of(plan).tolist()


def test_a_spike_misses_an_objective_that_the_whole_run_would_meet():
    plan = staged("100s:100", "100ms:500", "10s:100", warmup_s=0, objectives=("p99<50ms",))
    due = times_of(plan)
    samples, in_spike = np.zeros(len(due), SAMPLE), (due >= 100) & (due < 100.1)
    samples["due"] = samples["sent"] = due
    samples["done"] = due + np.where(in_spike, 0.5, 0.01)
    assert in_spike.mean() < 0.01
    totals = StageTotals(plan)
    for part in np.array_split(samples, 7):
        totals.add(WorkerReport("local", part.tobytes()))
    stages = totals.results()
    assert [stage.requests for stage in stages] == [10_000, 50, 1000]
    [objective] = plan.parsed_objectives()
    rulings = [judge_objective(objective, Stretch(own, 0, 1)) for own in totals.totals]
    assert [ruling.judgement.verdict for ruling in rulings] == ["pass", "fail", "pass"]
    assert (
        worst_stage(rulings).judgement.reason == "in stage 2: p99 was 500 ms, which misses p99<50ms"
    )


def test_weights_share_every_rate_and_one_target_runs_the_commands():
    plans = split(staged("2s:100-400", commands=((1, "deploy"),)), 2, [3, 1])
    assert [plan.stages for plan in plans] == [((2, 75, 300),), ((2, 25, 100),)]
    assert [plan.commands for plan in plans] == [((1, "deploy"),), ((1, ""),)]
    assert [plan.rate for plan in split(Plan(rate=90), 3)] == [30, 30, 30]


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda: staged("30s"), "like 30s:100"),
        (lambda: staged("30s:-5"), "like 30s:100"),
        (lambda: staged("30s:nan"), "rate of a --stage must be"),
        (lambda: staged("30s:0"), "not stay there"),
        (lambda: staged("30s:5", rate=9), "leave out --rate"),
        (lambda: staged(*["1s:5"] * 51), "number of stages"),
        (lambda: split(Plan(rate=9), 2, [1]), "once for each target"),
        (lambda: split(Plan(rate=9), 2, [1, 0]), "--weight must be"),
        (lambda: split(Plan(concurrency=9), 2), "need --rate or --stage"),
    ],
)
def test_bad_traffic_is_refused_with_its_cause(make, reason):
    with pytest.raises(HarnessError, match=reason):
        make()
