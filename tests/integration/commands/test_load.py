"""`harness load`, `harness capacity` and `harness worker`, as real processes."""

import json
import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import ExitStack

import psutil
import pytest

from harness.load import Bounds, Fleet, Plan, find_capacity, run_load
from harness.reference import ports
from tests.support.command import start_harness
from tests.support.fakes import fake_server
from tests.support.load import Front, until


def generators(pid=None):
    family = psutil.Process(pid).children(recursive=True)
    return [p for p in family if p.status() != "zombie" and "harness.load.generator" in p.cmdline()]


@pytest.fixture
def fake(tmp_path):
    with fake_server(tmp_path, protocols=["v2-rest", "v2-grpc"]) as server:
        yield server


def test_ctrl_c_stops_cleanly_and_still_writes_the_report(fake, tmp_path):
    with start_harness(
        "load", fake.file, "--rate=50", "--warmup=0", "--report", tmp_path
    ) as process:
        until(lambda: fake.model.requests > 40)
        running = generators(process.pid)
        process.send_signal(signal.SIGINT)
        output = process.communicate()[0]
    report = json.loads((tmp_path / "report.json").read_text())
    assert (process.returncode, report["interrupted"]) == (3, True), output
    assert 30 < report["verified"] < 1500 and "Traceback" not in output
    assert running and not any(p.is_running() for p in running)


def test_killing_the_command_stops_its_workers(fake):
    with start_harness("load", fake.file, "--rate=50", "--processes=2") as process:
        until(lambda: fake.model.requests > 10)
        running = generators(process.pid)
        process.kill()
    assert len(running) == 3
    until(lambda: not any(p.is_running() and p.status() != "zombie" for p in running))


def test_workers_split_the_rate_and_take_secrets_from_their_own_environment(tmp_path):
    front, tokens = Front(), []
    front.instead = lambda call: tokens.append(call.headers["authorization"]) or front.answer(call)
    with fake_server(tmp_path, protocols=["v2-grpc"], wrap=front) as fake, ExitStack() as stack:
        url = f'url = "{fake.urls["v2-grpc"]}"'
        text = fake.file.read_text().replace(url, url + ', auth = { bearer_env = "TOKEN" }')
        fake.file.write_text(text)
        address = f"127.0.0.1:{ports.reserve(stack)}"
        options = ["--rate=60", "--duration=1", "--warmup=0", "--processes=1", "--workers=1"]
        shared = os.environ | {"HARNESS_WORKER_KEY": "a-made-up-secret" * 2}
        with (
            start_harness(
                *("load", fake.file, *options, "--listen", address, "--report", tmp_path),
                env=shared | {"TOKEN": "near-secret"},
            ) as master,
            start_harness(
                "worker", address, env=shared | {"TOKEN": "far-secret"}, cwd="/"
            ) as worker,
        ):
            output = master.communicate()[0] + worker.communicate(timeout=90)[0]
    report = json.loads(text := (tmp_path / "report.json").read_text())
    assert (master.returncode, worker.returncode) == (0, 0), output
    assert (report["verified"], report["generator"]["workers"]) == (60, 2)
    assert tokens.count("Bearer far-secret") == 30
    assert "-secret" not in output + text


def test_a_lost_worker_is_reported(fake):
    before, killed = generators(), []

    def kill_one(plan, totals):
        if totals.requests and not killed:
            killed.append(next(p for p in generators() if "worker" in p.cmdline()))
            assert killed[0] not in before
            killed[0].kill()

    report = run_load(fake.target, Plan(rate=50, duration_s=3, warmup_s=0), Fleet(2), kill_one)
    assert (report.verdict, len(report.generator.lost_workers)) == ("inconclusive", 1)
    assert "1 of 2 workers were lost" in report.reason and report.requests < 150


