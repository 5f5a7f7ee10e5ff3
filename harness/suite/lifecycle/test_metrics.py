"""Do the metrics stay readable and right under concurrent load?"""

import time
from itertools import count

from harness.clients import Client
from harness.errors import Refused
from harness.suite.check import Inconclusive, Notes, Unsupported, Violation, check
from harness.suite.kit.attempts import Tally, attempt, questions_for
from harness.suite.kit.callers import Crowd, wait_until
from harness.suite.kit.session import Bench
from harness.suite.model.test_metrics import Meter

_SCRAPES = 12
_WHOLE_PAGE_EVERY = 4
"""Parsing a whole page can take a second."""
_SCRAPE_PAUSE_S = 0.02
_CALLERS = 8
_CALLS_EACH = 8
_ROUNDS = 3


def _meter(bench: Bench, client: Client) -> Meter:
    if client.target.metrics is None:
        raise Unsupported("the target declares no [metrics]")
    return Meter(bench, client, client.target.metrics)


@check(
    "lifecycle.metrics_scrape",
    "required",
    "Metrics scraped during load always parse, and the declared counts never go backwards.",
)
def test_scrapes_parse_and_never_fall(
    harness_bench: Bench, harness_client: Client, harness_notes: Notes
) -> None:
    meter = _meter(harness_bench, harness_client)
    questions = questions_for(harness_bench, harness_client)
    first = latest = meter.counts()
    with Crowd() as crowd:
        tally = crowd.add_steady_load(harness_client, questions)
        wait_until(lambda: tally.sent, harness_client.target.timeout)
        deadline, scrapes = time.monotonic() + meter.metrics.wait, 0
        for number in count():
            # Exports may lag, and a count that stands still cannot be seen to fall.
            has_moved = not first or latest != first
            if number >= _SCRAPES and (has_moved or time.monotonic() > deadline):
                break
            time.sleep(_SCRAPE_PAUSE_S)
            try:
                if number % _WHOLE_PAGE_EVERY == 0:
                    meter.scraper.samples()
                earlier, latest = latest, meter.counts()
            except Refused as refusal:
                if refusal.status != 429:
                    raise Violation(f"a scrape during load failed: {refusal}") from None
                continue
            scrapes += 1
            if fallen := [kind for kind in latest if latest[kind] < earlier[kind]]:
                raise Violation(
                    f"{getattr(meter.metrics, fallen[0])} went backwards; if several workers "
                    "share the page's address, list each worker's own in `urls`",
                    expected=f"at least {earlier[fallen[0]]:g}",
                    received=f"{latest[fallen[0]]:g}",
                )
    harness_notes.measured |= {"scrapes": scrapes, "answered": tally.counts["answered"]}
    if not (scrapes and tally.counts["answered"] and has_moved):
        raise Inconclusive(f"the metrics did not move under load ({scrapes} scrapes; {tally})")


def _ask_on_new_connections(bench: Bench, like: Client) -> Tally:
    questions, tally, numbers = questions_for(bench, like), Tally(), count()

    def ask(client: Client) -> None:
        crowd.line_up(_CALLERS)
        for _ in range(_CALLS_EACH):
            if not crowd.stopping.is_set():
                tally.add(attempt(client, questions[next(numbers)]))
                client.close()  # a connection sticks to one worker

    with Crowd() as crowd:
        for _ in range(_CALLERS):
            crowd.add(like, ask)
        crowd.wait(like.target.timeout)
    return tally


@check(
    "lifecycle.metrics_exact",
    "required",
    "N concurrent requests on new connections raise the counts by N, whichever workers answer.",
)
def test_counts_stay_exact(
    harness_bench: Bench, harness_client: Client, harness_notes: Notes
) -> None:
    meter = _meter(harness_bench, harness_client)
    if not (meter.metrics.counter or meter.metrics.timer):
        raise Unsupported("[metrics] names no counter or timer")
    questions_for(harness_bench, harness_client)
    counts = meter.settled_counts()
    # Earlier requests that were exported late inflate one round, but not every round.
    for _ in range(_ROUNDS):
        before, tally = counts, _ask_on_new_connections(harness_bench, harness_client)
        # A server may or may not count what it refused.
        least, most = tally.counts["answered"] + tally.counts["wrong"], tally.sent
        counts = _counts_once_risen(meter, {kind: n + least for kind, n in before.items()})
        rises = {kind: counts[kind] - before[kind] for kind in counts}
        off = {
            kind: rise
            for kind, rise in rises.items()
            if rise < least or (rise > most and meter.metrics.exclusive)
        }
        if not off or min(off.values()) < least:
            break
    harness_notes.measured |= {"answered": least} | {f"{k}_rise": n for k, n in rises.items()}
    for kind, rise in off.items():
        raise Violation(
            f"{getattr(meter.metrics, kind)} did not follow {least} concurrent requests",
            expected=f"a rise of {'exactly' if meter.metrics.exclusive else 'at least'} {least}",
            received=f"a rise of {rise:g}",
        )
    if not least:
        raise Inconclusive(f"no request was answered: {tally}")


def _counts_once_risen(meter: Meter, wanted: dict[str, float]) -> dict[str, float]:
    meter.wait_for(lambda: all(n >= wanted[kind] for kind, n in meter.counts().items()))
    return meter.settled_counts() if meter.metrics.exclusive else meter.counts()
