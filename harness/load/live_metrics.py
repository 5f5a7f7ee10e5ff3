"""A run's figures so far, on a port for Prometheus to scrape."""

import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np
from prometheus_client import CollectorRegistry, Metric, start_http_server
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from harness.load.figures.waits import by_kind
from harness.load.launcher import host_and_port
from harness.load.messages import SAMPLE, WAIT, Outcome, WorkerReport
from harness.load.plan import Plan, bad_option
from harness.results.load import Usage
from harness.rows import Array

_BOUNDS_S = [round(step * 10.0**power, 6) for power in range(-3, 2) for step in (1, 2, 3, 5, 7)]
_LABELS = ["target", "endpoint"]
_WAITS = {
    "first_event": "From when a stream was due to its first event.",
    "gap": "From one event of a stream to the next.",
}


class _Buckets:
    def __init__(self, bounds_s: Sequence[float]) -> None:
        self._bounds = [*sorted(set(bounds_s)), np.inf]
        self._state = np.zeros(len(self._bounds), np.int64), 0.0

    def record(self, seconds: Array) -> None:
        counts, total = self._state
        more = np.bincount(np.searchsorted(self._bounds, seconds), minlength=len(counts))
        self._state = counts + more, total + seconds.sum()  # at once, as scrapes use a thread

    def read(self) -> tuple[list[tuple[str, float]], float]:
        counts, total = self._state
        names = map(floatToGoString, self._bounds)
        return list(zip(names, itertools.accumulate(counts.tolist()), strict=True)), total


@dataclass
class LiveFigures:
    """Of one target. As in the report, the warm-up is left out."""

    labels: list[str]
    plan: Plan
    streams: bool = False
    usage: Usage | None = None
    offered_rps: float | None = None
    outcomes: Counter[int] = field(default_factory=Counter)

    def __post_init__(self) -> None:
        # An objective's bound is a bucket's too, so that a query can count its misses exactly.
        def buckets(kind: str) -> _Buckets:
            goals = [o.bound / 1000 for o in self.plan.parsed_objectives() if o.kind == kind]
            return _Buckets(_BOUNDS_S + goals)

        self.latency, self.lag = buckets("latency"), _Buckets(_BOUNDS_S)
        self.waits = {kind: buckets(kind) for kind in _WAITS if self.streams}

    def add(self, progress: WorkerReport) -> None:
        samples = np.frombuffer(progress.samples, SAMPLE)
        samples = samples[samples["due"] >= 0]
        self.latency.record(samples["done"] - samples["due"])
        self.lag.record(samples["sent"] - samples["due"])
        self.outcomes.update(dict(enumerate(np.bincount(samples["outcome"].astype(int)).tolist())))
        if progress.waits:
            waits = np.frombuffer(progress.waits, WAIT)
            for kind, own in by_kind(waits[waits["due"] >= 0]).items():
                self.waits[kind].record(own["seconds"])
        if progress.wall_s:
            self.offered_rps = self.plan.rate_at(progress.clock_s)


class _Page(Collector):
    def __init__(self, figures: Sequence[LiveFigures]) -> None:
        self._figures = figures

    def collect(self) -> Iterator[Metric]:
        def gauge(name: str, meaning: str) -> GaugeMetricFamily:
            return GaugeMetricFamily(f"harness_{name}", meaning, labels=_LABELS)

        def histogram(name: str, meaning: str) -> HistogramMetricFamily:
            return HistogramMetricFamily(f"harness_{name}", meaning, labels=_LABELS)

        requests = CounterMetricFamily(
            "harness_requests", "Requests that have ended.", labels=[*_LABELS, "outcome"]
        )
        latency = histogram("latency_seconds", "From when a request was due to its end.")
        lag = histogram("generator_lag_seconds", "How late requests were sent.")
        rate = gauge("offered_requests_per_second", "The rate of the schedule now.")
        cpu = gauge("server_cpu_cores", "What the server's processes used in the last second.")
        memory = gauge("server_resident_memory_bytes", "Of the server's processes together.")
        waits = {kind: histogram(f"{kind}_seconds", meaning) for kind, meaning in _WAITS.items()}
        for one in self._figures:
            for kind, buckets in one.waits.items():
                waits[kind].add_metric(one.labels, *buckets.read())
            for outcome in Outcome:
                requests.add_metric([*one.labels, outcome.name.lower()], one.outcomes[outcome])
            latency.add_metric(one.labels, *one.latency.read())
            lag.add_metric(one.labels, *one.lag.read())
            if one.offered_rps is not None:
                rate.add_metric(one.labels, one.offered_rps)
            if usage := one.usage:
                cpu.add_metric(one.labels, usage.cpu_cores)
                memory.add_metric(one.labels, usage.memory_mb * 2**20)
        yield from (requests, latency, lag, rate, cpu, memory)
        yield from (family for family in waits.values() if family.samples)


@contextmanager
def serving_metrics(address: str, figures: Sequence[LiveFigures]) -> Iterator[None]:
    """`address` is HOST:PORT, or a port on loopback. `figures` may be filled later."""
    digits = address.rpartition(":")[2]
    if not (digits.isdecimal() and 0 < float(digits) < 2**16) or address.startswith(":"):
        raise bad_option(f"--prometheus takes a port, or HOST:PORT, not {address!r}")
    host, port = host_and_port(address if ":" in address else f"127.0.0.1:{address}")
    registry = CollectorRegistry()
    registry.register(_Page(figures))
    try:
        server, _ = start_http_server(port, host, registry)
    except OSError as error:
        raise bad_option(
            f"cannot serve metrics on {host}:{port}: {error.strerror}; change --prometheus"
        ) from None
    try:
        yield
    finally:
        server.shutdown()
        server.server_close()
