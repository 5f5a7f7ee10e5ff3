"""Several reports as one, and the union of every kind that is written to a file."""

from typing import Annotated, Literal

from pydantic import Field, TypeAdapter

from harness.results.base import Finding, Report
from harness.results.capacity import CapacityReport
from harness.results.conformance import ConformanceReport
from harness.results.diff import DiffReport
from harness.results.load import LoadReport

_Single = ConformanceReport | LoadReport | CapacityReport | DiffReport


class MergedReport(Report):
    """Made unless every part is a conformance report, which merge into one of their own kind."""

    kind: Literal["merged"] = "merged"
    reports: list[Annotated[_Single, Field(discriminator="kind")]]

    def findings(self) -> list[Finding]:
        return [finding for report in self.reports for finding in report.findings()]


AnyReport = _Single | MergedReport
ANY_REPORT: TypeAdapter[AnyReport] = TypeAdapter(Annotated[AnyReport, Field(discriminator="kind")])


def members(report: Report) -> list[Report]:
    """The reports inside a merged one, or else the report itself."""
    return list(report.reports) if isinstance(report, MergedReport) else [report]
