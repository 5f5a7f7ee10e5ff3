"""The figures of a run that follow from its plan and its totals alone."""

from collections import Counter

from harness.load.figures.totals import Totals
from harness.load.figures.trend import LEAST_RISE_S
from harness.load.messages import Outcome
from harness.load.plan import Plan
from harness.results.load import FeedbackCounts, Generator, Queue


def reply_rate(plan: Plan, totals: Totals, queue: Queue | None) -> float:
    """Answers a second. A request that was shed or failed is no work done, so it is left out."""
    measured_s = totals.measured_s or 1
    if plan.rate is None:
        return round(totals.replies_in_time / measured_s, 2)
    # A slow model answers after the measured time, which costs it nothing. Only a queue that has
    # grown spreads the replies over a longer time than the requests.
    has_grown = queue and (queue.state == "rising" or queue.rise_s >= LEAST_RISE_S)
    growth = queue.growth if queue and has_grown and queue.state != "steady" else 0
    taken = totals.requests - totals.outcomes[Outcome.ERROR_REPLY]
    answered = totals.outcomes[Outcome.RIGHT] + totals.wrong
    return round(min(answered, taken / (1 + growth)) / measured_s, 2)


def generator_of(totals: Totals) -> Generator:
    workers = totals.workers.values()
    busy_s, sent = sum(w.busy_s for w in workers), totals.requests + totals.warmup_requests
    events = totals.streams.events + totals.streams.warmup_events if totals.streams else 0
    return Generator(
        lag_ms=totals.lag.percentiles(totals.percentiles),
        workers=len(workers),
        lost_workers=[w.worker for w in workers if not w.final],
        busiest_cpu=round(max((w.busy_s / (w.wall_s or 1) for w in workers), default=0), 3),
        cpu_us_per_request=round(busy_s * 1e6 / (sent or 1), 1),
        cpu_us_per_event=round(busy_s * 1e6 / events, 1) if events else None,
        memory_mb=round(max((w.memory_mb for w in workers), default=0), 1),
        unsent=sum(w.unsent for w in workers),
        resent=sum(w.resent for w in workers),
    )


def feedback_of(totals: Totals) -> FeedbackCounts | None:
    parts = [dict(w.feedback) for w in totals.workers.values() if w.feedback]
    example = max([part.pop("example") for part in parts], default="")
    total = sum(map(Counter, parts), Counter[str]())
    return FeedbackCounts(example=example, **total) if parts else None
