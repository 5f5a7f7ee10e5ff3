"""What a search for the highest rate found."""

from typing import Literal

from harness.reasons import Reason
from harness.results.base import Finding, Record, Report, Verdict
from harness.results.load import LoadReport, Percentiles, Usage

Limit = Literal["server", "generator", "rate cap", "time cap"]


class Search(Record):
    """One target, endpoint and batch size."""

    target: str
    server: str | None = None
    protocol: str
    endpoint: str
    batch: int
    verdict: Verdict
    reason: Reason
    capacity_rps: float | None
    """The highest rate that met the objectives: 0 if the server failed, null if not measured."""
    replay: bool = False
    capacity_speed: float | None = None
    """For a replay, how many times the logged traffic that is. The rate is then a step's mean."""
    confirmed: bool
    """Whether it met them twice."""
    limit: Limit | None
    """What kept it from going higher. Unless that was the server, it may hold more."""
    latency_ms: Percentiles | None = None
    """At that rate, as is `server_usage`."""
    server_usage: Usage | None = None
    steps: list[int]
    """Positions in the report's `steps`."""

    @property
    def label(self) -> str:
        return f"{self.target} {self.endpoint}, {self.requests}"

    @property
    def requests(self) -> str:
        return "replay" if self.replay else f"batch {self.batch}"

    @property
    def capacity(self) -> float | None:
        """In the terms of its steps' `pace`."""
        return self.capacity_speed if self.replay else self.capacity_rps


class CapacitySettings(Record):
    objectives: list[str]
    start_rate: float | None = 50.0
    """Null if it followed from the latency, and likewise `max_time_s`."""
    max_rate: float
    max_time_s: float | None
    step_s: float
    precision: float
    seed: int


class CapacityReport(Report):
    kind: Literal["capacity"] = "capacity"
    settings: CapacitySettings
    capacity_rps: float | None
    """The lowest, if there were several searches. Null if any was not measured."""
    searches: list[Search]
    steps: list[LoadReport]

    def steps_of(self, search: Search) -> list[LoadReport]:
        return [self.steps[position] for position in search.steps]

    def findings(self) -> list[Finding]:
        return [*super().findings(), *map(self._finding, self.searches)]

    def _finding(self, search: Search) -> Finding:
        """The steps that did not pass are also properties, since a passed case has no text."""
        unit = "x" if search.replay else "/s"
        missed = tuple(
            (f"step {order} at {step.settings.pace:,g}{unit}", f"{step.verdict}: {step.reason}")
            for order, step in enumerate(self.steps_of(search), 1)
            if step.verdict != Verdict.PASS
        )
        detail = "\n".join(map(": ".join, missed))
        return Finding(
            "capacity", search.label, search.verdict, search.reason, detail, properties=missed
        )
