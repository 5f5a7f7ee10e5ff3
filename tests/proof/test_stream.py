"""The stream checks pass sound servers of both dialects, and catch each planted fault."""

from collections import defaultdict
from contextlib import ExitStack

import pytest

from harness.report.layouts.conformance import layout
from harness.results.conformance import Settings
from harness.suite.check import FOLDER
from harness.suite.runner.launcher import run_suite
from tests.proof.runner import Trial, assert_all_pass, assert_caught
from tests.support.fakes.streams import DIALECTS, stream_server

TRITON, RISK = {"dialect": "triton"}, {"model": "risk"}
FEW = {"texts": ["one two three four five six", "a cab to the pier"]}
NO_ANSWERS = {"data": [{"file": "random.csv", "ignore": ["expected"]}]}
RANDOM = {"deterministic": False}
PIECES = FEW | {
    "stream": {"dialect": "mlserver", "only": True, "join_text": True},
    "data": [{"file": "pieces.jsonl", "ignore": ["expected"]}],
}


def fault(flags, *checks, **options):
    return Trial(tuple(flags.split()), tuple(f"stream.{check}" for check in checks), options)


FAULTS = {
    "drops_an_event": fault("drops_an_event", "rows", "probe.events"),
    "other_answers": fault("streams_other_answers", "rows", **RISK | TRITON),
    "random": fault("random", "rows", **RISK | NO_ANSWERS),
    "drops_requests": fault("drops_requests", "many_rows", "probe.many_rows"),
    "drops_by_id": fault("drops_requests", "many_rows", **TRITON),
    "drops_random": fault("samples drops_requests", "many_rows", **RANDOM),
    "drops_random_by_id": fault("samples varies drops_requests", "many_rows", **RANDOM | TRITON),
    "drops_varying": fault("samples varies drops_requests", "many_rows", **RANDOM),
    "cuts_random": fault("samples ends_within_event", "rows", **RANDOM),
    "reverses_requests": fault("reverses_requests", "many_rows", "probe.many_rows"),
    "no_ids": fault("no_ids", "many_rows", **TRITON),
    "no_final": fault("no_final", "probe.events", **TRITON),
    "fails_when_empty": fault("fails_when_empty", "probe.events"),
    "shared_buffer": fault("shared_buffer", "concurrent", "probe.concurrent"),
    "buffers_sse": fault("paced buffers_sse", "pacing", "probe.pacing", **FEW),
    "keeps_cancelled_words": fault("paced keeps_cancelled_words", "cancel", **FEW),
    "ignores_cancel": fault("ignores_cancel", "probe.cancel", timeout=3),
    "swallows_errors": fault("swallows_errors", "bad_request", "probe.failure"),
    "swallows_wrapped": fault("swallows_errors", "probe.failure", **TRITON),
    "blames_itself": fault("blames_itself", "bad_request"),
    "cuts_on_error": fault("cuts_on_error", "probe.failure_reported"),
}
OWN = ("rows", "many_rows", "concurrent", "pacing", "cancel")
OTHERS = {
    **{dialect: fault("", "*", dialect=dialect) for dialect in DIALECTS},
    "paced": fault("paced", "pacing", "cancel", **FEW | TRITON),
    "beside": fault("", *OWN, **RISK),
    "samples": fault("samples varies", *OWN, **RANDOM),
    "samples_by_id": fault("samples varies", "many_rows", **RANDOM | TRITON),
    "dead_random": fault("no_events", *OWN, **RANDOM),
    "pieces": fault("cuts_anywhere", *OWN[:3], **PIECES),
    "any_order": fault("reverses_requests", "many_rows", **TRITON),
    "made_at_once": fault("paced buffers_sse buffers_grpc", "pacing", **FEW),
    "constant": fault("constant", *OWN, "probe.events", texts=["a b", "c d", "e f"]),
    "no_events": fault("no_events", *OWN, "probe.events", "probe.many_rows", "probe.pacing"),
    "drips": fault("drips", *OWN, timeout=0.3),
    "undeclared": fault("", "*", stream=None, **RISK),
    "one_input": fault("", "many_rows", stream={"dialect": "mlserver", "multiplex": False}, **RISK),
    "wrong_dialect": fault("", *OWN, stream={"dialect": "triton"}, **RISK),
}


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    folder, trials = tmp_path_factory.mktemp("stream"), FAULTS | OTHERS
    with ExitStack() as stack:
        targets = []
        for name, trial in trials.items():
            options = dict(trial.options)
            dialect = options.pop("dialect", "mlserver")
            server = stream_server(folder, dialect, *trial.flags, name=name, **options)
            targets.append(stack.enter_context(server).target)
        selection = [f"--harness-check={c}/{name}" for name, t in trials.items() for c in t.checks]
        # Collecting every other check for so many targets would take longer than the run.
        selection += [
            f"--ignore={path}" for path in FOLDER.glob("checks/*/") if path.name != "stream"
        ]
        return run_suite(targets, Settings(disruptive=True), selection)


