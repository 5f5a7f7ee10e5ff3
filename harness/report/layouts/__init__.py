"""A report laid out as tiles, tables and charts: one module for each kind."""

from collections.abc import Callable
from typing import Any

from harness._util.text import counted
from harness.report.layouts import capacity, common, conformance, diff, load
from harness.report.layouts.blocks import View
from harness.results.base import Report
from harness.results.merged import MergedReport

_LAYOUTS: dict[str, Callable[[Any], View]] = {
    "conformance": conformance.view,
    "load": load.view,
    "capacity": capacity.view,
    "diff": diff.view,
}


def views_of(report: Report) -> list[View]:
    """The report's own view, then that of each report inside it."""
    if not isinstance(report, MergedReport):
        views = [common.framed(_LAYOUTS[report.kind](report), report)]
    else:
        views = [common.framed(View(f"Merged from {counted(len(report.parts), 'part')}"), report)]
        for member in report.reports:
            views.append(common.framed(_LAYOUTS[member.kind](member), member))
            views[-1].notes.insert(0, f"{member.verdict.upper()}: {member.reason}")
    views[-1].blocks += common.environments(report)
    return views
