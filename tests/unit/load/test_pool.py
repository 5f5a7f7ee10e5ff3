"""The pool: its size and order, caches, and answers that are verified after the run."""

import itertools
import threading
import time

import numpy as np
import pytest

from harness.clients import Request, connect
from harness.load import Plan
from harness.load.checking import recheck
from harness.load.judging.verdict import load_report
from harness.load.measurement import Measurement
from harness.load.messages import SAMPLE, WorkerReport
from harness.load.pool import workload
from harness.load.pool.repeats import History, Repeats, rotation
from tests.support.fakes import fake_server
from tests.support.load import Front, measured

REST = {"protocols": ["v2-rest"]}
NO_EXPECTED = [{"file": "fake.csv", "ignore": ["expected", "label"]}]


def simulate(service_s, count=40, sends=400, history=None):
    """Four seconds of load. `service_s` takes the time and whether the request is a repeat."""
    history, samples = history or History(), np.zeros(sends, SAMPLE)
    requests, seen, now = [Request("/", b"%d" % n) for n in range(count)], set(history.sent), [0]
    order = rotation(count, requests, history, 16, Plan(duration_s=4, warmup_s=0), lambda: now[0])
    for sample, due in zip(samples, np.linspace(0, 4, sends), strict=True):
        now[0] = sample["due"] = sample["sent"] = due
        sample["request"] = request = next(order)
        sample["done"] = due + service_s(due, request in seen)
        seen.add(request)
    repeats = Repeats(requests, history)
    repeats.add(samples, np.ones(sends, bool))
    return repeats, samples["request"].tolist()


@pytest.mark.parametrize(
    ("service_s", "found"),
    [
        (lambda due, repeat: 0.001 if repeat else 0.05, True),
        (lambda due, repeat: 0.05, False),
        (lambda due, repeat: 0.5 if due < 1 else 0.005, False),
        (lambda due, repeat: 0.01 + due, False),
        (lambda due, repeat: np.random.default_rng(int(due * 1e6)).lognormal(-3, 2), False),
    ],
    ids=["a cache", "even", "a slow start", "a growing queue", "uneven"],
)
def test_only_a_cache_makes_repeats_faster(service_s, found):
    repeats, _ = simulate(service_s)
    assert (repeats.cache().found, repeats.distinct, repeats.repeated) == (found, 40, 360)


@pytest.mark.parametrize("cached", [False, True])
def test_a_spike_that_fills_the_servers_batches_is_not_a_cache(cached):
    """Alone, a request waits 20 ms for a batch to fill. In the last second's spike it does not."""
    repeats = Repeats([Request("/", b"%d" % n) for n in range(17)], History())
    for second in range(17):
        samples = np.zeros(1000 if second == 16 else 10, SAMPLE)
        samples["request"][0] = second
        samples["due"] = samples["sent"] = second
        samples["done"] = second + (0.002 if cached or second == 16 else 0.02)
        samples["done"][0] = second + 0.02
        repeats.add(samples, np.ones(len(samples), bool))
    assert repeats.cache().found == cached


def test_a_step_goes_on_where_the_last_ended_and_remembers_a_cache():
    history = History()

    def step(sends):
        return simulate(lambda due, repeat: 0.001 if repeat else 0.05, 100, sends, history)

    assert step(30)[1] + step(30)[1] == list(range(60))
    assert step(200)[0].cache().found
    repeats, _ = step(50)
    assert (repeats.repeated, repeats.cache().found) == (50, True)


def test_workers_send_different_requests_and_only_encoded_ones():
    def first(worker, encoded):
        order = rotation(8, range(encoded), History(), 0, Plan(), lambda: 0, (worker, 2))
        return list(itertools.islice(order, 5))

    assert (first(0, 8), first(1, 8)) == ([0, 2, 4, 6, 0], [1, 3, 5, 7, 1])
    assert first(1, 4) == [1, 3, 1, 3, 1]


def test_a_run_without_an_end_soon_sends_the_requests_held_back():
    clock = itertools.count(0, 0.01).__next__
    order = rotation(16, range(16), History(), 8, Plan(duration_s=None), clock)
    assert set(itertools.islice(order, 200)) == set(range(16))


def test_identical_rows_are_repeats():
    repeats, samples = Repeats([Request("/", b"same")] * 3, History()), np.zeros(3, SAMPLE)
    samples["request"] = range(3)
    repeats.add(samples, np.ones(3, bool))
    assert (repeats.distinct, repeats.repeated) == (1, 2)


def test_the_budget_sizes_the_pool_down_to_a_floor(tmp_path):
    with fake_server(tmp_path, rows=400, **REST) as fake, connect(fake.target) as client:
        tiny, small, whole = (
            workload.build_workload(client, Plan(pool_mb=mb)) for mb in (0.001, 0.02, 64)
        )
    assert 16 == tiny[0].count < small[0].count < whole[0].count == 400
    assert sum(len(request.body) for request in small[0].requests) <= 0.02 * 2**20
    assert (small[1].is_full, whole[1].is_full) == (True, False)


