"""All that is known about one run once the last request has been made."""

from collections.abc import Sequence
from dataclasses import dataclass

from harness.load.figures.totals import Totals
from harness.objectives import Objective
from harness.reasons import Reason
from harness.results.base import Judgement
from harness.results.load import LoadFigures


@dataclass(frozen=True)
class ControlResults:
    """What the stock client met after the run, which shows whose fault the run's errors were."""

    our_errors: int = 0
    """The tuned client's protocol errors that the stock client does not meet."""
    only_stock_works: bool = False
    """Whether it gets right replies where the tuned client got none."""
    refusal: Reason | None = None
    """How its credentials were refused, if they were."""
    renews_tokens: bool = False
    """Whether it may have a newer token than the run had."""


@dataclass(frozen=True)
class Step:
    """What a capacity search demands of a run, beyond its objectives."""

    earlier_latency_s: float
    """The model's own latency, as the earlier steps showed it. Infinite if none has."""
    is_confirming: bool


@dataclass(frozen=True)
class RunEvidence:
    figures: LoadFigures
    totals: Totals
    objectives: Sequence[Objective] = ()
    stages: Sequence[Totals] = ()
    answers: Judgement | None = None
    """What the judge of answers holds against them, beyond the wrong ones in the figures."""
    sampled: int | None = None
    """Where some replies went unverified, how many were drawn at random and verified."""
    controls: ControlResults = ControlResults()
    failures: Sequence[Reason] = ()
    """Those outside the load itself: of the first request, or of a locustfile's other users."""
    faults: Sequence[Reason] = ()
    """What went wrong on our side."""
    step: Step | None = None

    @property
    def errors(self) -> int:
        """Those that count against the server."""
        return self.totals.errors - self.controls.our_errors
