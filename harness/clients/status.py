"""What an HTTP status or a gRPC code means: the caller's fault, busy, or the server's fault."""

import re
from collections.abc import Mapping
from typing import Literal

from harness._util.text import sanitize
from harness.codecs.gateways import real_status
from harness.errors import Refused
from harness.exchange import Exchange, Response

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
CREDENTIALS_REFUSED: frozenset[Status] = UNAUTHORIZED | REDIRECTED
"""What a server that took our credentials answers once they expire. A redirect leads to a login."""
NOT_ABOUT_THE_ROWS: frozenset[Status] = NO_SUCH_CALL | TRANSIENT | CREDENTIALS_REFUSED
"""Other rows, or another layout of them, would get the same."""
INVALID = frozenset[Status]({400, 422, "INVALID_ARGUMENT", "OUT_OF_RANGE"})
TOO_LARGE = frozenset[Status]({413})
"""gRPC has no code of its own for this, so ask with `has_status`."""
CRASHED = frozenset[Status]({500, "INTERNAL", "UNKNOWN"})

_CLIENT_ERRORS = (
    UNAUTHORIZED
    | NO_SUCH_CALL
    | INVALID
    | TOO_LARGE
    | RATE_LIMITED
    | {501, "ALREADY_EXISTS", "FAILED_PRECONDITION"}
)
# gRPC libraries and proxies refuse a large message with RESOURCE_EXHAUSTED, the code of a rate
# limit. Only the text differs.
_ABOUT_SIZE = re.compile(
    r"(?i)larger than|too (large|big|many rows)|(message|batch|payload|body)[ _-]?(size|length)"
    r"|(message|batch|payload|body) exceeds"
)


def answered(
    exchange: Exchange, status: Status, headers: Mapping[str, str], body: bytes
) -> Response:
    """Keep a whole reply in its exchange, with the status that it stands for."""
    return exchange.answered(status, headers, body, real_status(status, headers, body))


def meaning(outcome: Response | Refused) -> Status:
    """The status, except that a gRPC message that is too large counts as HTTP's 413."""
    if outcome.status != "RESOURCE_EXHAUSTED":
        return outcome.status
    text = outcome.detail if isinstance(outcome, Refused) else outcome.body.decode(errors="replace")
    return 413 if _ABOUT_SIZE.search(text) else outcome.status


def has_status(outcome: object, statuses: frozenset[Status]) -> bool:
    """Whether this is a response or a refusal with one of these statuses."""
    return isinstance(outcome, Response | Refused) and meaning(outcome) in statuses


def accepted(response: Response) -> Response:
    """The response, or Refused if its status is not a success."""
    if response.ok:
        return response
    elsewhere = response.headers.get("location")
    detail = f"redirects to {elsewhere}" if elsewhere else response.body.strip()
    refusal = Refused(
        response.status, sanitize(detail, 300), response.retry_after_s, response.sent_as
    )
    refusal.exchange = response.exchange
    raise refusal


def blame(outcome: Response | Refused) -> Blame:
    """Whom the status blames, in terms that HTTP and gRPC share."""
    if isinstance(outcome, Response) and outcome.ok:
        return "accepted"
    status = outcome.status
    is_ours = status in _CLIENT_ERRORS or (isinstance(status, int) and status < 500)
    return "client error" if is_ours else "server error"


def credentials_stopped_working(refusal: object) -> str:
    """The message for a run whose credentials were accepted at first, and then refused."""
    return (
        f"the credentials stopped working during the run: {refusal}; "
        "give the endpoint's `auth` some that last as long as the run"
    )
