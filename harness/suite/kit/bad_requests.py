"""What every protocol's checks of bad requests share."""

from typing import Literal

from harness._util.text import sanitize
from harness.clients import Client, Request, Response
from harness.clients.transport import exchange
from harness.errors import CallError
from harness.suite.check import Inconclusive, Unsupported, Violation
from harness.suite.kit.answers import encodable, require_same
from harness.suite.kit.session import Bench

ErrorKind = Literal["accepted", "client error", "server error"]

_CLIENT_CODES = {
    "INVALID_ARGUMENT",
    "NOT_FOUND",
    "ALREADY_EXISTS",
    "PERMISSION_DENIED",
    "UNAUTHENTICATED",
    "FAILED_PRECONDITION",
    "OUT_OF_RANGE",
    "RESOURCE_EXHAUSTED",
    "UNIMPLEMENTED",
}


def error_kind(response: Response) -> ErrorKind:
    """Whom the status blames, in terms that HTTP and gRPC share."""
    status = response.status
    if response.ok:
        return "accepted"
    blames_client = status in _CLIENT_CODES if isinstance(status, str) else status < 500
    return "client error" if blames_client or status == 501 else "server error"


def send_bad(bench: Bench, client: Client, request: Request) -> Response:
    """The reply to a bad request, after seeing that a good one still works."""
    bench.tried_once((send_bad, client), lambda: _require_works_at_first(bench, client))
    try:
        return client.send(request)
    finally:
        bad_call = exchange.latest()
        require_still_works(bench, client)
        exchange.remember(bad_call)


def _require_works_at_first(bench: Bench, client: Client) -> None:
    """Otherwise every bad request would be blamed for a fault that was there before it."""
    try:
        require_still_works(bench, client)
    except Violation as violation:
        cause = violation.__cause__
        raise Inconclusive(f"not sent, since a good request fails already: {cause}") from None


def require_still_works(bench: Bench, client: Client) -> None:
    """One valid row gets its answer. Nothing is sent for a target that has no rows."""
    if not client.target.data:
        return
    fit = encodable(bench, client, "")
    row = fit.data.take([0])
    try:
        answers = client.predict(row, fit.encoding).outputs
        if row.expected is not None:
            require_same(client, row, answers, "are wrong")
    except (CallError, Violation) as error:
        problem = f"a good request fails after the bad one: {error}"
        raise Violation(problem, level="required") from error


def require_refused(response: Response, what: str) -> None:
    if response.ok:
        raise Violation(
            f"{what} was accepted", expected="an error status", received=response.status
        )


def require_blames_client(response: Response, what: str) -> None:
    """The request was refused, and as the caller's fault."""
    require_refused(response, what)
    if error_kind(response) != "client error":
        raise Violation(
            f"{what} was reported as the server's own fault",
            expected="a 4xx status, or a gRPC code such as INVALID_ARGUMENT",
            received=f"{response.status} {sanitize(response.body, 200)}",
        )


def other_transport(bench: Bench, client: Client) -> Client:
    """The gRPC client that goes with a REST one, or the reverse."""
    ours = client.endpoint
    for endpoint in client.target.endpoints:
        if endpoint.family == ours.family and endpoint.is_grpc != ours.is_grpc:
            return bench.client(client.target, endpoint)
    raise Unsupported("needs both a REST and a gRPC endpoint")


def require_same_kind(rest: Response, grpc: Response, what: str) -> None:
    if error_kind(rest) != error_kind(grpc):
        raise Violation(
            f"REST and gRPC disagree on {what}",
            expected="the same kind of outcome on both",
            received=f"REST: {error_kind(rest)} ({rest.status}); "
            f"gRPC: {error_kind(grpc)} ({grpc.status})",
        )
