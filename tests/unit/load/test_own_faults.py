"""Both clients get through what stands before a model, and their own faults blame no server."""

import itertools
import ssl
import subprocess
import time
from contextlib import closing

import pytest

from harness import connect
from harness.clients.transport.address import Address
from harness.errors import Unreachable
from harness.exchange import ACCEPT_ENCODING
from harness.load import Fleet, Plan
from harness.load.checking.refusals import Refusals
from harness.load.launcher import Launcher
from harness.load.messages import SAMPLE, WorkerReport
from harness.load.pool.workload import build_workload
from tests.integration.hostile.listeners import Http1, Http2, Listener
from tests.support.fakes import Reply, fake_server
from tests.support.fakes.serving import http_server
from tests.support.issuer import CLIENT_SECRET, CountingDown, oauth
from tests.support.load import Front, measured, reaching
from tests.support.pki import certificates

pytestmark = pytest.mark.slow

both_clients = pytest.mark.parametrize("client", ["tuned", "stock"])
both_transports = pytest.mark.parametrize("protocol", ["v2-rest", "v2-grpc"])


@pytest.fixture
def front():
    return Front()


@pytest.fixture
def fake(tmp_path, front, protocol):
    with fake_server(tmp_path, protocols=[protocol], wrap=front) as server:
        yield server


def unauthorized(protocol):
    return Reply("UNAUTHENTICATED" if protocol.endswith("grpc") else 401)


@pytest.fixture
def is_tuned(monkeypatch):
    """Marks the stock client's requests. The tuned client is in another process."""
    monkeypatch.setitem(ACCEPT_ENCODING, "x-stock", "1")
    return lambda call: "x-stock" not in call.headers


@both_transports
@pytest.mark.parametrize(
    ("headers", "agent"), [({}, "serving-harness/"), ({"User-Agent": "mine/1"}, "mine/1")]
)
def test_every_request_has_a_user_agent(load, fake, front, headers, agent):
    heard = []  # from the stock client before the load, and then from the tuned one
    front.instead = lambda call: heard.append(call.headers["user-agent"]) or front.answer(call)
    assert load(reaching(fake, headers=headers), duration_s=0.1).verified < len(heard)
    assert all(value.startswith(agent) for value in heard)


@pytest.mark.parametrize("protocol", ["v2-grpc"])
@pytest.mark.parametrize("written", ["AP8BAg==", "AP8BAg"])
def test_binary_metadata_arrives_as_the_same_bytes(load, fake, front, written):
    heard = set()
    front.instead = lambda call: heard.add(call.headers["x-trace-bin"]) or front.answer(call)
    assert load(reaching(fake, headers={"x-trace-bin": written}), duration_s=0.1).verified == 10
    assert heard == {b"\x00\xff\x01\x02"}


@both_clients
@pytest.mark.parametrize("protocol", ["v2-grpc"])
@pytest.mark.parametrize(("after_s", "kind"), [(0.46, "timed out"), (0, "gRPC DEADLINE_EXCEEDED")])
def test_an_echo_of_our_deadline_is_no_reply(load, fake, front, client, after_s, kind):
    echo = front.then(lambda _: time.sleep(after_s) or Reply("DEADLINE_EXCEEDED"))
    report = load(fake.target, echo, client=client, timeout_s=0.5, duration_s=0.05)
    assert [error.kind for error in report.error_kinds] == [kind]


@pytest.mark.parametrize("protocol", ["v2-rest"])
@pytest.mark.parametrize("fault", ["firewall", "wrong answer"])
def test_no_right_reply_for_the_tuned_client_alone_is_our_fault(load, fake, front, is_tuned, fault):
    def discriminate(call):
        reply = front.answer(call)
        spoiled = (
            Reply(403) if fault == "firewall" else Reply(200, reply.body.replace(b"0.", b"7."))
        )
        return spoiled if is_tuned(call) else reply

    report = load(fake.target, front.then(discriminate), objectives=("errors<1%",))
    assert (report.verdict, report.objectives[0].verdict) == ("error", "error")
    assert "the fault is ours" in report.reason


@pytest.mark.parametrize("protocol", ["v2-rest"])
def test_a_right_reply_in_the_warm_up_clears_the_tuned_client(load, fake, front, is_tuned):
    turns = itertools.count()
    shed = front.then(lambda c: Reply(503) if is_tuned(c) and next(turns) > 2 else front.answer(c))
    report = load(fake.target, shed, warmup_s=0.2, connections=1)
    assert (report.verdict, report.verified) == ("fail", 0)


