"""Does the server admit it when it cannot predict?"""

from harness.clients import Client
from harness.clients.retries import is_rate_limit
from harness.reasons import Reason
from harness.suite.check import Context, NothingToJudge, Violation, check, needs


@check("health.readiness", "recommended", needs=[needs.data])
def test_not_ready_while_it_cannot_predict(ctx: Context[Client]) -> None:
    """A server that cannot predict, from the start or from any moment of the run, does not say that
    it is ready."""
    # `ctx.client` is not used, since no check gets one for an endpoint that is out.
    ctx.run.has_stopped_answering(ctx.target, ctx.endpoint)
    outages = [
        outage
        for outage in ctx.run.outages(ctx.target, ctx.endpoint)
        if not is_rate_limit(outage.error)
    ]
    for outage in outages:
        if outage.ready:
            when = f"since {outage.during}" if outage.has_predicted else "from the start"
            raise Violation(
                Reason(
                    "falsely-ready",
                    f"it says that it is ready, but has failed valid requests {when}; "
                    "a load balancer would keep sending them to it",
                ),
                expected="not ready",
                received=f"ready, while a prediction gets {outage.error}",
                exchange=outage.ready_exchange,
            )
    if any(outage.ready is False for outage in outages):
        ctx.note(Reason("not-ready", "it did not say ready while it could not predict"))
        return
    _ = ctx.client  # an outage that no other check has reported ends this one
    why = (
        "it has no readiness call" if outages else "it kept predicting, so readiness was not tested"
    )
    raise NothingToJudge(Reason("untested", why))
