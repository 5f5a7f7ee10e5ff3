"""The search against simulated servers, whose capacity is known by arithmetic."""

import pytest

from benchmarks.capacity.simulator import Server, Simulation, is_true
from harness.load import Bounds, Plan
from harness.report.formats.terminal import console, print_report

LOOSE = Plan(objectives=("p90<25s",))


@pytest.mark.parametrize(
    "server",
    [
        Server(0.005, 3, uneven=True),
        Server(0.1, 13, replicas=3),
        Server(2, 1),
        Server(10, 100),
        Server(10, 16, uneven=True, replicas=3),
    ],
    ids=str,
)
def test_default_options_find_the_truth(server):
    report = Simulation(server).find_capacity(LOOSE)
    assert (report.verdict, is_true(report, server)) == ("pass", True), report.reason
    assert max(step.settings.rate for step in report.steps) <= max(4, 2.2 * server.capacity_rps)


@pytest.mark.parametrize("latency_s", [0.005, 1])
def test_a_cache_gets_no_capacity_certified(latency_s):
    server = Server(latency_s, 7, uneven=True, cache=True)
    report = Simulation(server, rows=100).find_capacity(LOOSE)
    assert (report.verdict, "measure a cache" in report.reason) == ("inconclusive", True), (
        report.reason
    )


def test_with_enough_rows_the_model_behind_a_cache_is_measured():
    server = Server(1, 3, cache=True)
    report = Simulation(server, rows=1000).find_capacity(LOOSE)
    assert (report.verdict, is_true(report, server)) == ("pass", True), report.reason


def test_a_slow_model_is_not_certified_before_its_slots_fill():
    bounds = Bounds(start_rate=16, max_rate=16, max_time_s=180)
    report = Simulation(Server(10, 100)).find_capacity(Plan(objectives=("p50<15s",)), bounds)
    assert [step.verdict for step in report.steps] == ["fail"]
    assert (report.verdict, report.searches[0].limit) == ("inconclusive", "time cap")
    assert report.capacity_rps is None


def test_a_step_is_run_again_if_the_model_is_slower_than_its_first_request(monkeypatch):
    monkeypatch.setattr("harness.load.capacity.run._Searcher._time_one_request", lambda *_: 0.001)
    bounds = Bounds(start_rate=8, max_rate=8)
    first, *others = Simulation(Server(10, 100)).find_capacity(LOOSE, bounds).steps
    assert (first.verdict, "too short" in first.reason) == ("inconclusive", True)
    assert [(step.verdict, round(step.measured_s)) for step in others] == [("pass", 80)] * 2


@pytest.mark.parametrize("seed", range(3))
def test_uneven_latency_is_not_a_queue(seed):
    simulation = Simulation(Server(3, 1000, uneven=True), seed)
    report = simulation.find_capacity(LOOSE, Bounds(start_rate=10, max_rate=80))
    assert (report.verdict, report.capacity_rps) == ("pass", 80)
    assert "fail" not in [step.verdict for step in report.steps]


def test_a_chance_burst_of_poisson_arrivals_fails_no_step():
    server, reasons = Server(0.01, 1), ""
    bounds = Bounds(start_rate=85, max_rate=85, step_s=0.1, max_time_s=5)
    for seed in range(12):
        plan = Plan(rate=1, warmup_s=0, arrivals="poisson", seed=seed, objectives=("p50<9s",))
        first = Simulation(server, rows=16).find_capacity(plan, bounds).steps[0]
        assert first.verdict != "fail", first.reason
        reasons += first.reason if first.queue.state in ("growing", "rising") else ""
    assert "by chance" in reasons


@pytest.mark.parametrize(("rate", "verdict"), [(7.2, "pass"), (8.8, "inconclusive")])
def test_a_slow_models_queue_shows_through_its_noise(rate, verdict):
    simulation = Simulation(Server(5, 40, uneven=True), seed=1, rows=50)
    assert simulation.run_load(Plan(rate=rate, seed=1)).verdict == verdict


def test_a_model_that_is_too_slow_at_any_rate_fails_in_a_few_steps():
    report = Simulation(Server(2, 50)).find_capacity(Plan(objectives=("p50<1s",)))
    assert (report.verdict, report.capacity_rps, len(report.steps)) == ("fail", 0, 4)


@pytest.mark.parametrize(("server", "replies"), [(Server(12, 200), 10), (Server(0.125, 1), 8)])
def test_the_reply_rate_is_what_the_server_keeps_up(server, replies):
    report = Simulation(server).run_load(Plan(rate=10, duration_s=10))
    assert report.achieved_rps == pytest.approx(replies, rel=0.01)


def test_the_table_of_steps_says_why_one_failed(capsys):
    report = Simulation(Server(0.1, 6)).find_capacity(LOOSE, Bounds(precision=1))
    report.reason = report.searches[0].reason = ""
    print_report(report, console())
    assert "grew" in capsys.readouterr().out