def test_a_frozen_generator_is_not_blamed_on_the_server(fake):
    before, frozen = generators(), []

    def freeze(plan, totals):
        if totals.requests and not frozen:
            frozen.extend(p for p in generators() if p not in before)
            frozen[0].suspend()
            threading.Timer(2.5, frozen[0].resume).start()

    plan = Plan(rate=40, duration_s=4, warmup_s=0, objectives=("p90<1s",))
    report = run_load(fake.target, plan, watch=freeze)
    assert (report.verdict, report.limit, report.verified) == ("inconclusive", "generator", 160)
    # A reply that was on its way at the freeze waits it out, so the maximum would depend on luck.
    assert (
        report.generator.lag_ms.max > 2000 and report.service_ms.p90 < report.generator.lag_ms.p90
    )


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["load"], "give --rate N"),
        (["load", "--rate=5", "--duration=soon"], "--duration: 'soon' is not a duration"),
        (["load", "--rate=5", "--batch=999"], "--batch 999 is more than the 256"),
        (["load", "--rate=5", "--encoding=raw"], "no encoding 'raw'"),
        (["capacity"], "needs an objective"),
        (["capacity", "--start-rate=0"], "--start-rate must be from 0.001"),
    ],
)
def test_bad_arguments_exit_with_2(fake, arguments, cause):
    with start_harness(*arguments, fake.file) as process:
        output = process.communicate()[0]
    assert (process.returncode, cause in output, "Traceback" in output) == (2, True, False), output


QUICK = Plan(warmup_s=0, objectives=("p50<300ms",))


def test_capacity_finds_the_limit_of_a_server_that_takes_a_request_at_a_time(tmp_path):
    front, turn = Front(), threading.Lock()

    def twenty_a_second(call):
        with turn:
            time.sleep(0.05)
        return front.answer(call)

    front.instead = twenty_a_second
    with fake_server(tmp_path, protocols=["v2-rest"], wrap=front) as fake:
        report = find_capacity([fake.target], QUICK, Bounds(start_rate=14, step_s=1, precision=1))
    [search] = report.searches
    assert (report.verdict, search.limit, search.confirmed) == ("pass", "server", True)
    assert 14 <= report.capacity_rps <= 28
    assert [s.verdict for s in report.steps if s.settings.rate == search.capacity_rps] == [
        "pass"
    ] * 2


def test_capacity_compares_batch_sizes_under_its_rate_cap(fake, tmp_path):
    options = ["--slo=p50<2s", "--batch=1", "--batch=8", "--max-rate=40", "--step=0.3"]
    with start_harness(
        "capacity", fake.file, *options, "--warmup=0", "--report", tmp_path
    ) as process:
        output = process.communicate()[0]
    report = json.loads((tmp_path / "report.json").read_text())
    assert (process.returncode, report["capacity_rps"]) == (0, 40), output
    assert [(s["batch"], s["limit"]) for s in report["searches"]] == [
        (n, "rate cap") for n in (1, 8)
    ]
    assert "rows/s" in output and " 320 " in output


def test_capacity_stops_at_a_wrong_answer_and_at_its_time_cap(fake, tmp_path):
    with fake_server(tmp_path, "inverted", protocols=["v2-rest"], name="wrong") as wrong:
        bounds = Bounds(start_rate=20, step_s=0.5, max_time_s=4, max_rate=10**6)
        report = find_capacity([wrong.target], QUICK, bounds)
    assert (report.verdict, len(report.steps), report.capacity_rps) == ("fail", 1, 0)
    report = find_capacity([fake.target], QUICK, Bounds(start_rate=1, step_s=1, max_time_s=2))
    assert (report.verdict, report.searches[0].limit) == ("inconclusive", "time cap")


def test_a_generator_that_never_rests_owns_up_to_the_wait():
    script = """
import socket, gevent
from harness.load.generator.saturation import Saturation
saturation, (ours, theirs) = Saturation(0), socket.socketpair()
def look(now):
    gevent.sleep(0.01)
    return saturation.delay_s(now)
rested = look(0), look(1)
theirs.send(b"never read")
(busy := gevent.get_hub().loop.io(ours.fileno(), 1)).start(lambda: None)
print(*rested, look(3))
"""
    assert subprocess.check_output([sys.executable, "-c", script]).split() == b"0 0 2".split()
