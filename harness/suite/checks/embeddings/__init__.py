"""Checks of a route that embeds text."""
