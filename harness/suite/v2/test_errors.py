"""Bad requests and failing models. Each bad request is sent once, and judged by several checks."""

from dataclasses import dataclass

import pytest

from harness.clients import Response
from harness.clients.transport import exchange
from harness.clients.v2 import V2Client
from harness.errors import CallError
from harness.protos import inference
from harness.replies import parse_proto
from harness.suite.check import Inconclusive, Violation, check
from harness.suite.kit.bad_requests import (
    error_kind,
    other_transport,
    require_blames_client,
    require_refused,
    require_same_kind,
    require_still_works,
)
from harness.suite.kit.session import Bench
from harness.suite.v2.bad_requests import COMMON, SPOILERS, each_bad_request
from harness.suite.v2.caller import Caller, Observed
from harness.suite.v2.echo import ECHO, Echo, require_output, tensor
from harness.suite.v2.sources import BOTH, REST, rest
from harness.suite.v2.valid import valid_request

_ERROR_OBJECT = rest("Inference Response JSON Error Object")
_MODEL_FAILURES = {"reject": "client error", "crash": "server error"}


@dataclass(frozen=True)
class Attempt:
    reply: Response | CallError
    call: exchange.Exchange | None
    aftermath: Violation | None
    """What went wrong with the good request that followed."""

    @property
    def response(self) -> Response:
        """For the checks that judge a reply. `v2.errors.refused` reports that there was none."""
        if isinstance(self.reply, CallError):
            raise Observed(f"no reply to judge: {self.reply}")
        return self.reply


def _why_good_request_fails(bench: Bench, caller: Caller) -> Violation | None:
    try:
        require_still_works(bench, caller.client)
    except Violation as violation:
        violation.exchange = exchange.latest()
        return violation
    return None


def _attempt(bench: Bench, caller: Caller, case: str) -> Attempt:
    def send() -> Attempt:
        request = SPOILERS[case](caller, valid_request(bench, caller))
        if before := _why_good_request_fails(bench, caller):
            raise Inconclusive(f"not sent, since a good request fails already: {before.__cause__}")
        reply: Response | CallError
        try:
            reply = caller.client.send(request)
        except CallError as error:
            reply = error
        return Attempt(reply, exchange.latest(), _why_good_request_fails(bench, caller))

    attempt = bench.kept((_attempt, caller.client, case), send)
    exchange.remember(attempt.call)
    return attempt


@pytest.fixture
def attempt(harness_bench: Bench, caller: Caller, harness_case: str) -> Attempt:
    return _attempt(harness_bench, caller, harness_case)


@check(
    "v2.errors.refused",
    "recommended",
    "A bad request is refused as the caller's error: 4xx, or a code such as INVALID_ARGUMENT.",
    on=BOTH,
    cases=each_bad_request,
    disruptive=True,
)
def test_refused(attempt: Attempt, harness_case: str) -> None:
    if isinstance(attempt.reply, CallError):
        raise attempt.reply
    if harness_case == "numeric_id" and attempt.reply.ok:
        raise Observed("a numeric id is accepted, which does no harm")
    require_blames_client(attempt.reply, f"the bad request ({harness_case})")


def _require_no_hidden_error(caller: Caller, response: Response, *, may_be_empty: bool) -> None:
    if caller.is_rest:
        document = caller.json_object(response) or {}
        outputs, error = document.get("outputs"), document.get("error")
    else:
        outputs, error = parse_proto(inference.ModelInferResponse, response.body).outputs, None
    if error or outputs is None or not (outputs or may_be_empty):
        raise Violation(
            "a request that got no answer has a success status",
            expected="an error status",
            received=response.status,
        )


@check(
    "v2.errors.status",
    "required",
    "A request that fails has an error status, not a success that holds an error or nothing.",
    _ERROR_OBJECT,
    on=BOTH,
    cases=each_bad_request,
    disruptive=True,
)
def test_status(attempt: Attempt, caller: Caller, harness_case: str) -> None:
    response = attempt.response
    if response.ok:
        _require_no_hidden_error(caller, response, may_be_empty=harness_case == "no_inputs")
        raise Observed("the request was answered, not failed")


@check(
    "v2.errors.body",
    "required",
    "A failed REST call has a JSON body with a string `error`.",
    _ERROR_OBJECT,
    on=REST,
    cases=each_bad_request,
    disruptive=True,
)
def test_body(attempt: Attempt, caller: Caller, harness_case: str) -> None:
    response = attempt.response
    if response.ok:
        raise Observed("the request was not refused")
    may_lack_route = harness_case == "unknown_version" and response.status in (404, 405, 501)
    if may_lack_route and not (caller.target.version or caller.listed_versions()):
        raise Observed("a server without versions need not have the route")
    caller.require_error_body(response)


@check(
    "v2.errors.transports",
    "recommended",
    "REST and gRPC agree on a bad request: the caller's error, the server's, or none.",
    on=REST,
    cases=tuple(COMMON),
    disruptive=True,
    once=True,
)
def test_transports(caller: Caller, harness_bench: Bench, harness_case: str) -> None:
    other = other_transport(harness_bench, caller.client)
    assert isinstance(other, V2Client)
    over_grpc = _attempt(harness_bench, Caller(other), harness_case).response
    over_rest = _attempt(harness_bench, caller, harness_case).response
    require_same_kind(over_rest, over_grpc, f"the bad request ({harness_case})")


@check(
    "v2.errors.recovery",
    "required",
    "A good request still gets its answer after each bad one.",
    on=BOTH,
    cases=each_bad_request,
    disruptive=True,
)
def test_recovery(attempt: Attempt) -> None:
    if attempt.aftermath:
        raise attempt.aftermath


@check(
    "v2.errors.decoding",
    "recommended",
    "Data that the server's own codecs cannot decode is the caller's error.",
    on=BOTH,
    cases=("wrong_count", "wrong_type"),
    probe=ECHO,
    disruptive=True,
)
def test_decoding(echo: Echo, harness_case: str) -> None:
    request = SPOILERS[harness_case](echo.caller, echo.infer([tensor("FP32", [[1, 2]])]))
    require_blames_client(echo.caller.client.send(request), f"the bad request ({harness_case})")


def _provoke(echo: Echo, failure: str) -> Response:
    return echo.caller.send(echo.infer([tensor("INT32", [[1]], failure)]))


@check(
    "v2.errors.model_failure",
    "required",
    "When the model rejects its input or crashes, the call fails in the protocol's form, and the "
    "next one works.",
    _ERROR_OBJECT,
    on=BOTH,
    cases=tuple(_MODEL_FAILURES),
    probe=ECHO,
    disruptive=True,
)
def test_model_failure(echo: Echo, harness_case: str) -> None:
    response, call = _provoke(echo, harness_case), exchange.latest()
    require_refused(response, "a request on which the model failed")
    good = tensor("INT32", [[1, 2]])
    require_output(echo.ask([good]), good)
    exchange.remember(call)
    if echo.caller.is_rest:
        echo.caller.require_error_body(response)


@check(
    "v2.errors.model_blame",
    "recommended",
    "A model's rejection is the caller's error, and its crash the server's.",
    on=BOTH,
    cases=tuple(_MODEL_FAILURES),
    probe=ECHO,
    disruptive=True,
)
def test_model_blame(echo: Echo, harness_case: str) -> None:
    response, expected = _provoke(echo, harness_case), _MODEL_FAILURES[harness_case]
    if error_kind(response) != expected:
        raise Violation(
            f"the model's {harness_case} is not reported as a {expected}",
            expected=expected,
            received=f"{error_kind(response)} ({response.status})",
        )
