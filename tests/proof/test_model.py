"""The model checks pass on a correct server, and each fails on a planted fault."""

import pytest

from tests.proof.runner import (
    Trial,
    assert_all_pass,
    assert_caught,
    checks_without_fault,
    fault_trials,
    run_trials,
)
from tests.support.fakes import PROTOCOLS

MODEL_CHECKS = ("accuracy.*", "consistency.*", "tags.*", "metrics.*")
FAULTS = fault_trials(
    {
        "slightly_off": "accuracy.rows",
        "inverted": "accuracy.labels",
        "random": "consistency.repeat",
        "batch_dependent": "consistency.batch_size",
        "sorted_rows": "consistency.row_order",
        "stale_buffer": "consistency.resize",
        "columns_by_position": "consistency.column_order",
        "shared_buffer": "consistency.concurrent",
        "no_model_tags": "tags.model",
        "other_digest": "tags.model",
        "drops_request_tags": "tags.request",
        "leaks_tags": "tags.isolation",
        "stuck_counter": "metrics.counter",
        "counts_twice": "metrics.counter",
        "counts_rows": "metrics.counter",
        "stuck_timer": "metrics.timer",
        "gauge_keeps_most": "metrics.gauge",
        "no_metrics": ("metrics.counter", "metrics.timer", "metrics.gauge"),
    }
)


def _unlabelled(name):
    return {"data": [{"file": f"{name}.csv", "ignore": ["expected", "label"]}]}


FAULTS |= {
    "disagrees": Trial(("random",), ("accuracy.agreement",), _unlabelled("disagrees")),
    "unlike_alone": Trial(("batch_dependent",), ("accuracy.rows",), _unlabelled("unlike_alone")),
}
SOUND = {
    "correct": Trial((), MODEL_CHECKS),
    "numeric": Trial((), MODEL_CHECKS, {"numeric": True}),
}
DECLARED = {
    "declared_random": Trial(
        ("random",), MODEL_CHECKS, {"deterministic": False} | _unlabelled("declared_random")
    ),
    "declared_batchwise": Trial(("batch_dependent",), MODEL_CHECKS, {"rowwise": False}),
    "declared_positional": Trial(("columns_by_position",), MODEL_CHECKS, {"named_columns": False}),
    "one_row_at_a_time": Trial(("batch_dependent",), MODEL_CHECKS, {"max_batch": 1}),
}
UNSURE = {
    "echo": Trial(
        ("returns_inputs",), ("accuracy.rows",), {"protocols": ["v2-rest"]} | _unlabelled("echo")
    ),
    "crashes_on_reordering": Trial(
        ("crashes_on_reordering",), ("consistency.column_order",), {"protocols": ["seldon-rest"]}
    ),
    "timed": Trial(("timing_output",), ("consistency.repeat",), {"protocols": ["v2-rest"]}),
    "wrong_already": Trial(("inverted",), ("seldon.errors.recovery", "dataframe.refusal")),
}


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    return run_trials(tmp_path_factory.mktemp("model"), SOUND | DECLARED | UNSURE | FAULTS)


@pytest.mark.parametrize("name", SOUND)
def test_a_correct_server_passes(results, name):
    assert_all_pass(results[name])


@pytest.mark.parametrize("name", DECLARED)
def test_declared_behaviour_is_not_blamed(results, name):
    assert_all_pass(results[name], allow=["unsupported"])


@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.parametrize("name", FAULTS)
def test_a_planted_fault_is_caught(results, name, protocol):
    assert_caught([r for r in results[name] if r.protocol == protocol], FAULTS[name])


@pytest.mark.parametrize(
    ("name", "outcome", "advice"),
    [
        ("echo", "inconclusive", "only echo the request"),
        ("crashes_on_reordering", "inconclusive", "nothing to compare"),
        ("timed", "error", "under `outputs`"),
        ("wrong_already", "inconclusive", "fails already"),
    ],
)
def test_neither_a_pass_nor_blame_without_evidence(results, name, outcome, advice):
    judged = [result for result in results[name] if result.outcome != "unsupported"]
    assert {result.outcome for result in judged} == {outcome}
    assert all(advice in result.message for result in judged)


def test_every_check_has_a_fault():
    assert checks_without_fault(FAULTS, *MODEL_CHECKS) == []


def test_the_key_that_explains_a_failure_is_suggested(results):
    assert "deterministic = false" in results["random"][0].message
    assert "rowwise = false" in results["batch_dependent"][0].message
    assert "named_columns = false" in results["columns_by_position"][0].message


def test_counts_say_what_was_compared(results):
    measured = results["unlike_alone"][0].measured
    assert (measured["sent"], measured["rows"]) == (40, 24)
