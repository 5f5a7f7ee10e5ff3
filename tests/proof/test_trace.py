"""The tracing checks pass a sound tracer, catch each fault, and blame nothing that is legal."""

import socket
from contextlib import ExitStack

import pytest

from harness.reference import ports
from harness.report.layouts.conformance import layout
from harness.results.conformance import Settings
from harness.suite.runner.reporting import report_of
from tests.proof.runner import Trial, assert_all_pass, assert_caught, run_trials
from tests.support.fakes import PROTOCOLS
from tests.support.fakes.tracing import Tracer

FAULTS = {
    "restarts": Trial(checks=("trace.continued",)),
    "other_header": Trial(checks=("trace.continued",)),
    "orphan": Trial(checks=("trace.continued",)),
    "shares_span": Trial(checks=("trace.continued",)),
    "records_unsampled": Trial(checks=("trace.unsampled",)),
    "restarts_unsampled": Trial(checks=("trace.unsampled",)),
    "unmarked": Trial(checks=("trace.failure",)),
    "chokes": Trial(checks=("trace.malformed",)),
}
OF_SPANS = ("trace.continued", "trace.unsampled", "trace.headers", "trace.failure")
# A server whose span never comes is waited for in full. The sound ones get the default.
SHORT = {"wait": 0.3}


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    with ExitStack() as stack:
        shared = {"otlp-http": ports.reserve(stack), "otlp-grpc": ports.reserve(stack)}
        shared["jaeger-udp"] = ports.reserve(stack, udp=True)
        taken = stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1]

        def trial(*flags, checks=("trace.*",), on=("v2-rest",), takes=None, **keys):
            table = {"exporter": "otlp-http", "propagation": "traceparent"} | keys
            table.setdefault("port", shared[table["exporter"]])
            header = takes or table["propagation"]
            tracer = Tracer(table["exporter"], table["port"], *flags, header=header)
            options = {"wrap": tracer, "tracing": table, "protocols": on, "rows": 6}
            return Trial(("v2_probes", "seldon_probes"), checks, options)

        both = ("v2-rest", "v2-grpc")
        trials = {name: trial(name, checks=f.checks, **SHORT) for name, f in FAULTS.items()} | {
            "other_header": trial(takes="uber-trace-id", checks=OF_SPANS, **SHORT),
            "sound": trial(on=PROTOCOLS),
            "grpc": trial(exporter="otlp-grpc", propagation="x-b3-traceid"),
            "jaeger": trial(exporter="jaeger-udp", propagation="uber-trace-id"),
            "zipkin": trial("shares_span", propagation="x-b3-traceid", checks=OF_SPANS),
            "slow": trial("slow", checks=OF_SPANS[:2]),
            "behind_proxy": trial("behind_proxy", checks=OF_SPANS, **SHORT),
            "other_callers": trial("other_callers", checks=OF_SPANS, **SHORT),
            "silent": trial("silent", on=both, port=ports.reserve(stack), **SHORT),
            "taken": trial("silent", on=both, port=taken),
            "header_only": Trial((), ("trace.*",), {"tracing": {}, "protocols": ["v2-rest"]}),
        }
        return run_trials(tmp_path_factory.mktemp("trace"), trials)


def standings(results, *checks):
    return [result.standing for result in results if result.check in checks]


@pytest.mark.parametrize("name", ["sound", "grpc", "jaeger", "zipkin", "slow"])
def test_a_sound_tracer_passes(results, name):
    assert_all_pass(results[name])
    assert set(standings(results[name], "trace.continued", "trace.unsampled")) == {"passed"}


def test_a_crash_is_judged_on_every_protocol_and_a_refusal_is_not(results):
    failures = [r for r in results["sound"] if r.check == "trace.failure"]
    assert {r.protocol for r in failures if r.case == "crash" and r.verified} == set(PROTOCOLS)
    assert [r.standing for r in failures if (r.case, r.protocol) == ("bad-request", "v2-rest")] == [
        "observed"
    ]


@pytest.mark.parametrize("fault", FAULTS)
def test_fault_is_caught(results, fault):
    assert_caught(results[fault], FAULTS[fault])


def test_another_header_is_one_failure_that_names_it(results):
    by_check = {result.check: result for result in results["other_header"]}
    assert "it continues `uber-trace-id`" in by_check["trace.continued"].message
    assert by_check["trace.headers"].message.startswith("continues uber-trace-id; not traceparent")
    report = report_of([], Settings(), results["other_header"])
    [table] = [block for block in layout(report).blocks if block.title == "Trace headers"]
    assert {row[2] for row in table.rows} == {"uber-trace-id"}
    assert set(standings(results["other_header"], *OF_SPANS[1:])) == {"observed"}


@pytest.mark.parametrize("name", ["behind_proxy", "other_callers"])
def test_spans_that_cannot_be_tied_to_the_caller_bring_no_verdict(results, name):
    assert standings(results[name], "trace.continued") == ["inconclusive"]
    assert set(standings(results[name], *OF_SPANS[1:])) == {"observed"}


@pytest.mark.parametrize(
    ("name", "advice"), [("silent", "no span of any kind"), ("taken", "the port is taken")]
)
def test_a_set_up_that_brings_no_spans_is_one_error(results, name, advice):
    first, *others = standings(results[name], *OF_SPANS)
    assert (first, set(others)) == ("error", {"not run"})
    assert all(advice in result.message for result in results[name] if result.outcome == "error")
    assert set(standings(results[name], "trace.malformed")) == {"passed"}


def test_without_an_exporter_only_the_header_is_tried(results):
    assert set(standings(results["header_only"], *OF_SPANS)) == {"unsupported"}
    assert set(standings(results["header_only"], "trace.malformed")) == {"passed"}
