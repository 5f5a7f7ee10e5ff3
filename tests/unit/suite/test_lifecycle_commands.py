"""A user's start and stop commands, on a real process."""

import contextlib
import os
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import tomli_w

from harness._util.polling import wait_until
from harness.clients import connect
from harness.errors import TargetError
from harness.reference import ports
from harness.results.conformance import Settings
from harness.suite.runner.launcher import run_suite
from harness.target import load_target
from tests.support.command import start_harness

pytestmark = pytest.mark.slow

RESTARTS = [f"--harness-check=lifecycle.{c}" for c in ("ready", "shutdown", "broken_model")]
STOP = "kill $(cat server.pid)"


class Site:
    """A folder with a model, its rows and a target file, as a user would have."""

    def __init__(self, folder, port):
        self.folder, self.port, self.file = folder, port, folder / "target.toml"
        script = Path(__file__).with_name("doubler.py")
        self.serve = shlex.join([sys.executable, "-I", str(script), str(port)])
        (folder / "rows.csv").write_text("x,expected\n1,2\n2,4\n3.5,7\n")
        (folder / "model").write_text("2")
        (folder / "broken").write_text("two")
        self.declare()

    def declare(self, **keys):
        commands = {"start": f"{self.serve} model", "stop": STOP} | keys
        url = f"http://127.0.0.1:{self.port}/predict"
        table = {
            "name": "doubler",
            "endpoints": [{"protocol": "dataframe", "url": url, "ready_path": "/ready"}],
            "data": [{"file": "rows.csv", "expected": "expected"}],
            "lifecycle": {key: value for key, value in commands.items() if value},
        }
        self.file.write_text(tomli_w.dumps(table))

    def start(self):
        command = f"{self.serve} model >/dev/null 2>&1 &"
        subprocess.run(command, shell=True, cwd=self.folder, check=True)
        assert wait_until(self.is_up, 60)

    def is_up(self):
        with connect(load_target(self.file)) as client:
            return client.ready()

    @property
    def pid(self):
        return int((self.folder / "server.pid").read_text())

    def run(self, *options):
        return run_suite([load_target(self.file)], Settings(lifecycle=True), options)


@pytest.fixture
def site(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    with contextlib.ExitStack() as reservation:
        yield (site := Site(tmp_path, ports.reserve(reservation)))
        if not ports.is_free(site.port):
            os.kill(site.pid, signal.SIGKILL)


def test_a_server_that_stays_in_the_foreground_is_left_running(site):
    site.declare(start_broken=f"{site.serve} broken")
    site.start()
    first_pid = site.pid
    report = site.run(*RESTARTS)
    assert [result.outcome for result in report.results] == ["passed"] * 3, report.reason
    figures = report.results[1].measured
    assert figures["answered"] and figures["refused"]
    assert figures["sent"] == figures["answered"] + figures["refused"] + figures["lost"]
    assert site.is_up() and site.pid != first_pid


def test_a_server_that_is_down_is_started_for_the_run_alone(site):
    report = site.run("--harness-check=accuracy.rows", "--harness-check=lifecycle.ready")
    assert report.verdict == "pass", report.reason
    assert wait_until(lambda: not site.is_up(), 60)


def test_a_stop_that_fails_is_an_error_and_starts_no_second_server(site):
    site.declare(stop="echo no such container; exit 3", start="touch started")
    site.start()
    report = site.run(*RESTARTS[:2])
    assert {result.outcome for result in report.results} == {"error"}
    assert "`stop` of doubler gave status 3" in report.reason
    assert "no such container" in report.results[0].message
    assert site.is_up() and not (site.folder / "started").exists()


def test_a_start_that_fails_is_an_error(site):
    site.declare(start="no-such-program")
    site.start()
    report = site.run(RESTARTS[0])
    assert report.verdict == "error" and "gave status 127" in report.reason


def test_ctrl_c_while_the_server_is_down_starts_it_again(site):
    site.declare(stop=f"{STOP}; touch stopped; until [ -e interrupted ]; do sleep 0.05; done")
    site.start()
    words = "conformance", site.file, "--lifecycle", "--check", "lifecycle.shutdown"
    with start_harness(*words, start_new_session=True) as run:
        try:
            assert wait_until((site.folder / "stopped").exists, 120)
            os.killpg(run.pid, signal.SIGINT)
        finally:
            (site.folder / "interrupted").touch()
        assert "interrupted" in run.communicate(timeout=120)[0]
    assert run.returncode == 2
    assert wait_until(site.is_up, 60)


@pytest.mark.parametrize(
    ("keys", "advice"),
    [
        ({"start": None}, "would be left stopped"),
        ({"stop": None}, "`start` needs `stop`"),
        ({"start": None, "stop": None, "start_broken": "true"}, "`start_broken` needs `stop`"),
    ],
)
def test_commands_that_cannot_work_together_are_refused(site, keys, advice):
    site.declare(**keys)
    with pytest.raises(TargetError, match=advice):
        load_target(site.file)
