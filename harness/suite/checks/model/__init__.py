"""Checks of the model's answers, the same for every protocol and every server."""
