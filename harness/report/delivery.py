"""The end of every command that makes a report."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from rich.console import Console

from harness.report.files import prepare_folder, write_reports
from harness.report.terminal import console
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

    def __post_init__(self) -> None:
        prepare_folder(self.folder)

    def finish(self, report: R, draw: Callable[[R, Console], None]) -> int:
        """Print the report and write its files. Returns the exit code."""
        draw(report, console())
        write_reports(report, self.folder)
        return report.verdict.exit_code
