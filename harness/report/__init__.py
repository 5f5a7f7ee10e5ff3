"""Reports: `layouts` decides what each kind shows, and `formats` draws it."""

from harness.report.delivery import Delivery
from harness.report.files import write_reports

__all__ = ["Delivery", "write_reports"]