@pytest.fixture(scope="module")
def results(report):
    by_target = defaultdict(list)
    for result in report.results:
        by_target[result.target].append(result)
    return by_target


def standings(results, *checks):
    return {r.standing for r in results if not checks or r.check in checks}


@pytest.mark.parametrize("name", FAULTS)
def test_each_fault_is_caught(results, name):
    assert_caught(results[name], FAULTS[name])


@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_sound_server_passes(results, dialect):
    assert_all_pass(results[dialect])
    observed = {result.check for result in results[dialect] if not result.verified}
    assert observed <= {"stream.pacing", "stream.cancel"}


def test_a_model_that_only_streams_is_not_blamed_for_its_plain_call(tmp_path):
    with stream_server(tmp_path, "mlserver", probes=None) as fake:
        own = run_suite([fake.target], Settings(disruptive=True), ["-k", "not stream."]).results
    assert_all_pass(own, allow=("unsupported",))
    assert standings(own, "accuracy.rows", "consistency.concurrent") == {"passed"}
    assert standings(own, "v2.infer.reply", "v2.errors.refused") == {"unsupported"}


def test_a_paced_model_needs_no_probe_and_gets_a_table(report, results):
    assert standings(results["paced"]) == {"passed"}
    [table] = [block for block in layout(report).blocks if block.title == "Streams"]
    assert ["paced", "v2-grpc", "triton", "6"] in [list(row[:4]) for row in table.rows]


def test_a_stream_beside_the_plain_call_passes_but_shows_no_pacing(results):
    own = results["beside"]
    assert standings(own, "stream.rows", "stream.many_rows", "stream.concurrent") == {"passed"}
    assert standings(own, "stream.pacing", "stream.cancel") == {"observed"}


def test_what_is_legal_is_not_blamed(results):
    assert standings(results["any_order"]) == {"passed"}
    assert standings(results["made_at_once"]) == {"observed"}
    assert standings(results["undeclared"] + results["one_input"]) == {"unsupported"}


def test_random_answers_pass_only_what_they_can_show(results):
    assert standings(results["samples"], "stream.rows") == {"passed"}
    assert standings(results["samples"], "stream.many_rows", "stream.concurrent") == {"observed"}
    assert standings(results["samples_by_id"]) == {"passed"}


def test_a_joined_text_may_be_cut_anywhere(results):
    assert standings(results["pieces"]) == {"passed"}


def test_only_the_transport_that_buffers_is_blamed(results):
    seen = {(r.protocol, r.standing) for r in results["buffers_sse"]}
    assert seen == {("v2-rest", "failed"), ("v2-grpc", "passed")}


@pytest.mark.parametrize("name", ["constant", "no_events", "dead_random"])
def test_streams_that_prove_nothing_pass_nothing(results, name):
    assert standings(results[name]) <= {"failed", "inconclusive", "observed"}


def test_an_endless_stream_is_one_failure(results):
    [failed] = [result for result in results["drips"] if not result.not_run]
    assert failed.outcome == "failed"
    assert "streamed request: no complete reply" in failed.message


def test_a_wrong_dialect_is_an_error_of_the_target_file(results):
    errors = [result for result in results["wrong_dialect"] if not result.not_run]
    assert standings(errors) == {"error"}
    assert all("dialect" in result.message for result in errors)
