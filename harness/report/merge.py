"""The reports of a CI matrix as one. A part that is missing or broken is an error."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from harness._util.report_folder import REPORT_JSON, reports_at
from harness._util.text import counted
from harness.errors import HarnessError
from harness.reasons import Reason
from harness.report.files import read_report
from harness.results.base import Judgement, Part, Report, Verdict
from harness.results.conformance import ConformanceReport, judge
from harness.results.identity import short_names
from harness.results.merged import AnyReport, MergedReport, members


def gather(paths: Sequence[Path], expected: int | None, output: Path | None) -> Report:
    """One report as it is, or several merged."""
    files = {file.resolve(): file for path in paths for file in reports_at(path, output)}
    if len(files) == 1 and expected in (None, 1):
        return read_report(*files.values())
    reports: dict[str, AnyReport] = {}
    parts = []
    for file in files.values():
        source = source_of(file)
        try:
            reports[source] = read_report(file)
            parts.append(_part(source, reports[source]))
        except HarnessError as error:
            parts.append(Part(source=source, verdict=Verdict.ERROR, reason=error.reason))
    if expected is not None and expected != len(files):
        sentence = f"expected {counted(expected, 'report')}, but found {len(files)}"
        reason = Reason("report-count", sentence)
        parts.append(Part(source="--expect", verdict=Verdict.ERROR, reason=reason))
    return _merged(reports, parts)


def source_of(path: Path) -> str:
    """What a part is called: its folder, unless its file has a name of its own."""
    return str(path.parent if path.name == REPORT_JSON else path)


def combine(outcomes: Mapping[str, AnyReport | Reason]) -> AnyReport:
    """The parts of one run, by name, as one report. A reason says why a part has no report."""
    reports = {name: each for name, each in outcomes.items() if not isinstance(each, Reason)}
    parts = [
        Part(source=name, verdict=Verdict.ERROR, reason=each)
        if isinstance(each, Reason)
        else _part(name, each)
        for name, each in outcomes.items()
    ]
    return _merged(reports, parts)


def _part(source: str, report: Report) -> Part:
    # A pass is taken only if the results bear it out.
    verdict, reason = (
        judge(report.results, [target.name for target in report.targets])
        if isinstance(report, ConformanceReport) and report.verdict is Verdict.PASS
        else (report.verdict, report.reason)
    )
    part = Part(source=source, verdict=verdict, reason=reason, environment=report.environment)
    # The other kinds are kept whole, with their changes.
    if report.baseline and isinstance(report, ConformanceReport | MergedReport):
        part.changes.append(report.baseline)
    part.changes += [changes for inner in report.parts for changes in inner.changes]
    return part


def _merged(reports: dict[str, AnyReport], parts: list[Part]) -> AnyReport:
    singles = [(source, one) for source, report in reports.items() for one in members(report)]
    suites = {source: one for source, one in singles if isinstance(one, ConformanceReport)}
    others = [
        one.model_copy(update={"part": f"{source}/{one.part}" if one.part else source})
        for source, one in singles
        if not isinstance(one, ConformanceReport)
    ]
    names = _target_names(suites)
    for part in parts:
        part.targets = list(names.get(part.source, {}).values())
    whole = _judge_parts(parts)._asdict() | {"parts": parts}
    if suites:
        matrix = _joined(suites, names)
        if not others:
            return ConformanceReport(**matrix, **whole)
        others.insert(0, ConformanceReport(**matrix, **_judge_suites(suites, matrix)._asdict()))
    return MergedReport.model_validate(whole | {"reports": others})


def _judge_parts(parts: Sequence[Part]) -> Judgement:
    verdict = Verdict.worst(part.verdict for part in parts)
    if verdict is Verdict.PASS:
        return Judgement(verdict, Reason("parts", f"all {len(parts)} parts pass"))
    lost = [part.reason for part in parts if part.environment is None]
    made = [part for part in parts if part.environment is not None]
    each = [
        Reason("parts", f"{own} in {', '.join(sources)}")
        for own in (Verdict.FAIL, Verdict.ERROR, Verdict.INCONCLUSIVE)
        if (sources := [part.source for part in made if part.verdict is own])
    ]
    return Judgement(verdict, Reason.joined(each + lost))


def _judge_suites(suites: Mapping[str, ConformanceReport], matrix: dict[str, Any]) -> Judgement:
    """A suite may be worse than its results, since its run broke off or its baseline failed it."""
    verdict, reason = judge(matrix["results"], [target.name for target in matrix["targets"]])
    worse = [
        Judgement(suite.verdict, suite.reason.within(source))
        for source, suite in suites.items()
        if Verdict.worst([verdict, suite.verdict]) is not verdict
    ]
    return Judgement.worst([Judgement(verdict, reason), *worse])


def _target_names(suites: Mapping[str, ConformanceReport]) -> dict[str, dict[str, str]]:
    """By part, what each target is called in the matrix. Namesakes are told apart by their part."""
    sources = defaultdict(list)
    for source, suite in suites.items():
        for target in suite.targets:
            sources[target.name].append(source)
    names: dict[str, dict[str, str]] = {source: {} for source in suites}
    for name, found in sources.items():
        for source, folder in short_names(found).items():
            names[source][name] = f"{name} ({folder})" if found[1:] else name
    return names


def _joined(
    suites: Mapping[str, ConformanceReport], names: Mapping[str, Mapping[str, str]]
) -> dict[str, Any]:
    """The fields of one conformance report, except for its verdict."""
    settings, targets, results = next(iter(suites.values())).settings, [], []
    for source, suite in suites.items():
        own = Reason("settings", "ran with " + ", ".join(f"{k}={v}" for k, v in suite.settings))
        for target in suite.targets:
            notes = target.notes if suite.settings == settings else [*target.notes, own]
            name = names[source][target.name]
            targets.append(target.model_copy(update={"name": name, "notes": notes}))
        results += [
            result.model_copy(update={"target": names[source].get(result.target, result.target)})
            for result in suite.results
        ]
    return {
        "settings": settings,
        "targets": targets,
        "results": results,
        "checks": {name: info for suite in suites.values() for name, info in suite.checks.items()},
        "partial": any(suite.partial for suite in suites.values()),
        "rows_left_out": all(suite.rows_left_out for suite in suites.values()),
    }
