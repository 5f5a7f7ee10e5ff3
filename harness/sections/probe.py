"""A probe model: one with a known behaviour, hosted beside the real one."""

from pydantic import Field

from harness.sections.base import Section
from harness.sections.endpoint import Endpoint
from harness.sections.model import Metrics


class Probe(Section):
    kind: str
    """Which of the documented probe models this is."""
    model: str = ""
    """Its V2 model name."""
    version: str | None = None
    endpoints: tuple[Endpoint, ...] = Field(min_length=1)
    metrics: Metrics | None = None
