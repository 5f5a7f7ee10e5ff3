"""Do the metrics that a model returns reach Prometheus, by their type?"""

import math
import threading

from harness._util.polling import wait_until
from harness.clients import Client
from harness.clients.prometheus import series
from harness.clients.seldon import SeldonClient
from harness.suite.check import Context, NothingToJudge, Violation, check, needs
from harness.suite.checks.seldon import probes
from harness.suite.checks.seldon.messages import ask, fetch, ndarray
from harness.suite.checks.seldon.probes import COMPONENT, QUIET, RAW
from harness.suite.checks.seldon.sources import (
    PROTO,
    WRAPPER_DOCS,
    WRAPPER_METHODS,
    WRAPPER_METRICS,
)
from harness.suite.kit.callers import Callers
from harness.suite.kit.metrics import MetricsPage

_CALLS = 3
_COUNTED_PER_CALL = 2
_SECONDS_PER_CALL = 0.25
_METRICS = [needs.key("metrics")]
_BUSY_SCRAPES, _MOST_BUSY_CALLS = 3, 200
_METHOD_LABELS = {
    "predict": "predict",
    "transform-input": "inputtransform",
    "transform-output": "outputtransform",
    "aggregate": "aggregate",
    "route": "router",
}


def _require_rise(
    ctx: Context[SeldonClient], name: str, each: float, method: str = "predict", /, **labels: str
) -> None:
    """Each call of the method raises the sum of the series with these labels by `each`."""

    def send() -> tuple[float, float]:
        for _ in range(_CALLS):
            probes.call(ctx.client, method)
        return each * _CALLS, each * _CALLS

    page = MetricsPage(ctx)
    rises, least, most = page.rises(
        lambda: {name: sum(page.values(name, **labels))}, send, settle=False
    )
    page.require_rise(
        f"{name}{labels or ''}", rises[name], least, most, f"{_CALLS} calls of {method}"
    )


@check(
    "seldon.prometheus.counter", "required", source=WRAPPER_DOCS, probe=COMPONENT, needs=_METRICS
)
def test_counter(ctx: Context[SeldonClient]) -> None:
    """A COUNTER is exported as the sum of its values."""
    _require_rise(ctx, "probe_calls", _COUNTED_PER_CALL)


@check("seldon.prometheus.gauge", "required", source=WRAPPER_DOCS, probe=COMPONENT, needs=_METRICS)
def test_gauge(ctx: Context[SeldonClient]) -> None:
    """A GAUGE is exported as its last value."""
    # Each worker has its own series, so the sizes must be ones that none holds yet.
    page = MetricsPage(ctx)
    stale = page.values("probe_size")
    fresh = [size for size in range(len(stale) + 12, 10, -1) if size not in stale]
    for size in fresh[:2]:
        ask(ctx.client, "predict", ndarray([[0] * size]))
        if not page.shows("probe_size", size):
            received = page.values("probe_size")
            raise Violation(
                "the gauge probe_size does not hold the last value that the model gave",
                expected=size,
                received=received,
            )


@check("seldon.prometheus.timer", "required", source=WRAPPER_DOCS, probe=COMPONENT, needs=_METRICS)
def test_timer(ctx: Context[SeldonClient]) -> None:
    """A TIMER is exported with one observation for each value."""
    _require_rise(ctx, "probe_time_count", 1)


