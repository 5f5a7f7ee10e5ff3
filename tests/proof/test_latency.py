"""The latency check passes on a quick server, and fails on a slow or a wrong one."""

import pytest

from tests.proof.runner import Trial, assert_all_pass, assert_caught, run_trials

CHECK = ("latency.objectives",)


def declaring(objective, **keys):
    latency = {"objectives": [objective], "rate": 40, "duration": 0.5, "warmup": 0.05}
    return {"latency": latency} | keys


FAULTS = {
    "slow": Trial(("slow",), CHECK, declaring("p50<40ms")),
    "inverted": Trial(("inverted",), CHECK, declaring("p50<5s")),
}
OTHERS = {
    "quick": Trial((), CHECK, declaring("p50<5s")),
    "few_samples": Trial((), CHECK, declaring("p99<5s")),
    "undeclared": Trial((), CHECK),
}


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    return run_trials(tmp_path_factory.mktemp("latency"), FAULTS | OTHERS, protocols=["v2-grpc"])


def test_a_quick_server_passes_with_its_percentiles(results):
    assert_all_pass(results["quick"])
    assert 0 < results["quick"][0].measured["p50_ms"] <= results["quick"][0].measured["p99_ms"]


@pytest.mark.parametrize("fault", FAULTS)
def test_each_fault_is_caught(results, fault):
    assert_caught(results[fault], FAULTS[fault])


def test_no_pass_without_evidence(results):
    assert [r.outcome for r in results["few_samples"]] == ["inconclusive"]
    assert [r.outcome for r in results["undeclared"]] == ["unsupported"]
