"""Do the metrics that a model returns reach Prometheus, by their type?"""

import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from harness.clients import Client
from harness.clients.prometheus import Scraper, series
from harness.suite.check import Unsupported, Violation, check
from harness.suite.seldon import probes
from harness.suite.seldon.messages import BOTH, PROTO, WRAPPER, WRAPPER_DOCS, ask, ndarray
from harness.suite.seldon.probes import COMPONENT, QUIET, RAW

_CALLS = 3
_COUNTED_PER_CALL = 2
_SECONDS_PER_CALL = 0.25
_POLL_S = 0.05
_BUSY_SCRAPES, _MOST_BUSY_CALLS = 3, 200
_METHOD_LABELS = {
    "predict": "predict",
    "transform-input": "inputtransform",
    "transform-output": "outputtransform",
    "aggregate": "aggregate",
    "route": "router",
}


class Page:
    """A probe's Prometheus pages, on which a change may take a while to show."""

    def __init__(self, client: Client) -> None:
        if client.target.metrics is None:
            raise Unsupported("the probe declares no `metrics`")
        self.client, self.metrics = client, client.target.metrics
        self.scraper = Scraper(client.target, self.metrics)

    def values(self, name: str, **labels: str) -> list[float]:
        names = (name, f"{name}_total")
        return series(self.scraper.samples(name), names, self.metrics.labels | labels)

    def wait_for(self, condition: Callable[[], bool]) -> bool:
        deadline = time.monotonic() + self.metrics.wait
        while not (holds := condition()) and time.monotonic() < deadline:
            time.sleep(_POLL_S)
        return holds

    def rise(self, name: str, wanted: float, send: Callable[[], object], **labels: str) -> float:
        before = sum(self.values(name, **labels))
        for _ in range(_CALLS):
            send()
        self.wait_for(lambda: sum(self.values(name, **labels)) - before >= wanted - 1e-6)
        return sum(self.values(name, **labels)) - before

    def require_rise(
        self, name: str, each: float, method: str = "predict", /, **labels: str
    ) -> None:
        """Each call of the method raises the sum of the series with these labels by `each`."""
        wanted, send = each * _CALLS, partial(probes.call, self.client, method)
        rise, exact = self.rise(name, wanted, send, **labels), self.metrics.exclusive
        if exact and rise > wanted + 1e-6:  # earlier calls may have been exported late
            time.sleep(self.metrics.settle)
            rise = self.rise(name, wanted, send, **labels)
        if rise < wanted - 1e-6 or (exact and rise > wanted + 1e-6):
            raise Violation(
                f"{name}{labels or ''} did not follow {_CALLS} calls of {method}",
                expected=f"a rise of {'exactly' if exact else 'at least'} {wanted:g}",
                received=f"a rise of {rise:g}",
            )


@pytest.fixture
def page(harness_client: Client) -> Page:
    return Page(harness_client)


@check(
    "seldon.prometheus.counter",
    "required",
    "A COUNTER is exported as the sum of its values.",
    WRAPPER_DOCS,
    on=BOTH,
    probe=COMPONENT,
)
def test_counter(page: Page) -> None:
    page.require_rise("probe_calls", _COUNTED_PER_CALL)


@check(
    "seldon.prometheus.gauge",
    "required",
    "A GAUGE is exported as its last value.",
    WRAPPER_DOCS,
    on=BOTH,
    probe=COMPONENT,
)
def test_gauge(page: Page) -> None:
    # Each worker has its own series, so the sizes must be ones that none holds yet.
    stale = page.values("probe_size")
    fresh = [size for size in range(len(stale) + 12, 10, -1) if size not in stale]
    for size in fresh[:2]:
        ask(page.client, "predict", ndarray([[0] * size]))
        if not page.wait_for(lambda size=size: size in page.values("probe_size")):  # type: ignore[misc]
            received = page.values("probe_size")
            raise Violation("probe_size is not the last value", expected=size, received=received)


