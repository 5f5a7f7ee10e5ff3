"""Several reports as one, and the union of every kind that is written to a file."""

from collections import defaultdict
from dataclasses import replace
from typing import Annotated, Literal, Self

from pydantic import Field, TypeAdapter, model_validator

from harness.results.base import Finding, Report
from harness.results.capacity import CapacityReport
from harness.results.conformance import ConformanceReport
from harness.results.diff import DiffReport
from harness.results.explore import ExploreReport
from harness.results.gate import GateReport
from harness.results.identity import identity, short_names
from harness.results.load import LoadReport

_Single = ConformanceReport | LoadReport | CapacityReport | DiffReport | ExploreReport | GateReport


class MergedReport(Report):
    """Made unless every part is a conformance report, which merge into one of their own kind."""

    kind: Literal["merged"] = "merged"
    reports: list[Annotated[_Single, Field(discriminator="kind")]]

    @model_validator(mode="after")
    def _trace_reports_to_parts(self) -> Self:
        """Earlier releases wrote no `part`, but kept the order and the environments."""
        parts = iter(self.parts)
        for report in self.reports:
            if not report.part and not isinstance(report, ConformanceReport):
                sources = (p.source for p in parts if p.environment == report.environment)
                report.part = next(sources, "")
        return self

    def labels(self) -> list[str]:
        """What follows each report's title: its conditions, and its folder if it has a twin."""
        identities = [(report.kind, *identity(report)) for report in self.reports]
        twins = defaultdict(list)
        for key, report in zip(identities, self.reports, strict=True):
            twins[key].append(report.part)
        labels = []
        for key, report in zip(identities, self.reports, strict=True):
            folder = short_names(twins[key])[report.part] if twins[key][1:] else ""
            words = "; ".join(filter(None, (key[-1], folder)))
            labels.append(f" ({words})" if words else "")
        return labels

    def findings(self) -> list[Finding]:
        return [
            replace(finding, group=finding.group + label)
            for report, label in zip(self.reports, self.labels(), strict=True)
            for finding in report.findings()
        ]


AnyReport = _Single | MergedReport
ANY_REPORT: TypeAdapter[AnyReport] = TypeAdapter(
    Annotated[AnyReport, Field(discriminator="kind")], config={"defer_build": True}
)


def members(report: Report) -> list[Report]:
    """The reports inside a merged one, or else the report itself."""
    return list(report.reports) if isinstance(report, MergedReport) else [report]
