"""Every command gets through a real nginx to the reference servers."""

import json

import pytest

from tests.support.command import harness_process
from tests.support.issuer import CLIENT_SECRET
from tests.support.nginx import API_KEY, TOKEN

pytestmark = pytest.mark.nginx
PROTOCOLS = ["v2-rest", "v2-grpc", "seldon-rest", "seldon-grpc"]


def harness(folder, *words):
    """Runs the command in `folder`, and sees that no secret is in what it printed or wrote."""
    done = harness_process(*words, cwd=folder, timeout=300)
    files = [path.read_text("latin-1") for path in folder.rglob("*") if path.is_file()]
    everything = "".join([done.text, *files])
    assert not [s for s in (API_KEY, TOKEN, CLIENT_SECRET, "issued-token") if s in everything]
    return done


def report_of(folder, *words):
    done = harness(folder, *words, "--report", "out")
    assert (folder / "out/report.json").exists(), done.text
    return json.loads((folder / "out/report.json").read_text())


def test_conformance_finds_nothing_that_the_servers_do_not_do_alone(fronted, tmp_path):
    report = report_of(tmp_path, "conformance", *(server.file for server in fronted.values()))
    known = {(name, k.check) for name, server in fronted.items() for k in server.direct.known}
    results = [r for r in report["results"] if (r["target"], r["check"]) not in known]
    assert [r for r in results if r["outcome"] not in ("passed", "unsupported")] == []
    passed = {(r["check"], r["protocol"]) for r in results if r["outcome"] == "passed"}
    assert passed >= {(c, p) for c in ("accuracy.rows", "auth.anonymous") for p in PROTOCOLS}
    assert ("auth.partial", "v2-grpc") in passed


@pytest.mark.parametrize("transport", ["rest", "grpc"])
def test_diff(fronted, tmp_path, transport):
    sides = ["--old-endpoint", f"seldon-{transport}", "--new-endpoint", f"v2-{transport}"]
    report = report_of(tmp_path, "diff", fronted["seldon"].file, fronted["v2"].file, *sides)
    assert (report["verdict"], report["differing"]) == ("pass", 0), report["reason"]
    assert report["rows"] > 100


@pytest.mark.parametrize("client", ["tuned", "stock"])
@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_load(fronted, issuer, tmp_path, protocol, client):
    family, earlier = protocol.partition("-")[0], len(issuer.granted)
    words = ["--protocol", protocol, "--client", client, "--rate", 20, "--duration", "2s"]
    report = report_of(tmp_path, "load", fronted[family].file, *words, "--warmup", "0s")
    assert (report["requests"], report["errors"], report["wrong"]) == (40, 0, 0), report["reason"]
    assert report["verified"] > 0
    if family == "seldon":  # a token lives for one second, so the measured requests need several
        assert len(set(issuer.checked[-40:]) & set(issuer.granted[earlier:])) > 1


@pytest.mark.parametrize("family", ["v2", "seldon"])
def test_init(fronted, tmp_path, family):
    target = fronted[family].target
    endpoint = target.endpoints[0]
    words = [e.url for e in target.endpoints] + ["--ca", endpoint.tls.ca]
    if family == "v2":
        words += ["--cert", endpoint.tls.cert, "--key", endpoint.tls.key, "--model", "taxi"]
        words += ["--authority", endpoint.authority, "--header", "x-team=risk"]
        words += ["--api-key-env", "API_KEY", "--bearer-env", "TOKEN"]
    else:
        words += ["--deployment", "taxi", "--namespace", "prod"]
        words += ["--oauth-url", endpoint.auth.oauth.token_url, "--oauth-client", "harness"]
        words += ["--oauth-secret-env", "CLIENT_SECRET"]
    done = harness(tmp_path, "init", *words, "--data", target.data[0].file)
    assert done.code == 0, done.text
    report = report_of(tmp_path, "conformance", "target.toml", "--check", "accuracy.rows")
    assert report["verdict"] == "pass", report["reason"]
    assert {r["protocol"] for r in report["results"]} == {f"{family}-rest", f"{family}-grpc"}
