"""How a check is declared. Everything that a check needs can be imported from here."""

import inspect
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import pytest

from harness.protocols import PROTOCOLS, TRAITS
from harness.reasons import Reason
from harness.results.conformance import Level
from harness.suite.kit import needs
from harness.suite.kit.context import Context, Need, Notes
from harness.suite.kit.endings import Inconclusive, NothingToJudge, Unsupported, Violation
from harness.target import Endpoint, Known, Target

__all__ = [
    "Context",
    "Inconclusive",
    "Need",
    "Notes",
    "NothingToJudge",
    "Unsupported",
    "Violation",
    "check",
    "needs",
]

Cases = Sequence[str] | Callable[[Target, Endpoint], Iterable[str]]
Function = TypeVar("Function", bound=Callable[..., None])

FOLDER = Path(__file__).resolve().parent
CONVENTION = "harness convention"
"""The source of a rule on which every specification is silent."""
NEEDS_DISRUPTIVE = Reason("needs-disruptive", "needs --disruptive")


@dataclass(frozen=True)
class Check:
    id: str
    level: Level
    rule: str
    source: str = CONVENTION
    on: Sequence[str] = PROTOCOLS
    cases: Cases = ("",)
    probe: str | None = None
    """The kind of probe model to run on, in place of the target's own model."""
    disruptive: bool = False
    """It sends what could disturb other callers, so it needs --disruptive."""
    wrapper: bool = False
    """The rule binds only a target that says `wrapper = true`. On others it is only observed."""
    once: bool = False
    """It runs on the first endpoint that fits, not on each."""
    needs: Sequence[Need] = ()
    file: Path | None = None
    """The file of a user's own check. It is None for the harness's checks."""
    any_answers: bool = False
    """Its fault shows whatever the answers are, so it may pass on rows that all have the same."""
    alone: bool = False
    """It measures speed or calls other targets, so no other check may run at the same time."""

    @property
    def may_judge_rate_limits(self) -> bool:
        """A lifecycle check, or a user's own, may be about the limit itself, and must see it."""
        return self.is_lifecycle or self.file is not None

    @property
    def is_patient(self) -> bool:
        """Whether its calls wait out a "not now". From an unready probe, that is the answer."""
        return not (self.may_judge_rate_limits or (self.probe or "").endswith("unready"))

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
    rule: str = "",
    source: str = "",
    *,
    on: Sequence[str] = (),
    cases: Cases = ("",),
    probe: str | None = None,
    disruptive: bool = False,
    wrapper: bool = False,
    once: bool = False,
    needs: Sequence[Need] = (),
    any_answers: bool = False,
    alone: bool = False,
) -> Callable[[Function], Function]:
    """Declare a function of `ctx` to be a check, with its docstring as the rule.

    It runs once for each case on each endpoint. `on` limits it to some protocols, and so does a
    place in one protocol family's folder of the suite.
    """

    def mark(function: Function) -> Function:
        path = Path(inspect.getfile(function)).resolve()
        file = None if path.is_relative_to(FOLDER) else path
        family = [
            p for p, traits in TRAITS.items() if path.parent == FOLDER / "checks" / traits.family
        ]
        stated = rule or " ".join((function.__doc__ or "").split())
        cited = source or (file.name if file else CONVENTION)
        options = (on or family or PROTOCOLS, cases, probe, disruptive, wrapper, once, needs, file)
        function.__dict__["harness_check"] = Check(
            id, level, stated, cited, *options, any_answers=any_answers, alone=alone
        )
        function.__dict__["__test__"] = True  # pytest then collects it under any name
        pytest.mark.usefixtures("harness_context")(function)
        return function

    return mark


def declared_by(function: object) -> Check | None:
    declared = getattr(function, "harness_check", None)
    return declared if isinstance(declared, Check) else None
