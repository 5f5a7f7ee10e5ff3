"""The V2 checks pass on correct servers, however unusual, and each fails on a planted fault."""

import pytest

from harness.clients import connect
from harness.codecs.tensors import DATATYPES
from harness.data import load_data
from harness.results.conformance import Settings
from harness.suite.runner.catalog import all_checks
from harness.suite.runner.launcher import run_suite
from tests.proof.runner import Trial, assert_all_pass, assert_caught, run_trials
from tests.support.fakes import fake_server

REST, GRPC = ("v2-rest",), ("v2-grpc",)
BOTH = REST + GRPC
EVERY_PART = ("v2_probes", "two_outputs", "columns", "versions", "binary")
CHECKS = {check.id: check for check in all_checks()}


def fault(name, *checks, parts=(), on=BOTH, **keys):
    """A fault that each check must catch on every protocol in `on` that it runs on."""
    needs_probe = any(CHECKS[f"v2.{check}"].probe for check in checks)
    flags = (name, *parts, *["v2_probes"] * needs_probe)
    return {name: Trial(flags, tuple(f"v2.{check}" for check in checks), {"protocols": on} | keys)}


_UNWELL = ("never_live", "model_never_ready")
_PLANTED = [
    fault("never_live", "health.live"),
    fault("health_by_body", "health.live", "health.model_ready", parts=_UNWELL, on=REST),
    fault("no_ready_call", "health.ready"),
    fault("model_never_ready", "health.model_ready"),
    fault("health_body_lies", "health.body"),
    fault("always_ready", "health.unknown_model", "health.unready_model", "health.unready_server"),
    fault("no_extensions", "metadata.server"),
    fault("nameless", "metadata.server", "metadata.model", "infer.model_name"),
    fault("unknown_datatype", "metadata.tensors"),
    fault("impossible_input", "metadata.tensors"),
    fault("no_signature", "metadata.signature"),
    fault("lying_type", "metadata.replies"),
    fault("lying_rank", "metadata.replies"),
    fault("grpc_declares_less", "metadata.transports"),
    fault("any_model", "metadata.unknown_model"),
    fault("html_errors", "metadata.error", "errors.model_failure", on=REST),
    fault("null_fields", "metadata.nulls", "infer.nulls"),
    fault("lists_lost_version", "versions.listed", parts=["versions"]),
    fault("ignores_version", "versions.requested", version="1"),
    fault("no_default_version", "versions.default", parts=["versions"], on=GRPC, version="1"),
    fault("phantom_version", "versions.reported"),
    fault("miscounts", "infer.reply"),
    fault("negative_shape", "infer.reply"),
    fault("status_201", "infer.reply", on=REST),
    fault("raw_and_typed_replies", "infer.reply", on=GRPC),
    fault("numeric_version", "infer.field_types", on=REST),
    fault("own_ids", "infer.id"),
    fault("ascii_ids", "infer.id"),
    fault("one_line_ids", "infer.id_newline"),
    fault("sticky_id", "infer.minimal"),
    fault("first_output_only", "outputs.all", "outputs.requested", parts=["two_outputs"]),
    fault("output_depends_on_request", "outputs.requested", parts=["two_outputs"]),
    fault("ignores_outputs", "outputs.only", parts=["two_outputs"]),
    fault("refuses_parameters", "parameters.accepted"),
    fault("nested_parameter", "parameters.reply", on=REST),
    fault("parameters_as_text", "parameters.echo"),
    fault("flat_only", "tensor.nested", "tensor.row_major", parts=["columns"], on=REST),
    fault("nests_by_column", "tensor.reply_nesting"),
    fault("misreads_columns", "tensor.column"),
    fault("column_major", "tensor.row_major"),
    fault("big_endian", "tensor.row_major", parts=["binary"]),
    fault("raw_reversed", "tensor.several", on=GRPC),
    fault("flattens", "tensor.shapes"),
    fault("nan_as_zero", "tensor.non_finite", on=GRPC),
    fault("bare_infinity", "tensor.non_finite", on=REST),
    fault("null_as_text", "tensor.null"),
    fault("integers_via_double", "datatypes.extremes", parts=["flushes_subnormals", "strips_nul"]),
    fault("crashes_on_fp16", "datatypes.clean_refusal", on=GRPC),
    fault("no_types", "datatypes.any"),
    fault("widens", "datatypes.extremes", on=REST),
    fault("forces_utf8", "datatypes.non_text", parts=["binary"]),
    fault("binary_reversed", "binary.inputs", parts=["binary"]),
    fault("binary_ignored", "binary.outputs", parts=["binary"]),
    fault("ignores_shape", "errors.refused"),
    fault("blames_itself", "errors.refused", "errors.decoding"),
    fault("hangs_up", "errors.refused", on=REST),
    fault("errors_as_success", "errors.status", "metadata.error"),
    fault("detail_errors", "errors.body"),
    fault("grpc_blames_itself", "errors.transports"),
    fault("poisoned_by_bad_input", "errors.recovery", on=REST),
    fault("swallows_crash", "errors.model_failure"),
    fault("rejection_is_crash", "errors.model_blame"),
]
FAULTS = {name: trial for planted in _PLANTED for name, trial in planted.items()}


