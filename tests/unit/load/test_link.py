"""Only processes with the shared key take part in a run. All of them are on loopback."""

import os
import socket
import subprocess
import sys
import threading
from contextlib import ExitStack, contextmanager

import msgpack
import psutil
import pytest
import zmq
from zmq.utils.monitor import recv_monitor_message

from harness.errors import HarnessError
from harness.load import Fleet, worker_key
from harness.load.launcher import Launcher
from harness.reference import ports
from tests.support.command import harness, start_harness
from tests.support.fakes import fake_server
from tests.support.load import until
from tests.unit.load.test_locustfiles import headless, locust

pytestmark = pytest.mark.slow

VARIABLE = "HARNESS_WORKER_KEY"
KEY, OTHER_KEY = "0123456789abcdef" * 2, "fedcba9876543210" * 2
ADVICE = f"give the master and every worker the same {VARIABLE}"
JOIN = msgpack.packb(("client_ready", -1, "guest"))
WAIT_MS = 90_000


@pytest.fixture(autouse=True)
def no_key(monkeypatch):
    monkeypatch.delenv(VARIABLE, raising=False)
    monkeypatch.setattr(worker_key, "_given", "")


@pytest.fixture(scope="module")
def fake(tmp_path_factory):
    with fake_server(tmp_path_factory.mktemp("link"), protocols=["v2-rest"]) as server:
        yield server


@pytest.fixture(scope="module")
def pairs():
    """The master's public and private key, then the workers'. Deriving them imports Locust."""
    script = "from harness.load.generator.link import key_pairs\n"
    script += f"print(*(half.decode() for pair in key_pairs({KEY!r}) for half in pair))"
    return subprocess.check_output([sys.executable, "-c", script]).split()


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


def started(stack, process):
    stack.enter_context(process)
    stack.callback(process.kill)
    return process


def with_key(key):
    return os.environ | {VARIABLE: key}


@contextmanager
def opened(kind, **options):
    with zmq.Context() as context, context.socket(kind) as link:
        for name, value in ({"linger": 0} | options).items():
            setattr(link, name, value)
        yield link


def is_admitted(port, **curve):
    """Whether the master answers a worker that has these keys."""
    failed = zmq.EVENT_HANDSHAKE_FAILED_NO_DETAIL | zmq.EVENT_HANDSHAKE_FAILED_PROTOCOL
    wanted = failed | zmq.EVENT_HANDSHAKE_FAILED_AUTH | zmq.EVENT_HANDSHAKE_SUCCEEDED
    with (
        opened(zmq.DEALER, identity=b"guest", sndtimeo=0, **curve) as link,
        link.get_monitor_socket(wanted) as events,
    ):
        link.connect(f"tcp://127.0.0.1:{port}")
        assert events.poll(WAIT_MS)
        event = recv_monitor_message(events)["event"]
        link.disable_monitor()
        if event != zmq.EVENT_HANDSHAKE_SUCCEEDED:
            return False
        link.send(JOIN)
        return bool(link.poll(WAIT_MS)) and msgpack.unpackb(link.recv())[0] == "ack"


def as_worker(master_public, public, private):
    return {"curve_serverkey": master_public, "curve_publickey": public, "curve_secretkey": private}


@pytest.mark.parametrize(
    ("key", "code"), [(None, "missing"), (" \n", "missing"), (KEY[:31] + "\n", "short")]
)
def test_remote_workers_need_a_long_key_at_both_ends(fake, monkeypatch, key, code):
    if key is not None:
        monkeypatch.setenv(VARIABLE, key)
    with pytest.raises(HarnessError) as raised:
        Fleet(workers=1)
    assert raised.value.reason.code == f"worker-key-{code}"
    for words in (["worker", "127.0.0.1:1"], ["load", fake.file, "--rate=5", "--workers=1"]):
        ended = harness(*words)
        assert (ended.code, "openssl rand -hex 32" in ended.text) == (2, True), ended.text
        assert KEY[:31] not in ended.text


def test_the_key_leaves_the_environment_and_still_serves_a_second_run(monkeypatch):
    monkeypatch.setenv(VARIABLE, KEY)
    Fleet()
    assert VARIABLE not in os.environ
    assert KEY not in repr(Fleet(workers=1)) and worker_key.given_key() == KEY


def test_the_master_admits_only_the_workers_private_key(monkeypatch, stack, pairs):
    monkeypatch.setenv(VARIABLE, KEY)
    port, (master_public, _, *worker) = ports.reserve(stack), pairs
    with Launcher(Fleet(workers=1, listen=f"127.0.0.1:{port}")):
        assert not is_admitted(port)
        assert not is_admitted(port, **as_worker(master_public, *zmq.curve_keypair()))
        assert not is_admitted(port, **as_worker(master_public, worker[0], zmq.curve_keypair()[1]))
        assert is_admitted(port, **as_worker(master_public, *worker))


def test_local_workers_get_a_key_of_their_own_and_on_no_command_line(monkeypatch, pairs):
    monkeypatch.setenv(VARIABLE, KEY)
    with Launcher(Fleet(2)) as launcher:
        master = psutil.Process(launcher._process.pid)
        until(lambda: sum("worker" in child.cmdline() for child in master.children()) == 2)
        [port] = [link.laddr.port for link in master.net_connections() if link.status == "LISTEN"]
        assert not is_admitted(port)
        assert not is_admitted(port, **as_worker(pairs[0], *pairs[2:]))
        family = [master, *master.children()]
        [key] = {process.environ()[VARIABLE] for process in family}
        assert not any(key in " ".join(process.cmdline()) for process in family)


