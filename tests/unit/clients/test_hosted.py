"""Token commands, renewal after a refusal, AWS signatures, and hosts that hide routes."""

import base64
import json
import sys
import time
from contextlib import contextmanager
from datetime import UTC, datetime

import pytest

from harness import HarnessError, Refused, Rows, connect, make_target
from harness._util.text import sanitize
from harness.clients import Request
from harness.errors import Unreachable
from tests.scenarios.servers import closed_port
from tests.support.command import harness
from tests.support.fakes import fake_server
from tests.support.fakes.serving import Reply, http_server, json_reply
from tests.support.issuer import CLIENT_SECRET, Issuer, oauth
from tests.support.sigv4 import KEYS, is_signed

ROWS = Rows({"a": [1]})
COUNTING = "sh -c 'echo >> runs; echo printed-token-$(wc -l < runs)'"


def client_at(url, folder=None, protocol="json", **keys):
    table = {"name": "t", "endpoints": [{"protocol": protocol, "url": url} | keys]}
    return connect(make_target(table | ({"file": folder / "t.toml"} if folder else {})))


@contextmanager
def admitting(is_admitted):
    def answer(call):
        return json_reply({"predictions": [1]}) if is_admitted(call) else Reply(401)

    with http_server(answer) as url:
        yield url


def printing(text, folder):
    (folder / "printed").write_text(text)
    return client_at("http://127.0.0.1:1", folder, auth={"bearer_command": "cat printed"}).address


def jwt(expires_at):
    claims = base64.urlsafe_b64encode(json.dumps({"exp": expires_at}).encode())
    return f"head.{claims.decode().rstrip('=')}.signature"