@check(
    "seldon.prometheus.timer_unit",
    "required",
    source=WRAPPER_METRICS,
    probe=COMPONENT,
    wrapper=True,
    needs=_METRICS,
)
def test_timer_unit(ctx: Context[SeldonClient]) -> None:
    """A TIMER's milliseconds are exported as seconds, in its sum and in its buckets."""
    _require_rise(ctx, "probe_time_sum", _SECONDS_PER_CALL)
    page = MetricsPage(ctx)
    count = sum(page.values("probe_time_count"))
    mean = sum(page.values("probe_time_sum")) / count if count else math.nan
    if not math.isclose(mean, _SECONDS_PER_CALL, rel_tol=0.5):  # others may call between scrapes
        raise Violation("250 ms is not exported as 0.25 s", expected=0.25, received=mean)
    buckets = page.scraper.samples("probe_time_bucket")
    for bound in sorted({bucket.labels.get("le", "+Inf") for bucket in buckets}):
        held = sum(series(buckets, ["probe_time_bucket"], page.declared.labels | {"le": bound}))
        if bool(held) != (float(bound) >= _SECONDS_PER_CALL):
            raise Violation(f"after calls of 0.25 s, the bucket le={bound} holds {held:g}")


@check("seldon.prometheus.tags", "required", source=PROTO, probe=COMPONENT, needs=_METRICS)
def test_tags_become_labels(ctx: Context[SeldonClient]) -> None:
    """A metric's own tags are exported as labels."""
    _require_rise(ctx, "probe_calls", _COUNTED_PER_CALL, origin="probe")


@check(
    "seldon.prometheus.method",
    "required",
    source=WRAPPER_METRICS,
    cases=tuple(_METHOD_LABELS),
    probe=COMPONENT,
    wrapper=True,
    needs=_METRICS,
)
def test_method_label(ctx: Context[SeldonClient]) -> None:
    """The label `method` says which method returned a metric."""
    label = _METHOD_LABELS[ctx.case]
    _require_rise(ctx, "probe_calls", _COUNTED_PER_CALL, ctx.case, method=label)


@check(
    "seldon.prometheus.feedback",
    "required",
    source=WRAPPER_METRICS,
    probe=COMPONENT,
    disruptive=True,
    wrapper=True,
    needs=_METRICS,
)
def test_feedback_is_counted(ctx: Context[SeldonClient]) -> None:
    """Feedback with a reward is counted and summed, and the model's metrics say `feedback`."""
    _require_rise(ctx, "seldon_api_model_feedback", 1, "send-feedback")
    _require_rise(ctx, "seldon_api_model_feedback_reward", 0.5, "send-feedback")
    _require_rise(ctx, "probe_calls", _COUNTED_PER_CALL, "send-feedback", method="feedback")


@check("seldon.prometheus.left_out", "required", source=WRAPPER_DOCS, probe=QUIET, needs=_METRICS)
def test_left_out_metrics_are_exported(ctx: Context[SeldonClient]) -> None:
    """Metrics that are left out of replies are still exported."""
    _require_rise(ctx, "probe_calls", _COUNTED_PER_CALL)


@check("seldon.prometheus.raw", "required", source=WRAPPER_METHODS, probe=RAW, needs=_METRICS)
def test_raw_metrics_are_exported(ctx: Context[SeldonClient]) -> None:
    """The metrics in a raw hook's reply are exported."""
    _require_rise(ctx, "probe_calls", _COUNTED_PER_CALL)


@check(
    "seldon.prometheus.while_busy",
    "required",
    source="Prometheus text format",
    probe=COMPONENT,
    needs=_METRICS,
)
def test_scrapes_while_busy(ctx: Context[SeldonClient]) -> None:
    """Every scrape made while the model is predicting succeeds and parses."""
    page = MetricsPage(ctx)
    request = ctx.client.codec.request("predict", probes.message_for("predict"))
    is_busy = threading.Event()

    def keep_busy(client: Client) -> None:
        for _ in range(_MOST_BUSY_CALLS):
            fetch(client, request)
            is_busy.set()
            if callers.stopping.is_set():
                return

    with Callers() as callers:
        callers.add(ctx.client, keep_busy)
        wait_until(lambda: is_busy.is_set() or callers.is_done, ctx.target.timeout)
        pages = [page.scraper.samples() for _ in range(_BUSY_SCRAPES)]
    if not any(pages):
        raise NothingToJudge("the metrics page is empty")
