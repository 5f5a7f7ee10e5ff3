"""The checks pass sound MLflow, V1 and JSON servers, and catch what is planted in them."""

import pytest

from tests.proof.runner import Trial, assert_all_pass, assert_caught, run_trials
from tests.support.fakes import JSON_PROTOCOLS
from tests.support.fakes.lifecycle import LIMIT_MB


def on(protocol, flags, *checks, **options):
    return Trial(tuple(flags.split()), checks, {"protocols": [protocol]} | options)


FAULTS = {
    "no_ping": on("mlflow", "no_ping", "mlflow.health"),
    "no_health": on("mlflow", "no_health", "mlflow.health"),
    "no_version": on("mlflow", "no_version", "mlflow.version"),
    "blank_version": on("mlflow", "blank_version", "mlflow.version"),
    "reverses_records": on("mlflow", "reverses_records", "mlflow.records"),
    "never_ready": on("v1-rest", "never_ready", "v1.status"),
    "still_loading": on("v1-rest", "tensorflow never_ready", "v1.status"),
    "empty_status": on("v1-rest", "empty_status", "v1.status"),
    "unlisted": on("v1-rest", "unlisted", "v1.models"),
    "bare_reply": on("v1-rest", "bare_reply", "v1.reply"),
    "one_reply_key": on("v1-rest", "tensorflow one_reply_key", "v1.reply"),
    "any_model": on("v1-rest", "any_model", "v1.errors.status"),
    "errors_crash": on("v1-rest", "errors_crash", "v1.errors.status"),
    "text_errors": on("v1-rest", "text_errors", "v1.errors.body"),
    "stale": on("json", "stale", "tags.model"),
    "ready_too_soon": on("v1-rest", "ready_too_soon", "lifecycle.ready", life={}),
} | {f"inverted_{p}": on(p, "inverted", "accuracy.rows") for p in JSON_PROTOCOLS}
MODEL = ("accuracy.*", "consistency.*", "tags.*", "mlflow.*", "v1.*")
LIFE = ("lifecycle.ready", "lifecycle.batch_*", "lifecycle.message_size")
SOUND = {
    protocol: on(protocol, "", *MODEL, *LIFE, life={"max_request_mb": LIMIT_MB})
    for protocol in JSON_PROTOCOLS
} | {"tensorflow": on("v1-rest", "tensorflow", "accuracy.*", "v1.*", version="3")}


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    return run_trials(tmp_path_factory.mktemp("json"), FAULTS | SOUND, lifecycle=True, rows=8)


@pytest.mark.parametrize("name", SOUND)
def test_a_sound_server_passes(results, name):
    assert_all_pass(results[name], allow=("unsupported",))
    passed = {result.check for result in results[name] if result.verified}
    assert "accuracy.rows" in passed
    assert name == "tensorflow" or {"lifecycle.ready", "lifecycle.batch_isolation"} <= passed


def test_a_field_of_the_reply_is_a_tag_though_requests_carry_none(results):
    outcomes = {r.check: r.outcome for r in results["json"] if r.check.startswith("tags.")}
    assert outcomes == dict.fromkeys(outcomes, "unsupported") | {"tags.model": "passed"}


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_is_caught(results, name):
    assert_caught(results[name], FAULTS[name])
