"""The credential checks pass behind a sound gate, and catch one that leaks."""

import tomllib
from contextlib import ExitStack

import pytest
import tomli_w

from harness.results.conformance import Settings
from harness.suite.runner.launcher import run_suite
from harness.target import load_target
from tests.proof.runner import Trial, assert_all_pass, assert_caught
from tests.support.fakes import fake_server
from tests.support.fakes.serving import Reply
from tests.support.nginx import Gate, ingress

KEY = "the-right-key"
AUTH = {"api_key_env": "RISK_KEY"}
FAULTS = {
    "open": Trial(checks=("auth.anonymous",)),
    "login_page": Trial(checks=("auth.anonymous",)),
    "any_key": Trial(checks=("auth.wrong",)),
    "certificate_is_enough": Trial(checks=("auth.partial",)),
}
# What each gate does with a key that is not the right one: None lets it through.
GATES = {
    "sound": lambda key, is_grpc: Reply("UNAUTHENTICATED" if is_grpc else 401),
    "busy": lambda key, is_grpc: Reply("UNAVAILABLE" if is_grpc else 503),
    "open": lambda key, is_grpc: None,
    "login_page": lambda key, is_grpc: Reply("OK" if is_grpc else 200, b"<p>Sign in"),
    "any_key": lambda key, is_grpc: None if key else GATES["sound"](key, is_grpc),
}


def behind(gate):
    def wrap(answer):
        def guarded(call):
            key = call.headers.get("x-api-key")
            refusal = key != KEY and gate(key, answer.__name__ == "grpc")
            return refusal or answer(call)

        return guarded

    return wrap


def run(targets):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RISK_KEY", KEY)
        report = run_suite(targets, Settings(disruptive=True), ["--harness-check=auth.*"])
    return {t.name: [r for r in report.results if r.target == t.name] for t in targets}


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    folder, targets = tmp_path_factory.mktemp("auth"), []
    with ExitStack() as stack:
        for name, gate in GATES.items():
            fake = stack.enter_context(fake_server(folder, name=name, wrap=behind(gate)))
            table = tomllib.loads(fake.file.read_text())
            table["endpoints"] = [endpoint | {"auth": AUTH} for endpoint in table["endpoints"]]
            fake.file.write_text(tomli_w.dumps(table))
            targets.append(fake.target)
        return run(targets)


def test_a_sound_gate_passes_on_every_protocol(results):
    assert_all_pass(results["sound"])
    assert len(results["sound"]) == 2 * 5


def test_a_busy_gate_proves_nothing(results):
    assert {result.outcome for result in results["busy"]} == {"inconclusive"}


def test_an_open_gate_fails_on_every_protocol(results):
    outcomes = [r.outcome for r in results["open"] if r.check == "auth.anonymous"]
    assert outcomes == ["failed"] * 5


@pytest.mark.parametrize("fault", [fault for fault in FAULTS if fault in GATES])
def test_fault_is_caught(results, fault):
    assert_caught(results[fault], FAULTS[fault])


@pytest.mark.nginx
def test_a_token_that_is_declared_but_never_asked_for_is_caught(tmp_path):
    gate = Gate(tls=True, mutual=True, auth=AUTH)
    with fake_server(tmp_path) as fake, ingress(tmp_path / "nginx", fake.target, gate) as file:
        found = run([load_target(file)])["ingress"]
    assert_caught(found, FAULTS["certificate_is_enough"])
    outcomes = {(r.case, r.outcome) for r in found if r.check == "auth.partial"}
    assert outcomes == {("token", "warned"), ("certificate", "passed")}
