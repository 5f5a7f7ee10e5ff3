"""Are bad requests refused, with the blame in the right place and no harm done?"""

from contextlib import suppress

from harness._util.text import sanitize
from harness.clients import Client, Response
from harness.clients.transport import exchange
from harness.errors import CallError, ConnectionLost
from harness.protos import seldon
from harness.suite.check import Notes, Unsupported, Violation, check
from harness.suite.kit.bad_requests import (
    other_transport,
    require_blames_client,
    require_refused,
    require_same_kind,
    send_bad,
)
from harness.suite.kit.session import Bench
from harness.suite.seldon import probes
from harness.suite.seldon.bad_requests import CASES, MALFORMED, bad_request, reply_to_bad
from harness.suite.seldon.messages import (
    BOTH,
    PROTO,
    REST,
    WRAPPER_DOCS,
    Json,
    hides_failure,
    is_failure,
    parse,
    require_honest_status,
    speaking,
    tensor,
    with_true_status,
)
from harness.suite.seldon.probes import COMPONENT, RAW

# gRPC itself answers bytes that do not parse, and its own rule for that is INTERNAL.
_PARSABLE = tuple(case for case in CASES if case != "cut-short")


def _refusal(bench: Bench, client: Client, case: str, notes: Notes) -> Response | None:
    response = reply_to_bad(bench, client, case)
    if response.ok:
        notes.level, notes.message = "observed", "accepted, so there is no error to judge"
    return None if response.ok else response


@check(
    "seldon.errors.refused",
    "recommended",
    "A tensor of the wrong size, a message with no payload and a cut body are refused.",
    on=BOTH,
    cases=MALFORMED,
    disruptive=True,
)
def test_refused(harness_bench: Bench, harness_client: Client, harness_case: str) -> None:
    response = reply_to_bad(harness_bench, harness_client, harness_case)
    if not hides_failure(harness_client, response):  # seldon.errors.status reports that
        require_refused(response, "the malformed request")


@check(
    "seldon.errors.status",
    "required",
    "A reply that says FAILURE has an HTTP error status.",
    PROTO,
    on=REST,
    cases=CASES,
    disruptive=True,
)
def test_status(harness_bench: Bench, harness_client: Client, harness_case: str) -> None:
    try:
        response = reply_to_bad(harness_bench, harness_client, harness_case)
    except ConnectionLost as error:
        raise Unsupported(f"there is no reply to judge: {error}") from None
    require_honest_status(harness_client, response)


@check(
    "seldon.errors.blame",
    "recommended",
    "A refusal of a bad request blames the caller: 4xx, or a code such as INVALID_ARGUMENT.",
    on=BOTH,
    cases=lambda _, endpoint: _PARSABLE if endpoint.is_grpc else CASES,
    disruptive=True,
)
def test_blame(
    harness_bench: Bench, harness_client: Client, harness_case: str, harness_notes: Notes
) -> None:
    if refusal := _refusal(harness_bench, harness_client, harness_case, harness_notes):
        require_blames_client(refusal, "a bad request")


@check(
    "seldon.errors.body",
    "recommended",
    "An error's body is a SeldonMessage whose `status` says FAILURE, and why.",
    PROTO,
    on=REST,
    cases=CASES,
    disruptive=True,
)
def test_body(
    harness_bench: Bench, harness_client: Client, harness_case: str, harness_notes: Notes
) -> None:
    if not (refusal := _refusal(harness_bench, harness_client, harness_case, harness_notes)):
        return
    message = parse(harness_client, refusal.body)
    if not (is_failure(message) and (message.status.info or message.status.reason)):
        raise Violation(
            "the error does not explain itself",
            expected="`status` with FAILURE, and `info` or `reason`",
            received=sanitize(refusal.body, 200),
        )


@check(
    "seldon.errors.agreement",
    "recommended",
    "REST and gRPC give a bad request the same kind of outcome.",
    on=REST,
    cases=_PARSABLE,
    disruptive=True,
)
def test_agreement(harness_bench: Bench, harness_client: Client, harness_case: str) -> None:
    clients = (harness_client, other_transport(harness_bench, harness_client))
    rest, grpc = (reply_to_bad(harness_bench, client, harness_case) for client in clients)
    require_same_kind(rest, grpc, "a bad request")


