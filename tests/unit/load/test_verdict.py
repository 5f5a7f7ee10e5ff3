"""Verdicts on made-up samples, so that no clock is involved."""

from dataclasses import replace

import numpy as np
import pytest

from harness.clients import connect
from harness.load import Plan
from harness.load.figures.totals import Totals
from harness.load.figures.trend import Trend
from harness.load.judging.verdict import load_report
from harness.load.measurement import Measurement
from harness.load.messages import MALFORMED, PROTOCOL_ERROR, Outcome, WorkerReport
from harness.load.plan import parse_stage
from harness.load.pool.repeats import History
from harness.load.pool.workload import build_workload
from harness.report.layouts.load import layout
from tests.support.fakes import Reply, fake_server


@pytest.fixture(scope="module")
def judged(tmp_path_factory):
    broken = []

    def wrap(answer):
        return lambda call: Reply(200, b"<html>") if broken else answer(call)

    folder = tmp_path_factory.mktemp("verdict")
    with fake_server(folder, protocols=["v2-rest"], wrap=wrap) as fake, connect(fake.target) as c:
        workload, origin = build_workload(c, Plan(rate=1))

        def judge(objectives, *reports, interrupted=False, stock_fails=False, **keys):
            broken[:] = [True] * stock_fails
            plan = Plan(objectives=tuple(objectives), **keys or {"rate": 100})
            # The samples all name the first request, so these stand in for the others.
            history = History(answered=set(range(workload.count)), has_right_reply=True)
            measurement = Measurement(c, plan, replace(workload, history=history), origin)
            for progress in reports:
                measurement.add(progress)
            return load_report(measurement.evidence(interrupted=interrupted))

        yield judge


def calls(count, ms=1.0, *, lag_ms=0.0, outcome=Outcome.RIGHT, due=0.5):
    return np.tile([due, due + lag_ms / 1000, due + ms / 1000, 0, outcome, 0, 0], (count, 1))


def worker(*groups, name="one", **keys):
    samples = np.concatenate(groups, dtype=float).tobytes() if groups else b""
    return WorkerReport(name, samples, **{"measured_s": 2.0, "final": True} | keys)


FAILED = calls(2, outcome=Outcome.ERROR_REPLY)
P99 = ["p99<50ms"]


@pytest.mark.parametrize(
    ("objectives", "progress", "verdict", "reason"),
    [
        ([], worker(calls(1)), "pass", "1 reply was right"),
        (P99, worker(calls(299)), "pass", "meets p99<50ms"),
        (P99, worker(calls(298)), "inconclusive", "at least 299; raise --duration"),
        (P99, worker(calls(995), calls(5, 80)), "inconclusive", "at least 1,049"),
        (P99, worker(calls(20, 80)), "fail", "misses p99<50ms"),
        (P99, worker(calls(500, 80, lag_ms=60)), "inconclusive", "generator's own lag"),
        (P99, worker(calls(500, 200, lag_ms=60)), "fail", "misses"),
        (P99, worker(calls(500, 40, lag_ms=39)), "pass", "meets"),
        (P99, worker(calls(500), calls(50, 900, due=-1)), "pass", "meets"),
        (["p99<100ms"], worker(calls(500, 100.04)), "fail", "misses"),
        (["max<50ms"], worker(calls(3)), "pass", "meets"),
        (["max<50ms"], worker(calls(999), calls(1, 51)), "fail", "misses"),
        (P99, worker(calls(500), FAILED), "fail", "2 of 502 requests failed"),
        (["errors<2%"], worker(calls(500), FAILED), "pass", "meets errors<2%"),
        (["errors<0.1%"], worker(calls(500), FAILED), "fail", "misses errors<0.1%"),
        (["errors<0.1%"], worker(calls(500)), "inconclusive", "at least 2,995"),
        (["errors<=0%"], worker(calls(5)), "pass", "meets"),
        (["errors<=100%"], worker(FAILED, calls(1, due=-1)), "inconclusive", ""),
        (["errors<50%"], worker(calls(500), calls(1, outcome=Outcome.WRONG)), "fail", "wrong"),
        ([], worker(calls(9), calls(1, outcome=Outcome.WRONG, due=-1)), "fail", "warm-up"),
        (P99, worker(calls(500), unsent=7), "inconclusive", "7 requests unsent"),
        (P99, worker(calls(500), fault="no token"), "error", "no token"),
        (P99, worker(calls(500, 80), fault="no token"), "fail", "misses"),
        (P99, worker(calls(9, 80, lag_ms=60), unsent=7), "inconclusive", "unsent; p99 was"),
        (P99, worker(unsent=7), "inconclusive", "7 requests unsent"),
        ([], worker(calls(9), calls(3, outcome=Outcome.UNFINISHED)), "inconclusive", "too busy"),
        ([], worker(), "inconclusive", "no request was due"),
        ([], worker(calls(3, outcome=Outcome.UNFINISHED)), "error", "no reply was verified"),
    ],
)
def test_verdict(judged, objectives, progress, verdict, reason):
    report = judged(objectives, progress)
    assert (report.verdict, reason in report.reason) == (verdict, True), report.reason


