"""Do the exported metrics follow the requests?"""

import time
from collections.abc import Callable, Mapping

import numpy as np
import pytest

from harness.clients import Client
from harness.clients.prometheus import Scraper, series
from harness.suite.check import Inconclusive, Notes, Unsupported, Violation, check
from harness.suite.kit.answers import encodable
from harness.suite.kit.session import Bench
from harness.target import Target
from harness.target.base import suggestion
from harness.target.model import Metrics

_REQUESTS = 11
_ROUNDS = 3
_POLL_S = 0.1


@pytest.fixture
def declared(harness_target: Target) -> Metrics:
    if harness_target.metrics is None:
        raise Unsupported("the target declares no [metrics]")
    return harness_target.metrics


class Meter:
    """Sends requests to one endpoint and watches the metrics move."""

    def __init__(self, bench: Bench, client: Client, metrics: Metrics) -> None:
        self.client, self.metrics = client, metrics
        self.scraper = Scraper(client.target, metrics)
        self.fit = encodable(bench, client, "")
        self.max_batch = client.max_batch(self.fit.data)
        self._rises: dict[str, float] | None = None

    def send(self, rows: int) -> None:
        data = self.fit.data
        self.client.predict(data.take(np.arange(rows) % len(data)), self.fit.encoding)

    def wait_for(self, condition: Callable[[], bool]) -> bool:
        deadline = time.monotonic() + self.metrics.wait
        while not condition():
            if time.monotonic() > deadline:
                return False
            time.sleep(_POLL_S)
        return True

    def counts(self) -> dict[str, float]:
        return {kind: count or 0.0 for kind, count in self.scraper.counts().items()}

    def settled_counts(self) -> dict[str, float]:
        """Exports can lag, so a count is complete only once it stands still."""
        counts, deadline = self.counts(), time.monotonic() + self.metrics.wait
        while True:
            time.sleep(self.metrics.settle)
            earlier, counts = counts, self.counts()
            if counts == earlier or not self.metrics.exclusive or time.monotonic() > deadline:
                return counts

    def rises(self) -> dict[str, float]:
        """By how much the requests raised the counter and the timer's count."""
        if self._rises is None:
            counts = self.settled_counts()
            # Earlier requests that were exported late inflate one round, but not every round.
            for _ in range(_ROUNDS):
                before, counts = counts, self._after_requests(counts)
                rises = {kind: counts[kind] - before[kind] for kind in counts}
                if not self.metrics.exclusive or max(rises.values()) <= _REQUESTS:
                    break
            self._rises = rises
        return self._rises

    def _after_requests(self, before: Mapping[str, float]) -> dict[str, float]:
        for number in range(_REQUESTS):
            self.send(min(1 + number % 2, self.max_batch))  # so that counting rows is not enough
        self.wait_for(lambda: all(n >= before[k] + _REQUESTS for k, n in self.counts().items()))
        return self.settled_counts() if self.metrics.exclusive else self.counts()

    def not_exported(self, name: str) -> Violation:
        names = sorted({sample.name for sample in self.scraper.samples()})
        labels = f" with labels {self.metrics.labels}" if self.metrics.labels else ""
        advice = suggestion(name, names) if names else "the page is empty"
        return Violation(f"no series {name!r}{labels} is exported; {advice}")


@pytest.fixture
def meter(declared: Metrics, harness_bench: Bench, harness_client: Client) -> Meter:
    bench, client = harness_bench, harness_client
    return bench.kept((Meter, client), lambda: Meter(bench, client, declared))


def _require_rise(meter: Meter, kind: str, name: str | None, notes: Notes) -> None:
    if name is None:
        raise Unsupported(f"[metrics] names no {kind}")
    rise, exact = meter.rises()[kind], meter.metrics.exclusive
    notes.measured |= {"requests": _REQUESTS, "rise": rise}
    if rise == _REQUESTS or (rise > _REQUESTS and not exact):
        return
    if meter.scraper.counts()[kind] is None:
        raise meter.not_exported(name)
    raise Violation(
        f"{name} did not follow {_REQUESTS} requests",
        expected=f"a rise of {'exactly' if exact else 'at least'} {_REQUESTS}",
        received=f"a rise of {rise:g}",
    )


@check("metrics.counter", "required", "N requests raise the declared counter by N.")
def test_counter_counts_requests(meter: Meter, harness_notes: Notes) -> None:
    _require_rise(meter, "counter", meter.metrics.counter, harness_notes)


@check("metrics.timer", "required", "N requests raise the declared timer's count by N.")
def test_timer_counts_requests(meter: Meter, harness_notes: Notes) -> None:
    _require_rise(meter, "timer", meter.metrics.timer, harness_notes)


@check("metrics.gauge", "required", "The declared gauge holds the size of the last batch.")
def test_gauge_holds_last_batch_size(meter: Meter) -> None:
    metrics, name = meter.metrics, meter.metrics.gauge
    if name is None:
        raise Unsupported("[metrics] names no gauge")

    def held() -> list[float]:
        # Each worker may export its own series, of which only one saw the last request.
        return series(meter.scraper.samples(name), [name], metrics.labels)

    before, stale = meter.counts() if metrics.counter else {}, held()
    fresh = [size for size in range(min(meter.max_batch, 9), 0, -1) if size not in stale]
    for sent, size in enumerate(fresh[:2] or [1], start=1):  # a rise, then a fall
        meter.send(size)
        if meter.wait_for(lambda size=size: size in held()):  # type: ignore[misc]
            continue
        if not (values := held()):
            raise meter.not_exported(name)
        if (
            before
            and not metrics.exclusive
            and meter.counts()["counter"] > before["counter"] + sent
        ):
            raise Inconclusive(f"other callers keep changing {name}; drop `gauge` from [metrics]")
        raise Violation(f"{name} is not the last batch size", expected=size, received=values)
