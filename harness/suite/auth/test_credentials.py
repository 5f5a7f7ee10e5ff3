"""Is the model closed to those who lack the declared credentials?"""

import uuid

from harness.clients import Client, connect
from harness.clients.transport.auth import address_of
from harness.clients.transport.secrets import CREDENTIAL_HEADERS
from harness.errors import ConnectionLost, MalformedReply, Refused, Unreachable
from harness.suite.check import Inconclusive, Notes, Violation, check
from harness.suite.kit.answers import encodable
from harness.suite.kit.session import Bench
from harness.target import Endpoint, Target
from harness.target.access import Tls

# These say that the server is busy or away, and nothing of what it thinks of the caller.
_NO_JUDGEMENT = (408, 429, 502, 503, 504, "UNAVAILABLE", "RESOURCE_EXHAUSTED")


def _plain_headers(endpoint: Endpoint) -> dict[str, str]:
    return {n: v for n, v in endpoint.headers.items() if n.lower() not in CREDENTIAL_HEADERS}


def _has_token(endpoint: Endpoint) -> bool:
    return endpoint.auth is not None or _plain_headers(endpoint) != endpoint.headers


def _has_certificate(endpoint: Endpoint) -> bool:
    return bool(endpoint.tls and endpoint.tls.cert)


def _with_any(target: Target, endpoint: Endpoint) -> list[str]:
    return [""] if _has_token(endpoint) or _has_certificate(endpoint) else []


def _with_both(target: Target, endpoint: Endpoint) -> list[str]:
    return ["token", "certificate"] if _has_token(endpoint) and _has_certificate(endpoint) else []


def _with_token(target: Target, endpoint: Endpoint) -> list[str]:
    return [""] if endpoint.auth else []


def _require_refused(bench: Bench, client: Client, stranger: Client, whose: str) -> str:
    """How the stranger was turned away, with a request that the rightful client gets answered."""
    with stranger:
        fit = encodable(bench, client, "")
        request = client.prepare(fit.data.take([0]), fit.encoding)
        try:
            client.decode(client.send(request), 1)
        except (Refused, MalformedReply) as error:
            raise Inconclusive(f"the request fails even with credentials: {error}") from None
        try:
            response = stranger.send(request)
        except (Unreachable, ConnectionLost):
            client.send(request)  # the server must not simply have gone
            return "refused by closing the connection"
    if response.status in _NO_JUDGEMENT:
        raise Inconclusive(f"a request {whose} got {response.status}, which is no refusal")
    if not response.ok:
        return f"refused with {response.status}"
    try:
        client.decode(response, 1)
    except (Refused, MalformedReply):
        problem = f"a request {whose} got no prediction, but a success status"
        raise Violation(problem, expected="401 or 403", level="recommended") from None
    raise Violation(
        f"a request {whose} was answered", expected="a refusal", received="a prediction"
    )


@check(
    "auth.anonymous",
    "required",
    "A prediction request without the declared credentials is refused.",
    cases=_with_any,
)
def test_no_credentials(harness_bench: Bench, harness_client: Client, harness_notes: Notes) -> None:
    stranger = connect(harness_client.target, harness_client.endpoint, anonymous=True)
    whose = "without credentials"
    harness_notes.message = _require_refused(harness_bench, harness_client, stranger, whose)


@check(
    "auth.partial",
    "recommended",
    "Where a token and a client certificate are declared, neither is enough alone.",
    cases=_with_both,
)
def test_one_credential_of_two(
    harness_bench: Bench, harness_client: Client, harness_case: str, harness_notes: Notes
) -> None:
    endpoint = harness_client.endpoint
    if harness_case == "token":
        endpoint = endpoint.model_copy(update={"auth": None, "headers": _plain_headers(endpoint)})
    else:
        endpoint = endpoint.model_copy(update={"tls": Tls(ca=endpoint.tls and endpoint.tls.ca)})
    stranger, whose = connect(harness_client.target, endpoint), f"without the {harness_case}"
    harness_notes.message = _require_refused(harness_bench, harness_client, stranger, whose)


@check(
    "auth.wrong",
    "recommended",
    "A prediction request with a made-up token or key is refused.",
    cases=_with_token,
    disruptive=True,  # failed attempts can lock an account or raise an alarm
)
def test_wrong_token(harness_bench: Bench, harness_client: Client, harness_notes: Notes) -> None:
    endpoint, made_up = harness_client.endpoint, uuid.uuid4().hex
    routing = address_of(endpoint, harness_client.target.timeout, anonymous=True).headers()
    headers = {
        name: routing.get(name, f"Bearer {made_up}" if value.startswith("Bearer ") else made_up)
        for name, value in harness_client.address.headers().items()
    }
    update = {"auth": None, "headers": headers, "authority": harness_client.address.authority}
    stranger = connect(harness_client.target, endpoint.model_copy(update=update))
    whose = "with a made-up token"
    harness_notes.message = _require_refused(harness_bench, harness_client, stranger, whose)
