"""Our measurements in Locust's own statistics, so that its page and tables agree with ours."""

import time

import numpy as np
from locust.stats import RequestStats, StatsEntry, StatsError

from harness.load.figures.histogram import bucketed
from harness.load.messages import SAMPLE, Outcome, WorkerReport

NAME = "predict"


def mirror(stats: RequestStats, method: str, progress: WorkerReport) -> None:
    samples = np.frombuffer(progress.samples, SAMPLE)
    samples = samples[samples["due"] >= 0]
    if not len(samples):
        return
    latency, now = samples["done"] - samples["due"], time.time()
    failures = {kind: count for kind, (count, _) in progress.errors.items()}
    if wrong := int((samples["outcome"] == Outcome.WRONG).sum()):
        failures["wrong answer"] = wrong
    batch = StatsEntry(stats, NAME, method)
    batch.num_requests = batch.num_reqs_per_sec[int(now)] = len(samples)
    batch.num_failures = batch.num_fail_per_sec[int(now)] = sum(failures.values())
    batch.last_request_timestamp = now
    batch.total_response_time = latency.sum().item() * 1000
    batch.min_response_time, batch.max_response_time = (
        extreme.item() * 1000 for extreme in (latency.min(), latency.max())
    )
    for micros, count in zip(*bucketed(latency), strict=True):
        batch.response_times[micros / 1000] = count  # type: ignore[index]
    stats.get(NAME, method).extend(batch)
    stats.total.extend(batch)
    for kind, count in failures.items():
        key = StatsError.create_key(method, NAME, kind)
        error = stats.errors.setdefault(key, StatsError(method, NAME, kind))
        error.occurred()
        error.occurrences += count - 1
