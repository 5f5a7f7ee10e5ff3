"""diff warns of what the two target files declare differently."""

import pytest

from harness.diff import run_diff
from tests.support.diff import risk


@pytest.mark.parametrize(
    ("tracing", "warns"),
    [({"tracing": {}}, True), ({"tracing": {"propagation": "uber-trace-id"}}, False), ({}, False)],
)
def test_another_trace_header_is_a_warning_and_no_failure(serve, tracing, warns):
    old = serve("old", lambda row: risk(row), rows=4, tracing={"propagation": "uber-trace-id"})
    report = run_diff(old, serve("new", lambda row: risk(row), **tracing))
    assert report.verdict == "pass"
    assert any("`uber-trace-id` and NEW from `traceparent`" in n for n in report.notes) == warns
