"""Liveness and readiness."""

from harness.clients import Response, status
from harness.clients.v2 import V2Client
from harness.reasons import Reason
from harness.suite.check import Context, Inconclusive, NothingToJudge, Violation, check
from harness.suite.checks.v2.calls import (
    NO_SUCH_ROUTE,
    UNKNOWN,
    checked_client,
    json_body,
    require_200,
)
from harness.suite.checks.v2.echo import UNREADY
from harness.suite.checks.v2.sources import REST, rest

_DEFINITIONS = rest("API Definitions")
_NOT_AN_ANSWER = status.REDIRECTED | status.UNAUTHORIZED | NO_SUCH_ROUTE
"""These say that the call is absent or forbidden. Any other status may mean "not ready"."""
_CALLS = {"live": "ServerLive", "ready": "ServerReady", "model_ready": "ModelReady"}


def _require_yes(ctx: Context[V2Client], response: Response, method: str, problem: str) -> None:
    require_200(response)
    if not ctx.client.bare_codec.says_yes(response, method):
        received = "false" if response.ok else response.status
        expected = "true" if response.ok or ctx.endpoint.is_grpc else "200"
        raise Violation(problem, expected=expected, received=received)


@check("v2.health.live", "required", source=_DEFINITIONS)
def test_live(ctx: Context[V2Client]) -> None:
    """A running server says it is live."""
    response = checked_client(ctx).ask("ServerLive")
    _require_yes(ctx, response, "ServerLive", "the server does not say it is live")


@check("v2.health.ready", "required", source=_DEFINITIONS)
def test_ready(ctx: Context[V2Client]) -> None:
    """A server whose models are all ready says it is ready."""
    response = checked_client(ctx).ask("ServerReady")
    is_answer = response.ok if ctx.endpoint.is_grpc else response.status not in _NOT_AN_ANSWER
    if is_answer and not ctx.client.bare_codec.says_yes(response, "ServerReady"):
        raise Inconclusive(
            Reason(
                "not-ready",
                "the server says it is not ready, which is right only if one of its models is not",
            )
        )
    _require_yes(ctx, response, "ServerReady", "the readiness call fails")


@check("v2.health.model_ready", "required", source=rest("Model Ready"))
def test_model_ready(ctx: Context[V2Client]) -> None:
    """A model that is being served is reported ready."""
    response = checked_client(ctx).ask("ModelReady")
    _require_yes(ctx, response, "ModelReady", "the model is not reported ready")


@check("v2.health.body", "recommended", source=rest("Server Ready"), on=REST, cases=tuple(_CALLS))
def test_body(ctx: Context[V2Client]) -> None:
    """A health reply's JSON body, which may be absent, agrees with its status."""
    response = checked_client(ctx).ask(_CALLS[ctx.case])
    body = json_body(ctx, response)
    flags = {key: body[key] for key in ("live", "ready") if key in body}
    if not flags:
        raise NothingToJudge(
            "the reply has no JSON `live` or `ready`, which the OpenAPI file allows"
        )
    # The specification's prose gives the ready reply the key `live`, so use that if it is alone.
    said = flags.get("live" if ctx.case == "live" else "ready", next(iter(flags.values())))
    if said is not response.ok and (response.ok or "ready" in flags):
        raise Violation(
            f"the body contradicts the status {response.status}",
            expected=str(response.ok).lower(),
            received=body,
        )


@check("v2.health.unknown_model", "recommended")
def test_unknown_model(ctx: Context[V2Client]) -> None:
    """An unknown model is not ready."""
    if ctx.client.bare_codec.says_yes(checked_client(ctx).ask("ModelReady", UNKNOWN), "ModelReady"):
        raise Violation("a model that does not exist is reported ready")
    if not ctx.client.bare_codec.says_yes(
        ctx.for_reference(lambda: ctx.client.ask("ModelReady")), "ModelReady"
    ):
        raise NothingToJudge(
            "the target's own model is not reported ready either, so the reply for an unknown "
            "model proves nothing"
        )


def _unready_client(ctx: Context[V2Client]) -> V2Client:
    """The client, unless nothing shows that the server knows the unready probe.

    A model that is not loaded need have no metadata, so a 404 alone does not mean a mistyped name.
    """
    client = ctx.client
    if (
        client.ask("ModelMetadata").status in status.NOT_FOUND
        and not client.bare_codec.says_yes(client.ask("ModelReady"), "ModelReady")
        and client.bare_codec.says_yes(client.ask("ServerReady"), "ServerReady")
    ):
        raise Inconclusive(
            Reason(
                "no-such-model",
                f"the server is ready and has no metadata for {ctx.target.model!r}, so it may not "
                "know that model",
                advice="check the probe's `model`, `version` and `url`",
            )
        )
    return client


@check("v2.health.unready_model", "required", source=rest("Model Ready"), probe=UNREADY)
def test_unready_model(ctx: Context[V2Client]) -> None:
    """A model that cannot serve is not reported ready. Any error status may say so."""
    response = _unready_client(ctx).ask("ModelReady")
    if ctx.client.bare_codec.says_yes(response, "ModelReady"):
        raise Violation("a model that never became ready is reported ready")
    if response.status in _NOT_AN_ANSWER - status.NOT_FOUND:
        raise NothingToJudge(f"the readiness call is not served: {response.status}")


@check("v2.health.unready_server", "required", source=_DEFINITIONS, on=REST, probe=UNREADY)
def test_unready_server(ctx: Context[V2Client]) -> None:
    """A server is not ready while one of its models is not."""
    response = _unready_client(ctx).ask("ServerReady")
    if ctx.client.bare_codec.says_yes(response, "ServerReady"):
        raise Violation(
            f"the server says it is ready, though its model {ctx.target.model!r} is not",
            expected="an error status",
            received=response.status,
        )
    if response.status in _NOT_AN_ANSWER:
        raise NothingToJudge(f"the readiness call is not served: {response.status}")
