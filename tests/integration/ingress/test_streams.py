"""Real MLServer's streams through a real nginx, which buffers unless it is told not to."""

from contextlib import ExitStack

import pytest

from harness import load_target, open_targets
from harness.results.conformance import Settings
from harness.suite.runner.launcher import run_suite
from tests.support.nginx import Gate, ingress

pytestmark = pytest.mark.nginx
CHECKS = ("stream.rows", "stream.probe.pacing", "stream.probe.failure")
DIRECTIVES = {
    "defaults": "proxy_buffering on; proxy_http_version 1.0;",
    "unbuffered": "proxy_buffering off;",
    "unbuffered_1_0": "proxy_buffering off; proxy_http_version 1.0;",
    "buffered_1_1": "proxy_buffering on;",
    "compressed": "proxy_buffering on; gzip on; gzip_types text/event-stream;",
}
GZIP = {"accept-encoding": "gzip"}
HELD = ("stream.probe.pacing", "v2-rest", "failed")
CUT_HIDDEN = ("stream.probe.failure", "v2-rest", "failed")


@pytest.fixture(scope="module")
def failed(tmp_path_factory):
    """For each nginx, the checks that did not pass, each with its protocol."""
    with ExitStack() as stack:
        [direct] = stack.enter_context(open_targets(["mlserver"], probes=True))
        probe = direct.model_copy(update={"endpoints": direct.probe("v2-stream").endpoints})
        targets = []
        for name, directives in DIRECTIVES.items():
            gate = Gate(directives=directives, headers=GZIP if name == "compressed" else {})
            own, probes = (
                load_target(stack.enter_context(ingress(tmp_path_factory.mktemp(name), each, gate)))
                for each in (direct, probe)
            )
            [ticker] = [each for each in direct.probes if each.kind == "v2-stream"]
            ticker = ticker.model_copy(update={"endpoints": probes.endpoints})
            keys = {"name": name, "stream": direct.stream, "probes": (ticker,)}
            targets.append(own.model_copy(update=keys))
        selection = [f"--harness-check={check}" for check in CHECKS]
        results = run_suite(targets, Settings(disruptive=True), selection).results
    assert len(results) == 8 * len(DIRECTIVES)
    return {
        name: {(r.check, r.protocol, r.standing) for r in results if r.target == name}
        - {(r.check, r.protocol, "passed") for r in results}
        for name in DIRECTIVES
    }


def test_without_buffering_all_passes(failed):
    assert failed["unbuffered"] == set()


def test_the_default_buffering_holds_events_back(failed):
    assert HELD in failed["defaults"]


def test_buffering_passes_chunks_on_unless_it_compresses_them(failed):
    assert (failed["buffered_1_1"], failed["compressed"]) == (set(), {HELD})


def test_http_1_0_has_no_chunks_so_the_servers_cut_becomes_a_clean_end(failed):
    assert failed["unbuffered_1_0"] == {CUT_HIDDEN}
