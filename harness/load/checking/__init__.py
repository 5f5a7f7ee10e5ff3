"""Checks each reply of a run, and asks again afterwards where that cannot settle it."""