def test_the_rest_of_the_pool_arrives_during_the_run(tmp_path, launcher, monkeypatch):
    monkeypatch.setattr(workload, "_ENCODING_FIRST_S", 0)
    monkeypatch.setattr(workload, "_PART_BYTES", 1000)
    plan = Plan(rate=60, duration_s=1, warmup_s=0)
    with fake_server(tmp_path, rows=100, **REST) as fake, connect(fake.target) as client:
        pool, origin = workload.build_workload(client, plan)
        encoded = len(pool.requests)
        report = measured(launcher, client, plan, pool, origin)
    assert encoded < 24 < report.pool.distinct
    assert (report.verdict, report.verified) == ("pass", 60)


@pytest.mark.parametrize(("allowed", "verdict"), [(False, "inconclusive"), (True, "pass")])
def test_a_cache_passes_only_where_it_is_allowed(tmp_path, load, allowed, verdict):
    front, seen = Front(), set()

    def cached(call):
        time.sleep(0 if call.body in seen else 0.3)
        seen.add(call.body)
        return front.answer(call)

    with fake_server(tmp_path, rows=12, wrap=front, **REST) as fake:
        report = load(fake.target, front.then(cached), rate=50, duration_s=1.5, allow_cache=allowed)
    assert (report.verdict, report.pool.cache.found) == (verdict, True)
    assert ("add rows to the data" in report.reason) != allowed


def test_without_expected_no_row_but_the_first_is_asked_beforehand(tmp_path, load):
    before = []
    with fake_server(tmp_path, data=NO_EXPECTED, **REST) as fake:
        report = load(fake.target, lambda: before.append(fake.model.requests))
    assert before == [3]
    assert (report.verdict, report.verified) == ("pass", report.pool.asked_again)


def test_one_swap_between_callers_is_found_afterwards(tmp_path, load):
    front, turns, both, replies = Front(), itertools.count(), threading.Barrier(2), {}

    def swap_once(call):
        reply = front.answer(call)
        if (turn := next(turns)) > 1:
            time.sleep(0.03)
            return reply
        replies[turn] = reply
        both.wait(10)
        return replies[1 - turn]

    with fake_server(tmp_path, data=NO_EXPECTED, wrap=front, **REST) as fake:
        report = load(fake.target, front.then(swap_once), duration_s=0.1)
    assert (report.verdict, report.wrong, report.verified) == ("fail", 2, 8)
    one, other = report.wrong_examples
    assert (one.expected, one.received) == (other.received, other.expected)


def test_one_workers_first_reply_does_not_vouch_for_anothers(tmp_path):
    with fake_server(tmp_path, data=NO_EXPECTED, **REST) as fake, connect(fake.target) as client:
        pool, origin = workload.build_workload(client, Plan())
        measurement, samples = Measurement(client, Plan(), pool, origin), bytes(3 * SAMPLE.itemsize)
        for name, request in (("right", pool.requests[0]), ("swapped", pool.requests[1])):
            kept = [(0, False, client.send(request).body, {})]
            measurement.add(WorkerReport(name, samples, kept_replies=kept, final=True))
        report = load_report(measurement.evidence())
    assert (report.verified, report.wrong) == (3, 3)


@pytest.fixture(scope="module")
def unlabelled(tmp_path_factory):
    """A pool of 400 rows without `expected`, and the right reply to each."""
    folder = tmp_path_factory.mktemp("unlabelled")
    with (
        fake_server(folder, data=NO_EXPECTED, rows=400, **REST) as fake,
        connect(fake.target) as client,
    ):
        pool, origin = workload.build_workload(client, Plan())
        list(pool.encode_more())
        yield client, pool, origin, [client.send(request).body for request in pool.requests]


@pytest.mark.parametrize(
    ("sent", "swapped", "at_once", "patience_s", "verdict"),
    [
        (400, 0, False, 300, "pass"),
        (30, 0, True, 300, "pass"),
        (400, 0, False, 0, "inconclusive"),
        (400, 8, False, 300, "fail"),
        (30, 1, True, 300, "fail"),
    ],
)
def test_asking_again_goes_on_until_one_in_a_hundred_is_ruled_out(
    unlabelled, monkeypatch, sent, swapped, at_once, patience_s, verdict
):
    client, pool, origin, replies = unlabelled
    monkeypatch.setattr(recheck, "_USUAL_S", (0, 0))  # as with a slow model
    monkeypatch.setattr(recheck, "_ALONE_SHARE", 0 if at_once else 1)
    samples = np.zeros(sent, SAMPLE)
    samples["request"], samples["done"] = range(sent), 0.001
    kept = [(n, False, replies[n - (n >= sent - swapped)], {}) for n in range(sent)]
    measurement = Measurement(client, Plan(), pool, origin)
    keys = {"kept_replies": kept, "measured_s": 0.001, "final": True}
    measurement.add(WorkerReport("one", samples.tobytes(), **keys))
    report = load_report(measurement.evidence(patience_s=patience_s))
    assert report.verdict == verdict, report.reason
    assert (report.verified >= min(sent, 299)) == (verdict == "pass") or report.wrong
    assert report.verified < 400


def test_a_slow_random_model_is_not_blamed(tmp_path, load, monkeypatch):
    monkeypatch.setattr(workload, "_QUICK_S", 0)
    with fake_server(tmp_path, "random", data=NO_EXPECTED, rows=10, **REST) as fake:
        report = load(fake.target)
    assert (report.verdict, report.wrong) == ("error", 0)
    assert "deterministic = false" in report.reason
