"""Do the metrics stay readable and right under concurrent load?"""

import time
from itertools import count

from harness._util.polling import wait_until
from harness.clients import Client, status
from harness.errors import Refused
from harness.reasons import Reason
from harness.suite.check import Context, Inconclusive, Need, NothingToJudge, Violation, check, needs
from harness.suite.kit.attempts import Attempts, valid_requests
from harness.suite.kit.callers import Callers
from harness.suite.kit.metrics import MetricsPage

_SCRAPES = 12
_WHOLE_PAGE_EVERY = 4
"""Parsing a whole page can take a second."""
_SCRAPE_PAUSE_S = 0.02
_CALLERS = 8
_CALLS_EACH = 8


@check(
    "lifecycle.metrics_scrape",
    "required",
    needs=[needs.key("metrics"), needs.data],
    any_answers=True,
)
def test_scrapes_parse_and_never_fall(ctx: Context[Client]) -> None:
    """Metrics scraped during load always parse, and the declared counts never go backwards."""
    page = MetricsPage(ctx)
    requests = valid_requests(ctx)
    first = latest = page.counts()
    with Callers() as callers:
        attempts = callers.add_steady_load(ctx.client, requests)
        wait_until(lambda: attempts.sent, ctx.target.timeout)
        deadline, scrapes = time.monotonic() + page.declared.wait, 0
        for number in count():
            # Exports may lag, and a count that stands still cannot be seen to fall.
            has_moved = not first or latest != first
            if number >= _SCRAPES and (has_moved or time.monotonic() > deadline):
                break
            time.sleep(_SCRAPE_PAUSE_S)
            try:
                if number % _WHOLE_PAGE_EVERY == 0:
                    page.scraper.samples()
                earlier, latest = latest, page.counts()
            except Refused as refusal:
                if not status.has_status(refusal, status.RATE_LIMITED):
                    raise Violation(f"a scrape during load failed: {refusal}") from None
                continue
            scrapes += 1
            if fallen := [kind for kind in latest if latest[kind] < earlier[kind]]:
                raise Violation(
                    f"{getattr(page.declared, fallen[0])} went backwards; if several workers "
                    "share the page's address, list each worker's own in `urls`",
                    expected=f"at least {earlier[fallen[0]]:g}",
                    received=f"{latest[fallen[0]]:g}",
                )
    ctx.note(scrapes=scrapes, answered=attempts.counts["answered"])
    if not (scrapes and attempts.counts["answered"] and has_moved):
        raise Inconclusive(
            Reason(
                "still-metrics",
                f"the metrics did not move under load ({scrapes} scrapes; {attempts})",
            )
        )
    if not (first or page.scraper.samples()):
        raise NothingToJudge(Reason("empty-page", "the metrics page is empty"))


def _ask_on_new_connections(ctx: Context[Client]) -> Attempts:
    requests, attempts, numbers = valid_requests(ctx), Attempts(), count()

    def ask(client: Client) -> None:
        callers.line_up(_CALLERS)
        for _ in range(_CALLS_EACH):
            if not callers.stopping.is_set():
                callers.heed(attempts.add(requests[next(numbers)].attempt(client)))
                client.close()  # a connection sticks to one worker

    with Callers() as callers:
        for _ in range(_CALLERS):
            callers.add(ctx.client, ask)
        callers.wait(ctx.target.timeout)
    return attempts


@check(
    "lifecycle.metrics_exact",
    "required",
    needs=[
        needs.key("metrics"),
        Need(
            "`metrics.counter` or `metrics.timer`",
            lambda ctx: (
                ctx.target.metrics and (ctx.target.metrics.counter or ctx.target.metrics.timer)
            ),
        ),
        needs.data,
    ],
    any_answers=True,
)
def test_counts_stay_exact(ctx: Context[Client]) -> None:
    """N concurrent requests on new connections raise the counts by N, whichever workers answer."""

    def send() -> tuple[int, int]:
        attempts = _ask_on_new_connections(ctx)
        if not (least := attempts.counts["answered"] + attempts.counts["wrong"]):
            raise Inconclusive(Reason("no-answers", f"no request was answered: {attempts}"))
        return least, attempts.sent  # a server may or may not count what it refused

    page = MetricsPage(ctx)
    valid_requests(ctx)  # building them sends requests, which must not be counted
    rises, least, most = page.rises(page.counts, send, settle=True)
    ctx.note(answered=least, **{f"{kind}_rise": rise for kind, rise in rises.items()})
    for kind, rise in rises.items():
        name = getattr(page.declared, kind)
        page.require_rise(name, rise, least, most, f"{least} concurrent requests")
