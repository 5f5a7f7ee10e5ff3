"""The first call of a run, which tells a wrong address or credential from a faulty server."""

import re

from harness.clients.advice import blame_spelling, read_as_numbers, saved_as_text
from harness.clients.base import Client
from harness.clients.transport.exchange import Response
from harness.data import Dataset
from harness.data.formats import is_delimited
from harness.errors import (
    CallError,
    DataError,
    HarnessError,
    LimitExceeded,
    Refused,
    TimedOut,
    Unreachable,
)

_CREDENTIALS = "check the endpoint's `auth` and `tls`"
_ADDRESS = "check the endpoint's `url` and `protocol`, and the target's `model` and `version`"
_ADVICE: dict[int | str, str] = {
    **dict.fromkeys((401, 403, 407, "UNAUTHENTICATED", "PERMISSION_DENIED"), _CREDENTIALS),
    **dict.fromkeys((404, 405, "NOT_FOUND", "UNIMPLEMENTED"), _ADDRESS),
    **dict.fromkeys((301, 302, 303, 307, 308), "redirects are not followed; put that in `url`"),
}
# A proxy that wants a client certificate ends the TLS session, or answers 400. Over gRPC only that
# status is left of its answer. A redirect there is a login page.
_TURNED_AWAY = re.compile(
    r"(?i)(ssl|client) certificate|certificate.(required|unknown)|(bad.certificate|unknown.ca)\b"
    r"|http2 header with status: (30\d|400)"
)
_ROWS_TO_TRY = 256


def wants_credentials(error: CallError) -> bool:
    by_status = isinstance(error, Refused) and _ADVICE.get(error.status) == _CREDENTIALS
    return by_status or bool(_TURNED_AWAY.search(str(error)))


def make_contact(client: Client, data: Dataset | None) -> None:
    """Send one valid row. Raise HarnessError if the target, not the server, seems to be wrong.

    A timeout is raised as it is. Any other fault is left for the run itself to find.
    """
    try:
        if data is None:
            client.send(client.get("/"))  # any status shows that something listens
        else:
            fit = client.encodable(data.take(slice(_ROWS_TO_TRY)))
            _send_row(client, fit.data.take([0]), fit.encoding)
    except TimedOut:
        raise
    except CallError as error:
        advice = _ADVICE.get(error.status) if isinstance(error, Refused) else None
        advice = _CREDENTIALS if wants_credentials(error) else advice
        if isinstance(error, Unreachable):
            raise HarnessError(f"{error}; {advice}" if advice else str(error)) from error
        if advice:
            url = client.endpoint.url.partition("?")[0]  # a query may hold a key
            raise HarnessError(f"{url} answered {error}; {advice}") from error
    except LimitExceeded:
        pass


def _send_row(client: Client, row: Dataset, encoding: str) -> None:
    response = client.send(client.prepare(row, encoding))
    try:
        client.accepted(response)
    except Refused as refusal:
        if refusal.status not in _ADVICE:
            blame_spelling(client, row, encoding)
        raise
    # Other formats say which columns are text, so there the server's answer is the wrong one.
    if any(spec.name == row.name and is_delimited(spec.file) for spec in client.target.data):
        _require_expected_types(client, row, response)


def _require_expected_types(client: Client, row: Dataset, response: Response) -> None:
    if not row.expected:
        return
    try:
        answers = client.read(response, 1).outputs
        labels = read_as_numbers(row.expected, answers)
    except HarnessError:
        return
    if labels:
        raise DataError(
            f"the model answers with text, but the expected {labels[0]!r} of {row.name} reads "
            "as numbers or booleans; if text is right, list its column under `text` in [[data]]"
        )
    if numbers := saved_as_text(row.expected, answers):
        raise DataError(
            f"the model answers with numbers, but the expected {numbers[0]!r} of {row.name} is "
            "text; save one plain number in each column, and list the columns under `expected`"
        )
