"""Checks of DataFrame JSON, a contract that the target declares."""
