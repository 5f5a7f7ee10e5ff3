"""Makes the report of a run from the results of its checks."""

from collections import Counter
from collections.abc import Sequence

import pytest

from harness.answers.uncompared import not_compared
from harness.asking.preflight import cold_start
from harness.asking.replicas import coverage
from harness.clients.retries import retried
from harness.data.dataset import notes_on
from harness.reasons import Reason
from harness.results.conformance import (
    CheckInfo,
    ConformanceReport,
    Result,
    Settings,
    TargetInfo,
    judge,
)
from harness.suite.runner.catalog import all_checks, check_files, narrowed
from harness.suite.runner.known import mark_listed, stale_known
from harness.target import Target

_ENDPOINT = "--harness-endpoint="
_TROUBLE: dict[int, str] = {
    pytest.ExitCode.OK: "",
    pytest.ExitCode.TESTS_FAILED: "",
    pytest.ExitCode.INTERRUPTED: "the run was interrupted",
    pytest.ExitCode.USAGE_ERROR: "pytest refused its options, as it says above",
    pytest.ExitCode.NO_TESTS_COLLECTED: "no check matches the selection; see `harness checks`",
}
_RED = ("failed", "error", "inconclusive")


def report_of_run(
    targets: Sequence[Target],
    settings: Settings,
    results: Sequence[Result],
    status: int,
    pytest_arguments: Sequence[str],
) -> ConformanceReport:
    """`status` is pytest's exit code."""
    trouble = _TROUBLE.get(status, f"pytest ended with status {status}, a fault of the harness")
    if status == pytest.ExitCode.TESTS_FAILED and not any(r.outcome in _RED for r in results):
        trouble = "pytest failed outside any check, as it says above"
    wants_lifecycle = any("lifecycle" in argument for argument in pytest_arguments)
    if status == pytest.ExitCode.NO_TESTS_COLLECTED and wants_lifecycle and not settings.lifecycle:
        trouble = "lifecycle checks overload and restart the server, so they need --lifecycle"
    wanted = [a.removeprefix(_ENDPOINT) for a in pytest_arguments if a.startswith(_ENDPOINT)]
    if wanted and not any(narrowed(target, wanted).endpoints for target in targets) and not results:
        names = ", ".join(dict.fromkeys(e.name for target in targets for e in target.endpoints))
        trouble = f"no endpoint is called {wanted[0]!r}; choose from {names}"
    return report_of(targets, settings, results, trouble, wanted)


def report_of(
    targets: Sequence[Target],
    settings: Settings,
    results: Sequence[Result],
    trouble: str = "",
    endpoints: Sequence[str] = (),
) -> ConformanceReport:
    """`endpoints` are those that the run was narrowed to, if it was."""
    if results:
        # A check may be unsupported only because the endpoint that it compares with was left out.
        whole = () if endpoints else results
        results = [*results, *(r for target in targets for r in stale_known(target, whole))]
    for target in targets:
        mark_listed(target, results)
    why = Reason("incomplete-run", trouble)
    verdict, reason = judge(results, [target.name for target in targets], why)
    ran = {result.check for result in results}
    return ConformanceReport(
        verdict=verdict,
        reason=reason,
        partial=any(result.outcome == "unsupported" for result in results),
        trouble=why,
        settings=settings,
        targets=[_describe(narrowed(target, endpoints), results) for target in targets],
        checks={
            check.id: CheckInfo(level=check.level, rule=check.rule, source=check.source)
            for check in all_checks(check_files(targets))
            if check.id in ran
        },
        results=list(results),
    )


def _describe(target: Target, results: Sequence[Result]) -> TargetInfo:
    notes = [Reason("adapter", f"{e.name} is {e.adapter}") for e in target.endpoints if e.adapter]
    if left_out := target.overrides.left_out:
        notes.append(Reason("left-out", f"ran at --url, without {', '.join(left_out)}"))
    if not target.data:
        notes.append(Reason("no-data", "has no [[data]], so no answer was checked"))
    notes += (note for spec in target.data for note in notes_on(target.data_named(spec.name)))
    own = [result for result in results if result.target == target.name]
    if any(result.measured.get("reference") == "self" for result in own):
        sentence = "self-consistent only: without `expected`, answers were compared with its own"
        notes.append(Reason("self-consistent", sentence))
    if uncompared := not_compared({path: None for result in own for path in result.uncompared}):
        notes.append(uncompared)
    if counts := [int(r.measured["connections"]) for r in own if "connections" in r.measured]:
        notes.append(coverage(min(counts)))
    for result in own:
        first, later = (result.measured.get(f"{each}_request_ms") for each in ("first", "later"))
        if (
            isinstance(first, float)
            and isinstance(later, float)
            and (cold := cold_start(first, later))
        ):
            notes.append(cold.within(result.endpoint))
    if retries := retried(sum((Counter(result.retried) for result in own), Counter[str]())):
        notes.append(retries)
    notes += dict.fromkeys(
        Reason.from_statements([statement]).within(f"{result.endpoint} {result.case}".strip())
        for result in own
        if result.outcome == "passed"
        for statement in result.message.statements
        if statement.code == "refused-rows"
    )
    for result in own:
        if (count := result.measured.get("skipped")) and "skipped_because" in result.measured:
            sentence = f"{result.endpoint} {result.case}: {count:,} rows skipped"
            notes.append(Reason("skipped-rows", sentence, result.measured["skipped_because"]))
    return TargetInfo(
        name=target.name,
        server=target.server,
        endpoints={e.name: e.url.partition("?")[0] for e in target.endpoints},
        notes=notes,
    )
