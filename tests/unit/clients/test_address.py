"""Routing and credentials reach the endpoint, and nowhere else."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import quote

import pytest
import tomli_w

from harness import HarnessError, Refused, Rows, connect, make_target
from harness.clients.transport.auth import address_of
from tests.support.command import harness
from tests.support.fakes.serving import Reply, grpc_server, http_server, json_reply
from tests.support.issuer import CLIENT_SECRET, CountingDown, Issuer, oauth

TOKEN = 'tok/en+"9921"'
ROWS = Rows({"a": [1]})


@pytest.fixture(autouse=True)
def secrets(monkeypatch):
    monkeypatch.setenv("TOKEN", TOKEN + "\n")
    monkeypatch.setenv("CLIENT_SECRET", CLIENT_SECRET)


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=1000.0, monotonic=lambda: clock.now)
    clock.sleep = lambda seconds: setattr(clock, "now", clock.now + seconds)
    monkeypatch.setattr("harness.clients.transport.tokens.time", clock)
    return clock


def target_at(url, protocol="seldon-rest", **keys):
    return make_target({"name": "t", "endpoints": [{"protocol": protocol, "url": url} | keys]})


def heard(protocol, prefix="", **keys):
    """The call that a prediction makes."""
    calls, is_grpc = [], protocol.endswith("grpc")
    listen, status = (grpc_server, "ABORTED") if is_grpc else (http_server, 409)
    with (
        listen(lambda call: calls.append(call) or Reply(status)) as url,
        connect(target_at(url + prefix, protocol, **keys)) as client,
        pytest.raises(Refused),
    ):
        client.predict(ROWS)
    return calls[0]


@contextmanager
def access_by(issuer, **keys):
    with http_server(issuer) as url:
        yield address_of(target_at(url, auth=oauth(url, **keys)).endpoint(), 10)


@pytest.mark.parametrize("protocol", ["seldon-rest", "seldon-grpc", "dataframe"])
def test_headers_and_secrets_are_sent(protocol):
    auth = {"bearer_env": "TOKEN", "api_key_env": "TOKEN", "headers_env": {"X-Other": "TOKEN"}}
    headers = heard(protocol, auth=auth, headers={"X-Team": "risk"}).headers
    assert headers["authorization"] == f"Bearer {TOKEN}"
    assert (headers["x-api-key"], headers["x-other"], headers["x-team"]) == (TOKEN, TOKEN, "risk")


def test_gateway_routes_by_path_on_rest_and_by_metadata_on_grpc():
    gateway = {"namespace": "prod", "deployment": "risk"}
    for prefix in ("/edge/", "/edge/seldon/prod/risk"):
        path = heard("seldon-rest", prefix, gateway=gateway).path
        assert path == "/edge/seldon/prod/risk/api/v1.0/predictions"
    assert heard("seldon-rest", gateway={"deployment": "risk"}).path.startswith("/seldon/risk/api")
    call = heard("seldon-grpc", gateway=gateway)
    assert (call.headers["seldon"], call.headers["namespace"]) == ("risk", "prod")


@pytest.mark.parametrize("keys", [{"authority": "m.test"}, {"headers": {"Host": "m.test"}}])
def test_host_is_set_either_way(keys):
    assert heard("seldon-rest", **keys).headers["host"] == "m.test"


def test_grpc_carries_an_oauth_token_as_seldon_expects():
    with http_server(Issuer()) as url:
        headers = heard("seldon-grpc", auth=oauth(url)).headers
    assert headers["authorization"] == f"Bearer {headers['oauth_token']}"


@pytest.mark.parametrize("send_as", ["basic", "form"])
def test_a_token_is_reused_and_renewed_before_it_expires(clock, send_as):
    with access_by(issuer := Issuer(100), scope="predict", send_as=send_as) as access:
        first = access.headers()
        clock.now += 70
        assert access.headers() == first
        clock.now += 10
        assert access.headers() != first
    assert [form["scope"] for form in issuer.forms] == ["predict"] * 2
    assert ("client_secret" in issuer.forms[0]) == (send_as == "form")


@pytest.mark.parametrize(("issuer", "attempts"), [(Issuer(), 2), (Issuer(decode=str), 3)])
def test_the_secret_is_form_encoded_unless_the_issuer_refuses_that(clock, issuer, attempts):
    with access_by(issuer) as access:
        access.headers()
        clock.now += 3600
        access.headers()
    assert (len(issuer.granted), len(issuer.forms)) == (2, attempts)


def test_a_token_in_its_last_second_is_not_used(clock):
    with access_by(issuer := CountingDown(10, clock)) as access:
        for _ in range(100):
            assert issuer.accepts(access.headers())
            clock.now += 0.3
    assert issuer.granted > 2


def test_an_issuer_that_always_says_zero_means_no_limit(clock):
    with access_by(Issuer(0)) as access:
        first = access.headers()
        clock.now += 200
        assert access.headers() == first


def test_the_token_server_is_told_who_asks():
    issuer, agents = Issuer(), []
    with access_by(lambda c: agents.append(c.headers["user-agent"]) or issuer(c)) as access:
        access.headers()
    assert agents[0].startswith("serving-harness/")


def test_binary_metadata_must_be_base64():
    with pytest.raises(HarnessError, match="'x-trace-bin' in Base64"):
        connect(target_at("grpc://127.0.0.1:1", "seldon-grpc", headers={"x-trace-bin": "a b!"}))


def test_many_callers_fetch_one_token():
    issuer = Issuer()
    with access_by(lambda call: time.sleep(0.05) or issuer(call)) as access:
        with ThreadPoolExecutor(8) as pool:
            tokens = set(pool.map(lambda _: access.headers()["authorization"], range(8)))
        assert tokens == {"Bearer issued-token-0000"}
    assert len(issuer.forms) == 1


def test_a_failed_renewal_matters_only_once_the_token_has_expired(clock):
    issuer = Issuer(100)
    with access_by(lambda call: Reply(503) if issuer.forms else issuer(call)) as access:
        first = access.headers()
        clock.now += 80
        assert access.headers() == first
        clock.now += 21
        with pytest.raises(HarnessError, match=r"no token from .* HTTP 503"):
            access.headers()


@pytest.mark.parametrize(
    "grant",
    [[], {"token": "t0ken"}, {"access_token": "t0ken\r\nx: y"}, {"access_token": None}],
)
def test_an_unusable_grant_is_named_but_not_shown(grant):
    with access_by(lambda _: json_reply(grant)) as access, pytest.raises(HarnessError) as caught:
        access.headers()
    assert "access_token" in str(caught.value) and "t0ken" not in str(caught.value)


def test_a_refused_client_secret_is_not_repeated(monkeypatch):
    monkeypatch.setenv("CLIENT_SECRET", "wrong-7731")
    with (
        access_by(Issuer()) as access,
        pytest.raises(HarnessError, match="invalid_client") as caught,
    ):
        access.headers()
    assert "7731" not in str(caught.value)


@pytest.mark.parametrize("status", [301, 302, 307, 308])
def test_credentials_follow_no_redirect(status):
    calls = []
    with (
        http_server(lambda call: calls.append(call) or Reply(200)) as elsewhere,
        http_server(lambda _: Reply(status, headers={"location": elsewhere})) as url,
    ):
        with pytest.raises(Refused, match="redirects to"):
            connect(target_at(url, auth={"api_key_env": "TOKEN"})).predict(ROWS)
        with pytest.raises(HarnessError, match="redirects are not followed"):
            connect(target_at(url, auth=oauth(url, send_as="form"))).predict(ROWS)
    assert not calls


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"auth": {"bearer_env": "NOT_SET_HERE"}}, "variable NOT_SET_HERE, which is not set"),
        ({"auth": {"bearer_env": "ghp_16C7e42F292c"}}, "give its name, not its value$"),
        ({"headers": {"x-a": "b\r\nx-c: d"}}, "'x-a' must be printable ASCII on one line"),
        ({"authority": "a\r\nx-c: d"}, "cannot be a host's name"),
        ({"tls": {"ca": "absent.pem"}}, "`tls.ca` of seldon-rest: there is no file absent.pem"),
        ({"tls": {"ca": __file__}}, "`tls.ca` must hold PEM certificates"),
        ({"tls": {"cert": __file__}}, "must be a matching PEM pair"),
    ],
)
def test_bad_access_is_named_before_anything_is_sent(keys, message):
    with pytest.raises(HarnessError, match=message):
        connect(target_at("https://127.0.0.1:1", **keys))


@pytest.mark.parametrize(
    "command",
    [
        "conformance FILE --check a*",
        "diff FILE OTHER",
        "load FILE --rate 10 --duration 0.3s --warmup 0s",
    ],
    ids=lambda command: command.split()[0],
)
def test_a_server_that_echoes_secrets_gets_none_into_a_report(tmp_path, capfd, command):
    def echo(call):
        token = call.headers.get("authorization", "")
        if call.path.startswith("/health"):
            return Reply(200)
        return Reply(500, f"{token} {json.dumps(token)} {quote(token)} {call.path}".encode())

    (tmp_path / "rows.csv").write_text("a\n1\n")
    file, out = tmp_path / "t.toml", tmp_path / "out"
    with http_server(echo) as url:
        endpoint = {"protocol": "seldon-rest", "url": f"{url}?api_key=in-the-query"}
        endpoint["auth"] = {"bearer_env": "TOKEN"}
        table = {"name": "t", "endpoints": [endpoint], "data": [{"file": "rows.csv"}]}
        file.write_text(tomli_w.dumps(table))
        endpoint["headers"] = {"x-track": "canary"}
        (other := tmp_path / "other.toml").write_text(tomli_w.dumps(table))
        words = ({"FILE": file, "OTHER": other}.get(word, word) for word in command.split())
        ended = harness(*words, "--report", out)
    everything = "".join([ended.text, *capfd.readouterr(), *map(Path.read_text, out.iterdir())])
    assert ended.code != 0 and "***" in ended.text
    assert "tok/en" not in everything and "in-the-query" not in everything
