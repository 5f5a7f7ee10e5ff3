"""Starting and stopping a server, shown on a toy that starts at once."""

import os
import signal
import socket
from pathlib import Path

import psutil
import pytest
import requests

from harness.errors import HarnessError
from harness.reference import Server, open_targets, running
from harness.reference.process import Supervised, is_loopback
from harness.reference.supervisor import session_members
from tests.support.serving import serving, survivors
from tests.unit.reference.toy import use_toy

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def toy(cache, monkeypatch):
    use_toy(monkeypatch)


def failed_start(name):
    server = Server(name)
    with pytest.raises(HarnessError) as caught:
        server.start()
    assert not server.processes
    assert not server.target_file.exists()
    return str(caught.value)


def test_a_normal_end_leaves_nothing_and_a_server_sees_only_its_key(monkeypatch):
    monkeypatch.setenv("TOY_KEY", "toy-key-77")
    monkeypatch.setenv("UNRELATED_TOKEN", "private")
    with running(["toy", "toy"]) as [server]:
        endpoint, scratch = server.target.endpoint(), server.processes["main"].scratch
        seen = requests.post(endpoint.url, json={}, timeout=30).json()["env"]
        assert seen["TOY_KEY"] == "toy-key-77"
        assert "UNRELATED_TOKEN" not in seen
        assert endpoint.auth.api_key_env == "TOY_KEY"
        assert "toy-key-77" not in server.target_file.read_text()
        assert server.listeners() == {("127.0.0.1", server.ports["http"])}
        members = session_members(server.pid)
        assert len(members) == 2  # the launcher and its orphan
    assert survivors(members, patience_s=0) == []
    assert not scratch.exists()


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL], ids=repr)
def test_serve_leaves_no_process_however_it_ends(ending):
    with serving("toy", module="tests.unit.reference.toy") as served:
        target, started = served.targets["toy"], served.started()
        assert f"dataframe    {target.endpoint().url}\n" in served.output
        assert target.endpoint().auth is None
        assert len(started) == 3  # the supervisor too
        os.killpg(served.process.pid, ending)
        assert served.process.wait(30) == (-ending if ending == signal.SIGKILL else 0)
        assert survivors(started) == []
        assert "Traceback" not in served.process.stdout.read()


def test_ctrl_c_during_a_start_leaves_no_process(monkeypatch):
    members = []

    def interrupt(server):
        members.extend(session_members(server.pid))
        raise KeyboardInterrupt

    monkeypatch.setattr(Server, "check_alive", interrupt)
    with pytest.raises(KeyboardInterrupt), running(["toy:never_ready"]):
        pass
    assert members
    assert survivors(members, patience_s=0) == []


def test_serve_says_so_when_a_server_dies():
    with serving("toy", module="tests.unit.reference.toy") as served:
        started = served.started()
        os.kill(served.targets["toy"].pid, signal.SIGKILL)
        assert served.process.wait(30) == 2
        assert "toy ended with exit status 137" in served.process.stdout.read()
        assert survivors(started) == []


def test_a_killed_supervisor_is_cleared_up_after():
    server = Server("toy")
    server.start(wait=False)
    leader = psutil.Process(server.pid)
    leader.parent().kill()
    server.stop()
    assert session_members(leader.pid) == []


def test_a_failed_start_shows_the_end_of_the_log():
    message = failed_start("toy:exits")
    assert message.startswith("toy:exits ended with exit status 1\n")
    assert message.endswith("  line 99\n  the weights are \\x1b[31mmissing")
    assert "line 50" not in message


@pytest.mark.parametrize(
    ("variant", "advice"),
    [
        ("damaged", "If the cache is damaged, delete "),
        ("port_race", "Run it again to get other ports"),
        pytest.param(
            "disk_full",
            "Free some space, or set HARNESS_CACHE",
            marks=pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full"),
        ),
    ],
)
def test_a_failed_start_says_what_to_do(variant, advice):
    assert advice in failed_start(f"toy:{variant}")


def test_a_taken_port_is_named():
    server = Server("toy")
    port = server.ports["http"]
    with socket.create_server(("127.0.0.1", port)), pytest.raises(HarnessError) as caught:
        server.start()
    assert f"port {port} is taken. Stop the program that listens there" in str(caught.value)


def test_a_server_is_not_ready_until_it_predicts():
    server = Server("toy:never_ready")
    server.start(wait=False)
    try:
        with pytest.raises(HarnessError, match="was not ready after 1 s"):
            server.wait_ready(timeout=1)
    finally:
        server.stop()


def test_a_server_that_keeps_crashing_is_given_up_on():
    assert "gave up waiting for a prediction on dataframe: HTTP 500" in failed_start("toy:crashes")


def test_a_server_that_listens_beyond_loopback_is_stopped(monkeypatch):
    # Reported rather than bound, so that this test opens no port to the network.
    monkeypatch.setattr(Supervised, "listeners", lambda _: {("127.0.0.1", 1), ("::", 9000)})
    assert "listened beyond loopback, on :: port 9000;" in failed_start("toy")


def test_what_counts_as_loopback():
    assert all(map(is_loopback, ["127.0.0.1", "::1", "::ffff:127.0.0.1"]))
    assert not any(map(is_loopback, ["0.0.0.0", "::", "192.0.2.1"]))


def test_two_servers_get_different_ports():
    servers = [Server("toy") for _ in range(30)]
    assert len({server.ports["http"] for server in servers}) == 30


@pytest.mark.parametrize(
    ("word", "advice"),
    [("toi", r"neither a reference server \(toy\)"), ("toy:fast", "choose from toy, toy:exits")],
)
def test_a_wrong_name_lists_the_choices(word, advice):
    with pytest.raises(HarnessError, match=advice), open_targets([word]):
        pass
