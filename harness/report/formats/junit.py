"""A report as JUnit XML, for CI systems."""

from collections import Counter
from xml.etree import ElementTree

from harness._util.text import sanitize
from harness.results.base import Finding, Report, Verdict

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
            _add(case, element, message=finding.message).text = sanitize(finding.detail, None)
    ElementTree.indent(root)
    return ElementTree.tostring(root, encoding="unicode")


def _findings(report: Report) -> list[Finding]:
    findings = report.findings()
    findings += [Finding("parts", part.source, part.verdict, part.reason) for part in report.parts]
    if not any(finding.verdict is report.verdict for finding in findings):
        findings.append(Finding(report.kind, "verdict", report.verdict, report.reason))
    return findings


def _add(parent: ElementTree.Element, tag: str, /, **attributes: object) -> ElementTree.Element:
    texts = {name: sanitize(str(value), None) for name, value in attributes.items()}
    return ElementTree.SubElement(parent, tag, texts)