@check(
    "seldon.errors.recovery",
    "required",
    "A good request gets its answer after each bad one.",
    on=BOTH,
    cases=CASES,
    disruptive=True,
)
def test_recovery(harness_bench: Bench, harness_client: Client, harness_case: str) -> None:
    request = bad_request(harness_bench, harness_client, harness_case)
    with suppress(CallError):  # the other checks judge what the bad request got
        send_bad(harness_bench, harness_client, request)


@check(
    "seldon.errors.unknown_method",
    "recommended",
    "A method that does not exist is the caller's error, such as 404 or UNIMPLEMENTED.",
    on=BOTH,
    disruptive=True,
)
def test_unknown_method(harness_bench: Bench, harness_client: Client) -> None:
    client, empty = harness_client, seldon.SeldonMessage()
    if client.endpoint.is_grpc:
        request = client.call(f"seldon.protos.{client.endpoint.service}/Absent", empty, type(empty))
    else:
        request = client.post("/api/v1.0/absent", {})
    response = with_true_status(client, send_bad(harness_bench, client, request))
    require_blames_client(response, "a call of an unknown method")


def _send_to_probe(client: Client, method: str, message: Json) -> Response:
    """The probe's reply, after seeing that it still works."""
    response = client.send(speaking(client).request(method, message))
    bad_call = exchange.latest()
    try:
        probes.require_answer(client, "predict")
    except (CallError, Violation) as error:
        problem = f"a good request fails after the bad one: {error}"
        raise Violation(problem, level="required") from error
    exchange.remember(bad_call)
    require_honest_status(client, response)
    return with_true_status(client, response)


_UNDECODABLE: dict[str, Json] = {
    "tensor-too-long": tensor([1, 2], [1, 2, 3]),
    "tensor-too-short": tensor([2, 2], [1, 2]),
    # The size of an MNIST image. Protobuf's own framing is then as long as the missing value.
    "tensor-one-short": tensor([1, 784], [1] * 783),
    "bad-base64": {"binData": "AAAA!!!!"},
}


@check(
    "seldon.errors.undecodable",
    "recommended",
    "A payload that cannot be decoded is refused, even for a model that takes anything.",
    PROTO,
    on=BOTH,
    cases=lambda _, e: [case for case in _UNDECODABLE if not e.is_grpc or case != "bad-base64"],
    probe=COMPONENT,
    disruptive=True,
)
def test_undecodable(harness_client: Client, harness_case: str) -> None:
    response = _send_to_probe(harness_client, "predict", _UNDECODABLE[harness_case])
    require_refused(response, "the malformed payload")


@check(
    "seldon.errors.model_failure",
    "required",
    "An exception in the model reaches the caller as an error.",
    WRAPPER_DOCS,
    on=BOTH,
    probe=COMPONENT,
    disruptive=True,
)
def test_model_failure(harness_client: Client) -> None:
    require_refused(_send_to_probe(harness_client, "predict", probes.FAIL), "a call that failed")


@check(
    "seldon.errors.model_refusal",
    "recommended",
    "A model's own refusal reaches the caller as the caller's error, with its message.",
    WRAPPER_DOCS,
    on=BOTH,
    probe=COMPONENT,
    disruptive=True,
)
def test_model_refusal(harness_client: Client) -> None:
    response = _send_to_probe(harness_client, "predict", probes.REFUSE)
    require_blames_client(response, "a request that the model refused")
    if probes.REFUSAL.encode() not in response.body:
        received = sanitize(response.body, 200)
        raise Violation("the model's message was lost", expected=probes.REFUSAL, received=received)


@check(
    "seldon.errors.raw_failure",
    "required",
    "A FAILURE that a raw hook returns reaches the caller as an error.",
    PROTO,
    on=BOTH,
    cases=("predict", "transform-input"),
    probe=RAW,
    disruptive=True,
)
def test_raw_failure(harness_client: Client, harness_case: str) -> None:
    response = _send_to_probe(harness_client, harness_case, probes.REFUSE)
    require_refused(response, "a request that the hook refused")
