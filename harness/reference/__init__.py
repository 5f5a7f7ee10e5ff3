"""Builds, trains, starts and stops what is in servers/."""

from harness.reference.builds import ensure_environment
from harness.reference.folders import default_server_names, is_server, server_names, shipped
from harness.reference.server import Server
from harness.reference.targets import expand_folders, open_targets, running

__all__ = [
    "Server",
    "default_server_names",
    "ensure_environment",
    "expand_folders",
    "is_server",
    "open_targets",
    "running",
    "server_names",
    "shipped",
]
