"""Checks of distributed tracing, on any protocol."""
