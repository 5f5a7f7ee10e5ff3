"""A report laid out as tiles, tables and charts. One module for each kind decides what it shows."""

from collections.abc import Callable
from typing import Any

from harness._util.text import counted
from harness.report.layouts import capacity, common, conformance, diff, explore, gate, load, record
from harness.report.layouts.blocks import Layout, Tile, toned
from harness.results.base import Report
from harness.results.load import LoadReport
from harness.results.merged import MergedReport

_LAYOUTS: dict[str, Callable[[Any], Layout]] = {
    "conformance": conformance.layout,
    "load": load.layout,
    "capacity": capacity.layout,
    "diff": diff.layout,
    "explore": explore.layout,
    "gate": gate.layout,
    "record": record.layout,
}


def layouts_of(report: Report) -> list[Layout]:
    """The report's own layout, then that of each report inside it."""
    if not isinstance(report, MergedReport):
        layouts = [common.framed(_LAYOUTS[report.kind](report), report)]
    else:
        whole = Layout(f"Merged from {counted(len(report.parts), 'part')}")
        labelled = list(zip(report.reports, report.labels(), strict=True))
        if len(loads := [(r, label) for r, label in labelled if isinstance(r, LoadReport)]) > 1:
            whole.blocks.append(load.side_by_side(loads))
        layouts = [common.framed(whole, report)]
        for member, label in labelled:
            layouts.append(common.framed(_LAYOUTS[member.kind](member), member))
            layouts[-1].title += label
            verdict = toned(member.verdict)
            layouts[-1].tiles.insert(0, Tile("verdict", verdict.text, verdict.tone))
            layouts[-1].notes.insert(0, f"{member.verdict.upper()}: {member.reason}")
    layouts[-1].blocks += common.environments(report)
    return layouts
