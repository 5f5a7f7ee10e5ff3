"""A log replayed at its own times: the timetable, the pool, caches and the search."""

import json
import time
from contextlib import nullcontext

import numpy as np
import pytest

from harness.errors import HarnessError
from harness.load import Bounds, Fleet, Plan, find_capacity, run_load
from harness.load.capacity import run as capacity
from harness.load.measurement import Measurement
from harness.load.messages import SAMPLE, WorkerReport
from harness.load.pool.workload import build_workload, client_for
from harness.load.replay import SEND, spread_within_seconds
from harness.report.layouts import capacity as capacity_layout
from harness.report.layouts.load import layout
from harness.results.identity import identity
from harness.target import Target
from tests.support.fakes.serving import http_server, json_reply
from tests.support.load import measured

START = 1_700_000_000


class Doubler:
    """A server that notes each call. With `cached_s`, a new body takes that long."""

    def __init__(self, folder):
        self.folder, self.calls, self.cached_s, self.spoil = folder, [], 0, lambda answers: answers

    def __call__(self, call):
        rows = json.loads(call.body)["instances"]
        is_new = all(rows != earlier for _, earlier in self.calls)
        self.calls.append((time.monotonic(), rows))
        time.sleep(self.cached_s * is_new)
        return json_reply({"predictions": self.spoil([2 * x for x in rows])})

    def target(self, times, rows=lambda n: [n + 0.5], replies=True, fields=None, **keys):
        lines = []
        for number, second in enumerate(times):
            call = {"request": {"instances": rows(number)}} | (fields or {})
            if replies:
                call["response"] = {"predictions": [2 * x for x in rows(number)]}
            lines.append(json.dumps(call | {"timestamp": START + second, "latency_ms": 7}))
        (log := self.folder / "traffic.jsonl").write_text("\n".join(lines) + "\n")
        endpoint = {"protocol": "v1-rest", "url": self.url}
        table = {"name": "t", "model": "m", "endpoints": [endpoint], "data": [{"file": log}]}
        return Target.model_validate(table | keys)


@pytest.fixture
def server(tmp_path):
    with http_server(doubler := Doubler(tmp_path)) as doubler.url:
        yield doubler


def planned(target, **keys):
    """The sends of a replay as its workers get them, with its plan and its pool."""
    plan = Plan(**{"replay": 1, "duration_s": None} | keys)
    with client_for(target, plan) as client:
        workload, origin = build_workload(client, plan)
        measurement = Measurement(client, plan, workload, origin)
        return np.frombuffer(measurement.job()["sends"], SEND), measurement.plan, workload


def batches(number):
    return [
        10 * number + place + 0.5 for place in range((1, 3, 1, 2, 1, 5 + number % 7)[number % 6])
    ]


def test_calls_that_share_a_whole_second_are_spread_over_it(server):
    assert spread_within_seconds(np.array([0.0, 0, 1, 3, 3, 3, 3])).tolist()[:5] == [
        0,
        0.5,
        1,
        3,
        3.25,
    ]
    sends, _, _ = planned(server.target([1, 0, 1, 0]), replay=2)
    assert sends.tolist() == [(0, 0), (0.25, 1), (0.5, 2), (0.75, 3)]


def test_a_sampled_log_is_scaled_and_keeps_its_bursts(server):
    times = [0.5, 1.5, 2.5, 2.6, 2.7, 3.5]
    sends, _, _ = planned(server.target(times, fields={"sampling_fraction": 0.25}))
    assert np.bincount(sends["request"]).tolist() == [4] * 6
    assert ((sends["due"] > 1.99) & (sends["due"] < 2.21)).sum() == 9


DAY = [*np.arange(0, 86_400, 600.25), *np.arange(40_000, 40_010, 0.25), 39_999.5]


def test_a_long_log_is_replayed_for_its_busiest_minute(server):
    sends, plan, _ = planned(server.target(DAY))
    assert (plan.duration_s, len(sends)) == (60, 41)


def test_a_duration_picks_the_busiest_window_and_earlier_calls_warm_up(server):
    sends, plan, _ = planned(server.target(DAY), replay=2, duration_s=10)
    assert (plan.duration_s, plan.warmup_s, plan.rate) == (5, 0.25, 8)
    assert (sends["due"] >= 0).sum() == 40 == len(set(sends["request"])) - 1


def test_a_window_is_shortened_to_fit_unless_it_was_asked_for(server):
    target = server.target(np.arange(400) / 10)
    assert 16 <= len(planned(target, pool_mb=0.05)[0]) < 100
    with pytest.raises(HarnessError, match="need --pool-mb 1;"):
        planned(target, pool_mb=0.05, duration_s=30)


def test_a_call_is_split_only_at_a_declared_limit(server):
    def rows(number):
        return [n + 0.5 for n in range(300 if number else 1)]

    assert planned(server.target([0.5, 1], rows))[2].sizes == [1, 300]
    sends, _, workload = planned(server.target([0.5, 1], rows, max_batch=200))
    assert (workload.sizes, sends["due"].tolist()) == ([1, 200, 100], [0, 0.5, 0.5])


@pytest.mark.parametrize(
    "keys", [{"rate": 5}, {"concurrency": 2}, {"batch": 2}, {"stages": ((1, 1, 1),)}, {"replay": 0}]
)
def test_a_replay_takes_no_other_pace(keys):
    with pytest.raises(HarnessError, match="--replay"):
        Plan(**{"replay": 1} | keys)


