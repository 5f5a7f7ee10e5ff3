"""The locustfiles, through the real `locust` command."""

import csv
import json
import signal
import subprocess
import sys
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil
import pytest
import requests

from harness.reference import ports, shipped
from tests.support.fakes import fake_server
from tests.support.load import Front, until

pytestmark = pytest.mark.slow


def locust(name, *arguments, folder):
    command = [sys.executable, "-m", "locust", "-f", shipped("locustfiles") / name, *arguments]
    return subprocess.Popen(
        [*map(str, command), "--report", folder],
        cwd=folder,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def headless(name, *arguments, folder):
    with locust(name, "--headless", "-t", "2", *arguments, folder=folder) as process:
        output = process.communicate()[0]
    assert "Traceback" not in output, output
    report = folder / "report.json"
    return process.returncode, output, report.exists() and json.loads(report.read_text())


def test_a_wrong_answer_is_a_failure_in_locusts_own_numbers(tmp_path):
    with fake_server(tmp_path, "inverted", protocols=["v2-grpc"]) as fake:
        options = ["--target", fake.file, "--rate=30"]
        status, output, report = headless("grpc.py", *options, folder=tmp_path)
    assert (status, report["verified"], report["wrong"] > 0) == (1, 0, True), output
    assert "v2-grpc predict: wrong answer" in output
    assert f"{report['wrong']}(100.00%)" in output


def test_feedback_follows_each_answer_with_its_reward(tmp_path):
    front, rewards = Front(), []

    def listen(call):
        if call.path.endswith("feedback"):
            rewards.append(json.loads(call.body)["reward"])
        return front.answer(call)

    front.instead = listen
    with fake_server(tmp_path, protocols=["seldon-rest"], rows=2, wrap=front) as fake:
        rows = list(csv.reader((data := fake.target.data[0].file).open()))
        rows[1][-1] = str(1 - int(rows[1][-1]))
        data.write_text("\n".join(map(",".join, rows)))
        options = ["--target", fake.file, "--rate=20", "--feedback"]
        status, output, report = headless("rest.py", *options, folder=tmp_path)
    assert (status, len(rewards), set(rewards)) == (0, report["verified"], {0, 1}), output
    assert abs(rewards.count(0) - rewards.count(1)) <= 1


def test_locusts_own_workers_get_the_rows_from_the_master(tmp_path):
    with fake_server(tmp_path, protocols=["seldon-grpc"]) as fake, ExitStack() as stack:
        port = ports.reserve(stack)
        options = ["--processes=2", f"--master-bind-port={port}", f"--master-port={port}"]
        options += ["--target", fake.file, "-u", "4", "-r", "4"]
        status, output, report = headless("grpc.py", *options, folder=tmp_path)
    assert (status, report["generator"]["workers"]) == (0, 2), output
    assert (report["settings"]["concurrency"], report["verified"]) == (4, report["requests"])


def test_the_web_page_is_on_loopback_and_agrees_with_the_report(tmp_path):
    with fake_server(tmp_path, protocols=["v2-rest"]) as fake, ExitStack() as stack:
        page = f"http://127.0.0.1:{(port := ports.reserve(stack))}"
        web = stack.enter_context(requests.Session())
        web.trust_env = False
        process = stack.enter_context(
            locust("rest.py", "--target", fake.file, "--web-port", port, folder=tmp_path)
        )
        stack.callback(process.kill)

        def is_up():
            with suppress(requests.ConnectionError):
                return web.get(page).ok

        until(is_up)
        links = psutil.Process(process.pid).net_connections()
        assert {link.laddr.ip for link in links if link.status == "LISTEN"} == {"127.0.0.1"}
        form = {"user_count": 1, "spawn_rate": 1, "rate": "80", "host": fake.urls["v2-rest"]}
        assert web.post(f"{page}/swarm", form).json()["success"]
        until(lambda: fake.model.requests > 100)
        assert web.post(f"{page}/stop").ok
        [row, _] = web.get(f"{page}/stats/requests").json()["stats"]
        process.send_signal(signal.SIGINT)
        output = process.communicate()[0]
    report = json.loads((tmp_path / "report.json").read_text())
    assert (process.returncode, report["settings"]["rate"]) == (0, 80), output
    assert (row["num_requests"], row["num_failures"]) == (report["requests"], 0)
    assert row["max_response_time"] == pytest.approx(report["latency_ms"]["max"], rel=0.002, abs=1)


def test_a_timed_run_that_is_cut_short_does_not_pass(tmp_path):
    with fake_server(tmp_path, protocols=["v2-rest"]) as fake:
        options = ["--headless", "-t", "600", "--target", fake.file, "--rate=50"]
        with locust("rest.py", *options, folder=tmp_path) as process:
            until(lambda: fake.model.requests > 20)
            process.send_signal(signal.SIGINT)
            output = process.communicate()[0]
    assert (process.returncode, "the run was stopped" in output) == (3, True), output


def test_a_target_that_does_not_fit_is_an_error(tmp_path):
    with fake_server(tmp_path, protocols=["v2-rest"]) as fake:
        status, output, _ = headless("grpc.py", "--target", fake.file, folder=tmp_path)
    assert (status, "use the locustfile rest.py" in output) == (2, True), output


@pytest.mark.reference
@pytest.mark.parametrize("options", [["--feedback"], ["--target=mlserver"], ["--target=ray_serve"]])
def test_grpc_reaches_every_reference_server_and_stops_it(tmp_path, options):
    status, output, report = headless("grpc.py", "-u", "2", *options, folder=tmp_path)
    assert (status, report["verified"] > 0) == (0, True), output
    assert report["target"] == (options[0].partition("=")[2] or "seldon")
    log = Path(output.partition("(log: ")[2].partition(")")[0])
    assert log.exists() and not log.with_name("target.toml").exists()  # there while it runs
