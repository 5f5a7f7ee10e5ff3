"""Checks of MLflow's scoring server."""
