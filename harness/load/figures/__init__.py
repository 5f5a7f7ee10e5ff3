"""Adds up what the workers report."""
