from pathlib import Path

import pytest

from harness.errors import HarnessError
from harness.report import Delivery
from harness.report.baseline import against
from harness.report.files import read_report
from tests.support.reports import capacity, diff, load, result, save, suite, timed, written


def test_new_failures_fixes_and_checks_that_stopped_running():
    pairs = {
        "a.breaks": ("passed", "failed"),
        "a.worsens": ("warned", "failed"),
        "a.stays": ("failed", "failed"),
        "a.mends": ("failed", "passed"),
        "a.excused": ("failed", "known"),
        "a.vanishes": ("failed", "unsupported"),
    }
    before, after = (suite(*(result(c, both[n]) for c, both in pairs.items())) for n in (0, 1))
    changes = against(after, before, None).baseline
    assert changes.new_failures == [
        "a.breaks on alpha v2-rest: passed, now failed",
        "a.worsens on alpha v2-rest: warned, now failed",
    ]
    assert changes.fixed == ["a.mends on alpha v2-rest: failed, now passed"]
    assert changes.no_longer_run == ["a.vanishes on alpha v2-rest: was failed"]


@pytest.mark.parametrize(
    ("before", "after", "margin", "verdict"),
    [
        (load(p99=20), load(p99=40), None, "pass"),
        (load(p99=20), load(p99=22), 10, "pass"),
        (load(p99=20), load(p99=22.1), 10, "fail"),
        (load(p99=20), load(p99=10), 0, "pass"),
        (load(p99=20), load(p99=40, name="renamed"), 10, "fail"),
        (load("wrong"), load("wrong"), 10, "fail"),
        (load(rate=100), load(rate=200), 10, "error"),
        (load(), load(p99=40, verdict="inconclusive", limit="generator"), 10, "inconclusive"),
        (load(verdict="inconclusive", limit="generator"), load(), 10, "error"),
        (load(p99=20, rate=10), load(p99=40, rate=10), 10, "pass"),
        (suite(timed(2, 8)), suite(timed(3, 8)), 20, "fail"),
        (suite(timed(2, 8)), suite(timed(2, 80)), 20, "pass"),
        (suite(result()), suite(timed(3, 8)), 20, "error"),
        (capacity(rps=200), capacity(rps=150), 20, "fail"),
        (capacity(rps=200), capacity(rps=400), 20, "pass"),
        (capacity(rps=200), capacity(rps=150, limit="generator"), 20, "error"),
        (diff(), diff(), None, "fail"),
    ],
)
def test_verdict_against_a_baseline(before, after, margin, verdict):
    assert against(after, before, margin).verdict == verdict


def test_errors_and_wrong_answers_under_load_are_new_failures():
    assert against(load("wrong"), load(), None).baseline.new_failures == [
        "right answers on alpha v2-rest: pass, now fail",
        "no errors on alpha v2-rest: pass, now fail",
    ]


def test_a_shift_past_the_margin_shows_everywhere_and_can_be_judged_again(harness):
    save("old", load(p99=20))
    save("new", load(p99=30))
    run = harness("report new --baseline old/report.json --margin 20 --report out")
    assert run.exit_code == 1
    for text in (run.output, *written("out").values()):
        assert "p99 on alpha v2-rest is 50.0% worse than the baseline" in text
    assert harness("report out --baseline old --margin 60").exit_code == 0


def test_the_baseline_may_be_the_report_that_is_about_to_be_replaced():
    save("out", load(p99=20))
    delivery = Delivery(Path("out"), Path("out/report.json"))
    delivery.finish(load(p99=30), lambda report, out: None)
    assert read_report(Path("out")).baseline.shifts[1].before == 20


def test_merged_loads_are_compared_rate_by_rate(harness):
    for run, p99 in (("old", 20), ("new", 40)):
        save(f"{run}/slow", load(rate=10))
        save(f"{run}/fast", load(rate=100, p99=p99))
    harness("report old --report all")
    run = harness("report new --baseline all --margin 10")
    assert "FAIL: p99 on alpha v2-rest (rate 100, batch 1, json) is 100.0% worse" in run.output


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"margin": 10}, "--margin needs --baseline"),
        ({"baseline": Path("absent.json")}, "cannot read absent.json"),
        ({"baseline": Path("old"), "kind": "capacity"}, "is a load report"),
        ({"baseline": Path("old"), "margin": float("nan")}, "takes a percentage"),
        ({"baseline": Path("old"), "margin": 5, "kind": "diff"}, "no latency"),
    ],
)
def test_a_baseline_that_cannot_serve_is_refused_before_the_run(keys, message):
    save("old", load())
    with pytest.raises(HarnessError, match=message):
        Delivery(None, **keys)