def test_failures_and_unfinished_requests_stay_in_the_percentiles(judged):
    slow = calls(5, 700, outcome=Outcome.UNANSWERED), calls(2, 900, outcome=Outcome.UNFINISHED)
    report = judged([], worker(calls(93), *slow, calls(40, due=-0.5)))
    assert (report.requests, report.errors, report.verified, report.unfinished) == (100, 5, 93, 2)
    assert (report.latency_ms.p95, report.latency_ms.p99) == pytest.approx((700, 900), rel=0.001)


def test_the_stalling_server_comes_out_as_the_arithmetic_says(judged):
    due = np.arange(4000) / 200
    done = np.where(due % 5 >= 4, np.floor(due) + 1, due)
    samples = np.column_stack([due, due, done, *[0 * due] * 4])
    halves = (worker(samples[n::2], name=str(n), measured_s=20) for n in range(2))
    report = judged([], *halves)
    latency = report.latency_ms
    assert (latency.p90, latency.p95, latency.p99) == pytest.approx((500, 750, 950), rel=0.01)
    assert [second.latency_ms.max > 900 for second in report.seconds] == ([False] * 4 + [True]) * 4
    assert [second.answered for second in report.seconds[3:6]] == [200, 0, 400]


def test_a_lost_worker_is_named(judged):
    report = judged(P99, worker(calls(500)), worker(calls(9), name="two", final=False))
    assert (report.verdict, report.generator.lost_workers) == ("inconclusive", ["two"])


def test_a_run_that_was_stopped_does_not_pass(judged):
    assert judged(P99, worker(calls(500)), interrupted=True).verdict == "inconclusive"


@pytest.mark.parametrize(
    ("kind", "right", "stock_fails", "verdict"),
    [
        (PROTOCOL_ERROR, 9, False, "error"),
        (PROTOCOL_ERROR, 9, True, "fail"),
        (MALFORMED, 0, False, "error"),
        (MALFORMED, 9, False, "fail"),
    ],
)
def test_the_stock_client_must_agree_before_blame(judged, kind, right, stock_fails, verdict):
    progress = worker(calls(right), FAILED, errors={kind: (2, "bad")}, suspects=[0])
    assert judged([], progress, stock_fails=stock_fails).verdict == verdict


@pytest.mark.parametrize(("stock_fails", "verdict"), [(False, "error"), (True, "fail")])
def test_replies_that_only_we_cannot_read_are_not_silence(judged, stock_fails, verdict):
    unread = calls(2, outcome=Outcome.UNANSWERED)
    progress = worker(unread, errors={PROTOCOL_ERROR: (2, "bad")}, suspects=[0], silent_s=10)
    assert judged([], progress, stock_fails=stock_fails).verdict == verdict


@pytest.mark.parametrize(("slope", "delay_s", "behind"), [(1.25, 0, True), (1, 2, False)])
def test_a_growing_queue_is_told_from_a_steady_delay(judged, slope, delay_s, behind):
    due = np.arange(500) / 100
    samples = np.column_stack([due, due, due * slope + delay_s, *[0 * due] * 4])
    report = judged(["p50<9s"], worker(samples, measured_s=5))
    assert report.verdict == ("fail" if behind else "pass")
    assert ("answered only 80 of 100" in report.reason) == behind


def timed(due, latency, outcome=Outcome.RIGHT, lag_allowance=0):
    columns = np.broadcast_arrays(due, due, due + latency, lag_allowance, outcome, 0, 0)
    return np.column_stack(columns)


DUE = np.arange(900) / 30


@pytest.mark.parametrize(
    ("latency", "lag_allowance", "verdict", "limit"),
    [
        (0.1 + DUE / 2, 0, "fail", None),
        (0.1 + np.minimum(1.3 * DUE, 19 - DUE / 7), 0, "fail", None),
        (0.1 + DUE / 2, DUE / 2, "inconclusive", "generator"),
        (20 + DUE / 10, 0, "inconclusive", "samples"),
        (5 - 3 * np.exp(-DUE / 4), 0, "pass", None),
        (0.1 + 3 * (DUE > 20), 0, "pass", None),
    ],
    ids=["a queue", "shared time", "our own lag", "too slow to tell", "levels off", "one step up"],
)
def test_only_a_queue_that_keeps_growing_fails(judged, latency, lag_allowance, verdict, limit):
    samples = timed(DUE, latency, lag_allowance=lag_allowance)
    report = judged([], worker(samples, measured_s=30))
    assert (report.verdict, report.limit) == (verdict, limit), report.reason


@pytest.mark.parametrize(
    ("stages", "verdict"),
    [(["5s:30"], "fail"), (["5s:30", "1s:9"], "fail"), (["5s:30", "25s:9"], "pass")],
    ids=["alone", "held longest", "a spike"],
)
def test_only_a_spike_may_build_a_queue(judged, stages, verdict):
    progress = worker(timed(DUE[:150], DUE[:150] / 2), measured_s=5)
    assert judged([], progress, stages=tuple(map(parse_stage, stages))).verdict == verdict


