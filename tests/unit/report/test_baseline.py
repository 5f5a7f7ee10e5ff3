from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

from harness.errors import HarnessError
from harness.load.figures.histogram import Histogram
from harness.report import Delivery
from harness.report.baseline import against
from harness.report.files import read_report
from harness.report.merge import combine
from harness.results.diff import DiffReport, Similarity, Spread
from harness.results.load import Usage
from harness.results.merged import ANY_REPORT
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
        (load(p99=20, rate=4), load(p99=40, rate=4), 10, "pass"),
        (suite(timed(2, 8)), suite(timed(3.1, 8)), 20, "fail"),
        (suite(timed(1, 8)), suite(timed(1.9, 8)), 20, "pass"),
        (suite(timed(0.4, 8)), suite(timed(1.3, 8)), 100, "fail"),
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
    assert "FAIL: p99 on alpha v2-rest (rate 100, batch 1, json, data rows) is 100" in run.output


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"margin": 10}, "--margin needs --baseline"),
        ({"baseline": Path("absent.json")}, "cannot read absent.json"),
        ({"baseline": Path("old"), "kind": "capacity"}, "is a load report"),
        ({"baseline": Path("old"), "margin": float("nan")}, "takes a percentage"),
    ],
)
def test_a_baseline_that_cannot_serve_is_refused_before_the_run(keys, message):
    save("old", load())
    with pytest.raises(HarnessError, match=message):
        Delivery(None, **keys)


def varied(report, **settings):
    return report.model_copy(update={"settings": report.settings.model_copy(update=settings)})


def merged(run, **reports):
    return combine({f"{run}/{folder}/load": report for folder, report in reports.items()})


@pytest.mark.parametrize(
    "other",
    [
        varied(load(), data="images"),
        varied(load(), batch=8),
        varied(load(), encoding="raw"),
        varied(load(), arrivals="poisson"),
        varied(load(), client="stock"),
        varied(load(), connections=2),
        varied(load(), stream=True),
        load(commands=[{"command": "./roll-out", "at_s": 4}]),
        load(mix={"beta": 50}),
    ],
)
def test_loads_that_differ_in_one_condition_are_matched_whatever_their_folders(other):
    before = merged("main", a=load(p99=6, mix={}), b=other)
    changes = against(merged("branch", x=other, y=load(p99=45, mix={})), before, 20).baseline
    assert {(s.before, s.after) for s in changes.worse if s.name.startswith("p99 ")} == {(6, 45)}
    assert not changes.not_compared + changes.no_longer_run


@pytest.mark.parametrize("has_part", [True, False], ids=["today", "earlier release"])
def test_parts_with_one_identity_are_matched_by_folder(has_part):
    table = merged("main", gpu=load(p99=6), cpu=load(p99=45)).model_dump(mode="json")
    for part, report in zip(table["parts"], table["reports"], strict=True):
        part["environment"] = report["environment"]
        report["part"] = report["part"] if has_part else ""
    after = merged("branch", cpu=load(p99=45), gpu=load(p99=45))
    judged = against(after, ANY_REPORT.validate_python(table), 20)
    assert judged.verdict == "fail"
    assert all(shift.name.endswith("; gpu/load)") for shift in judged.baseline.worse)


@pytest.mark.parametrize(
    ("after", "said"),
    [
        ({"c": load(), "d": load(), "b": load(name="beta")}, "the baseline has it 2 times"),
        ({"a": load(), "b": load(name="beta")}, "a2/load): only the baseline has it"),
        ({"a": load(), "a2": load(), "b": load(name="beta", rate=7)}, "had rate 100, not rate 7"),
        ({"a": load(), "a2": load(), "b": load(name="gamma")}, "the baseline does not have it"),
        ({"a": load(), "a2": load(), "b": load(name="beta", limit="generator")}, "was the limit"),
    ],
)
def test_a_part_that_cannot_be_compared_does_not_pass_silently(after, said):
    before = merged("main", a=load(), a2=load(), b=load(name="beta"))
    gated = against(merged("branch", **after), before, 20)
    assert gated.verdict == "inconclusive"
    assert said in gated.reason
    shown = against(merged("branch", **after), before, None)
    assert shown.verdict == "pass"
    assert "not compared" in shown.reason or "no longer judged" in shown.reason


