"""The end of every command that makes a report."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from rich.console import Console

from harness.errors import HarnessError
from harness.report.baseline import against
from harness.report.files import prepare_folder, read_report, write_reports
from harness.report.formats.terminal import console, print_changes
from harness.report.redaction import without_rows, without_secrets
from harness.results.base import Report

R = TypeVar("R", bound=Report)


@dataclass
class Delivery:
    """Made before a run, so that its work is not lost to a bad folder or baseline."""

    folder: Path | None
    baseline: Path | None = None
    margin: float | None = None
    without_rows: bool = False
    kind: str | None = None
    """Of the report to come."""

    def __post_init__(self) -> None:
        if self.margin is not None:
            if self.baseline is None:
                raise HarnessError("--margin needs --baseline, the report to compare with")
            if not math.isfinite(self.margin):
                raise HarnessError("--margin takes a percentage, such as 20")
            if self.kind == "diff":
                raise HarnessError("a diff measures no latency, so --margin has nothing to judge")
        self._earlier = read_report(self.baseline) if self.baseline else None
        if self._earlier and self.kind not in (None, self._earlier.kind):
            raise HarnessError(
                f"the baseline {self.baseline} is a {self._earlier.kind} report; "
                f"give a {self.kind} report"
            )
        prepare_folder(self.folder)

    def finish(self, report: R, draw: Callable[[R, Console], None]) -> int:
        """Print the report and write its files. Returns the exit code."""
        if self.without_rows:
            report = without_rows(report)
        report = without_secrets(report)  # as the baseline was, so that their names match
        if self._earlier:
            report = against(report, self._earlier, self.margin)
        out = console()
        try:
            if report.baseline:
                print_changes(report.baseline, out)
            draw(report, out)
        finally:  # a closed pipe must not cost the files
            write_reports(report, self.folder)
        if self.folder:
            console(stderr=True).print(f"Report: {self.folder / 'report.html'}", soft_wrap=True)
        return report.verdict.exit_code
