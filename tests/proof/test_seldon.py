"""The Seldon checks pass on a correct server, however unusual, and each fails on a fault."""

import json

import pytest
from google.protobuf.json_format import MessageToDict

from harness.clients import connect
from harness.protos import seldon
from harness.results.conformance import Settings
from harness.suite.runner.catalog import all_checks
from harness.suite.runner.launcher import run_suite
from tests.proof.runner import (
    Trial,
    assert_all_pass,
    assert_caught,
    checks_without_fault,
    run_trials,
)
from tests.support.fakes import fake_server
from tests.support.fakes.serving import Reply

PROTOCOLS = ("seldon-rest", "seldon-grpc")
DECLARED = {
    "feedback": True,
    "metadata": True,
    "methods": ["route", "aggregate", "transform-input", "transform-output"],
    "layouts": ["unnamed", "rank-1"],
    "metrics_in_replies": False,
}
MINIMAL = dict.fromkeys(("seldon", "wrapper", "tags", "metrics", "accuracy"))


def trial(flags, checks="*", *, probes=True, **options):
    """`flags` and `checks` are words, without their common prefix."""
    flags = tuple(f"seldon_{flag}" for flag in flags.split() + ["probes"] * probes)
    return Trial(flags, tuple(f"seldon.{check}" for check in checks.split()), options)


_CAUGHT_BY = {
    "short_tensor": "reply.message",
    "echoes_names": "reply.names",
    "no_content_type": "reply.content_type",
    "metrics_in_replies": "reply.metrics",
    "no_model_service": "predict.services feedback.services",
    "json_only": "predict.forms payload.multipart",
    "unnamed_reversed": "predict.layouts",
    "no_pong": "health.ping",
    "unhealthy": "health.status",
    "nameless": "metadata.model",
    "stale_grpc_metadata": "metadata.agreement",
    "column_major": "payload.echo",
    "single_precision": "payload.echo",
    "booleans_as_numbers": "payload.echo",
    "cuts_text": "payload.echo",
    "trims_bytes": "payload.echo",
    "drops_falsy_json": "payload.echo",
    "big_endian": "payload.tftensor",
    "sorts_names": "payload.names",
    "always_tensor": "payload.kind",
    "zeroes_nan": "payload.non_finite",
    "bare_nan": "payload.non_finite",
    "fractional_branch": "method.declared",
    "skips_transform": "method.answers",
    "aggregates_two": "method.answers",
    "no_generic_service": "method.generic",
    "bypasses_raw_hooks": "hooks.raw feedback.raw",
    "bypasses_legacy_hooks": "hooks.legacy feedback.legacy",
    "adds_to_raw": "hooks.raw_meta",
    "refuses_no_reward": "feedback.accepted",
    "another_units_branch": "feedback.delivered",
    "tags_only_predictions": "meta.model_tags feedback.meta",
    "first_inputs_meta": "meta.tag_merging meta.metrics meta.request_path",
    "request_tags_win": "meta.tag_precedence",
    "own_metrics_first": "meta.metrics",
    "never_quiet": "meta.metrics_left_out",
    "too_quiet": "meta.metrics_kept",
    "assigns_puid": "meta.puid",
    "reuses_puid": "meta.puid",
    "no_own_path": "meta.request_path",
    "drops_routing": "meta.routing",
    "counts_calls": "prometheus.counter",
    "gauge_keeps_most": "prometheus.gauge",
    "observes_twice": "prometheus.timer",
    "timer_in_ms": "prometheus.timer_unit",
    "buckets_in_ms": "prometheus.timer_unit",
    "no_labels": "prometheus.tags",
    "one_method_label": "prometheus.method",
    "feedback_not_counted": "prometheus.feedback",
    "quiet_not_exported": "prometheus.left_out",
    "raw_not_exported": "prometheus.raw",
    "torn_page": "prometheus.while_busy",
    "keeps_last_values": "errors.refused errors.undecodable",
    "skips_bad_base64": "errors.undecodable",
    "errors_as_success": "errors.status errors.raw_failure",
    "blames_itself": "errors.blame errors.model_refusal",
    "html_errors": "errors.body",
    "always_unknown": "errors.agreement",
    "stuck_after_error": "errors.recovery",
    "unknown_is_internal": "errors.unknown_method",
    "swallows_exceptions": "errors.model_failure",
    "loses_message": "errors.model_refusal",
    "drops_raw_status": "errors.raw_failure",
}
FAULTS = {f"seldon_{fault}": trial(fault, checks) for fault, checks in _CAUGHT_BY.items()}
_ONLY_ON_REST = {"seldon_bare_nan", "seldon_skips_bad_base64", "seldon_errors_as_success"}

