import html
import json
from urllib.parse import quote, unquote, unquote_plus

import pytest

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
