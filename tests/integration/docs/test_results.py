"""The stored results behind the table of docs/explanation/findings.md."""

import pytest

from harness.reference import server_names, shipped
from harness.reference.recipe import shipped_target
from harness.results.conformance import ConformanceReport, Result, TargetInfo
from harness.suite.runner.catalog import all_checks
from tests.support.results import COMMAND, contradictions, stored, summarize

each_server = pytest.mark.parametrize("server", server_names())


@each_server
def test_a_target_file_names_a_pinned_version(server):
    version = shipped_target(server)["server"].split()[-1]
    # Triton's wheel has a version of its own, so a comment gives the server's.
    assert version in (shipped("servers") / server / "requirements.in").read_text(encoding="utf-8")


@each_server
def test_stored_results_are_of_this_server_and_these_checks(server):
    summary, target, advice = stored(server), shipped_target(server), f"run: {COMMAND} {server}"
    if summary is None:
        pytest.skip(f"the page says that {server} has not been run; {advice}")
    assert summary["server"] == target["server"], advice
    assert summary["protocols"].keys() == {e["protocol"] for e in target["endpoints"]}, advice
    passed, deviated = (
        {id for checks in summary["protocols"].values() for id in checks[word]}
        for word in ("passed", "deviated")
    )
    checks = {check.id for check in all_checks() if not check.is_lifecycle}
    assert passed <= checks, advice
    known = [entry for entry in target.get("known", ()) if entry["check"] in checks]
    steady = {entry["check"] for entry in known if not entry.get("intermittent")}
    assert steady <= deviated <= {entry["check"] for entry in known}, advice


def report(**outcomes):
    """Each check has one case for each of its outcomes."""
    place = {"target": "it", "protocol": "v2-rest", "endpoint": "v2-rest", "level": "required"}
    results = [
        Result(check=check, case=outcome, outcome=outcome, **place)
        for check, text in outcomes.items()
        for outcome in text.split()
    ]
    targets = [TargetInfo(name="it", server="It 1.0", endpoints={})]
    return ConformanceReport.model_construct(results=results, targets=targets)


def test_a_check_counts_once_and_deviates_if_any_case_does():
    run = report(a="passed unsupported", b="passed known", c="unsupported", d="passed inconclusive")
    protocols = {"v2-rest": {"passed": ["a"], "deviated": ["b"]}}
    assert summarize(run, "it") == {"server": "It 1.0", "protocols": protocols}


@pytest.mark.parametrize(
    ("now", "found"),
    [
        ({"a": "passed", "b": "known", "new": "passed"}, []),
        ({"a": "inconclusive", "b": "known"}, []),
        ({"b": "known"}, ["a no longer runs on v2-rest"]),
        ({"a": "passed", "b": "known", "rare": "known"}, []),
        ({"a": "unsupported", "b": "known"}, ["a no longer runs on v2-rest"]),
        ({"a": "passed known", "b": "known"}, ["a deviates on v2-rest"]),
    ],
)
def test_only_a_lasting_change_contradicts_them(now, found):
    summary = summarize(report(a="passed", b="known"), "it")
    known = [{"check": "rare", "intermittent": True}]
    assert list(contradictions(report(**now), "it", summary, known)) == found
