"""Checks of Seldon Core's v1 protocol."""
