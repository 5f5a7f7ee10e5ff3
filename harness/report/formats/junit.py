"""A report as JUnit XML, for CI systems."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from xml.etree import ElementTree

from harness._util.text import sanitize
from harness.results.base import Changes, Finding, Report, Verdict
from harness.results.identity import short_names
from harness.results.merged import members

# JUnit has no word for inconclusive, and showing it as skipped would read as green.
_ELEMENTS = {
    Verdict.FAIL: "failure",
    Verdict.ERROR: "error",
    Verdict.INCONCLUSIVE: "error",
    None: "skipped",
}


def junit_xml(report: Report) -> str:
    findings = _findings(report)
    counts = Counter(_ELEMENTS.get(finding.verdict) for finding in findings)
    root = ElementTree.Element("testsuites")
    suite = _add(
        root,
        "testsuite",
        name=f"harness {report.kind}",
        tests=len(findings),
        failures=counts["failure"],
        errors=counts["error"],
        skipped=counts["skipped"],
        time=round(sum(finding.seconds for finding in findings), 3),
    )
    for finding in findings:
        case = _add(
            suite, "testcase", classname=finding.group, name=finding.name, time=finding.seconds
        )
        if finding.properties:
            properties = _add(case, "properties")
            for name, value in finding.properties:
                _add(properties, "property", name=name, value=value)
        if element := _ELEMENTS.get(finding.verdict):
            # Some CI systems show only the text, and others only the attribute.
            message = finding.message or f"{finding.name}: {finding.verdict or 'skipped'}"
            text = "\n".join(filter(None, (message, finding.detail)))
            _add(case, element, message=message).text = sanitize(text, None)
    ElementTree.indent(root)
    return ElementTree.tostring(root, encoding="unicode")


def _findings(report: Report) -> list[Finding]:
    findings = report.findings()
    names = short_names([part.source for part in report.parts])
    for part in report.parts:
        findings.append(Finding("parts", names[part.source], part.verdict, part.reason))
        # These have had their say in the part's verdict already.
        kept = [one.baseline for one in members(report) if one.part == part.source]
        for changes in filter(None, [*part.changes, *kept]):
            name, detail = f"{names[part.source]} baseline", "\n".join(_lines(changes))
            findings.append(Finding("parts", name, None, changes.tally, detail))
    if report.baseline:
        findings.append(_comparison(report, report.baseline))
    if not any(finding.verdict is report.verdict for finding in findings):
        findings.append(Finding(report.kind, "verdict", report.verdict, report.reason))
    return list(_told_apart(findings))


def _comparison(report: Report, changes: Changes) -> Finding:
    """Skipped where the baseline had no say: with no margin, or if the run did not pass anyway."""
    has_decided = report.reason != changes.own_reason or report.verdict is Verdict.PASS
    verdict = report.verdict if has_decided and changes.margin_percent is not None else None
    message = changes.tally if verdict is None else report.reason
    return Finding(report.kind, "baseline", verdict, message, "\n".join(_lines(changes)))


def _lines(changes: Changes) -> Iterator[str]:
    yield from (f"new failure: {line}" for line in changes.new_failures)
    for shift in changes.worse:
        figures = f"{shift.before:g}, now {shift.after:g} {shift.unit}".strip()
        yield f"worse: {shift.name}: {figures} ({shift.in_words})"
    yield from (f"no longer judged: {line}" for line in changes.no_longer_run)
    yield from (f"not compared: {line}" for line in changes.not_compared)


def _told_apart(findings: list[Finding]) -> Iterator[Finding]:
    """CI systems keep only one of the test cases that share a name."""
    uses: Counter[tuple[str, str]] = Counter()
    for finding in findings:
        uses[key := (finding.group, finding.name)] += 1
        yield replace(finding, name=f"{finding.name} #{uses[key]}") if uses[key] > 1 else finding


def _add(parent: ElementTree.Element, tag: str, /, **attributes: object) -> ElementTree.Element:
    texts = {name: sanitize(str(value), None) for name, value in attributes.items()}
    return ElementTree.SubElement(parent, tag, texts)