@both_clients
@both_transports
def test_credentials_that_expire_are_an_error(load, fake, front, protocol, client):
    turns = itertools.count()
    expire = front.then(lambda c: front.answer(c) if next(turns) < 10 else unauthorized(protocol))
    report = load(fake.target, expire, client=client)
    assert report.verdict == "error" and "credentials stopped working" in report.reason


@pytest.mark.parametrize("protocol", ["v2-rest"])
def test_a_run_stops_sending_once_its_credentials_are_refused(load, fake, front):
    report = load(fake.target, front.then(lambda _: Reply(401)), rate=5, duration_s=60)
    assert (report.verdict, report.reason.count("credentials stopped working")) == ("error", 1)
    assert 5 < report.measured_s < 30


def test_one_accepted_request_restarts_the_wait_for_credentials():
    def report(second, accepted):
        samples = bytes(SAMPLE.itemsize * (2 + accepted))
        return WorkerReport("one", samples, {"HTTP 401": (2, "no")}, clock_s=second)

    refusals = Refusals()
    reasons = [refusals.reason_to_stop(report(n, accepted=n == 4)) for n in range(12)]
    assert [n for n, reason in enumerate(reasons) if reason] == [11]


@pytest.mark.parametrize("protocol", ["v2-rest"])
def test_good_credentials_that_are_refused_now_and_then_are_the_servers_fault(load, fake, front):
    turns = itertools.count(1)
    flaky = front.then(lambda call: front.answer(call) if next(turns) % 10 else Reply(401))
    assert load(fake.target, flaky).verdict == "fail"


@pytest.fixture(scope="module")
def pki(tmp_path_factory):
    """Its CA has no key usage, as after a plain `openssl req -x509`."""
    certificates(folder := tmp_path_factory.mktemp("pki"), plain_ca=True)
    return folder


@pytest.fixture(scope="module")
def load_in_environment(pki):
    """As `load`, in a process that has the client secret and trusts the CA by default."""

    def run(target, **keys):
        plan = Plan(**{"rate": 50, "duration_s": 0.1, "warmup_s": 0} | keys)
        with connect(target) as client:
            return measured(launcher, client, plan, *build_workload(client, plan))

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CLIENT_SECRET", CLIENT_SECRET)
        patch.setenv("SSL_CERT_FILE", str(pki / "ca.pem"))
        with Launcher(Fleet()) as launcher:
            yield run


@both_clients
@pytest.mark.parametrize("protocol", ["v2-rest"])
def test_nothing_is_sent_between_two_tokens(load_in_environment, fake, front, client):
    issuer = CountingDown(1.5)
    front.instead = lambda call: front.answer(call) if issuer.accepts(call.headers) else Reply(401)
    with http_server(issuer) as url:
        report = load_in_environment(reaching(fake, auth=oauth(url)), client=client, duration_s=2)
    assert (report.errors, report.verified) == (0, 100) and issuer.granted > 1
    assert report.generator.lag_ms.p90 > report.service_ms.p90


@pytest.fixture
def secure_url(pki, fake, front, protocol):
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(pki / "server.pem", pki / "server.key")
    scheme, peer_class = ("grpcs", Http2) if protocol.endswith("grpc") else ("https", Http1)
    tls.set_alpn_protocols(["h2", "http/1.1"])
    with closing(Listener(peer_class, lambda p, call: p.answer(front.answer(call)), tls)) as server:
        yield f"{scheme}://127.0.0.1:{server.port}"


@both_transports
@pytest.mark.parametrize("ca", [None, "ca.pem", "server.pem"])
def test_both_clients_trust_the_same_certificates(load_in_environment, fake, pki, secure_url, ca):
    target = reaching(fake, url=secure_url, tls=ca and {"ca": pki / ca})
    assert load_in_environment(target).verified == 5  # after the stock client has made contact


@both_transports
def test_a_folder_of_roots_is_trusted(fake, pki, secure_url, tmp_path, monkeypatch):
    monkeypatch.delenv("SSL_CERT_FILE", raising=False)
    monkeypatch.setenv("SSL_CERT_DIR", str(tmp_path))
    (tmp_path / "ca.pem").write_bytes((pki / "ca.pem").read_bytes())

    def send():
        with connect(reaching(fake, url=secure_url)) as client:
            return client.ready(), client.send(client.get("/"))

    with pytest.raises(Unreachable):
        send()
    subprocess.run(["openssl", "rehash", tmp_path], check=True)
    assert send()[0]


def test_the_strict_rules_of_newer_pythons_are_off(monkeypatch):
    strict = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    strict.verify_flags |= ssl.VERIFY_X509_STRICT
    monkeypatch.setattr(ssl, "create_default_context", lambda cafile: strict)
    assert not Address("https://127.0.0.1", "t").ssl_context().verify_flags & ssl.VERIFY_X509_STRICT
