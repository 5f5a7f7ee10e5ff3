"""What the rules of load share: the findings that they return, and the limit behind a doubt."""

from typing import Literal

from harness.reasons import Reason
from harness.results.base import Judgement, Verdict
from harness.results.load import LoadFigures

MORE_GENERATOR = "lower the load, add --processes or --workers, or free the machine"

# The codes of the doubts that a longer run would settle, and of those that are the generator's.
_SAMPLES = {"few-samples", "few-verified", "stopped", "unsteady", "by-chance", "short-step"}
_GENERATOR = {"generator-lag", "lost-workers", "own-connections"}


def passed(code: str, sentence: str) -> Judgement:
    return Judgement(Verdict.PASS, Reason(code, sentence))


def failed(code: str, sentence: str) -> Judgement:
    return Judgement(Verdict.FAIL, Reason(code, sentence))


def doubted(code: str, sentence: str, advice: str = "") -> Judgement:
    return Judgement(Verdict.INCONCLUSIVE, Reason(code, sentence, advice=advice))


def lagged(sentence: str) -> Judgement:
    return doubted("generator-lag", sentence, MORE_GENERATOR)


def longer_run(run: LoadFigures) -> str:
    """Only a run that Locust's own command leads has no duration, and it takes another option."""
    if run.stages:
        return "lengthen the stage"
    return "raise --duration" if run.settings.duration_s else "give it a longer --run-time"


def codes_of(reason: Reason) -> set[str]:
    return {statement.code for statement in reason.statements}


def limit_of(judgement: Judgement) -> Literal["samples", "generator"] | None:
    """What made it inconclusive. More samples help only if nothing else is in doubt."""
    if judgement.verdict != Verdict.INCONCLUSIVE:
        return None
    codes = codes_of(judgement.reason)
    if codes & _GENERATOR:
        return "generator"
    return "samples" if codes <= _SAMPLES or "draining" in codes else None


def milliseconds(value: float) -> str:
    return f"{rounded(value)} ms"


def rounded(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
