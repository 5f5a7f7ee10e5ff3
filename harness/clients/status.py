"""What an HTTP status or a gRPC code means: the caller's fault, busy, or the server's fault."""

from typing import Literal

from harness.clients.transport.exchange import Response
from harness.errors import Refused

Status = int | str
"""An HTTP status, or the name of a gRPC code."""
Blame = Literal["accepted", "client error", "server error"]

RATE_LIMITED = frozenset[Status]({429, "RESOURCE_EXHAUSTED"})
BUSY: frozenset[Status] = RATE_LIMITED | {503, "UNAVAILABLE"}
"""The server sheds load, and the caller may try again."""
TRANSIENT: frozenset[Status] = BUSY | {408, 502, 504, "DEADLINE_EXCEEDED"}
"""The server is busy or away, so the status says nothing about the request."""
UNAUTHORIZED = frozenset[Status]({401, 403, 407, "UNAUTHENTICATED", "PERMISSION_DENIED"})
NOT_FOUND = frozenset[Status]({404, "NOT_FOUND"})
NO_SUCH_CALL: frozenset[Status] = NOT_FOUND | {405, "UNIMPLEMENTED"}
REDIRECTED = frozenset[Status]({301, 302, 303, 307, 308})
INVALID = frozenset[Status]({400, 422, "INVALID_ARGUMENT", "OUT_OF_RANGE"})
TOO_LARGE = frozenset[Status]({413, "RESOURCE_EXHAUSTED"})
CRASHED = frozenset[Status]({500, "INTERNAL", "UNKNOWN"})

_CLIENT_ERRORS = (
    UNAUTHORIZED
    | NO_SUCH_CALL
    | INVALID
    | TOO_LARGE
    | {501, "ALREADY_EXISTS", "FAILED_PRECONDITION"}
)


def has_status(outcome: object, statuses: frozenset[Status]) -> bool:
    """Whether this is a response or a refusal with one of these statuses."""
    return isinstance(outcome, Response | Refused) and outcome.status in statuses


def blame(outcome: Response | Refused) -> Blame:
    """Whom the status blames, in terms that HTTP and gRPC share."""
    if isinstance(outcome, Response) and outcome.ok:
        return "accepted"
    status = outcome.status
    is_ours = status in _CLIENT_ERRORS or (isinstance(status, int) and status < 500)
    return "client error" if is_ours else "server error"