LEGAL = {
    "other_spellings": trial(
        "numeric_enums url_safe_base64 spells_everything_out unprocessable failure_in_message "
        "flat_branch fills_columns refuses_nan bare_counter summary_timer exports_late"
    ),
    "not_the_wrapper": trial(
        "always_tftensor no_names json_only no_generic_service assigns_puid "
        "request_tags_win own_metrics_first no_own_path adds_to_raw timer_in_ms",
        wrapper=False,
    ),
}
PLAIN = {
    "minimal": trial("external_api_only json_only", probes=False, numeric=False, **MINIMAL),
    "random": Trial(("random",), ("seldon.predict.*",), {"deterministic": False}),
    "no_rows": trial("", probes=False, data=None, **MINIMAL | {"wrapper": True}),
}


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    trials = {"correct": trial("")} | LEGAL | PLAIN | FAULTS
    options = {"protocols": PROTOCOLS, "numeric": True, "rows": 4, "wrapper": True}
    return run_trials(tmp_path_factory.mktemp("seldon"), trials, seldon=DECLARED, **options)


def test_a_correct_server_passes_every_check(results):
    assert_all_pass(results["correct"])
    binding = {c.id for c in all_checks() if c.id.startswith("seldon.") and c.level != "observed"}
    assert {result.check for result in results["correct"] if result.verified} == binding


@pytest.mark.parametrize("name", LEGAL)
def test_legal_behaviour_is_not_blamed(results, name):
    assert_all_pass(results[name])


@pytest.mark.parametrize("name", PLAIN)
def test_what_is_not_declared_is_not_demanded(results, name):
    assert_all_pass(results[name], allow=["unsupported"])


@pytest.mark.parametrize("name", FAULTS)
def test_a_planted_fault_is_caught_on_each_transport(results, name):
    checks = {check.id: check for check in all_checks()}
    for check in FAULTS[name].checks:
        # An outage of the whole server is reported once, on the first endpoint.
        is_once = name in _ONLY_ON_REST or any(result.outage for result in results[name])
        for protocol in PROTOCOLS[:1] if is_once else checks[check].on:
            assert_caught([r for r in results[name] if r.protocol == protocol], Trial((), (check,)))


def test_every_check_has_a_fault():
    assert checks_without_fault(FAULTS, "seldon.*") == []


def test_the_wrappers_ways_are_only_observed_elsewhere(results):
    puids = [r for r in results["not_the_wrapper"] if r.check == "seldon.meta.puid"]
    assert {(r.level, r.message) for r in puids} == {("observed", "the puid is missing or changed")}


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_feedback_holds_the_request_and_the_replys_routing(tmp_path, protocol):
    with fake_server(tmp_path, protocols=[protocol]) as fake, connect(fake.target) as client:
        asked = client.codec.request("predict", {"strData": "asked"})
        body = client.codec.feedback(1, {"router": 2}, "id", asked=asked).body
    is_grpc = protocol == "seldon-grpc"
    assert (MessageToDict(seldon.Feedback.FromString(body)) if is_grpc else json.loads(body)) == {
        "request": {"strData": "asked"},
        "response": {"meta": {"routing": {"router": 2}, "puid": "id"}},
        "reward": 1,
    }


def test_a_default_run_sends_no_feedback_and_nothing_that_is_refused(tmp_path):
    calls = []

    def recorded(answer):
        def record(call):
            reply = answer(call)
            calls.append((call.path, reply.status))
            return reply

        return record

    options = {"protocols": PROTOCOLS, "rows": 4, "wrap": recorded, "seldon": DECLARED}
    with fake_server(tmp_path, "seldon_probes", **options) as fake:
        report = run_suite([fake.target], Settings(), ["--harness-check=seldon.*"])
    assert report.verdict == "pass"
    assert not [path for path, _ in calls if "feedback" in path.lower()]
    assert {status for _, status in calls} <= {200, "OK", 404, "UNIMPLEMENTED"}


def test_readiness_is_unknown_without_the_metadata_call(tmp_path):
    def without_metadata(answer):
        return lambda call: Reply("UNIMPLEMENTED") if "Metadata" in call.path else answer(call)

    with (
        fake_server(tmp_path, protocols=["seldon-grpc"], wrap=without_metadata) as fake,
        connect(fake.target) as client,
    ):
        assert client.ready() is None
