"""Seldon Core's v1 protocol, over REST and gRPC."""

from harness.clients.seldon.client import SeldonClient

__all__ = ["SeldonClient"]
