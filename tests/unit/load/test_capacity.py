"""The search, on steps whose samples are made up, so that no clock is involved."""

from contextlib import nullcontext

import numpy as np
import pytest

from harness.errors import HarnessError
from harness.load import Bounds, Plan, find_capacity
from harness.load.capacity import run as capacity
from harness.load.messages import Outcome, WorkerReport
from harness.report.formats.terminal import console, print_report
from harness.results.load import ErrorKind
from tests.support.fakes import Reply, fake_server
from tests.support.load import Front

SERVED = 130


class OneAtATime:
    """Stands in for the launcher, before a server that takes SERVED requests a second."""

    def run_together(self, jobs, receive, more):
        return self.run(jobs[0], lambda report: receive(0, report), more)

    def run(self, job, receive, more):
        rate, duration_s = job["plan"]["rate"], job["plan"]["duration_s"]
        due = np.arange(int(rate * duration_s)) / rate
        done = due * max(1, rate / SERVED) + 1 / SERVED
        requests = np.arange(len(due)) % 2
        samples = np.column_stack([due, due, done, 0 * due, 0 * due, requests, 0 * due]).tobytes()
        receive(WorkerReport("one", samples, measured_s=duration_s, final=True))
        return False


@pytest.fixture(scope="module")
def target(tmp_path_factory):
    with fake_server(tmp_path_factory.mktemp("capacity"), protocols=["v2-rest"]) as fake:
        yield fake.target


@pytest.fixture(autouse=True)
def made_up_steps(monkeypatch):
    monkeypatch.setattr(capacity, "Launcher", lambda fleet: nullcontext(OneAtATime()))


def test_a_rate_at_which_the_queue_grows_is_not_held(target):
    report = find_capacity([target], Plan(objectives=("p99<10s",)))
    assert (report.verdict, report.searches[0].limit) == ("pass", "server")
    assert report.capacity_rps == pytest.approx(SERVED, rel=0.1)
    assert "answered only" in report.reason


def test_only_the_confirming_run_waits_for_all_the_samples(target):
    report = find_capacity([target], Plan(objectives=("p99<50ms", "errors<0.1%")))
    *scouts, last = report.steps
    assert (report.verdict, last.verdict, last.requests > 2995) == ("pass", "pass", True)
    assert last.settings.rate == report.capacity_rps == pytest.approx(SERVED, rel=0.1)
    assert max(step.measured_s for step in scouts) == 15


@pytest.mark.parametrize(
    ("error", "verdict"), [(KeyboardInterrupt(), "inconclusive"), (HarnessError("no"), "error")]
)
def test_finished_searches_survive_a_target_that_does_not_start(target, error, verdict):
    def targets():
        yield target
        raise error

    report = find_capacity(targets(), Plan(objectives=("p50<1s",)), Bounds(max_rate=50))
    assert (report.verdict, report.capacity_rps) == (verdict, 50)


def test_the_terminal_names_the_cause_of_a_miss(target, capsys):
    report = find_capacity([target], Plan(objectives=("p50<1s",)))
    for step in report.steps:
        step.error_kinds = [ErrorKind(kind="HTTP 503", count=3, example="queue full")]
    print_report(report, console())
    assert " ".join(capsys.readouterr().out.split()).count("HTTP 503 3 queue full") == 1


def test_a_lost_worker_ends_the_run_at_once(target, monkeypatch):
    run = OneAtATime.run
    monkeypatch.setattr(
        OneAtATime,
        "run",
        lambda self, job, hear, more: hear(WorkerReport("two")) or run(self, job, hear, more),
    )
    report = find_capacity([target], Plan(objectives=("p50<1s",)), batches=[1, 2])
    assert (report.verdict, len(report.steps)) == ("inconclusive", 1)
    assert "1 of 2 workers were lost" in report.reason


def refusing_above(rate, status):
    """A launcher's `run` whose requests all get `status` from this rate on."""
    served = OneAtATime.run

    def run_together(self, jobs, receive, more):
        return self.run(jobs[0], lambda report: receive(0, report), more)

    def run(self, job, receive, more):
        if job["plan"]["rate"] < rate:
            return served(self, job, receive, more)
        samples = np.tile([0, 0, 0.01, 0, Outcome.ERROR_REPLY, 0, 0], 100).tobytes()
        errors = {f"HTTP {status}": (100, f"HTTP {status}")}
        receive(WorkerReport("one", samples, errors, measured_s=1, final=True))
        return False

    return run


@pytest.mark.parametrize("rate", [0, 100])
def test_expired_credentials_set_no_capacity(tmp_path, monkeypatch, capsys, rate):
    front = Front()
    monkeypatch.setattr(OneAtATime, "run", refusing_above(rate, 401))
    with fake_server(tmp_path, protocols=["v2-rest"], wrap=front) as fake:
        expire = front.then(lambda _: Reply(401))
        report = find_capacity(
            [fake.target], Plan(objectives=("p50<1s",)), watch=lambda *_: expire()
        )
    assert (report.verdict, report.searches[0].limit) == ("error", None)
    assert "credentials stopped working" in report.reason
    print_report(report, console())
    assert report.capacity_rps == report.searches[0].capacity_rps == (50 if rate else None)
    assert ("not measured" in capsys.readouterr().out) == (rate == 0)


def test_a_step_with_no_right_reply_is_the_servers_once_an_earlier_one_had_some(
    target, monkeypatch
):
    monkeypatch.setattr(OneAtATime, "run", refusing_above(100, 503))
    report = find_capacity([target], Plan(objectives=("p50<1s",)))
    assert (report.verdict, report.searches[0].limit) == ("pass", "server")


@pytest.mark.parametrize(
    ("reply", "verdict"), [(Reply(200, b"<html>"), "fail"), (Reply(503), "inconclusive")]
)
def test_out_of_time_only_a_busy_server_may_hold_a_lower_rate(tmp_path, reply, verdict):
    front, plan = Front(), Plan(objectives=("p50<1ms",), warmup_s=0)
    bounds = Bounds(start_rate=2, max_time_s=19)  # 20 requests at half that rate take too long
    with fake_server(tmp_path, protocols=["v2-rest"], wrap=front) as fake:
        spoil = front.then(lambda _: reply)
        report = find_capacity([fake.target], plan, bounds, watch=lambda *_: spoil())
    assert (report.verdict, len(report.steps)) == (verdict, 1), report.reason


def test_a_capacity_from_too_few_rows_says_that_it_may_be_a_caches(target):
    report = find_capacity([target], Plan(objectives=("p50<1s",)), Bounds(max_rate=50))
    assert "a cache cannot be ruled out with only 2 distinct requests" in report.reason


def test_a_server_that_fails_every_single_request_gets_no_step(tmp_path):
    front = Front()
    with fake_server(tmp_path, protocols=["v2-rest"], wrap=front) as fake:
        front.instead = lambda call: Reply(500) if call.method == "POST" else front.answer(call)
        report = find_capacity([fake.target], Plan(objectives=("p50<1s",)))
    assert (report.verdict, report.capacity_rps, report.steps) == ("fail", 0, [])
    assert "HTTP 500" in report.reason
