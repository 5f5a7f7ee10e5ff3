"""A probe model: one with a known behaviour, hosted beside the real one."""

from typing import Self

from pydantic import model_validator

from harness.protocols import TRAITS
from harness.target.base import Section
from harness.target.endpoint import Endpoint
from harness.target.model import Metrics


class Probe(Section):
    kind: str
    """Which of the documented probe models this is."""
    model: str = ""
    """Its V2 model name."""
    version: str | None = None
    """Its version, if it needs one."""
    endpoints: tuple[Endpoint, ...] = ()
    """Where it is served. A V2 probe with none is on the target's own endpoints."""
    metrics: Metrics | None = None
    """Its own metrics. Without them, its `seldon.prometheus.*` checks are unsupported."""
    binary: bool = False
    """V2: the server takes binary tensor data, although its metadata does not list that."""

    @model_validator(mode="after")
    def _can_be_addressed(self) -> Self:
        families = tuple(f"{each.family}-" for each in TRAITS.values() if each.needs_model)
        by_name = self.kind.startswith(families) or any(
            e.traits.needs_model for e in self.endpoints
        )
        if by_name and not self.model:
            raise ValueError('this probe needs its model\'s name; add model = "..."')
        if not by_name and not self.endpoints:
            raise ValueError("say where this probe is served, in [[probes.endpoints]]")
        return self