def exec_credential(expires_at):
    stamp = datetime.fromtimestamp(expires_at, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    status = {"token": "kube-token", "expirationTimestamp": stamp}
    return json.dumps({"kind": "ExecCredential", "status": status}, indent=1)


@pytest.mark.parametrize(
    ("write", "life_s"), [(lambda _: "bare-token\n", 300), (jwt, 1000), (exec_credential, 1000)]
)
def test_a_printed_token_is_masked_and_its_life_is_read(tmp_path, write, life_s):
    address = printing(write(int(time.time()) + 1000), tmp_path)
    assert sanitize(address.headers()["authorization"]) == "Bearer ***"
    assert address.headers_expire_at - time.monotonic() == pytest.approx(0.9 * life_s, abs=20)


@pytest.mark.parametrize("text", ["", "please log in, s3cr3t", '{"token": "s3cr3t"}', "{s3cr3t"])
def test_output_that_is_no_token_is_named_but_not_shown(tmp_path, text):
    with pytest.raises(HarnessError, match=r"no token from cat.*auth\.bearer_command") as raised:
        printing(text, tmp_path).headers()
    assert "s3cr3t" not in str(raised.value)


@pytest.mark.parametrize(
    ("command", "cause"), [("false s3cr3t", "status 1"), ("KEY=s3cr3t true", "cannot be run")]
)
def test_a_command_that_fails_is_named_without_its_arguments(command, cause):
    with pytest.raises(HarnessError, match=cause) as raised:
        client_at("http://127.0.0.1:1", auth={"bearer_command": command}).predict(ROWS)
    assert "s3cr3t" not in str(raised.value)


def test_no_shell_reads_the_command():
    address = client_at("http://127.0.0.1:1", auth={"bearer_command": "echo $HOME;id"}).address
    assert address.headers()["authorization"] == "Bearer $HOME;id"


def test_clients_share_a_token_until_it_is_refused(tmp_path):
    good, auth = ["1"], {"bearer_command": COUNTING}
    with admitting(lambda call: call.headers["authorization"][-1] in good) as url:
        clients = [client_at(url, tmp_path, auth=auth) for _ in range(3)]
        for good[0] in "12":
            assert all(client.predict(ROWS).outputs for client in clients)
            assert len((tmp_path / "runs").read_text()) == int(good[0])


def test_a_server_that_refuses_every_token_does_not_cost_one_for_each_call(tmp_path):
    with admitting(lambda _: False) as url:
        client = client_at(url, tmp_path, auth={"bearer_command": COUNTING})
        for _ in range(20):
            with pytest.raises(Refused, match="401"):
                client.predict(ROWS)
    assert 2 <= len((tmp_path / "runs").read_text()) < 10


def test_oauth_sends_further_fields_and_renews_a_refused_token(monkeypatch):
    monkeypatch.setenv("CLIENT_SECRET", CLIENT_SECRET)
    with (
        http_server(issuer := Issuer()) as token_url,
        admitting(lambda call: call.headers["authorization"].endswith("0001")) as url,
    ):
        auth = oauth(token_url, form={"authorization_details": '[{"type":"w"}]'})
        assert client_at(url, auth=auth).predict(ROWS).outputs
    assert [form["authorization_details"] for form in issuer.forms] == ['[{"type":"w"}]'] * 2


@pytest.fixture
def aws_keys(monkeypatch, tmp_path):
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"):
        monkeypatch.setenv(name, str(tmp_path / "absent"))
    for name in ("AWS_PROFILE", "AWS_DEFAULT_REGION"):
        monkeypatch.delenv(name, raising=False)
    for name, value in KEYS.items():
        monkeypatch.setenv(name, value)


@pytest.mark.parametrize(
    "sent",
    [
        Request("/endpoints/m/invocations", b"1,2", {"Content-Type": "text/csv"}),
        Request("/a b/%2F?z=1&a=%20", method="GET"),
    ],
)
def test_requests_are_signed_for_the_region_in_the_hosts_name(aws_keys, sent):
    host = "runtime.sagemaker.eu-west-1.amazonaws.com"  # Only the Host header holds it.
    with admitting(lambda call: is_signed(call, "eu-west-1")) as url:
        assert client_at(url, auth={"aws": {}}, authority=host).send(sent).ok
        assert not client_at(url, auth={"aws": {"region": "us-east-1"}}).send(sent).ok
    assert {sanitize(value) for value in KEYS.values()} == {"***"}


@pytest.mark.parametrize(("aws", "cause"), [({}, "`region`"), ({"profile": "nobody"}, "nobody")])
def test_what_signing_lacks_is_named(aws_keys, aws, cause):
    with pytest.raises(HarnessError, match=cause):
        client_at("http://127.0.0.1:1", auth={"aws": aws})


def test_signing_names_the_extra_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "botocore.session", None)
    with pytest.raises(HarnessError, match=r"serving-harness\[aws\]"):
        client_at("http://127.0.0.1:1", auth={"aws": {}})


@pytest.mark.parametrize("protocol", ["json", "seldon-grpc"])
def test_a_proxy_variable_is_not_read_but_a_failure_names_the_key(monkeypatch, protocol):
    calls = []
    with http_server(lambda call: calls.append(call) or Reply(200)) as proxy, closed_port() as url:
        for name in ("http_proxy", "https_proxy"):
            monkeypatch.setenv(name, proxy)
        url = url.replace("http", "grpc") if protocol.endswith("grpc") else url
        with pytest.raises(Unreachable, match=r"https_proxy is not read.*`proxy`"):
            client_at(url, protocol=protocol).predict(ROWS)
    assert not calls


def test_a_host_may_hide_all_of_mlflows_other_routes(tmp_path):
    def host(answer):
        return lambda call: answer(call) if call.path.endswith("/invocations") else Reply(404)

    with fake_server(tmp_path, protocols=["mlflow"], wrap=host, rows=8) as fake:
        assert connect(fake.target).ready() is None
        ended = harness("conformance", fake.file, "--check=mlflow.*")
    assert ended.code == 0 and "3 unsupported" in ended.text, ended.text
