"""`--trace` marks a share of the requests, and the report names the very traces that went badly."""

import itertools
import re
import time

import pytest

from harness.errors import HarnessError
from harness.load import Fleet, Plan, run_load
from harness.load.figures.traces import MOST_LISTED
from harness.report.layouts.load_parts import load_traces
from harness.report.redaction import without_rows
from tests.support.command import harness
from tests.support.fakes import fake_server
from tests.support.fakes.serving import Reply
from tests.support.load import Front

pytestmark = pytest.mark.slow

EVERY_CLIENT = pytest.mark.parametrize(
    ("protocol", "client"), list(itertools.product(["v2-rest", "v2-grpc"], ["tuned", "stock"]))
)


def trace_of(call):
    header = call.headers.get("traceparent")
    return header and re.fullmatch(r"00-([0-9a-f]{32})-[0-9a-f]{16}-01", header)[1]


def ids(listed):
    return [one.trace_id for one in listed]


@EVERY_CLIENT
def test_the_slow_and_the_failed_are_named(tmp_path, load, protocol, client):
    front, seen, turns = Front(), {}, itertools.count()

    def answer(call):
        if trace := trace_of(call):
            seen[turn := next(turns)] = trace
            if turn == 3:
                return Reply(500 if protocol == "v2-rest" else "INTERNAL", b"no")
            time.sleep(0.7 if turn == 5 else 0)
        return front.answer(call)

    with fake_server(tmp_path, protocols=[protocol], wrap=front) as fake:
        report = load(fake.target, front.then(answer), client=client, trace_share=0.5)
    traces = report.traces
    assert (report.requests, traces.traced, len(set(seen.values()))) == (30, 15, 15)
    assert (ids(traces.failed), ids(traces.slowest)[0], traces.wrong) == ([seen[3]], seen[5], [])
    assert without_rows(report).traces == traces


@pytest.mark.parametrize("has_expected", [True, False])
def test_the_wrong_are_named_even_if_found_after_the_run(tmp_path, load, has_expected):
    front, other, wronged = Front(), Front(), []

    def answer(call):
        if (trace := trace_of(call)) and len(wronged) < 3:
            wronged.append(trace)
            return other.answer(call)
        return front.answer(call)

    with (
        fake_server(tmp_path, "slightly_off", protocols=["v2-rest"], name="off", wrap=other),
        fake_server(tmp_path, protocols=["v2-rest"], wrap=front) as fake,
    ):
        target = fake.target
        if not has_expected:
            data = target.data[0].model_copy(update={"expected": None, "ignore": ("expected",)})
            target = target.model_copy(update={"data": (data,)})
        report = load(target, front.then(answer), trace_share=0.5)
    assert (report.wrong, report.traces.traced_wrong) == (3, 3)
    assert sorted(ids(report.traces.wrong)) == sorted(wronged)
    assert {t.row for t in report.traces.wrong} == {w.row for w in report.wrong_examples}


def test_the_report_says_what_it_leaves_out(tmp_path, load):
    with fake_server(tmp_path, "slightly_off", protocols=["v2-rest"]) as fake:
        report = load(fake.target, rate=200, trace_share=0.5)
    assert "No trace id for 30 of 60 wrong answers" in " ".join(load_traces.notes(report))
    titles = [block.title for block in load_traces.blocks(report)]
    assert f"Traces of wrong answers ({MOST_LISTED} of 30)" in titles


def test_workers_share_no_id_and_send_the_targets_header(tmp_path):
    front, seen = Front(), []
    front.instead = lambda call: seen.append(call.headers) or front.answer(call)
    tracing = {"propagation": "uber-trace-id"}
    with fake_server(tmp_path, protocols=["v2-grpc"], wrap=front, tracing=tracing) as fake:
        plan = Plan(rate=100, duration_s=0.3, warmup_s=0, trace_share=1)
        report = run_load(fake.target, plan, Fleet(2))
    sent = {h["uber-trace-id"].partition(":")[0] for h in seen if "uber-trace-id" in h}
    assert len(sent) == report.traces.traced == 30, report.reason
    assert set(ids(report.traces.slowest)) <= sent
    assert not any("traceparent" in headers for headers in seen)


def test_without_the_flag_nothing_is_traced(tmp_path, load):
    front, seen = Front(), []
    front.instead = lambda call: seen.append(trace_of(call)) or front.answer(call)
    with fake_server(tmp_path, protocols=["v2-rest"], wrap=front) as fake:
        assert (load(fake.target).traces, set(seen)) == (None, {None})


def test_a_fixed_trace_header_is_refused(tmp_path, load):
    with fake_server(tmp_path, protocols=["v2-rest"]) as fake:
        endpoint = fake.target.endpoints[0].model_copy(update={"headers": {"traceparent": "x"}})
        with pytest.raises(HarnessError, match="sends a fixed `traceparent`"):
            load(fake.target.model_copy(update={"endpoints": (endpoint,)}), trace_share=1)


@pytest.mark.parametrize("share", ["1", "0.01", "some%", "101%", "-1%", "nan%"])
def test_a_bad_share_is_refused(share):
    ended = harness("load", "none.toml", "--rate", 1, "--trace", share)
    assert (ended.code, "error: --trace" in ended.text) == (2, True)
