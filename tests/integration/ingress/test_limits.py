"""Real gateways that limit the rate of requests, and close idle connections."""

from contextlib import contextmanager

import pytest

from harness import load_target
from tests.support.command import harness
from tests.support.fakes import fake_server
from tests.support.nginx import Gate, ingress
from tests.support.proxies import haproxy

pytestmark = pytest.mark.nginx


@contextmanager
def behind(gateway, folder, nginx, haproxy_lines, protocol="v2-rest"):
    """Yields the file of a sound server behind one of the two gateways."""
    with fake_server(folder, protocols=[protocol]) as fake:
        if gateway == "nginx":
            with ingress(folder / "nginx", fake.target, Gate(directives=nginx)) as file:
                yield file
        else:
            with haproxy(folder, direct := fake.target.endpoint().url, *haproxy_lines) as url:
                fake.file.write_text(fake.file.read_text().replace(direct, url))
                yield fake.file


def limited(gateway, folder, protocol="v2-rest"):
    """About 20 requests a second pass, in bursts of up to 5, and the others get 503."""
    lines = [
        "stick-table type ip size 10 store gpc0,gpc0_rate(250ms)",
        "http-request track-sc0 src",
        "http-request deny deny_status 503 if { sc_gpc0_rate(0) ge 5 }",
        "http-request sc-inc-gpc0(0)",
    ]
    return behind(gateway, folder, "limit_req zone=callers burst=4 nodelay;", lines, protocol)


@pytest.mark.parametrize(
    ("gateway", "protocol"), [("nginx", "v2-rest"), ("nginx", "v2-grpc"), ("haproxy", "v2-rest")]
)
def test_a_rate_limit_is_waited_out(tmp_path, gateway, protocol):
    with limited(gateway, tmp_path, protocol) as file:
        ended = harness("conformance", file, "--check=accuracy.rows", "--check=consistency.conc*")
    assert ended.code == 0 and "retried" in ended.text, ended.text


def test_init_waits_too(tmp_path):
    with limited("nginx", tmp_path) as file:
        target = load_target(file)
        words = ["--model", target.model, "--data", target.data[0].file]
        ended = harness("init", target.endpoint().url, *words, "--out", tmp_path / "new.toml")
    assert ended.code == 0, ended.text


@pytest.mark.parametrize("client", ["tuned", "stock"])
def test_load_keeps_its_connections_through_refusals(load, tmp_path, client):
    with limited("nginx", tmp_path) as file:
        report = load(load_target(file), rate=150, duration_s=1, client=client)
    assert [kind.kind for kind in report.error_kinds] == ["HTTP 503"]
    lines = (tmp_path / "nginx/connections.log").read_text().splitlines()
    refused_on = [line.split()[0] for line in lines if line.endswith("503")]
    assert len(set(refused_on)) < len(refused_on) / 2


@pytest.mark.parametrize("gateway", ["nginx", "haproxy"])
def test_no_request_meets_the_close_of_an_idle_connection(load, tmp_path, gateway):
    """At this rate, the turn of each of eight connections would come just as it is closed."""
    with behind(gateway, tmp_path, "keepalive_timeout 1s;", ["timeout http-keep-alive 1s"]) as file:
        report = load(load_target(file), rate=8, duration_s=3)
    assert (report.errors, report.generator.resent, report.verified) == (0, 0, 24)
