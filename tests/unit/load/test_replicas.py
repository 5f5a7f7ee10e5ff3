"""Load and diff reach every replica, and our own connections are never the server's fault."""

import socket
import subprocess
import sys
import time
from contextlib import closing, contextmanager
from dataclasses import replace

import numpy as np
import pytest

from harness._util.clusters import clustered
from harness.clients import connect
from harness.clients.transport import spread
from harness.diff import run_diff
from harness.load import measurement
from tests.integration.hostile.listeners import Http1, Listener
from tests.support.balancer import aimed_at, balancer
from tests.support.fakes import fake_server
from tests.support.load import Front

pytestmark = pytest.mark.slow

PROTOCOLS = ["v2-rest", "v2-grpc"]


@contextmanager
def one_stale_of_three(folder, protocol, **keys):
    """Yields a target for a good replica, and one for the balancer."""
    with (
        fake_server(folder, protocols=[protocol], **keys) as good,
        fake_server(folder, "slightly_off", protocols=[protocol], name="stale") as stale,
        balancer([good.urls[protocol]] * 2 + [stale.urls[protocol]]) as port,
    ):
        yield good.target, aimed_at(good.target, "127.0.0.1", port)


@pytest.mark.parametrize(
    ("protocol", "client"), [("v2-rest", "tuned"), ("v2-grpc", "tuned"), ("v2-grpc", "stock")]
)
def test_a_low_rate_finds_a_stale_replica(tmp_path, load, protocol, client):
    with one_stale_of_three(tmp_path, protocol) as (_, target):
        report = load(target, rate=64, duration_s=1, client=client)
    assert (report.verdict, report.connections.used >= 8) == ("fail", True)
    assert report.connections.wrong_cluster >= 2
    assert all(one.wrong in (0, one.requests) for one in report.connections.listed)


@pytest.mark.parametrize(
    ("protocol", "has_expected", "fault", "verdict"),
    [
        ("v2-rest", False, "slightly_off", "fail"),
        ("v2-grpc", True, "slightly_off", "fail"),
        ("v2-rest", False, None, "pass"),
    ],
)
def test_load_meets_the_replicas_that_its_own_connections_missed(
    tmp_path, load, monkeypatch, protocol, has_expected, fault, verdict
):
    monkeypatch.setattr(measurement, "SHORTEST_RUN_S", 0)
    with (
        fake_server(tmp_path, protocols=[protocol]) as good,
        fake_server(tmp_path, *filter(None, [fault]), protocols=[protocol], name="last") as last,
        balancer([good.urls[protocol]] * 39 + [last.urls[protocol]]) as port,
    ):
        target = aimed_at(good.target, "127.0.0.1", port)
        if not has_expected:
            data = target.data[0].model_copy(update={"expected": None, "ignore": ("expected",)})
            target = target.model_copy(update={"data": (data,)})
        report = load(target, rate=40)
    assert (report.verdict, report.wrong) == (verdict, 0), report.reason
    assert ("replicas may disagree" in report.reason) == (verdict == "fail")


@pytest.mark.parametrize(("rows", "note"), [(2, "may disagree"), (1000, "cluster on")])
def test_diff_finds_a_stale_replica(tmp_path, rows, note):
    with one_stale_of_three(tmp_path, "v2-grpc", rows=rows, max_batch=2) as (old, new):
        report = run_diff(old, new)
    assert (report.verdict, report.new.connections) == ("fail", 59)
    assert note in " ".join(report.notes) and "concurrency" not in " ".join(report.notes)


def test_chance_makes_no_cluster():
    random, requests = np.random.default_rng(0), np.full(8, 50)
    alarms = [
        clustered(random.binomial(requests, share), requests).any()
        for share in (0.01, 0.1, 0.5) * 100
    ]
    assert sum(alarms) <= 3
    assert clustered(np.array([1, 0, 30, 2]), requests[:4]).tolist() == [0, 0, 1, 0]


