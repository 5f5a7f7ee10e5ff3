"""Checks of a route that ranks documents for a query."""
