"""Bad requests and failing models. Each bad request is sent once, and judged by several checks."""

from harness.clients import Request, Response
from harness.clients.status import blame
from harness.clients.v2 import V2Client
from harness.protos import inference
from harness.replies import parse_proto
from harness.suite.check import Context, NothingToJudge, Violation, check, needs
from harness.suite.checks.v2.bad_requests import COMMON, MUTATIONS, each_bad_request
from harness.suite.checks.v2.calls import (
    NO_SUCH_ROUTE,
    json_body,
    listed_versions,
    require_error_body,
)
from harness.suite.checks.v2.echo import ECHO, echo_request, require_output, tensor
from harness.suite.checks.v2.inference import valid_request
from harness.suite.checks.v2.sources import REST, rest
from harness.suite.kit.bad_requests import (
    BadRequest,
    require_client_error,
    require_refused,
    require_same_blame,
    send_bad,
)

_ERROR_OBJECT = rest("Inference Response JSON Error Object")
_MODEL_FAILURES = {"reject": "client error", "crash": "server error"}


def _send_case(ctx: Context[V2Client]) -> BadRequest:
    return send_bad(ctx, MUTATIONS[ctx.case](valid_request(ctx)))


def _send_to_probe(ctx: Context[V2Client], request: Request) -> BadRequest:
    """The probe model has no rows, so the good request around the bad one is an echo."""
    good = tensor("INT32", [[1, 2]])
    return send_bad(ctx, request, lambda: require_output(echo_request(ctx, [good]).ask(), good))


@check(
    "v2.errors.refused", "recommended", cases=each_bad_request, disruptive=True, needs=[needs.data]
)
def test_refused(ctx: Context[V2Client]) -> None:
    """A bad request is refused as the caller's error: 4xx, or a code such as INVALID_ARGUMENT."""
    response = _send_case(ctx).require_reply()
    if ctx.case == "numeric_id" and response.ok:
        raise NothingToJudge("a numeric id is accepted, which does no harm")
    require_client_error(response, f"the bad request ({ctx.case})")


def _require_no_hidden_error(
    ctx: Context[V2Client], response: Response, *, may_be_empty: bool
) -> None:
    if ctx.endpoint.is_grpc:
        outputs, error = parse_proto(inference.ModelInferResponse, response.body).outputs, None
    else:
        outputs, error = map(json_body(ctx, response).get, ("outputs", "error"))
    if error or outputs is None or not (outputs or may_be_empty):
        raise Violation(
            "the reply has a success status but holds no answer",
            expected="an error status",
            received=response.status,
        )


@check(
    "v2.errors.status",
    "required",
    source=_ERROR_OBJECT,
    cases=each_bad_request,
    disruptive=True,
    needs=[needs.data],
)
def test_status(ctx: Context[V2Client]) -> None:
    """A request that fails has an error status, not a success that holds an error or nothing."""
    response = _send_case(ctx).response
    if response.ok:
        _require_no_hidden_error(ctx, response, may_be_empty=ctx.case == "no_inputs")
        raise NothingToJudge("the server answered the request, so there is no error to judge")


@check(
    "v2.errors.body",
    "required",
    source=_ERROR_OBJECT,
    on=REST,
    cases=each_bad_request,
    disruptive=True,
    needs=[needs.data],
)
def test_body(ctx: Context[V2Client]) -> None:
    """A failed REST call has a JSON body with a string `error`."""
    response = _send_case(ctx).response
    if response.ok:
        raise NothingToJudge("the request was not refused")
    may_lack_route = ctx.case == "unknown_version" and response.status in NO_SUCH_ROUTE
    if may_lack_route and not (ctx.target.version or listed_versions(ctx)):
        raise NothingToJudge(
            "the server has no versions, so it need not serve the URL that names one"
        )
    require_error_body(ctx, response)


@check(
    "v2.errors.transports",
    "recommended",
    on=REST,
    cases=tuple(COMMON),
    disruptive=True,
    once=True,
    needs=[needs.data, needs.both_transports],
)
def test_transports(ctx: Context[V2Client]) -> None:
    """REST and gRPC agree on a bad request: the caller's error, the server's, or none."""
    over_grpc, over_rest = _send_case(ctx.other_transport()).response, _send_case(ctx).response
    require_same_blame(over_rest, over_grpc, f"the bad request ({ctx.case})")


@check(
    "v2.errors.recovery", "required", cases=each_bad_request, disruptive=True, needs=[needs.data]
)
def test_recovery(ctx: Context[V2Client]) -> None:
    """A good request still gets its answer after each bad one."""
    _send_case(ctx).require_recovery()


@check(
    "v2.errors.decoding",
    "recommended",
    cases=("wrong_count", "wrong_type"),
    probe=ECHO,
    disruptive=True,
)
def test_decoding(ctx: Context[V2Client]) -> None:
    """Data that the server's own codecs cannot decode is the caller's error."""
    request = MUTATIONS[ctx.case](echo_request(ctx, [tensor("FP32", [[1, 2]])]))
    response = _send_to_probe(ctx, request).require_reply()
    require_client_error(response, f"the bad request ({ctx.case})")


def _make_model_fail(ctx: Context[V2Client]) -> BadRequest:
    """The probe model rejects an input named `reject`, and crashes on one named `crash`."""
    request = echo_request(ctx, [tensor("INT32", [[1]], ctx.case)]).encoded()
    return _send_to_probe(ctx, request)


@check(
    "v2.errors.model_failure",
    "required",
    source=_ERROR_OBJECT,
    cases=tuple(_MODEL_FAILURES),
    probe=ECHO,
    disruptive=True,
)
def test_model_failure(ctx: Context[V2Client]) -> None:
    """When the model rejects its input or crashes, the call fails in the protocol's form, and the
    next one works."""
    failure = _make_model_fail(ctx)
    require_refused(failure.require_reply(), "a request on which the model failed")
    failure.require_recovery()
    if not ctx.endpoint.is_grpc:
        require_error_body(ctx, failure.response)


@check(
    "v2.errors.model_blame",
    "recommended",
    cases=tuple(_MODEL_FAILURES),
    probe=ECHO,
    disruptive=True,
)
def test_model_blame(ctx: Context[V2Client]) -> None:
    """A model's rejection is the caller's error, and its crash the server's."""
    response, expected = _make_model_fail(ctx).require_reply(), _MODEL_FAILURES[ctx.case]
    if blame(response) != expected:
        raise Violation(
            f"the model's {ctx.case} is not reported as a {expected}",
            expected=expected,
            received=f"{blame(response)} ({response.status})",
        )
