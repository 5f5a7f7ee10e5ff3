"""The routes, replies and errors that KServe and TensorFlow Serving document."""

from dataclasses import replace
from typing import Any, cast

from harness._util.text import glimpse
from harness.clients import Client, Request
from harness.clients.json.v1 import V1Codec, listed_models, says_ready
from harness.clients.status import accepted
from harness.errors import MalformedReply
from harness.reasons import Reason
from harness.suite.check import Context, NothingToJudge, Unsupported, Violation, check, needs
from harness.suite.kit.bad_requests import require_client_error, send_bad
from harness.suite.kit.cases import each_encoding

_KSERVE = (
    "KServe, Data Plane (V1): https://github.com/kserve/website/blob/"
    "53113aa4b36e75f2e2e74daae0c52ed519498c62/docs/modelserving/data_plane/v1_protocol.md"
)
_TENSORFLOW = (
    "TensorFlow Serving, RESTful API: https://github.com/tensorflow/serving/blob/"
    "a5fc8bbc20f712fd6c4c148ff4d94a9231b79ceb/tensorflow_serving/g3doc/api_rest.md"
)
_BAD_REQUESTS = ("broken_json", "unknown_model")


def _codec(ctx: Context[Client]) -> V1Codec:
    return cast(V1Codec, ctx.client.codec)


def _require_other_routes(ctx: Context[Client]) -> None:
    if _codec(ctx).only_predicts:
        raise Unsupported(Reason("only-predicts", "the url is one route, so no other is known"))


def _status(ctx: Context[Client]) -> Any:
    _require_other_routes(ctx)
    return ctx.client.fetch(ctx.client.get(_codec(ctx).model_route()))


def _one_row(ctx: Context[Client], encoding: str | None = None) -> Request:
    rows = ctx.rows(encoding=encoding)
    return ctx.client.prepare(rows.data.take([0]), rows.encoding)


@check("v1.status", "required", source=_KSERVE, needs=[needs.data])
def test_status(ctx: Context[Client]) -> None:
    """A model that predicts is reported ready, in KServe's form or TensorFlow Serving's."""
    ctx.for_reference(lambda: accepted(ctx.client.send(_one_row(ctx))))
    if not says_ready(status := _status(ctx)):
        raise Violation(
            "the model predicts, but its status does not say that it is ready",
            expected='"ready": true, or a version whose state is AVAILABLE',
            received=glimpse(status, 200),
        )


@check("v1.models", "recommended", source=_KSERVE)
def test_model_is_listed(ctx: Context[Client]) -> None:
    """On KServe, `/v1/models` lists the model."""
    status = ctx.for_reference(lambda: _status(ctx))
    if not (isinstance(status, dict) and "ready" in status):
        raise Unsupported(
            Reason(
                "not-kserve",
                "the model's status is not in KServe's form, and only KServe lists its models",
            )
        )
    names = listed_models(ctx.client.fetch(ctx.client.get("/v1/models")))
    if ctx.target.model not in names:
        raise Violation("the model is not listed", expected=ctx.target.model, received=names)


# KServe lets a model's own code choose another reply, so this is not required.
@check(
    "v1.reply",
    "recommended",
    source=f"{_TENSORFLOW}#predict-api",
    cases=each_encoding,
    needs=[needs.data],
)
def test_reply_has_the_key_of_its_form(ctx: Context[Client]) -> None:
    """The row form is answered under `predictions`, and the column form under `outputs`."""
    key = "outputs" if ctx.case == "inputs" else "predictions"
    reply = _codec(ctx).document(accepted(ctx.client.send(_one_row(ctx, ctx.case))))
    if not (isinstance(reply, dict) and key in reply):
        raise Violation(f"the reply has no `{key}`", received=glimpse(reply, 200))


def _bad_request(ctx: Context[Client]) -> Request:
    good = _one_row(ctx)
    if ctx.case == "broken_json":
        return replace(good, body=good.body[:-1])
    _require_other_routes(ctx)
    route = _codec(ctx).model_route("harness-no-such-model")
    return replace(good, path=ctx.client.get(f"{route}:predict").path)


@check(
    "v1.errors.status",
    "recommended",
    source=f"{_TENSORFLOW}#make-rest-api-calls-to-modelserver",
    cases=_BAD_REQUESTS,
    disruptive=True,
    needs=[needs.data],
)
def test_bad_request_is_refused(ctx: Context[Client]) -> None:
    """A wrong body or model name gets a 4xx status, and a good request works afterwards."""
    require_client_error(send_bad(ctx, _bad_request(ctx)).require_reply_and_recovery(), ctx.case)


@check(
    "v1.errors.body",
    "recommended",
    source=f"{_TENSORFLOW}#restful-api",
    cases=_BAD_REQUESTS,
    disruptive=True,
    needs=[needs.data],
)
def test_refusal_has_a_message(ctx: Context[Client]) -> None:
    """A refusal is a JSON object with a message under `error`."""
    response = send_bad(ctx, _bad_request(ctx)).response
    if response.ok:
        raise NothingToJudge("the request was not refused")
    try:
        body = _codec(ctx).document(response)
    except MalformedReply:
        body = None
    message = body.get("error") if isinstance(body, dict) else None
    if isinstance(message, dict) and _codec(ctx).only_predicts:  # Google's APIs nest it.
        message = message.get("message")
    if not (isinstance(message, str) and message):
        raise Violation(
            f"the refusal of {ctx.case} has no message under `error`",
            expected='{"error": "..."}',
            received=response.body,
            exchange=response.exchange,
        )
