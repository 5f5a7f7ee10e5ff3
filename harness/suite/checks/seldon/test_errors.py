"""Are bad requests refused, with the blame in the right place and no harm done?"""

from dataclasses import replace

from harness._util.text import sanitize
from harness.clients import Request, Response
from harness.clients.seldon import SeldonClient
from harness.protos import seldon
from harness.suite.check import Context, Need, NothingToJudge, Violation, check, needs
from harness.suite.checks.seldon import probes
from harness.suite.checks.seldon.messages import (
    REST,
    Json,
    hides_failure,
    is_failure,
    parse,
    require_no_hidden_failure,
    tensor,
    with_message_status,
)
from harness.suite.checks.seldon.probes import COMPONENT, RAW
from harness.suite.checks.seldon.rows import first_row, prediction_request
from harness.suite.checks.seldon.sources import PROTO, WRAPPER_DOCS
from harness.suite.kit.bad_requests import (
    BadRequest,
    require_client_error,
    require_refused,
    require_same_blame,
    send_bad,
)

_MALFORMED = ("tensor-too-long", "tensor-too-short", "no-payload", "cut-short")
"""These are wrong for any model."""
_WELL_FORMED = ("missing-column", "wrong-type", "ragged")
"""These do not fit the target's rows, but a model is free to answer them."""
_CASES = _MALFORMED + _WELL_FORMED
# gRPC itself answers bytes that do not parse, and its own rule for that is INTERNAL.
_PARSABLE = tuple(case for case in _CASES if case != "cut-short")


def _bad_request(ctx: Context[SeldonClient]) -> Request:
    """A row of the target's own data, made invalid in the way that the case names."""
    if ctx.case == "cut-short":
        whole = prediction_request(ctx)
        return replace(whole, body=whole.body[:-3])
    if ctx.case == "no-payload":
        return ctx.client.codec.request("predict", {"meta": {"puid": "no-payload"}})
    if ctx.case in _MALFORMED:
        data = first_row(ctx, "tensor").message["data"]
        values = data["tensor"]["values"]
        data["tensor"]["values"] = [*values, 1.0] if ctx.case == "tensor-too-long" else values[:-1]
        return ctx.client.codec.request("predict", {"data": data})
    data = first_row(ctx, "ndarray").message["data"]
    ctx.require(needs.batch_axis)
    row = data["ndarray"][0]
    if ctx.case == "missing-column":
        data = {"names": data["names"][:-1], "ndarray": [row[:-1]]}
    elif ctx.case == "ragged":
        data["ndarray"] = [row, row[:-1]]
    else:
        is_text = all(isinstance(cell, str) for cell in row)
        ctx.require(Need("a column that is not text", lambda _: not is_text))
        data["ndarray"] = [["not a number"] * len(row)]
    return ctx.client.codec.request("predict", {"data": data})


def _send(ctx: Context[SeldonClient]) -> BadRequest:
    return send_bad(ctx, _bad_request(ctx))


def _reply(ctx: Context[SeldonClient]) -> Response:
    return with_message_status(ctx.client, _send(ctx).response)


def _refusal(ctx: Context[SeldonClient]) -> Response:
    if (response := _reply(ctx)).ok:
        raise NothingToJudge("the server accepted the request, so there is no error to judge")
    return response


@check(
    "seldon.errors.refused", "recommended", cases=_MALFORMED, disruptive=True, needs=[needs.data]
)
def test_refused(ctx: Context[SeldonClient]) -> None:
    """A tensor of the wrong size, a message with no payload and a truncated body are refused."""
    response = with_message_status(ctx.client, _send(ctx).require_reply())
    if hides_failure(ctx.client, response):
        raise NothingToJudge(
            "the server's error has a success status, which seldon.errors.status reports"
        )
    require_refused(response, "the malformed request")


@check(
    "seldon.errors.status",
    "required",
    source=PROTO,
    on=REST,
    cases=_CASES,
    disruptive=True,
    needs=[needs.data],
)
def test_status(ctx: Context[SeldonClient]) -> None:
    """A reply that says FAILURE has an HTTP error status."""
    require_no_hidden_failure(ctx.client, _reply(ctx))
    _refusal(ctx)


@check(
    "seldon.errors.blame",
    "recommended",
    cases=lambda _, endpoint: _PARSABLE if endpoint.is_grpc else _CASES,
    disruptive=True,
    needs=[needs.data],
)
def test_blame(ctx: Context[SeldonClient]) -> None:
    """A refusal of a bad request blames the caller: 4xx, or a code such as INVALID_ARGUMENT."""
    if ctx.case in _WELL_FORMED:  # seldon.errors.refused reports a lost reply to the others
        _send(ctx).require_reply()
    require_client_error(_refusal(ctx), "a bad request")


