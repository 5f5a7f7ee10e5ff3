"""Every client passes through a real forward proxy, which wants a password."""

import os
import subprocess
from contextlib import ExitStack

import pytest

from harness import Rows, connect, load_data, load_target, make_target
from harness.errors import Unreachable
from harness.suite.runner.command_line import command_line
from harness.target import Endpoint
from tests.scenarios.servers import closed_port
from tests.support.fakes import fake_server
from tests.support.nginx import Gate, ingress
from tests.support.proxies import tinyproxy

pytestmark = pytest.mark.nginx
PASSWORD = "word-of-the-proxy"


@pytest.fixture(scope="module")
def proxy(tmp_path_factory):
    """Its host and port, and a function that counts the requests in its log."""
    with tinyproxy(folder := tmp_path_factory.mktemp("proxy"), "me", PASSWORD) as address:
        yield address, lambda: (folder / "proxy.log").read_text().count("Request (file")


@pytest.fixture(scope="module", params=["http", "https", "grpc", "grpcs"])
def target(request, tmp_path_factory, proxy):
    folder, scheme = tmp_path_factory.mktemp(request.param), request.param
    with ExitStack() as stack:
        protocols = ["v2-grpc" if "grpc" in scheme else "v2-rest"]
        found = stack.enter_context(fake_server(folder, protocols=protocols)).target
        if scheme.endswith("s"):
            found = load_target(stack.enter_context(ingress(folder / "n", found, Gate(tls=True))))
        keys = found.endpoint().model_dump() | {"proxy": f"http://me:{PASSWORD}@{proxy[0]}"}
        yield found.model_copy(update={"endpoints": (Endpoint.model_validate(keys),)})


def test_a_prediction_and_its_curl_line(target, proxy, tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    before = proxy[1]()
    with connect(target) as client:
        line = command_line(client.predict(load_data(target.data[0]).take([0])).exchange)
    assert before < (before := proxy[1]()) and PASSWORD not in str(line)
    for name, content in line.files.items():
        (tmp_path / name).write_bytes(content)
    environment = os.environ | {"TARGET_PROXY_PASSWORD": PASSWORD}
    output = subprocess.check_output(["/bin/sh", "-c", str(line)], cwd=tmp_path, env=environment)
    assert target.model.encode() in output and proxy[1]() > before


@pytest.mark.parametrize("client", ["tuned", "stock"])
def test_load(load, target, proxy, client):
    before = []
    report = load(target, lambda: before.append(proxy[1]()), client=client)
    assert (report.errors, report.verified) == (0, 30), report.error_kinds
    assert proxy[1]() - before[0] >= (30 if target.endpoint().url.startswith("http:") else 2)


@pytest.mark.parametrize("scheme", ["http", "https", "grpc"])
@pytest.mark.parametrize(("login", "answer"), [("", "407"), (f"me:{PASSWORD}@", "500")])
def test_what_stops_at_the_proxy_is_not_the_servers_reply(proxy, scheme, login, answer):
    with closed_port() as url:
        endpoint = {"url": url.replace("http", scheme), "proxy": f"http://{login}{proxy[0]}"}
        endpoint["protocol"] = "seldon-grpc" if scheme == "grpc" else "json"
        client = connect(make_target({"name": "t", "endpoints": [endpoint]}))
        with pytest.raises(Unreachable, match=rf"through the proxy {proxy[0]}.*\b{answer}\b"):
            client.predict(Rows({"a": [1]}))
