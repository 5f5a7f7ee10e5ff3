"""One result model, drawn for the terminal and written as JSON, JUnit and HTML."""

from harness.report.files import prepare_folder, write_reports

__all__ = ["prepare_folder", "write_reports"]