@check(
    "seldon.prometheus.timer",
    "required",
    "A TIMER is exported with one observation for each value.",
    WRAPPER_DOCS,
    on=BOTH,
    probe=COMPONENT,
)
def test_timer(page: Page) -> None:
    page.require_rise("probe_time_count", 1)


@check(
    "seldon.prometheus.timer_unit",
    "required",
    "A TIMER's milliseconds are exported as seconds, in its sum and in its buckets.",
    WRAPPER,
    on=BOTH,
    probe=COMPONENT,
    wrapper=True,
)
def test_timer_unit(page: Page) -> None:
    page.require_rise("probe_time_sum", _SECONDS_PER_CALL)
    count = sum(page.values("probe_time_count"))
    mean = sum(page.values("probe_time_sum")) / count if count else math.nan
    if not math.isclose(mean, _SECONDS_PER_CALL, rel_tol=0.5):  # others may call between scrapes
        raise Violation("250 ms is not exported as 0.25 s", expected=0.25, received=mean)
    buckets = page.scraper.samples("probe_time_bucket")
    for bound in sorted({bucket.labels.get("le", "+Inf") for bucket in buckets}):
        held = sum(series(buckets, ["probe_time_bucket"], page.metrics.labels | {"le": bound}))
        if bool(held) != (float(bound) >= _SECONDS_PER_CALL):
            raise Violation(f"after calls of 0.25 s, the bucket le={bound} holds {held:g}")


@check(
    "seldon.prometheus.tags",
    "required",
    "A metric's own tags are exported as labels.",
    PROTO,
    on=BOTH,
    probe=COMPONENT,
)
def test_tags_become_labels(page: Page) -> None:
    page.require_rise("probe_calls", _COUNTED_PER_CALL, origin="probe")


@check(
    "seldon.prometheus.method",
    "required",
    "The label `method` says which method returned a metric.",
    WRAPPER,
    on=BOTH,
    cases=tuple(_METHOD_LABELS),
    probe=COMPONENT,
    wrapper=True,
)
def test_method_label(page: Page, harness_case: str) -> None:
    label = _METHOD_LABELS[harness_case]
    page.require_rise("probe_calls", _COUNTED_PER_CALL, harness_case, method=label)


@check(
    "seldon.prometheus.feedback",
    "required",
    "Feedback with a reward is counted and summed, and the model's metrics say `feedback`.",
    WRAPPER,
    on=BOTH,
    probe=COMPONENT,
    disruptive=True,
    wrapper=True,
)
def test_feedback_is_counted(page: Page) -> None:
    page.require_rise("seldon_api_model_feedback", 1, "send-feedback")
    page.require_rise("seldon_api_model_feedback_reward", 0.5, "send-feedback")
    page.require_rise("probe_calls", _COUNTED_PER_CALL, "send-feedback", method="feedback")


@check(
    "seldon.prometheus.left_out",
    "required",
    "Metrics that are left out of replies are still exported.",
    WRAPPER_DOCS,
    on=BOTH,
    probe=QUIET,
)
def test_left_out_metrics_are_exported(page: Page) -> None:
    page.require_rise("probe_calls", _COUNTED_PER_CALL)


@check(
    "seldon.prometheus.raw",
    "required",
    "The metrics in a raw hook's reply are exported.",
    WRAPPER,
    on=BOTH,
    probe=RAW,
)
def test_raw_metrics_are_exported(page: Page) -> None:
    page.require_rise("probe_calls", _COUNTED_PER_CALL)


@check(
    "seldon.prometheus.while_busy",
    "required",
    "Every scrape made while the model is predicting succeeds and parses.",
    "Prometheus text format",
    on=BOTH,
    probe=COMPONENT,
)
def test_scrapes_while_busy(page: Page) -> None:
    scraped = threading.Event()

    def keep_busy() -> None:
        for _ in range(_MOST_BUSY_CALLS):
            probes.call(page.client, "predict")
            if scraped.is_set():
                return

    with ThreadPoolExecutor(1) as pool:
        calls = pool.submit(keep_busy)
        try:
            for _ in range(_BUSY_SCRAPES):
                page.scraper.samples()
        finally:
            scraped.set()
        calls.result()
