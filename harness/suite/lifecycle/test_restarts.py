"""Is the server honest while it starts, and while it stops?"""

import pytest

from harness.clients import Client
from harness.errors import HarnessError
from harness.suite.check import Inconclusive, Notes, Unsupported, check
from harness.suite.kit.attempts import Tally, questions_for
from harness.suite.kit.session import Bench
from harness.suite.lifecycle.control import control_of, settings_of
from harness.suite.lifecycle.readiness import signals
from harness.suite.lifecycle.restarts import Restarts
from harness.target import Endpoint, Target


@pytest.fixture
def restarts(harness_bench: Bench, harness_client: Client) -> Restarts:
    bench, target = harness_bench, harness_client.target
    control_of(bench, target)
    questions_for(bench, harness_client)
    restarts = bench.kept((Restarts, target.name), lambda: Restarts(bench, target))
    if not restarts.covers(harness_client.endpoint.name):
        raise Inconclusive("not run, since the endpoint did not answer rightly beforehand")
    return restarts


@pytest.fixture
def signal(
    restarts: Restarts, harness_endpoint: Endpoint, harness_case: str, harness_notes: Notes
) -> tuple[str, str]:
    if harness_case == "server":
        # To the letter, a server that has no model yet has no model that is not ready.
        harness_notes.level = "recommended"
    if (harness_endpoint.name, harness_case) not in restarts.signals:
        raise Unsupported("no readiness call says yes while the server is up; see `ready_path`")
    return harness_endpoint.name, harness_case


@check(
    "lifecycle.ready",
    "required",
    "From the first moment of start-up, a server that says it is ready answers rightly.",
    cases=signals,
)
def test_ready_means_that_inference_works(
    restarts: Restarts, signal: tuple[str, str], harness_notes: Notes
) -> None:
    start = restarts.start()
    watch = start.watches[signal]
    harness_notes.measured |= {"asked": watch.asked, "start_s": round(start.seconds, 2)}
    if watch.disproof:
        raise watch.disproof.violation("it said ready while starting, yet a valid request failed")
    if not watch.answered:
        raise Inconclusive(f"it did not say ready within {start.seconds:.0f} s of its start")
    harness_notes.message = f"up after {start.seconds:.1f} s"


def _account(restarts: Restarts, endpoint: Endpoint, notes: Notes) -> Tally:
    stop = restarts.stop()
    tally = stop.tallies[endpoint.name]
    notes.measured |= tally.figures() | {"stop_s": round(stop.seconds, 2)}
    notes.message = "; ".join(filter(None, (str(tally), stop.remark)))
    if not (tally.counts["answered"] or tally.counts["wrong"]):
        raise Inconclusive(f"the load got no answer even before the stop: {tally}")
    return tally


@check(
    "lifecycle.shutdown",
    "required",
    "Stopped under steady load, it answers, refuses or loses each request, and gets none wrong.",
)
def test_no_wrong_answer_while_stopping(
    restarts: Restarts, harness_endpoint: Endpoint, harness_notes: Notes
) -> None:
    _account(restarts, harness_endpoint, harness_notes).require_none_wrong("as the server stopped")


@check(
    "lifecycle.drain",
    "required",
    "Where the target says `drains = true`, no request is lost as the server stops.",
)
def test_no_request_lost_while_stopping(
    restarts: Restarts, harness_target: Target, harness_endpoint: Endpoint, harness_notes: Notes
) -> None:
    if not settings_of(harness_target).drains:
        # Any server may close a connection just as a request sets out on it.
        harness_notes.level = "observed"
    tally = _account(restarts, harness_endpoint, harness_notes)
    if lost := tally.first.get("lost"):
        raise lost.violation(f"requests were lost as the server stopped ({tally})")


@check(
    "lifecycle.broken_model",
    "required",
    "Started with a broken model file, the server never says that it is ready.",
    cases=signals,
)
def test_broken_model_is_never_ready(
    restarts: Restarts, signal: tuple[str, str], harness_notes: Notes
) -> None:
    start = restarts.broken_start()
    watch = start.watches[signal]
    harness_notes.measured |= {"asked": watch.asked, "watched_s": round(start.seconds, 2)}
    if watch.disproof:
        raise watch.disproof.violation("it said ready with a broken model; a valid request failed")
    if watch.answered:
        raise HarnessError("`start_broken` gave a server that answers, so its model is not broken")
