"""The end of every command that makes a report."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from rich.console import Console

from harness._util.report_folder import last_finished
from harness.errors import HarnessError
from harness.reasons import Reason
from harness.report.baseline import against
from harness.report.files import prepare_folder, read_report, write_reports
from harness.report.formats.terminal import console, print_blocks, print_report
from harness.report.layouts.common import changes_since
from harness.report.redaction import without_rows, without_secrets
from harness.report.request_files import drop_lines_with_files
from harness.results.base import Report
from harness.results.merged import members

R = TypeVar("R", bound=Report)


@dataclass
class Delivery:
    """Make it before the run: it refuses a bad folder or baseline while no work can be lost."""

    folder: Path | None
    baseline: Path | None = None
    margin: float | None = None
    without_rows: bool = False
    kind: str | None = None
    """The kind of report that the run will make."""
    source: str = ""
    """Where the report was read from, if this run did not make it."""

    def __post_init__(self) -> None:
        if self.margin is not None:
            if self.baseline is None:
                raise _misuse("--margin needs --baseline, the report to compare with")
            if not math.isfinite(self.margin):
                raise _misuse("--margin takes a percentage, such as 20")
        self._earlier = read_report(last_finished(self.baseline)) if self.baseline else None
        kinds = [r.kind for r in (self._earlier, *members(self._earlier))] if self._earlier else []
        if kinds and self.kind not in (None, *kinds):
            raise _misuse(
                f"the baseline {self.baseline} is a {kinds[0]} report; "
                f"give one that is or holds a {self.kind} report"
            )
        prepare_folder(self.folder)

    def save(self, report: Report) -> None:
        """Write the files of a run that is still going."""
        write_reports(without_rows(report) if self.without_rows else report, self.folder)

    def finish(self, report: R, draw: Callable[[R, Console], None] | None = None) -> int:
        """Print the report and write its files. Returns the exit code.

        `draw` replaces the usual terminal output, except for the changes since the baseline.
        """
        report = without_secrets(report)  # The baseline is masked too, and names must match.
        if self._earlier:
            folder = self.source or str(self.folder or "")
            report = against(report, self._earlier, self.margin, folder)
        if self.without_rows:
            report = without_rows(report)
        if self.folder is None:
            drop_lines_with_files(report)
        out = console()
        try:
            if draw:
                print_blocks(changes_since(report.baseline), out)
            (draw or print_report)(report, out)
        finally:  # a closed pipe must not cost the files
            write_reports(report, self.folder)
        if self.folder:
            console(stderr=True).print(f"Report: {self.folder / 'report.html'}", soft_wrap=True)
        return report.verdict.exit_code


def _misuse(sentence: str) -> HarnessError:
    return HarnessError(Reason("arguments", sentence))