@pytest.mark.parametrize(
    ("before", "after", "said"),
    [
        (suite(timed(2, 8), result()), suite(timed(2, 8)), "1 no longer judged"),
        (suite(timed(2, 8), timed(2, 8, target="beta")), suite(timed(2, 8)), "1 no longer judged"),
        (suite(timed(2, 8)), suite(timed(2, 8), timed(2, 8, endpoint="b")), "1 not compared"),
        (
            suite(timed(2, 8), result(endpoint="b")),
            suite(timed(2, 8), timed(2, 8, endpoint="b")),
            "1 not compared",
        ),
        (suite(timed(2, 8), result()), suite(timed(2, 8), result(level="observed")), "1 no longer"),
        (merged("main", a=load()), merged("new", a=load(), b=load(name="b")), "1 not compared"),
    ],
    ids=[
        "fewer checks",
        "one job of a matrix",
        "new endpoint",
        "new [latency]",
        "observed",
        "new job",
    ],
)
def test_asking_for_more_or_less_than_the_baseline_passes_and_says_so(before, after, said):
    judged = against(after, before, 20)
    assert judged.verdict == "pass"
    assert said in judged.reason


def test_a_search_that_reaches_its_cap_again_holds_nothing_up():
    run = merged("main", a=capacity(), b=capacity(name="beta", limit="rate cap"))
    assert against(run, run, 20).verdict == "pass"


@pytest.mark.parametrize(("p99", "verdict"), [(20, "pass"), (40, "fail")])
def test_a_rollout_is_compared_with_a_steady_load_if_there_is_no_other(p99, verdict):
    judged = against(load(p99=p99, commands=[{"command": "./roll-out", "at_s": 4}]), load(), 20)
    assert judged.verdict == verdict
    assert "had no command, not 1 --run-at command" in judged.baseline.notes[0]


def test_an_intermittent_deviation_is_listed_but_is_no_regression():
    before = suite(timed(2, 8), result("a.b"))
    judged = against(suite(timed(2, 8), result("a.b", "known", intermittent=True)), before, 20)
    assert (judged.verdict, len(judged.baseline.new_failures)) == ("pass", 1)


@pytest.mark.parametrize(("accuracy", "verdict"), [(0.986, "pass"), (0.9, "fail")])
def test_the_scores_of_a_random_model_move_by_chance(accuracy, verdict):
    before, after = (
        suite(result(measured={"accuracy": share, "auc": share, "random_answers": 1000}))
        for share in (0.99, accuracy)
    )
    assert against(after, before, 20).verdict == verdict


def test_a_figure_of_an_own_check_does_not_hide_the_latency():
    own = result("own.timing", measured={"p50_ms": 3})
    verdicts = [
        against(suite(timed(p50, 8), own), suite(timed(2, 8), own), 20).verdict for p50 in (2, 9)
    ]
    assert verdicts == ["pass", "fail"]


def test_a_load_from_before_mixes_were_recorded_still_finds_its_partner():
    assert against(load(p99=40, mix={"beta": 5}), load(mix=None), 20).verdict == "fail"


def test_conformance_parts_of_one_name_are_matched_by_folder():
    before = merged("main", a=suite(timed(2, 8)), b=suite(timed(9, 20)))
    after = merged("branch", b=suite(timed(9, 20)), a=suite(timed(9, 20)))
    assert against(after, before, 20).reason.startswith("p50 on alpha v2-rest (a/load) is 350.0%")


@pytest.mark.parametrize(
    ("now", "listed_as", "verdict"),
    [
        ("known", "new_failures", "fail"),
        ("warned", "new_failures", "fail"),
        ("error", "new_failures", "error"),
        ("inconclusive", "no_longer_run", "inconclusive"),
        ("unsupported", "no_longer_run", "inconclusive"),
        (None, "no_longer_run", "pass"),
    ],
)
def test_a_check_that_no_longer_passes(now, listed_as, verdict):
    after = suite(timed(2, 8), *([result("a.b", now)] if now else []))
    before = suite(timed(2, 8), result("a.b"))
    [line] = getattr(against(after, before, None).baseline, listed_as)
    assert line.startswith("a.b on alpha v2-rest")
    assert against(after, before, None).verdict == after.verdict
    assert against(after, before, 20).verdict == verdict


def test_a_new_check_is_no_regression_and_lower_accuracy_is_one():
    before, added = suite(timed(2, 8)), suite(timed(2, 8), result("a.new", "warned"))
    assert against(added, before, 20).verdict == "pass"
    good, bad = (suite(result(measured={"accuracy": share})) for share in (0.99, 0.9))
    assert "wrong labels on alpha v2-rest is 900.0% worse" in against(bad, good, 20).reason


def test_a_known_deviation_that_spreads_to_more_rows():
    few, many = (suite(result(outcome="known", differing=rows)) for rows in (6, 127))
    assert against(many, few, 20).reason.startswith("wrong rows in accuracy.rows on alpha")


