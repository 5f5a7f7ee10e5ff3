"""Is the server honest while it starts, and while it stops?"""

from harness.clients import Client
from harness.errors import HarnessError
from harness.reasons import Reason
from harness.suite.check import Context, Inconclusive, Need, check, needs
from harness.suite.checks.lifecycle.control import CONTROL, control_of, settings_of
from harness.suite.checks.lifecycle.readiness import Watch, readiness_calls
from harness.suite.checks.lifecycle.restarts import Restarts, Start
from harness.suite.kit.attempts import Attempts, valid_requests

_RESTARTS = [CONTROL, needs.data]


def _restarts(ctx: Context[Client]) -> Restarts:
    valid_requests(ctx)  # if this endpoint has no answers to go by, its own checks say why
    restarts = ctx.run.once((Restarts, ctx.target.name), lambda: Restarts(ctx))
    if not restarts.covers(ctx.endpoint.name):
        raise Inconclusive(
            Reason("not-run", "not run, since the endpoint did not give right answers beforehand")
        )
    return restarts


_READINESS = Need(
    "a readiness call",
    lambda ctx: (ctx.endpoint.name, ctx.case) in _restarts(ctx).working_calls,
    "no readiness call reports ready while the server is up; check `ready_path`",
)
_BROKEN_START = Need(
    "`lifecycle.start_broken`",
    lambda ctx: control_of(ctx.run, ctx.target).can_break,
    "[lifecycle] has no `start_broken` command",
)


def _watch(ctx: Context[Client], start: Start) -> Watch:
    if ctx.case != ctx.client.readiness_calls[0]:
        # By the letter, a server that has no model yet has no model that is not ready.
        ctx.set_level("recommended")
    watch = start.watches[ctx.endpoint.name, ctx.case]
    ctx.note(asked=watch.asked)
    return watch


@check(
    "lifecycle.ready",
    "required",
    cases=readiness_calls,
    needs=[*_RESTARTS, _READINESS],
    any_answers=True,
)
def test_ready_means_that_inference_works(ctx: Context[Client]) -> None:
    """From the first moment of start-up, a server that says it is ready gives right answers."""
    watch = _watch(ctx, start := _restarts(ctx).start())
    ctx.note(start_s=round(start.seconds, 2))
    if watch.disproof:
        raise watch.disproof.violation(
            "the server said ready while starting, yet a valid request failed"
        )
    if not watch.answered:
        raise Inconclusive(
            Reason(
                "never-ready",
                f"the server did not say ready within {start.seconds:.0f} s of its start",
            )
        )
    ctx.note(f"up after {start.seconds:.1f} s")


def _attempts_during_stop(ctx: Context[Client]) -> Attempts:
    stop = _restarts(ctx).stop()
    attempts = stop.attempts[ctx.endpoint.name]
    ctx.note("; ".join(filter(None, (str(attempts), stop.remark))), **attempts.figures())
    ctx.note(stop_s=round(stop.seconds, 2))
    if not (attempts.counts["answered"] or attempts.counts["wrong"]):
        raise Inconclusive(
            Reason("no-answers", f"the load got no answer even before the stop: {attempts}")
        )
    return attempts


@check("lifecycle.shutdown", "required", needs=_RESTARTS)
def test_no_wrong_answer_while_stopping(ctx: Context[Client]) -> None:
    """A server that is stopped under steady load may refuse or lose requests, but gives no wrong
    answer."""
    _attempts_during_stop(ctx).require_none_wrong("as the server stopped")


@check("lifecycle.drain", "required", needs=_RESTARTS, any_answers=True)
def test_no_request_lost_while_stopping(ctx: Context[Client]) -> None:
    """Where the target says `drains = true`, no request is lost as the server stops."""
    if not settings_of(ctx.target).drains:
        # Any server may close a connection just as a request sets out on it.
        ctx.set_level("observed")
    attempts = _attempts_during_stop(ctx)
    if lost := attempts.first.get("lost"):
        raise lost.violation(f"requests were lost as the server stopped ({attempts})")


@check(
    "lifecycle.broken_model",
    "required",
    cases=readiness_calls,
    needs=[*_RESTARTS, _BROKEN_START, _READINESS],
    any_answers=True,
)
def test_broken_model_is_never_ready(ctx: Context[Client]) -> None:
    """Started with a broken model file, the server never says that it is ready."""
    watch = _watch(ctx, start := _restarts(ctx).broken_start())
    ctx.note(watched_s=round(start.seconds, 2))
    if watch.disproof:
        raise watch.disproof.violation(
            "the server said ready with a broken model, yet a valid request failed"
        )
    if watch.answered:
        raise HarnessError(
            Reason(
                "not-broken",
                "`start_broken` gave a server that answers, so its model is not broken",
            )
        )