def _whole(*flags, **keys):
    return Trial(flags, ("v2.*",), {"protocols": BOTH} | keys)


_HABITS = ("nested_replies", "raw_replies", "reversed_outputs", "generates_ids", "routed_name")
_MORE_HABITS = ("few_types", "adds_axis", "spelled_infinity", "odd_codes", "slash_metadata")
LEGAL = {
    "correct": _whole(*EVERY_PART, "health_bodies", version="1"),
    "unusual": _whole(*EVERY_PART, *_HABITS, *_MORE_HABITS, "health_by_body"),
    "minimal": _whole("typed_replies", "no_version_routes", max_batch=1),
    "versioned": Trial(
        ("versions", "needs_version"), ("v2.versions.*",), {"protocols": REST, "version": "2"}
    ),
    "declared_random": Trial(
        ("random", "columns"),
        ("v2.outputs.*", "v2.parameters.accepted", "v2.tensor.nested"),
        {"protocols": REST, "deterministic": False},
    ),
    "batch_on_no_axis": Trial(("extra_row",), ("v2.infer.reply",), {"protocols": BOTH}),
    "unlisted_binary": Trial(
        ("v2_probes", "binary", "no_extensions"),
        ("v2.binary.*", "v2.tensor.several"),
        {"protocols": REST, "probes": [{"kind": "v2-echo", "model": "echo", "binary": True}]},
    ),
    "fixed_signature": Trial(
        ("v2_probes", "binary", "fixed_signature", "spelled_infinity", "unloaded_has_no_metadata"),
        ("v2.tensor.row_major", "v2.tensor.non_finite", "v2.tensor.shapes", "v2.health.unready_*"),
        {"protocols": BOTH},
    ),
    "loose_signature": Trial(
        ("v2_probes", "one_axis_probe"), ("v2.tensor.several",), {"protocols": REST}
    ),
    "bf16": Trial(("bf16",), ("v2.metadata.replies",), {"protocols": REST}),
    "without_rows": Trial((), ("v2.health.*", "v2.metadata.*"), {"protocols": BOTH, "data": None}),
}
UNSURE = {
    "unsure": Trial(("other_model_unready",), ("v2.health.ready",), {"protocols": BOTH}),
    **{
        habit: Trial(("other_model_unready", habit), ("v2.health.ready",), {"protocols": REST})
        for habit in ("unready_as_500", "unready_by_body")
    },
    "undeclared_random": Trial(
        ("random", "columns"), ("v2.outputs.requested", "v2.tensor.nested"), {"protocols": REST}
    ),
    "mistyped_model": Trial(
        (), ("v2.health.model_ready",), {"protocols": BOTH, "data": None, "model": "risc"}
    ),
    "version_left_out": Trial(
        ("versions", "needs_version"), ("v2.infer.reply",), {"protocols": REST}
    ),
    "one_axis_probe": Trial(
        ("v2_probes", "fixed_signature", "one_axis_probe"),
        ("v2.tensor.several", "v2.datatypes.any"),
        {"protocols": REST},
    ),
    "mistyped_unready": Trial(
        (),
        ("v2.health.unready_*",),
        {"protocols": BOTH, "probes": [{"kind": "v2-unready", "model": "risc"}]},
    ),
    "mistyped_probe": Trial(
        (),
        ("v2.tensor.several",),
        {"protocols": GRPC, "probes": [{"kind": "v2-echo", "model": "risc"}]},
    ),
}


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    return run_trials(tmp_path_factory.mktemp("v2"), LEGAL | UNSURE | FAULTS, rows=4)