def passing_diff(differing=0, cosine=1.0, error=0.1, noise=None):
    alike = {"rows": 1000, "same_top_1": 1000, "same_top_5": 1000, "max_relative_error": 0}
    similarity = Similarity(lowest_cosine=cosine, mean_cosine=cosine, **alike)
    figures = {"rows": 1000, "differing": differing, "max_abs_error": error}
    output = {"name": "score", "similarity": similarity, "noise": noise} | figures
    return DiffReport(**diff().model_dump() | figures | {"verdict": "pass", "outputs": [output]})


RANDOM = Spread(rows=100, differing=1)


@pytest.mark.parametrize(
    ("before", "after", "worse"),
    [
        (passing_diff(6), passing_diff(127), "the count of differing rows"),
        (passing_diff(6), passing_diff(9), "the count of differing rows"),
        (passing_diff(0), passing_diff(1), "the count of differing rows"),
        (passing_diff(6, noise=RANDOM), passing_diff(127, noise=RANDOM), "the count of differing"),
        (passing_diff(6, noise=RANDOM), passing_diff(9, noise=RANDOM), None),
        (passing_diff(cosine=0.9999), passing_diff(cosine=0.991), "the largest cosine distance"),
        (passing_diff(cosine=1), passing_diff(cosine=1 - 1e-7), None),
        (passing_diff(6, error=0.1), passing_diff(6, error=5), "the largest error"),
        (passing_diff(error=1e-9), passing_diff(error=1e-7), None),
        (passing_diff(127), passing_diff(6), None),
    ],
)
def test_a_diff_that_grew(before, after, worse):
    judged = against(after, before, 20)
    assert judged.verdict == ("fail" if worse else "pass")
    assert judged.reason.startswith(worse or after.reason)
    assert ("worse" in against(after, before, None).reason) == bool(worse)


def sampled(seed, slowest_tenth=1.0):
    seconds = np.random.default_rng(seed).lognormal(-5, 1, 1000)
    seconds[:100] *= slowest_tenth
    histogram = Histogram()
    histogram.record(seconds)
    spread = histogram.percentiles()
    return load(latency_ms=spread, service_ms=spread, histogram=histogram.encoded())


def test_chance_in_the_tail_is_no_regression_but_a_slow_tenth_is():
    before = sampled(0)
    again = [against(sampled(seed), before, 10) for seed in range(1, 9)]
    assert any(shift.worse_percent > 10 for run in again for shift in run.baseline.shifts)
    assert {run.verdict for run in again} == {"pass"}
    assert against(sampled(1, slowest_tenth=10), before, 10).verdict == "fail"


def allowing_errors(errors):
    allowed = load().objectives[0].model_dump() | {"objective": "errors<5%", "kind": "errors"}
    return load(errors=errors, objectives=[allowed])


def staged(p99):
    counts = {"requests": 500, "errors": 0, "wrong": 0, "start_s": 0, "duration_s": 5}
    stage = counts | {"rate": 100, "end_rate": 100}
    return load(stages=[stage | {"latency_ms": load(p99=ms).latency_ms} for ms in (20, p99)])


def closed(rps):
    return varied(load(achieved_rps=rps), loop="closed", rate=None, concurrency=4)


def streamed(first_event=20, gap=20, events_per_s=900):
    waits = {"first_event": first_event, "gap": gap}
    timings = {key: {"count": 1000, "ms": load(p99=ms).latency_ms} for key, ms in waits.items()}
    return load(streams={"events": 9000, "events_per_s": events_per_s} | timings)


def using(memory_mb=200, cpu_cores=1, report=None):
    usage = Usage(cpu_cores=cpu_cores, memory_mb=memory_mb)
    return (report or load()).model_copy(update={"server_usage": usage})


def paused(p999, *percentiles):
    spread = load().latency_ms.model_copy(update={"p999": p999})
    objectives = [load().objectives[0].model_copy(update={"percentile": p}) for p in percentiles]
    return load(rate=500, latency_ms=spread, service_ms=spread, objectives=objectives)