def test_waiting_for_our_connection_is_not_the_servers_time(tmp_path, load):
    front = Front()
    slow = front.then(lambda call: time.sleep(0.1) or front.answer(call))
    with fake_server(tmp_path, protocols=["v2-rest"], wrap=front) as fake:
        report = load(fake.target, slow, connections=2, objectives=("p50<400ms",))
    assert (report.verdict, report.limit) == ("inconclusive", "generator")
    assert "raise --connections above 2" in report.reason


def test_a_server_that_closes_each_connection_gets_none_without_a_request(tmp_path, load):
    """A blocking worker, such as gunicorn's, would wait on that one while real requests queue."""
    with fake_server(tmp_path, protocols=["v2-rest"], wrap=(front := Front())) as fake:

        def answer_and_close(peer, call):
            reply = front.answer(call)
            peer.answer(replace(reply, headers=reply.headers | {"connection": "close"}))
            peer.hang_up()

        with closing(Listener(Http1, answer_and_close)) as listener:
            target, before = aimed_at(fake.target, "127.0.0.1", listener.port), []
            report = load(
                target, lambda: before.append(listener.connections), rate=20, duration_s=1
            )
    assert (report.verdict, report.requests) == ("pass", 20)
    # One more shows that the address takes connections, and it is closed at once.
    assert listener.connections - before[0] == 21


@contextmanager
def three_addresses(folder, protocol):
    """Yields a target whose name is to have 127.0.0.2 and .3, which work, and .4, which is dead."""
    with (
        fake_server(folder, protocols=[protocol]) as fake,
        balancer(fake.urls.values(), "127.0.0.2") as port,
        balancer(fake.urls.values(), "127.0.0.3", port),
    ):
        yield aimed_at(fake.target, "127.0.0.2", port)


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_client_follows_the_addresses_of_a_name(tmp_path, monkeypatch, protocol):
    resolve, hosts = socket.getaddrinfo, ["127.0.0.2", "127.0.0.4"]

    def patched(host, *rest, **keys):
        names = hosts if host == "localhost" else [host]
        return [entry for name in names for entry in resolve(name, *rest, **keys)]

    monkeypatch.setattr(socket, "getaddrinfo", patched)
    monkeypatch.setattr(spread, "RESOLVE_EVERY_S", 0)
    with three_addresses(tmp_path, protocol) as target:
        port = target.endpoints[0].url.rpartition(":")[2]
        with connect(aimed_at(target, "localhost", port)) as client:
            used = client.spread().used
            assert all(client.ready() for _ in range(2)) and set(used) == {"127.0.0.2"}
            hosts.append("127.0.0.3")
            assert all(client.ready() for _ in range(2)) and set(used) == {"127.0.0.2", "127.0.0.3"}


_WORKER = """
import locust, socket, sys
from harness.clients import connect
from harness.load import Plan
from harness.load.generator.loop import Loop
from harness.load.messages import Job
from harness.load.pool.workload import build_workload
from harness.target import load_target

resolve = socket.getaddrinfo
socket.getaddrinfo = lambda host, *rest, **keys: [
    entry
    for name in (["127.0.0.2", "127.0.0.3", "127.0.0.4"] if host == "localhost" else [host])
    for entry in resolve(name, *rest, **keys)
]
target, plan, reports = load_target(sys.argv[1]), Plan(rate=50, duration_s=0.5, warmup_s=0), []
with connect(target) as client:
    job = Job(target, plan, build_workload(client, plan)[0])
    Loop("one", client, job, (0, 1)).run(reports.append)
print(*sorted({host for r in reports for _, host in r.connections}), any(r.errors for r in reports))
"""


def test_the_tuned_client_uses_every_live_address(tmp_path):
    with three_addresses(tmp_path, "v2-rest") as target:
        port = target.endpoints[0].url.rpartition(":")[2]
        file = tmp_path / "fake.toml"
        file.write_text(
            f'name = "fake"\nmodel = "risk"\n'
            f'endpoints = [{{ protocol = "v2-rest", url = "http://localhost:{port}" }}]\n'
            'data = [{ file = "fake.csv", expected = "expected", label = "label" }]\n'
        )
        run = subprocess.run([sys.executable, "-c", _WORKER, file], capture_output=True, text=True)
    assert run.stdout.split() == ["127.0.0.2", "127.0.0.3", "False"], run.stderr