def test_a_correct_server_is_verified_by_every_check(results):
    assert_all_pass(results["correct"])
    verified = {result.check for result in results["correct"] if result.verified}
    binding = {id for id, c in CHECKS.items() if id.startswith("v2.") and c.level != "observed"}
    assert verified == binding


@pytest.mark.parametrize("name", LEGAL)
def test_legal_behaviour_is_not_blamed(results, name):
    assert_all_pass(results[name], allow=["unsupported"])


@pytest.mark.parametrize("name", FAULTS)
def test_a_planted_fault_is_caught(results, name):
    for check in FAULTS[name].checks:
        for protocol in set(FAULTS[name].options["protocols"]) & set(CHECKS[check].on):
            own = [result for result in results[name] if result.protocol == protocol]
            assert_caught(own, Trial(checks=(check,)))


def test_only_probes_and_the_extension_are_missed_on_a_minimal_target(results):
    missed = {result.check for result in results["minimal"] if result.outcome == "unsupported"}
    optional = {id for id, check in CHECKS.items() if check.probe or id.startswith("v2.binary.")}
    assert missed == {id for id in optional if id.startswith("v2.")}


def test_the_target_can_declare_an_extension_that_the_server_does_not_list(results):
    assert_all_pass(results["unlisted_binary"])


@pytest.mark.parametrize("name", ["unsure", "unready_as_500", "unready_by_body"])
def test_an_unready_server_may_have_its_reasons(results, name):
    assert {result.outcome for result in results[name]} == {"inconclusive"}


def test_answers_that_vary_are_neither_blamed_nor_passed(results):
    assert {result.outcome for result in results["undeclared_random"]} == {"inconclusive"}


@pytest.mark.parametrize("name", ["mistyped_model", "mistyped_probe"])
def test_a_mistyped_name_is_not_the_servers_fault(results, name):
    assert {result.outcome for result in results[name]} == {"error"}
    assert "knows no model 'risc'" in results[name][0].message


def test_a_probe_with_a_fixed_signature_is_verified(results):
    assert_all_pass(results["fixed_signature"])
    unjudged = {result.check for result in results["fixed_signature"] if not result.verified}
    assert unjudged == {"v2.tensor.shapes"}


def test_a_probe_of_the_wrong_rank_is_not_the_servers_fault(results):
    outcomes = {result.outcome for result in results["one_axis_probe"]}
    assert "error" in outcomes
    assert outcomes.isdisjoint({"passed", "failed", "warned"})
    assert any("[-1, -1]" in result.message for result in results["one_axis_probe"])


def test_a_model_that_the_server_may_not_know_shows_nothing_about_readiness(results):
    assert {result.outcome for result in results["mistyped_unready"]} == {"inconclusive"}


def test_a_server_that_wants_a_version_is_not_blamed(results):
    assert {result.outcome for result in results["version_left_out"]} == {"error"}
    assert "add `version`" in results["version_left_out"][0].message


def test_a_default_run_sends_no_bad_request(tmp_path):
    with fake_server(tmp_path, "poisoned_by_bad_input", *EVERY_PART, protocols=BOTH) as fake:
        report = run_suite([fake.target], Settings(), ["--harness-check=v2.*"])
        with connect(fake.target) as client:
            client.predict(load_data(fake.target.data[0]))
    assert_all_pass(report.results, allow=["unsupported"])
    assert report.partial


def _cells(results, fidelity):
    grid = [result for result in results if result.check == "v2.datatypes.extremes"]
    return {result.case for result in grid if result.measured.get("fidelity") == fidelity}


def test_the_grid_tells_exact_from_refused_from_corrupted(results):
    def across(*datatypes, encodings=("json", "binary", "typed", "raw")):
        return {f"{d}-{encoding}" for d in datatypes for encoding in encodings} - {"FP16-typed"}

    assert _cells(results["correct"], "exact") == across(*DATATYPES)
    assert _cells(results["unusual"], "refused") == across("FP16", "UINT64")
    assert _cells(results["integers_via_double"], "corrupted") == across(
        "INT64", "FP32", "BYTES", encodings=("json", "typed", "raw")
    )
