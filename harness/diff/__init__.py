"""The same rows on two sides of a migration, and recordings that outlive the old side."""

from harness.diff.recorder import record
from harness.diff.run import run_diff

__all__ = ["record", "run_diff"]
