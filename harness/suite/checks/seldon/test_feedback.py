"""Is feedback accepted, and does all of it reach the model?"""

from harness.clients.seldon import SeldonClient
from harness.suite.check import Context, check, needs
from harness.suite.checks.seldon import probes
from harness.suite.checks.seldon.messages import GRPC, fetch, require_equal, tags_of
from harness.suite.checks.seldon.probes import COMPONENT, LEGACY, RAW
from harness.suite.checks.seldon.rows import prediction_request
from harness.suite.checks.seldon.sources import INTERNAL_API, PROTO, WRAPPER_DOCS, WRAPPER_METHODS

_SERVICES = ("Seldon", "Model", "Router", "Generic")


@check(
    "seldon.feedback.accepted",
    "required",
    source=INTERNAL_API,
    cases=("reward-1", "reward-0"),
    disruptive=True,
    needs=[needs.key("seldon.feedback"), needs.data],
)
def test_feedback(ctx: Context[SeldonClient]) -> None:
    """Feedback on a prediction, with that reply's routing, is accepted where it is declared."""
    client, asked = ctx.client, prediction_request(ctx)
    meta, reward = fetch(client, asked).meta, float(ctx.case == "reward-1")
    fetch(client, client.codec.feedback(reward, meta.routing, meta.puid, asked=asked))


@check(
    "seldon.feedback.delivered", "required", source=INTERNAL_API, probe=COMPONENT, disruptive=True
)
def test_feedback_is_delivered(ctx: Context[SeldonClient]) -> None:
    """Feedback brings the model the reward, its own branch, the request and the truth."""
    probes.require_answer(ctx.client, "send-feedback")


@check(
    "seldon.feedback.services",
    "required",
    source=PROTO,
    cases=lambda _, endpoint: _SERVICES if endpoint.is_grpc else _SERVICES[:2],
    probe=COMPONENT,
    disruptive=True,
    wrapper=True,
)
def test_every_service(ctx: Context[SeldonClient]) -> None:
    """Feedback is delivered through every service that lists SendFeedback."""
    probes.require_answer(ctx.client, "send-feedback", ctx.case)


@check(
    "seldon.feedback.meta",
    "required",
    source=WRAPPER_METHODS,
    probe=COMPONENT,
    disruptive=True,
    wrapper=True,
)
def test_feedback_meta(ctx: Context[SeldonClient]) -> None:
    """The reply to feedback carries the model's tags, and the puid of the request that it
    rewards."""
    reply = probes.call(ctx.client, "send-feedback", {"puid": "rewarded"})
    require_equal("model", tags_of(reply).get("probe_model"), "the model's tag is missing")
    require_equal("rewarded", reply.meta.puid, "the puid is missing or changed")


@check("seldon.feedback.raw", "required", source=WRAPPER_DOCS, probe=RAW, disruptive=True)
def test_raw_hook(ctx: Context[SeldonClient]) -> None:
    """`send_feedback_raw` is given the whole Feedback."""
    probes.require_answer(ctx.client, "send-feedback")


@check(
    "seldon.feedback.legacy",
    "required",
    source=WRAPPER_METHODS,
    on=GRPC,
    probe=LEGACY,
    disruptive=True,
)
def test_legacy_hook(ctx: Context[SeldonClient]) -> None:
    """The legacy `send_feedback_grpc` is given the whole Feedback."""
    probes.require_answer(ctx.client, "send-feedback")