def test_a_run_outlasts_a_wrong_key_and_shows_its_own_to_nobody(fake, stack, tmp_path):
    address = f"127.0.0.1:{ports.reserve(stack)}"
    options = ["--rate=30", "--duration=1", "--warmup=0", "--workers=1", f"--listen={address}"]
    options += [f"--run-at=0s:env > {tmp_path}/inherited", "--report", tmp_path]
    master = started(stack, start_harness("load", fake.file, *options, env=with_key(KEY)))
    stranger = started(stack, start_harness("worker", address, env=with_key(OTHER_KEY)))
    refusal = stranger.communicate(timeout=90)[0]
    assert (stranger.returncode, ADVICE in refusal, "Traceback" in refusal) == (2, True, False)
    worker = started(stack, start_harness("worker", address, env=with_key(KEY + "\n")))
    output = master.communicate(timeout=90)[0] + worker.communicate(timeout=90)[0]
    assert (master.returncode, worker.returncode) == (0, 0), output
    written = {file.name: file.read_text() for file in tmp_path.iterdir()}
    assert "PATH=" in written["inherited"] and "report.json" in written
    assert KEY not in output + "".join(written.values()) and OTHER_KEY not in refusal


@pytest.mark.parametrize("has_curve", [False, True])
def test_a_master_without_the_key_never_hears_from_a_worker(stack, has_curve):
    curve = {"curve_server": True, "curve_secretkey": zmq.curve_keypair()[1]} if has_curve else {}
    master = stack.enter_context(opened(zmq.ROUTER, **curve))
    address = f"127.0.0.1:{master.bind_to_random_port('tcp://127.0.0.1')}"
    ended = harness("worker", address, env={VARIABLE: KEY})
    assert (ended.code, f"cannot join {address}" in ended.text) == (2, True), ended.text
    assert not master.poll(0)  # A ROUTER can address only a peer that it has heard from.


def test_a_tunnel_with_no_master_behind_it_yet_is_not_taken_for_a_wrong_key(stack, pairs):
    with socket.create_server(("127.0.0.1", 0)) as tunnel:
        address = f"127.0.0.1:{tunnel.getsockname()[1]}"
        started(stack, start_harness("worker", address, env=with_key(KEY)))
        tunnel.settimeout(90)
        for _ in range(26):
            tunnel.accept()[0].close()
    master = stack.enter_context(opened(zmq.ROUTER, curve_server=True, curve_secretkey=pairs[1]))
    master.bind(f"tcp://{address}")
    assert master.poll(WAIT_MS)
    assert msgpack.unpackb(master.recv_multipart()[1])[0] == "client_ready"


def test_the_run_says_that_it_turned_a_process_away(monkeypatch, stack, caplog):
    monkeypatch.setenv(VARIABLE, KEY)
    port, endings = ports.reserve(stack), []
    launcher = stack.enter_context(Launcher(Fleet(workers=1, listen=f"127.0.0.1:{port}")))

    def wait_for_workers():
        with pytest.raises(HarnessError) as raised:
            launcher.run_together([{}], print, ())
        endings.append(raised.value.reason.code)

    (waiting := threading.Thread(target=wait_for_workers, daemon=True)).start()
    assert not is_admitted(port)
    until(lambda: ADVICE in caplog.text)
    launcher._process.kill()
    waiting.join()
    assert endings == ["generator-ended"]


@pytest.mark.parametrize("role", ["--master", "--worker"])
def test_a_locustfile_needs_the_key_for_workers_that_it_does_not_start(stack, tmp_path, role):
    port = ports.reserve(stack)
    options = [role, f"--master-bind-port={port}", f"--master-port={port}"]
    status, output, _ = headless("rest.py", *options, folder=tmp_path)
    assert (status, f"{VARIABLE} is not set" in output) == (2, True), output


def test_a_users_own_locustfile_works_only_with_the_right_key(fake, monkeypatch, stack, tmp_path):
    (file := tmp_path / "mine.py").write_text(
        "import os\nfrom harness.locust import ModelUser\n"
        "os.system('env >> inherited')\nclass Mine(ModelUser): pass\n"
    )
    port = ports.reserve(stack)

    def start(key, *options):
        monkeypatch.setenv(VARIABLE, key)
        return started(stack, locust(file, *options, folder=tmp_path))

    options = ["--target", fake.file, "--headless", "-t", "1", "--rate=30"]
    master = start(KEY, "--master", f"--master-bind-port={port}", *options)
    assert not is_admitted(port)
    stranger = start(OTHER_KEY, "--worker", f"--master-port={port}")
    refusal = stranger.communicate(timeout=90)[0]
    assert (stranger.returncode, ADVICE in refusal) == (2, True), refusal
    worker = start(KEY, "--worker", f"--master-port={port}")
    output = master.communicate(timeout=90)[0] + worker.communicate(timeout=90)[0]
    assert (master.returncode, worker.returncode, output.count(ADVICE)) == (0, 0, 1), output
    assert "Traceback" not in output + refusal
    assert KEY not in output + (tmp_path / "inherited").read_text()
