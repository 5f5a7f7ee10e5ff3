"""One result model, drawn for the terminal and written as JSON, JUnit and HTML."""

from harness.report.delivery import Delivery
from harness.report.files import write_reports

__all__ = ["Delivery", "write_reports"]