@pytest.mark.parametrize("loop", [{"rate": 30}, {"concurrency": 2}])
def test_shed_requests_are_not_in_the_rate_of_replies(judged, loop):
    is_shed = np.arange(900) % 3 > 0
    samples = timed(DUE, np.where(is_shed, 0.001, 0.01), is_shed * Outcome.ERROR_REPLY)
    report = judged([], worker(samples, measured_s=30), **loop)
    assert (report.achieved_rps, report.seconds[1].answered) == (10, 10)


def test_an_overload_that_is_too_uneven_to_call_does_not_show_the_offered_rate(judged):
    report = judged([], worker(timed(DUE, 0.1 + 13.5 * (DUE > 25)), measured_s=30))
    assert (report.queue.state, round(report.achieved_rps)) == ("unclear", 20)


@pytest.mark.parametrize(
    ("slow", "objective", "verdict"),
    [
        (calls(6, 4000), "p99<200ms", "inconclusive"),
        (calls(2, 4000, due=-0.01), "p99<200ms", "inconclusive"),
        (calls(2, 4000, due=-3.9), "p99<200ms", "pass"),
        (calls(6, 4000), "p50<200ms", "pass"),
        (calls(6, 210), "p99<200ms", "pass"),
        (calls(60, 4000), "p99<200ms", "fail"),
    ],
    ids=["stalls", "from the warm-up", "within the warm-up", "median", "just over", "plain miss"],
)
def test_a_closed_loop_answers_for_what_it_left_unsent(judged, slow, objective, verdict):
    report = judged([objective], worker(calls(3600, 10), slow), concurrency=2)
    assert report.verdict == verdict, report.reason
    assert ("use --rate" in report.reason) == (verdict == "inconclusive")


def test_the_reason_outlives_its_rows(judged):
    report = judged(P99, worker(calls(9, 80, lag_ms=60), unsent=7))
    assert report.reason.without_rows() == report.reason
    assert report.reason.count("add --processes") == 1


@pytest.mark.parametrize(
    ("delay", "states"),
    [
        (lambda due, noise: 1 + 4 * noise, {"steady", "unclear"}),
        (lambda due, noise: 0.1 + noise / 100, {"steady"}),
        (lambda due, noise: 0.1 + 3 * (due > 9), {"unclear"}),
        (lambda due, noise: 1 + noise / 10 + due / 10, {"growing"}),
        (lambda due, noise: 9 + noise / 10 - due / 10, {"draining"}),
    ],
    ids=["uneven", "even", "a late stall", "overloaded", "clearing a backlog"],
)
def test_noise_is_not_taken_for_a_trend(delay, states):
    due, seen = np.arange(400) / 40, set()
    for seed in range(50):
        latency, trend = delay(due, np.random.default_rng(seed).random(400)), Trend()
        for part in np.array_split(np.arange(400), 7):
            trend.record(due[part], latency[part], 0 * part)
        seen.add(trend.queue().state)
    assert seen <= states


def test_the_generators_own_backlog_is_not_the_servers_queue(judged):
    due = np.arange(500) / 100
    samples = np.column_stack([due, due * 1.5, due * 1.5 + 0.01, *[0 * due] * 4])
    assert judged([], worker(samples, measured_s=5)).queue.state == "steady"


def test_errors_in_the_warm_up_are_mentioned(judged):
    early = calls(3, outcome=Outcome.ERROR_REPLY, due=-1)
    report = judged([], worker(calls(9), early))
    assert (report.verdict, report.errors, report.errors_in_warmup) == ("pass", 0, 3)
    assert "3 requests failed in the warm-up" in report.reason
    failed = judged([], worker(calls(9), early, FAILED))
    assert any("Errors in the warm-up" in note for note in layout(failed).notes)


def test_a_fault_is_placed_when_it_came_and_not_when_it_was_due(judged):
    cut_off = calls(3, 700, due=0.5, outcome=Outcome.UNANSWERED)
    late = calls(1, 30_000, due=1.5, outcome=Outcome.WRONG)
    report = judged([], worker(calls(9), cut_off, late), worker(cut_off, name="two"))
    found = [(second.first_s, second.errors, second.wrong) for second in report.fault_seconds]
    assert found == [(1.2, 6, 0), (31.5, 0, 1)]


def test_any_percentile_that_an_objective_names_is_recorded(judged):
    report = judged(["p97.5<1s"], worker(calls(970, 1), calls(10, 2), calls(20, 90)))
    for spread in (report.latency_ms, report.service_ms, report.seconds[0].latency_ms):
        assert (spread.at(97.5), spread.at(96)) == (2, None)


def test_a_closed_loop_counts_the_part_of_each_slow_reply_that_it_measured():
    totals = Totals([])
    totals.add(worker(*(calls(6, 12_000, due=due) for due in (-1, 11, 23)), measured_s=30))
    assert totals.replies_in_time / 30 == pytest.approx(6 / 12)