@pytest.mark.parametrize(
    ("before", "after", "worse"),
    [
        (
            load(),
            load(
                **dict.fromkeys(
                    ("latency_ms", "service_ms"), load().latency_ms.model_copy(update={"p95": 19})
                )
            ),
            "p95 on",
        ),
        (load(), load(latency_ms=load(p99=40).latency_ms), None),
        (allowing_errors(0), allowing_errors(40), "the error rate on alpha v2-rest rose from 0"),
        (allowing_errors(1), allowing_errors(3), None),
        (staged(20), staged(40), "p99 on alpha v2-rest in stage 2"),
        (closed(100), closed(60), "throughput on"),
        (streamed(), streamed(first_event=40), "time to first event p99 on"),
        (streamed(), streamed(gap=40), "gap p99 on"),
        (streamed(), streamed(events_per_s=500), "the rate of events on"),
        (streamed(), streamed(events_per_s=850), None),
        (using(200), using(400), "the server's memory"),
        (using(), using(cpu_cores=2), "the server's CPU"),
        (using(report=closed(100)), using(cpu_cores=2, report=closed(200)), None),
        (paused(20), paused(40), None),
        (paused(20, 99.9), paused(40, 99.9), "p99.9 on"),
        (capacity(rps=1000, limit="rate cap"), capacity(rps=200), "capacity on"),
        (capacity(rps=200), capacity(rps=1000, limit="rate cap"), None),
        (capacity(rps=200), capacity(rps=185), None),
    ],
)
def test_each_figure_of_a_load_is_judged_beyond_its_noise(before, after, worse):
    judged = against(after, before, 5)
    assert judged.verdict == ("fail" if worse else "pass")
    assert judged.reason.startswith(worse or after.reason)


def test_junit_lists_every_regression_in_one_case(harness):
    save("old", suite(timed(2, 8), result("a.b")))
    save("new", suite(timed(4, 8), result("a.b", "known")))
    harness("report new --baseline old --margin 20 --report out")
    case = ElementTree.parse("out/junit.xml").find(".//testcase[@name='baseline']/failure")
    assert "a.b on alpha v2-rest: passed, now known" in case.text
    assert "p50 on alpha v2-rest: 2, now 4 ms" in case.text


def verdicts(report):
    """Of the parts, and then of the reports inside."""
    return [one.verdict for one in (*report.parts, *getattr(report, "reports", ()))]


def test_a_part_that_regressed_shows_no_pass_until_it_is_judged_again(harness):
    for run, p99 in (("old", 20), ("new", 40)):
        save(f"{run}/a", load(p99=p99))
        save(f"{run}/b", load(name="beta"))
    harness("report old --report all")
    printed = harness("report new --baseline all --margin 10 --report out").output
    assert verdicts(read_report(Path("out"))) == ["fail", "pass", "fail", "pass"]
    assert "PASS: p99 was 40" not in printed
    failed = ElementTree.parse("out/junit.xml").findall(".//testcase[failure]")
    assert {case.get("name") for case in failed} == {"a", "run", "baseline"}
    assert harness("report out --baseline all --margin 200 --report again").exit_code == 0
    assert verdicts(read_report(Path("again"))) == ["pass"] * 4
    assert not against(read_report(Path("again")), read_report(Path("out")), 10).baseline.fixed


@pytest.mark.parametrize(
    ("others", "expected"),
    [({}, ["pass", "fail"]), ({"c": load()}, ["pass", "fail", "pass", "fail", "pass"])],
)
def test_a_conformance_part_that_regressed_shows_no_pass(others, expected):
    before, after = (
        merged(run, a=suite(timed(2, 8)), b=suite(timed(p50, 8, target="beta")), **others)
        for run, p50 in (("main", 2), ("branch", 7))
    )
    assert verdicts(against(after, before, 20)) == expected


def test_a_part_of_a_part_that_regressed_shows_no_pass():
    before, after = (
        combine({"x": merged("in", a=load(p99=p99), b=load(name="beta")), "y": load(name="c")})
        for p99 in (20, 40)
    )
    assert verdicts(against(after, before, 20)) == ["fail", "pass", "fail", "pass", "pass"]


def test_a_suite_that_its_own_baseline_failed_shows_no_pass_in_a_merge():
    slower = against(suite(timed(7, 8)), suite(timed(2, 8)), 20)
    assert verdicts(merged("run", a=slower, b=load())) == ["fail", "pass", "fail", "pass"]


@pytest.mark.parametrize(("folder", "code"), [("gpu", 1), ("cpu", 0), ("other", 2)])
def test_one_part_is_compared_with_its_like_in_a_merged_baseline(harness, folder, code):
    parts = {"gpu": load(p99=6), "cpu": load(p99=45), "checks": suite(result(target="beta"))}
    save("all", combine({f"main/{name}": report for name, report in parts.items()}))
    save(f"branch/{folder}", load(p99=45))
    assert harness(f"report branch/{folder} --baseline all --margin 20").exit_code == code
    assert Delivery(Path(folder), Path("all"), 20, kind="load").finish(load(p99=45)) == code
    with pytest.raises(HarnessError, match="give one that is or holds a diff report"):
        Delivery(None, Path("all"), kind="diff")
