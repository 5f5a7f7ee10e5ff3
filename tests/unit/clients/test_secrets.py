import html
import json
from urllib.parse import quote, unquote, unquote_plus

import pytest

from harness import Rows, connect, load_target, make_target
from harness._util import text
from harness._util.text import sanitize
from harness.clients.transport.address import Address
from harness.clients.transport.secrets import hide

QUERY = "pin=4711&token=SECRET+ab/cd=&sig=SECRET%2fab%3d&code=SECRET1234&BARESECRET=="


@pytest.fixture(autouse=True)
def own_secrets(monkeypatch):
    monkeypatch.setattr(text, "_secrets", set())


@pytest.mark.parametrize(
    "echo",
    [
        str,
        unquote,
        unquote_plus,
        html.escape,
        lambda url: quote(url, safe=""),
        lambda url: url.replace("%2f", "%2F"),
        lambda url: json.dumps(url).replace("/", "\\/").replace("&", "\\u0026"),
        lambda url: json.dumps(dict(p.split("=", 1) for p in url.partition("?")[2].split("&"))),
    ],
)
def test_every_value_of_a_query_is_masked_however_it_is_echoed(echo):
    Address(f"http://127.0.0.1/?{QUERY}", "e")
    shown = sanitize(echo(f"https://127.0.0.1/?{QUERY}"))
    assert "4711" not in shown
    assert "SECRET" not in shown.replace("BARESECRET", "")
    assert "token" in shown


def test_a_bare_token_is_masked():
    Address(f"http://127.0.0.1/?{QUERY}", "e")
    assert sanitize("/?BARESECRET==") == "/?***"


def test_a_short_value_is_masked_only_after_its_name():
    Address("http://127.0.0.1/?v=1&region=eu", "e")
    assert sanitize("/?v=1&region=eu") == "/?v=***&region=***"
    unrelated = "1 row in the queue, rev=1, v=12"
    assert sanitize(unrelated) == unrelated


def test_secrets_that_overlap_leave_nothing_of_either():
    hide("first-shared")
    hide("shared-second")
    assert sanitize("a first-shared-second b") == "a *** b"


def client_with(protocol="json", parameters=None, **keys):
    url = "grpc://127.0.0.1:1" if protocol.endswith("grpc") else "http://127.0.0.1:1"
    table = {"name": "t", "model": "fraud-v2-large", "parameters": parameters or {}}
    return connect(make_target(table | {"endpoints": [{"protocol": protocol, "url": url} | keys]}))


def test_a_header_of_any_name_is_masked():
    headers = {"X-Tenant": "acme-7731-zq", "X-Pin": "4711", "X-Who": "Custom abc123def456"}
    client_with(headers=headers | {"Cookie": "theme=dark; sid=0123abcd4567"})
    assert sanitize("no acme-7731-zq, abc123def456, 0123abcd4567") == "no ***, ***, ***"
    assert sanitize("x-pin: 4711") == "x-pin: ***"
    assert sanitize(json.dumps({"X-PIN": "4711"})) == '{"X-PIN": "***"}'


def test_a_harmless_short_or_common_header_blots_out_nothing_else():
    values = {"x-debug": "1", "x-form": "json", "x-pin": "4711", "x-job": "conformance"}
    routing = {"x-route": "fraud-v2-large", "accept": "application/x-ndjson; q=1"}
    client_with(headers=values | routing)
    unrelated = "x-debug: 1, conformance of fraud-v2-large, row 4711, application/x-ndjson; q=1"
    assert sanitize(unrelated) == unrelated


@pytest.mark.parametrize("protocol", ["json", "v2-rest", "v2-grpc"])
def test_credentials_among_the_constant_fields_are_masked(protocol):
    secret = {"api_key": "zq", "handle": "9f8e7d6c5b4a", "account_pin": 77317731}
    plain = {"content_type": "application/x-npy", "max_tokens": 256, "hint": "Rank these texts"}
    if protocol == "json":
        client = client_with(request_path="rows", request_fields={"deep": [secret | plain]})
    else:
        client = client_with(protocol, secret | plain)
    client.keep_codec()
    shown = sanitize(client.prepare(Rows({"a": [1]})).body, None)
    assert not any(str(value) in shown for value in secret.values())
    assert "application/x-npy" in shown and "Rank these texts" in shown


def test_constant_fields_take_variables_and_mask_them(tmp_path, monkeypatch):
    monkeypatch.setenv("WORD", "opensesame")
    (file := tmp_path / "t.toml").write_text(
        'name = "t"\nparameters = { a = "${WORD}" }\n[[endpoints]]\nprotocol = "json"\n'
        'url = "http://127.0.0.1:1"\nrequest_fields = { b = [{ c = "${WORD}" }], d = "$${WORD}" }'
    )
    client = connect(target := load_target(file))
    assert target.parameters == {"a": "opensesame"}
    assert client.endpoint.request_fields == {"b": [{"c": "opensesame"}], "d": "${WORD}"}
    assert sanitize("who is opensesame?") == "who is ***?"
