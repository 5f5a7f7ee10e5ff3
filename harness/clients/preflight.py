"""Sends one good row, to see that an endpoint works and that the target file fits it."""

import re
from dataclasses import replace

from harness._util.text import glimpse
from harness.clients import status
from harness.clients.advice import blame_spelling, read_as_numbers, saved_as_text
from harness.clients.base import Client, Encodable
from harness.clients.transport.exchange import Response
from harness.compare import answer_at, answering, compare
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
_ADVICE = {
    **dict.fromkeys(status.UNAUTHORIZED, _CREDENTIALS),
    **dict.fromkeys(status.NO_SUCH_CALL, _ADDRESS),
    **dict.fromkeys(status.REDIRECTED, "redirects are not followed; put that in `url`"),
}
# A proxy that wants a client certificate ends the TLS session or answers 400, and one that wants a
# login redirects. Over gRPC, only the HTTP status of that answer reaches us.
_TURNED_AWAY = re.compile(
    r"(?i)(ssl|client) certificate|certificate.(required|unknown)|(bad.certificate|unknown.ca)\b"
    r"|http2 header with status: (30\d|400)"
)
_ROWS_TO_TRY = 256


def wants_credentials(error: CallError) -> bool:
    return status.has_status(error, status.UNAUTHORIZED) or bool(_TURNED_AWAY.search(str(error)))


def first_row(client: Client, data: Dataset, encoding: str | None = None) -> Encodable:
    """The first row that the endpoint can be sent."""
    rows = client.encodable(data.take(slice(_ROWS_TO_TRY)), encoding)
    return replace(rows, data=rows.data.take([0]))


def why_no_answer(
    client: Client, data: Dataset, encoding: str | None = None, *, must_be_right: bool = False
) -> CallError | None:
    """Does a good row still work? None if it does, and otherwise what went wrong."""
    try:
        row = first_row(client, data, encoding)
        answers = client.predict(row.data, row.encoding).outputs
    except CallError as error:
        return error
    expected = row.data.expected if must_be_right else None
    if expected and not compare(expected, answers, client.target.tolerance).same:
        received, wanted = answer_at(answering(expected, answers), 0), answer_at(expected, 0)
        return CallError(f"its answer is {glimpse(received)}, not {glimpse(wanted)}")
    return None


def make_contact(client: Client, data: Dataset | None) -> None:
    """Send one valid row. Raise HarnessError if the target, not the server, seems to be wrong.

    A timeout is raised as it is. Any other fault is left for the run itself to find.
    """
    try:
        if data is None:
            client.send(client.get("/"))  # any status shows that something listens
        else:
            row = first_row(client, data)
            _send_row(client, row.data, row.encoding)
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
    # Only a CSV file leaves types to be guessed. With any other, a wrong type is the server's.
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
