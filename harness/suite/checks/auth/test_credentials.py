"""Is the model closed to those who lack the declared credentials?"""

import time
import uuid

from harness.clients import Client, connect
from harness.clients.transport.auth import address_of
from harness.clients.transport.secrets import CREDENTIAL_HEADERS
from harness.errors import MalformedReply, Refused
from harness.suite.check import Context, Inconclusive, Violation, check, needs
from harness.suite.kit.credentials import send_as_stranger
from harness.target import Endpoint, Target
from harness.target.access import Tls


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


def _require_refused(ctx: Context[Client], stranger: Client, whose: str) -> None:
    """The stranger is turned away with a request that the rightful client gets answered."""
    client, rows = ctx.client, ctx.rows()
    stranger.retries = client.retries  # A gateway's rate limit applies to strangers too.
    request = client.prepare(rows.data.take([0]), rows.encoding)
    try:
        client.codec.decode(client.send(request), 1)
    except (Refused, MalformedReply) as error:
        raise Inconclusive(error.reason.within("the request fails even with credentials")) from None
    response = send_as_stranger(stranger, request, whose)
    if response is None:
        client.send(request)  # a server that has gone away refused nobody
        return ctx.note("refused by closing the connection")
    ctx.quote(response.exchange)
    if not response.ok:
        return ctx.note(f"refused with {response.status}")
    try:
        client.codec.decode(response, 1)
    except (Refused, MalformedReply):
        problem = f"a request {whose} got no prediction, but a success status"
        raise Violation(problem, expected="401 or 403", level="recommended") from None
    raise Violation(
        f"a request {whose} was answered", expected="a refusal", received="a prediction"
    )


@check("auth.anonymous", "required", cases=_with_any, needs=[needs.data])
def test_no_credentials(ctx: Context[Client]) -> None:
    """A prediction request without the declared credentials is refused."""
    stranger = connect(ctx.target, ctx.endpoint, anonymous=True)
    whose = "without credentials"
    _require_refused(ctx, stranger, whose)


@check("auth.partial", "recommended", cases=_with_both, needs=[needs.data])
def test_one_credential_of_two(ctx: Context[Client]) -> None:
    """Where a token and a client certificate are declared, neither is enough alone."""
    endpoint = ctx.endpoint
    if ctx.case == "token":
        endpoint = endpoint.model_copy(update={"auth": None, "headers": _plain_headers(endpoint)})
    else:
        endpoint = endpoint.model_copy(update={"tls": Tls(ca=endpoint.tls and endpoint.tls.ca)})
    stranger, whose = connect(ctx.target, endpoint), f"without the {ctx.case}"
    _require_refused(ctx, stranger, whose)


# It is disruptive because failed attempts can lock an account or raise an alarm.
@check("auth.wrong", "recommended", cases=_with_token, disruptive=True, needs=[needs.data])
def test_wrong_token(ctx: Context[Client]) -> None:
    """A prediction request with a made-up token or key is refused."""
    endpoint, made_up = ctx.endpoint, uuid.uuid4().hex
    routing = address_of(endpoint, ctx.target.timeout, anonymous=True).headers()
    headers = {
        name: routing.get(name, f"Bearer {made_up}" if value.startswith("Bearer ") else made_up)
        for name, value in ctx.client.address.headers().items()
    }
    if signer := ctx.client.address.signer:
        scope = f"{made_up}/{time.strftime('%Y%m%d')}/{signer.region}/{signer.service}/aws4_request"
        signature = f"Credential={scope}, SignedHeaders=host, Signature={made_up * 2}"
        headers["authorization"] = f"AWS4-HMAC-SHA256 {signature}"
    update = {"auth": None, "headers": headers, "authority": ctx.client.address.authority}
    stranger = connect(ctx.target, endpoint.model_copy(update=update))
    whose = "with a made-up token"
    _require_refused(ctx, stranger, whose)
