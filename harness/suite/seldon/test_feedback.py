"""Is feedback accepted, and does all of it reach the model?"""

from harness.clients import Client
from harness.suite.check import Unsupported, check
from harness.suite.kit.session import Bench
from harness.suite.seldon import probes
from harness.suite.seldon.messages import (
    BOTH,
    GRPC,
    INTERNAL_API,
    PROTO,
    WRAPPER,
    WRAPPER_DOCS,
    fetch,
    require_equal,
    speaking,
    tags_of,
)
from harness.suite.seldon.probes import COMPONENT, LEGACY, RAW
from harness.suite.seldon.rows import first_row


@check(
    "seldon.feedback.accepted",
    "required",
    "Feedback on a prediction, with that reply's routing, is accepted where it is declared.",
    INTERNAL_API,
    on=BOTH,
    cases=("reward-1", "reward-0"),
    disruptive=True,
)
def test_feedback(harness_bench: Bench, harness_client: Client, harness_case: str) -> None:
    if not harness_client.target.seldon.feedback:
        raise Unsupported("[seldon] does not say feedback = true")
    client, row = speaking(harness_client), first_row(harness_bench, harness_client)
    asked = client.prepare(row.data, row.encoding)
    meta, reward = fetch(client, asked).meta, float(harness_case == "reward-1")
    fetch(client, client.feedback(reward, meta.routing, meta.puid, asked=asked))


@check(
    "seldon.feedback.delivered",
    "required",
    "Feedback brings the model the reward, its own branch, the request and the truth.",
    INTERNAL_API,
    on=BOTH,
    probe=COMPONENT,
    disruptive=True,
)
def test_feedback_is_delivered(harness_client: Client) -> None:
    probes.require_answer(harness_client, "send-feedback")


@check(
    "seldon.feedback.services",
    "required",
    "Feedback is delivered through every service that lists SendFeedback.",
    PROTO,
    on=BOTH,
    cases=lambda _, endpoint: ["Seldon", "Model"] + ["Router", "Generic"] * endpoint.is_grpc,
    probe=COMPONENT,
    disruptive=True,
    wrapper=True,
)
def test_every_service(harness_client: Client, harness_case: str) -> None:
    probes.require_answer(harness_client, "send-feedback", harness_case)


@check(
    "seldon.feedback.meta",
    "required",
    "The reply to feedback carries the model's tags, and the puid of the request that it rewards.",
    WRAPPER,
    on=BOTH,
    probe=COMPONENT,
    disruptive=True,
    wrapper=True,
)
def test_feedback_meta(harness_client: Client) -> None:
    reply = probes.call(harness_client, "send-feedback", {"puid": "rewarded"})
    require_equal("model", tags_of(reply).get("probe_model"), "the model's tag is missing")
    require_equal("rewarded", reply.meta.puid, "the puid is missing or changed")


@check(
    "seldon.feedback.raw",
    "required",
    "`send_feedback_raw` is given the whole Feedback.",
    WRAPPER_DOCS,
    on=BOTH,
    probe=RAW,
    disruptive=True,
)
def test_raw_hook(harness_client: Client) -> None:
    probes.require_answer(harness_client, "send-feedback")


@check(
    "seldon.feedback.legacy",
    "required",
    "The legacy `send_feedback_grpc` is given the whole Feedback.",
    WRAPPER,
    on=GRPC,
    probe=LEGACY,
    disruptive=True,
)
def test_legacy_hook(harness_client: Client) -> None:
    probes.require_answer(harness_client, "send-feedback")
