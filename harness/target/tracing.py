"""How a target takes part in distributed traces."""

from typing import Literal

from harness.target.base import Section

Propagation = Literal["traceparent", "uber-trace-id"]


class Tracing(Section):
    propagation: Propagation = "traceparent"
    """The header that carries a caller's trace: W3C's `traceparent` or Jaeger's `uber-trace-id`."""
