"""The report of a recording, whose verdict says nearly everything."""

from harness.report.layouts.blocks import Layout
from harness.results.diff import RecordReport


def layout(report: RecordReport) -> Layout:
    return Layout(f"Recording of {report.source.title}", notes=list(report.notes))