@check(
    "seldon.errors.body",
    "recommended",
    source=PROTO,
    on=REST,
    cases=_CASES,
    disruptive=True,
    needs=[needs.data],
)
def test_body(ctx: Context[SeldonClient]) -> None:
    """An error's body is a SeldonMessage whose `status` says FAILURE, and why."""
    refusal = _refusal(ctx)
    message = parse(ctx.client, refusal.body)
    if not (is_failure(message) and (message.status.info or message.status.reason)):
        raise Violation(
            "the error's body does not say that the call failed, and why",
            expected="`status` with FAILURE, and `info` or `reason`",
            received=sanitize(refusal.body, 200),
        )


@check(
    "seldon.errors.agreement",
    "recommended",
    on=REST,
    cases=_PARSABLE,
    disruptive=True,
    needs=[needs.data, needs.both_transports],
)
def test_agreement(ctx: Context[SeldonClient]) -> None:
    """REST and gRPC give a bad request the same kind of outcome."""
    require_same_blame(_reply(ctx), _reply(ctx.other_transport()), "a bad request")


@check("seldon.errors.recovery", "required", cases=_CASES, disruptive=True, needs=[needs.data])
def test_recovery(ctx: Context[SeldonClient]) -> None:
    """A good request gets its answer after each bad one."""
    _send(ctx).require_recovery()


@check("seldon.errors.unknown_method", "recommended", disruptive=True)
def test_unknown_method(ctx: Context[SeldonClient]) -> None:
    """A method that does not exist is the caller's error, such as 404 or UNIMPLEMENTED."""
    client, empty = ctx.client, seldon.SeldonMessage()
    if client.endpoint.is_grpc:
        request = client.codec.call(
            f"seldon.protos.{client.endpoint.service}/Absent", empty, type(empty)
        )
    else:
        request = client.codec.post("/api/v1.0/absent", {})
    response = send_bad(ctx, request).require_reply_and_recovery()
    require_client_error(with_message_status(client, response), "a call of an unknown method")


def _send_to_probe(ctx: Context[SeldonClient], method: str, message: Json) -> Response:
    client = ctx.client
    sent = send_bad(
        ctx, client.codec.request(method, message), lambda: probes.require_answer(client, "predict")
    )
    response = sent.require_reply_and_recovery()
    require_no_hidden_failure(client, response)
    return with_message_status(client, response)


_UNDECODABLE: dict[str, Json] = {
    "tensor-too-long": tensor([1, 2], [1, 2, 3]),
    "tensor-too-short": tensor([2, 2], [1, 2]),
    # At this size protobuf's framing takes 8 bytes, which a server may read as the missing value.
    "tensor-one-short": tensor([1, 784], [1] * 783),
    "bad-base64": {"binData": "AAAA!!!!"},
}


@check(
    "seldon.errors.undecodable",
    "recommended",
    source=PROTO,
    cases=lambda _, e: [case for case in _UNDECODABLE if not e.is_grpc or case != "bad-base64"],
    probe=COMPONENT,
    disruptive=True,
)
def test_undecodable(ctx: Context[SeldonClient]) -> None:
    """A payload that cannot be decoded is refused, even for a model that takes anything."""
    response = _send_to_probe(ctx, "predict", _UNDECODABLE[ctx.case])
    require_refused(response, "the malformed payload")


@check(
    "seldon.errors.model_failure", "required", source=WRAPPER_DOCS, probe=COMPONENT, disruptive=True
)
def test_model_failure(ctx: Context[SeldonClient]) -> None:
    """An exception in the model reaches the caller as an error."""
    require_refused(_send_to_probe(ctx, "predict", probes.FAIL), "a call that failed")


@check(
    "seldon.errors.model_refusal",
    "recommended",
    source=WRAPPER_DOCS,
    probe=COMPONENT,
    disruptive=True,
)
def test_model_refusal(ctx: Context[SeldonClient]) -> None:
    """A model's own refusal reaches the caller as the caller's error, with its message."""
    response = _send_to_probe(ctx, "predict", probes.REFUSE)
    require_client_error(response, "a request that the model refused")
    if probes.REFUSAL.encode() not in response.body:
        received = sanitize(response.body, 200)
        raise Violation(
            "the error does not hold the model's own message",
            expected=probes.REFUSAL,
            received=received,
        )


@check(
    "seldon.errors.raw_failure",
    "required",
    source=PROTO,
    cases=("predict", "transform-input"),
    probe=RAW,
    disruptive=True,
)
def test_raw_failure(ctx: Context[SeldonClient]) -> None:
    """A FAILURE that a raw hook returns reaches the caller as an error."""
    response = _send_to_probe(ctx, ctx.case, probes.REFUSE)
    require_refused(response, "a request that the hook refused")
