"""Receives the spans that a server exports, as a collector would."""

from harness.receivers.receiver import receiving
from harness.receivers.spans import Span, SpanStore

__all__ = ["Span", "SpanStore", "receiving"]
