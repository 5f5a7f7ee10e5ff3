"""Do the exported metrics follow the requests?"""

from harness.clients import Client
from harness.clients.batching import one_batch
from harness.reasons import Reason
from harness.suite.check import Context, Inconclusive, NothingToJudge, Violation, check, needs
from harness.suite.kit.metrics import MetricsPage

_REQUESTS = 11


def _send(ctx: Context[Client], count: int) -> None:
    rows = ctx.rows()
    ctx.client.predict(
        one_batch(rows.data, min(count, ctx.client.max_batch(rows.data))), rows.encoding
    )


def _require_rise(ctx: Context[Client], kind: str) -> None:
    def send() -> tuple[int, int]:
        for number in range(_REQUESTS):
            _send(ctx, 1 + number % 2)  # the sizes vary, so that counting rows does not pass
        return _REQUESTS, _REQUESTS

    page = MetricsPage(ctx)
    rises, least, most = ctx.once("rises", lambda: page.rises(page.counts, send, settle=True))
    ctx.note(requests=_REQUESTS, rise=rises[kind])
    name = getattr(page.declared, kind)
    if not rises[kind] and page.scraper.counts()[kind] is None:
        raise page.not_exported(name)
    page.require_rise(name, rises[kind], least, most, f"{_REQUESTS} requests")


@check("metrics.counter", "required", needs=[needs.key("metrics.counter"), needs.data])
def test_counter_counts_requests(ctx: Context[Client]) -> None:
    """N requests raise the declared counter by N."""
    _require_rise(ctx, "counter")


@check("metrics.timer", "required", needs=[needs.key("metrics.timer"), needs.data])
def test_timer_counts_requests(ctx: Context[Client]) -> None:
    """N requests raise the declared timer's count by N."""
    _require_rise(ctx, "timer")


@check("metrics.gauge", "required", needs=[needs.key("metrics.gauge"), needs.data])
def test_gauge_holds_last_batch_size(ctx: Context[Client]) -> None:
    """The declared gauge holds the size of the last batch."""
    page, largest = MetricsPage(ctx), min(ctx.client.max_batch(ctx.rows().data), 9)
    name = str(page.declared.gauge)
    before, stale = page.counts() if page.declared.counter else {}, page.values(name)
    fresh = [size for size in range(largest, 0, -1) if size not in stale]
    for sent, size in enumerate(fresh[:2] or [1], start=1):  # the gauge must rise and then fall
        _send(ctx, size)
        if page.shows(name, size):
            continue
        if not (values := page.values(name)):
            raise page.not_exported(name)
        is_shared = before and not page.declared.exclusive
        if is_shared and page.counts()["counter"] > before["counter"] + sent:
            sentence, advice = f"other callers keep changing {name}", "drop `gauge` from [metrics]"
            raise Inconclusive(Reason("shared-gauge", sentence, advice=advice))
        why = Reason("wrong-gauge", f"{name} is not the last batch size")
        raise Violation(why, expected=size, received=values)
    if not fresh:
        sentence = f"{name} already held every batch size that can be sent"
        raise NothingToJudge(Reason("untested", sentence))
