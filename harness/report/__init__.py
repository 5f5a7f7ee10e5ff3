"""Reports: `layouts` decides what each kind shows, and `formats` draws it."""

from harness.report.delivery import Delivery

__all__ = ["Delivery"]
