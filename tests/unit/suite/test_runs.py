"""Whole runs of the suite against fake servers."""

import json
import os
import signal
import threading

import psutil
import pytest

from harness._util.polling import wait_until
from harness.results.conformance import Settings
from harness.suite.check import NEEDS_DISRUPTIVE
from harness.suite.runner.catalog import all_checks
from harness.suite.runner.launcher import run_suite
from tests.support.command import start_harness
from tests.support.fakes import fake_server
from tests.support.fakes.lifecycle import history
from tests.support.fakes.serving import Hangup, Reply

pytestmark = pytest.mark.slow

REST = ("v2-rest",)


def conformance(fake, *options, **popen):
    return start_harness("conformance", fake.file, *options, **popen)


class Stall:
    """Answers so many predictions, and then nothing until the test ends."""

    def __init__(self, after):
        self.left, self.stalled, self.released = after, 0, threading.Event()

    def __call__(self, answer):
        def stalling(call):
            self.left -= call.path.endswith("/infer")
            if self.left >= 0:
                return answer(call)
            self.stalled += 1
            self.released.wait()
            raise Hangup

        return stalling


@pytest.fixture
def stall():
    yield (stall := Stall(after=80))  # The first check alone tries 59 connections.
    stall.released.set()


def test_a_default_run_sends_nothing_disruptive(tmp_path):
    calls = []

    def record(answer):
        def recording(call):
            reply = answer(call)
            calls.append((call, reply))
            return reply

        return recording

    with fake_server(tmp_path, wrap=record, life={}, rows=6) as fake:
        report = run_suite([fake.target], Settings())
    assert report.verdict == "pass", report.reason
    assert history(tmp_path, "fake") == []
    assert not [result for result in report.results if result.check.startswith("lifecycle.")]
    disruptive = {check.id for check in all_checks() if check.disruptive}
    assert {r.outcome for r in report.results if r.check in disruptive} == {"unsupported"}
    assert any(result.message == NEEDS_DISRUPTIVE for result in report.results)
    assert not [call.path for call, _ in calls if "feedback" in call.path.lower()]
    # Asking for a model that is not there reaches no model, and so no other caller's batch.
    harmless = (200, 404, "OK", "NOT_FOUND", "UNIMPLEMENTED")
    sent = [(call.path, reply.status) for call, reply in calls if call.method == "POST"]
    assert not [(p, status) for p, status in sent if status not in harmless and "unready" not in p]


def test_a_server_that_stops_answering_ends_the_run_early(tmp_path, stall):
    with fake_server(tmp_path, protocols=REST, wrap=stall, timeout=2, life={}) as fake:
        report = run_suite([fake.target], Settings(disruptive=True))
    assert report.verdict == "fail"
    assert [result.outcome for result in report.results].count("failed") == 1
    assert sum("stopped answering" in result.message for result in report.results) > 10
    assert stall.stalled <= 4  # twice for the model, and twice for its probe


def test_a_server_that_floods_every_reply_ends_the_run_early(tmp_path):
    calls = []

    def flood(call):
        calls.append(call)
        return Reply(200, b" " * 2**15)

    options = {"wrap": lambda _: flood, "limits": {"reply_mb": 0.01}, "probes": None}
    with fake_server(tmp_path, protocols=REST, **options) as fake:
        report = run_suite([fake.target], Settings())
    assert report.verdict == "error" and "reply_mb" in report.reason
    assert len(calls) < 10 < sum("keep passing" in result.message for result in report.results)


def test_a_selection_of_nothing_is_an_error(tmp_path):
    with fake_server(tmp_path, protocols=REST) as fake:
        report = run_suite([fake.target], Settings(), ["--harness-check=lifecycle.*"])
    assert report.verdict == "error" and "--lifecycle" in report.reason


def test_the_users_own_pytest_setup_takes_no_part(tmp_path):
    sabotage = "import os; os._exit(0)\n"
    for name in ("conftest.py", "pytest.py", "sabotage.py", "test_mine.py"):
        (tmp_path / name).write_text(sabotage)
    (tmp_path / "pytest.ini").write_text("[pytest]\naddopts = --collect-only\n")
    env = os.environ | {"PYTEST_ADDOPTS": "--collect-only", "PYTEST_PLUGINS": "sabotage"}
    with fake_server(tmp_path, "slightly_off", protocols=REST) as fake:
        options = ("--check", "accuracy.rows", "--report", "out")
        run = conformance(fake, *options, cwd=tmp_path, env=env)
        output = run.communicate(timeout=120)[0]
    assert run.returncode == 1, output
    assert (
        json.loads((tmp_path / "out/report.json").read_text())["results"][0]["outcome"] == "failed"
    )
    assert not (tmp_path / ".pytest_cache").exists()


@pytest.mark.parametrize("how", ["Ctrl-C", "SIGTERM", "SIGKILL"])
def test_an_interrupted_run_is_no_pass_and_leaves_no_process(tmp_path, stall, how):
    with fake_server(tmp_path, protocols=REST, wrap=stall, timeout=600) as fake:
        run = conformance(fake, "--report", str(tmp_path / "out"), start_new_session=True)
        assert wait_until(lambda: stall.stalled, 120)
        children = psutil.Process(run.pid).children(recursive=True)
        if how == "Ctrl-C":
            os.killpg(run.pid, signal.SIGINT)
        else:
            run.send_signal(signal.Signals[how])
        output = run.communicate(timeout=120)[0]  # until the last holder of the pipe has ended
    assert children and wait_until(lambda: not any(map(_is_alive, children)), 60)
    assert "Traceback" not in output
    if how != "SIGKILL":
        report = json.loads((tmp_path / "out/report.json").read_text())
        assert (run.returncode, report["reason"]) == (2, "the run was interrupted")
        assert report["results"]


def _is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
