"""How a check is declared, and how it ends."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

import pytest

from harness.clients.transport.exchange import Exchange
from harness.results.conformance import Level, Measure
from harness.target import Endpoint, Known, Target
from harness.target.endpoint import PROTOCOLS, Protocol

Cases = Sequence[str] | Callable[[Target, Endpoint], Iterable[str]]
Function = TypeVar("Function", bound=Callable[..., None])

CONVENTION = "harness convention"
"""The source of a rule on which every specification is silent."""
NEEDS_DISRUPTIVE = "needs --disruptive"


class Violation(Exception):
    """The server broke the check's rule. The last call made is shown unless another is given.

    `level` overrides the check's own, as when an error comes with a success status.
    """

    def __init__(
        self,
        message: str,
        *,
        expected: object = "",
        received: object = "",
        exchange: Exchange | None = None,
        level: Level | None = None,
    ) -> None:
        super().__init__(message)
        self.expected, self.received = expected, received
        self.exchange, self.level = exchange, level


class Unsupported(Exception):
    """The target does not declare or offer what the check needs."""


class Inconclusive(Exception):
    """The check ran, but its evidence supports no verdict."""


@dataclass
class Notes:
    """What a check wants kept in its result, whatever the outcome."""

    message: str = ""
    measured: dict[str, Measure] = field(default_factory=dict)
    level: Level | None = None
    """Set to `observed` when this run of the check could not have failed."""


@dataclass(frozen=True)
class Check:
    id: str
    level: Level
    rule: str
    source: str = CONVENTION
    on: Sequence[Protocol] = PROTOCOLS
    cases: Cases = ("",)
    probe: str | None = None
    """The kind of probe model to run on, in place of the target's own model."""
    disruptive: bool = False
    """Sends what could disturb other callers, so it needs --disruptive."""
    wrapper: bool = False
    """A quirk of Seldon's Python wrapper: only observed, unless the target says it is that."""
    once: bool = False
    """Runs on the first endpoint that fits, not on each."""

    @property
    def is_lifecycle(self) -> bool:
        return self.id.startswith("lifecycle.")

    def subjects(self, target: Target) -> Iterator["Subject"]:
        hosted = (target.probe(self.probe) if self.probe else None) or target
        endpoints = [endpoint for endpoint in hosted.endpoints if endpoint.protocol in self.on]
        if not endpoints:  # the probe speaks another protocol, so here it is absent
            hosted = target
            endpoints = [endpoint for endpoint in target.endpoints if endpoint.protocol in self.on]
        for endpoint in endpoints[:1] if self.once else endpoints:
            cases = self.cases(hosted, endpoint) if callable(self.cases) else self.cases
            for case in [""] if self.probe and hosted is target else cases:
                yield Subject(target, hosted, endpoint, case, self)


@dataclass(frozen=True)
class Subject:
    """What one test runs on."""

    target: Target
    hosted: Target
    """The target itself, or its probe model."""
    endpoint: Endpoint
    case: str = ""
    check: Check | None = None

    @property
    def id(self) -> str:
        parts = (
            self.check.id if self.check else "",
            self.target.name,
            self.endpoint.name,
            self.case,
        )
        return "/".join(filter(None, parts))

    def is_named_by(self, known: Known) -> bool:
        return (
            self.check is not None
            and known.check == self.check.id
            and known.endpoint in (None, self.endpoint.name)
            and known.case in (None, self.case)
        )


def check(
    id: str,
    level: Level,
    rule: str,
    source: str = CONVENTION,
    *,
    on: Sequence[Protocol] = PROTOCOLS,
    cases: Cases = ("",),
    probe: str | None = None,
    disruptive: bool = False,
    wrapper: bool = False,
    once: bool = False,
) -> Callable[[Function], Function]:
    """Declare a test function to be a check. It runs on each endpoint `on`, once per case."""
    declared = Check(id, level, rule, source, on, cases, probe, disruptive, wrapper, once)

    def mark(function: Function) -> Function:
        function.__dict__["harness_check"] = declared
        pytest.mark.usefixtures("harness_subject")(function)
        return function

    return mark


def declared_by(function: object) -> Check | None:
    declared = getattr(function, "harness_check", None)
    return declared if isinstance(declared, Check) else None
