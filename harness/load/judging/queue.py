"""A steady rate holds only if it could go on for ever, whatever the objectives allow."""

from collections.abc import Iterator

from harness.load.figures.trend import LEAST_RISE_S, STEADY
from harness.load.judging.evidence import Step
from harness.load.judging.findings import (
    doubted,
    failed,
    lagged,
    longer_run,
    milliseconds,
    rounded,
)
from harness.results.base import Judgement
from harness.results.load import LoadFigures, Queue, StageResult

STEP_LATENCIES = 8
"""A step of a capacity search lasts at least so many times the model's latency."""


def judge_queues(run: LoadFigures) -> Iterator[Judgement]:
    """What the queue holds against the run's rate, or against each stage that keeps one rate."""
    if not run.stages:
        seen = f"the server answered only {rounded(run.achieved_rps)} of "
        seen += f"{rounded(_offered(run))} requests a second"
        yield from _growth(run, run.queue, run.settings.rate or 0, _offered(run), seen)
    for number, stage in enumerate(run.stages, 1):
        if stage.rate == stage.end_rate and not _is_spike(stage, run.stages):
            seen = f"in stage {number}, the server fell behind {stage.rates} requests a second"
            offered = stage.requests / stage.duration_s
            yield from _growth(run, stage.queue, stage.rate, offered, seen)


def _growth(
    run: LoadFigures, queue: Queue | None, rate: float, offered: float, seen: str
) -> Iterator[Judgement]:
    if not queue or queue.state not in ("growing", "rising") or queue.rise_s < LEAST_RISE_S:
        return
    grew = f"latency grew by {milliseconds(queue.growth * 1000)} each second"
    if run.settings.arrivals == "poisson" and offered > rate * (1 + max(queue.least_growth, 0)):
        yield _by_chance(offered, rate)
    elif queue.rise_s - queue.lag_s < LEAST_RISE_S:
        yield lagged(f"{grew}, but the generator's own lag could explain that")
    elif queue.state == "growing":
        yield failed("growing-queue", f"{seen}, and its {grew}")
    else:
        yield doubted("unsteady", f"{grew}, so the queue may be growing", longer_run(run))


def _is_spike(stage: StageResult, stages: list[StageResult]) -> bool:
    """A short stage before a calmer one may build a queue. The objectives judge its cost."""
    later = (each for each in stages if each.start_s > stage.start_s)
    is_short = stage.duration_s < max(each.duration_s for each in stages)
    return is_short and any(each.rate == each.end_rate < stage.rate for each in later)


def judge_step(run: LoadFigures, step: Step) -> Iterator[Judgement]:
    """A search certifies its rate, so a step must also show that the queue is steady."""
    rate, state = run.settings.rate or 0, run.queue.state if run.queue else "unclear"
    had_too_few = _offered(run) < rate * (1 - STEADY)
    had_too_many = state == "rising" and _offered(run) > rate * (1 + STEADY)
    latency_s = min(step.earlier_latency_s, run.service_ms.p90 / 1000)
    if run.measured_s < STEP_LATENCIES * latency_s / 2:
        sentence = "the step was too short for so slow a model to reach a steady state"
        yield doubted("short-step", sentence)
    elif run.settings.arrivals == "poisson" and (had_too_few or had_too_many):
        yield _by_chance(_offered(run), rate)
    elif state == "rising" or (state == "unclear" and not run.replay):  # A log's own rate varies.
        yield doubted("unsteady", "latency varied too much to tell whether the queue grows")


def _by_chance(offered: float, rate: float) -> Judgement:
    sentence = f"by chance, the Poisson arrivals came at {offered / rate:.0%} of the rate"
    return doubted("by-chance", sentence)


def _offered(run: LoadFigures) -> float:
    return run.requests / (run.measured_s or 1)