@pytest.mark.parametrize(("keys", "words"), [({"time": ""}, "needs times"), (None, "needs a log")])
def test_a_file_without_times_is_refused_before_anything_is_sent(server, keys, words):
    (rows := server.folder / "rows.csv").write_text("x\n1.5\n2.5\n")
    data = {"file": server.folder / "traffic.jsonl"} | keys if keys else {"file": rows}
    with pytest.raises(HarnessError, match=words):
        planned(server.target([0.5, 1], data=[data]))
    assert not server.calls


@pytest.mark.parametrize(("workers", "replies"), [(1, True), (1, False), (2, True)])
def test_each_call_is_sent_once_with_its_own_rows_at_its_own_time(
    server, launcher, workers, replies
):
    times = np.r_[np.arange(30) / 100, 2 + np.arange(30) / 100]
    target, fleet = server.target(times, batches, replies), launcher if workers == 1 else Fleet(2)
    began = []
    report = run_load(
        target, Plan(replay=2, allow_cache=True), fleet, lambda *_: began.append(len(server.calls))
    )
    assert (report.verdict, report.verified, report.generator.workers) == ("pass", 60, workers)
    arrivals, sent = zip(*server.calls[began[0] :][:60], strict=True)
    assert sorted(sent) == list(map(batches, range(60)))
    assert 0.4 < arrivals[30] - arrivals[29] < 1.3
    assert [second.requests for second in report.seconds] == [30, 30]
    assert [(s.rate, s.p50_ms) for s in report.replay.seconds] == [(15, 7), (15, 7)]
    charts = [block.figure["data"] for block in layout(report).blocks if hasattr(block, "figure")]
    names = [{trace["name"] for trace in traces} for traces in charts]
    assert any({"logged", "due"} <= own for own in names)
    assert any({"logged p99", "p99"} <= own for own in names)
    assert "replay 2" in identity(report)[1]


@pytest.mark.parametrize(
    ("spoiled", "wrong"),
    [(lambda a: [a[0], a[2], a[1]], 10), (lambda a: a[:1], 10)],
    ids=["swap", "short"],
)
def test_a_fault_in_batches_of_one_size_is_found(server, launcher, spoiled, wrong):
    server.spoil = lambda answers: spoiled(answers) if len(answers) == 3 else answers
    report = run_load(server.target(np.arange(60) / 100, batches), Plan(replay=1), launcher)
    assert (report.verdict, report.wrong, report.verified) == ("fail", wrong, 60 - wrong)


@pytest.mark.parametrize("half", [0.5, 0], ids=["novel rows", "ids"])
def test_a_cache_may_answer_the_logs_repeats_but_not_an_earlier_steps(server, launcher, half):
    server.cached_s, plan = 0.1, Plan(replay=1)
    target = server.target(
        np.arange(60) / 60, lambda n: [n // 4 + half if n % 4 == 0 or n < 20 else half]
    )
    with client_for(target, plan) as client:
        pool = build_workload(client, plan)
        first, second = (measured(launcher, client, plan, *pool) for _ in range(2))
    assert (first.verdict, first.pool.repeated, first.pool.cache.found) == ("pass", 0, True)
    assert second.verdict == "inconclusive" and "were in it before the run" in second.reason


class FiftyASecond:
    """Stands in for the launcher, before a server that takes 20 ms for one request at a time."""

    def run_together(self, jobs, receive, more):
        sends, free = np.frombuffer(jobs[0]["sends"], SEND), -np.inf
        samples = np.zeros(len(sends), SAMPLE)
        samples["due"] = samples["sent"] = sends["due"]
        samples["request"] = sends["request"]
        samples["done"] = [(free := max(free, due) + 0.02) for due in sends["due"]]
        seconds = jobs[0]["plan"]["duration_s"]
        receive(0, WorkerReport("one", samples.tobytes(), measured_s=seconds, final=True))
        return False


@pytest.mark.parametrize(
    ("times", "objective", "speed"),
    [
        (np.arange(100) / 10, "p99<10s", 5),
        (np.r_[np.arange(100) / 10, 5 + np.arange(100) / 100], "p99<500ms", 0.59),
        (np.arange(100) * 60.5, "p99<500ms", 3025),
    ],
    ids=["steady", "a burst", "sparse"],
)
def test_a_search_finds_how_many_times_the_log_is_held(
    server, monkeypatch, times, objective, speed
):
    monkeypatch.setattr(capacity, "Launcher", lambda fleet: nullcontext(FiftyASecond()))
    report = find_capacity(
        [server.target(times)], Plan(replay=1, objectives=(objective,)), Bounds()
    )
    [search] = report.searches
    assert (report.verdict, search.limit) == ("pass", "server"), report.reason
    assert search.capacity_speed == pytest.approx(speed, rel=0.12)
    assert "times the logged traffic met the objectives twice" in report.reason
    assert "times the log" in capacity_layout.layout(report).tiles[0].value


def test_a_logs_quiet_hours_do_not_lengthen_the_steps(server, monkeypatch):
    monkeypatch.setattr(capacity, "Launcher", lambda fleet: nullcontext(FiftyASecond()))
    target = server.target(np.r_[np.arange(100) / 10, 86_400])
    report = find_capacity([target], Plan(replay=1, objectives=("p50<1s",)), Bounds(max_rate=30))
    assert (report.verdict, report.searches[0].capacity_speed) == ("pass", 3), report.reason


def test_a_search_keeps_its_busiest_second_within_the_highest_rate(server, monkeypatch):
    monkeypatch.setattr(capacity, "Launcher", lambda fleet: nullcontext(FiftyASecond()))
    plan, target = Plan(replay=1, objectives=("p50<1s",)), server.target(np.arange(100) / 10)
    report = find_capacity([target], plan, Bounds(max_rate=30))
    assert (report.searches[0].limit, report.searches[0].capacity_speed) == ("rate cap", 3)
    assert max(second.requests for step in report.steps for second in step.seconds) <= 31
