"""Starts a target from a curl command, which is parsed and never run."""
