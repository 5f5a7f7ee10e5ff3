"""Launches pytest on the checks, and turns how each one ended into a result."""
