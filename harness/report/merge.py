"""The reports of a CI matrix as one. A part that is missing or broken is an error."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from harness._util.report_folder import REPORT_JSON, reports_at
from harness._util.text import counted
from harness.errors import HarnessError
from harness.report.files import read_report
from harness.results.base import Part, Report, Verdict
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
        source = str(file.parent if file.name == REPORT_JSON else file)
        try:
            reports[source] = read_report(file)
            parts.append(_part(source, reports[source]))
        except HarnessError as error:
            parts.append(Part(source=source, verdict=Verdict.ERROR, reason=str(error)))
    if expected is not None and expected != len(files):
        reason = f"expected {counted(expected, 'report')}, but found {len(files)}"
        parts.append(Part(source="--expect", verdict=Verdict.ERROR, reason=reason))
    return _merged(reports, parts)


def combine(reports: Mapping[str, AnyReport]) -> Report:
    """The parts of one run, by name, as one report."""
    return _merged(dict(reports), [_part(name, report) for name, report in reports.items()])


def _part(source: str, report: Report) -> Part:
    verdict, reason = report.verdict, report.reason
    if isinstance(report, ConformanceReport) and verdict is Verdict.PASS:
        verdict, reason = judge(report.results, [target.name for target in report.targets])
    part = Part(source=source, verdict=verdict, reason=reason, environment=report.environment)
    # The other kinds are kept whole, with their changes.
    if report.baseline and isinstance(report, ConformanceReport | MergedReport):
        part.changes.append(report.baseline)
    part.changes += [changes for inner in report.parts for changes in inner.changes]
    return part


def _merged(reports: dict[str, AnyReport], parts: list[Part]) -> Report:
    singles = [(source, one) for source, report in reports.items() for one in members(report)]
    suites = [(source, one) for source, one in singles if isinstance(one, ConformanceReport)]
    others = [
        one.model_copy(update={"part": f"{source}/{one.part}" if one.part else source})
        for source, one in singles
        if not isinstance(one, ConformanceReport)
    ]
    joined = [_joined(suites)] if suites else []
    verdict = Verdict.worst(part.verdict for part in parts)
    whole = {"verdict": verdict, "reason": _reason(parts, verdict), "parts": parts}
    if joined and not others:
        return joined[0].model_copy(update=whole)
    return MergedReport.model_validate(whole | {"reports": [*joined, *others]})


def _reason(parts: Sequence[Part], verdict: Verdict) -> str:
    if verdict is Verdict.PASS:
        return f"all {len(parts)} parts pass"
    lost = [part.reason for part in parts if part.environment is None]
    made = [part for part in parts if part.environment is not None]
    each = [
        f"{own} in {', '.join(sources)}"
        for own in (Verdict.FAIL, Verdict.ERROR, Verdict.INCONCLUSIVE)
        if (sources := [part.source for part in made if part.verdict is own])
    ]
    return "; ".join(each + lost)


def _joined(suites: Sequence[tuple[str, ConformanceReport]]) -> ConformanceReport:
    """One matrix. Targets that share a name are told apart by their part."""
    sources = defaultdict(list)
    for source, suite in suites:
        for target in suite.targets:
            sources[target.name].append(source)
    folders = {name: short_names(found) for name, found in sources.items() if found[1:]}
    joined = ConformanceReport(verdict=Verdict.ERROR, reason="", settings=suites[0][1].settings)
    for source, suite in suites:
        names = {name: f"{name} ({f[source]})" for name, f in folders.items() if source in f}
        for target in suite.targets:
            notes = target.notes
            if suite.settings != joined.settings:
                notes = [*notes, "ran with " + ", ".join(f"{k}={v}" for k, v in suite.settings)]
            update = {"name": names.get(target.name, target.name), "notes": notes}
            joined.targets.append(target.model_copy(update=update))
        joined.results += [
            result.model_copy(update={"target": names.get(result.target, result.target)})
            for result in suite.results
        ]
        joined.checks |= suite.checks
        joined.partial |= suite.partial
    joined.rows_left_out = all(suite.rows_left_out for _, suite in suites)
    joined.verdict, joined.reason = judge(joined.results, [t.name for t in joined.targets])
    return joined
