"""Looks for valid rows that the user's file lacks, and on which a server fails or two differ."""

from harness.explore.run import run_explore

__all__ = ["run_explore"]
