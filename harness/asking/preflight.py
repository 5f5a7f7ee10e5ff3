"""Sends one good row, to see that an endpoint works and that the target file fits it."""

import re
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from harness._util.text import glimpse
from harness.answers.compare import compare
from harness.answers.outputs import answer_at, answering
from harness.asking.advice import blame_spelling, read_as_numbers, request_advice, saved_as_text
from harness.clients import Client, Encodable, status
from harness.clients.retries import Retries, is_rate_limit, may_pass
from harness.clients.status import accepted
from harness.data import Dataset
from harness.data.formats import is_delimited
from harness.errors import (
    CallError,
    CannotEncode,
    ConnectionLost,
    DataError,
    HarnessError,
    LimitExceeded,
    NoAnswersAtPath,
    Refused,
    TargetError,
    TimedOut,
    Unreachable,
)
from harness.exchange import Request, Response
from harness.reasons import Reason
from harness.rows import Answers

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
_COLD_TIMES, _COLD_MS = 3, 100
_ROWS_TO_TRY = 256
_ROWS_BEFORE_BLAME = 5


@dataclass(frozen=True)
class Contact:
    """The first request to an endpoint, and how it fared."""

    request: Request
    predicts: bool = True
    """Whether the request is a prediction, which must get a success status."""
    failure: CallError | None = None
    """Set if the server failed every row that was tried, and did not blame the caller."""
    seconds: float = 0.0

    @property
    def server_fault(self) -> CallError | None:
        """The failure, unless it is a rate limit, which a server may set."""
        return None if is_rate_limit(self.failure) else self.failure


def cold_start(first_ms: float, later_ms: float) -> Reason | None:
    """Says so if the first request was far slower than later ones, as when it loads the model."""
    if first_ms < max(_COLD_TIMES * later_ms, later_ms + _COLD_MS):
        return None
    sentence = f"the first request took {first_ms:,.0f} ms, and later ones {later_ms:,.0f} ms"
    return Reason("cold-start", sentence, advice="warm the model up before it says it is ready")


def wants_credentials(error: CallError) -> bool:
    return status.has_status(error, status.UNAUTHORIZED) or bool(_TURNED_AWAY.search(str(error)))


def first_row(client: Client, data: Dataset, encoding: str | None = None) -> Encodable:
    """The first row that the endpoint can be sent."""
    if client.streams:  # Each row is encoded apart, so trying many is slow.
        with suppress(CannotEncode):
            return client.codec.encodable(data.take([0]), encoding)
    rows = client.codec.encodable(data.take(slice(_ROWS_TO_TRY)), encoding)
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
    if expected and not compare(expected, answers, client.target.tolerance).is_acceptable(
        is_sample=True
    ):
        received, wanted = answer_at(answering(expected, answers), 0), answer_at(expected, 0)
        return CallError(
            Reason(
                "wrong-answers",
                "its answer is wrong",
                f"{glimpse(received)}, not {glimpse(wanted)}",
            )
        )
    return None


def make_contact(client: Client, data: Dataset | None, encoding: str | None = None) -> Contact:
    """Send a valid row. Raise HarnessError if the target, not the server, seems to be wrong.

    A model may turn down a single row, so a few others are tried before any blame is laid.
    A timeout is raised as it is.
    """
    request, retries = client.get("/"), _retries_of(client)
    try:
        if data is None:
            client.send(request)  # any status shows that something listens
            return Contact(request, predicts=False)
        failures: list[Contact] = []
        for row in _trial_rows(client, data, encoding):
            request = client.prepare(row.data, row.encoding)
            contact = _send_row(client, row.data, request, retries)
            if contact.failure is None:
                return contact
            is_passing = status.has_status(contact.failure, status.TRANSIENT)
            if not failures and isinstance(contact.failure, Refused) and not is_passing:
                blame_spelling(client, row.data, row.encoding)
            failures.append(contact)
    except TimedOut:
        raise
    except CallError as error:
        _blame_access(client, error)
        return Contact(request, predicts=False)  # the run itself finds what else is wrong
    except LimitExceeded:
        return Contact(request, predicts=False)
    # One reply that does not blame the caller leaves it open whether the requests are wrong.
    if other := next((one for one in failures if not _blames_caller(one.failure)), None):
        return other
    refusal, advice = failures[0].failure, request_advice(client, row.data, row.encoding)
    sentence = f"{_url(client)} refuses the first request"
    raise TargetError(
        Reason.of(refusal).within(sentence, code="first-request", advice=advice)
    ) from refusal


def _trial_rows(client: Client, data: Dataset, encoding: str | None) -> Iterator[Encodable]:
    """The first row, and then a few from all over the data."""
    yield (first := first_row(client, data, encoding))
    others = np.linspace(0, len(data) - 1, min(len(data), _ROWS_BEFORE_BLAME), dtype=int)[1:]
    for position in others:
        with suppress(CannotEncode):
            yield client.codec.encodable(data.take([position]), first.encoding)


def _send_row(client: Client, row: Dataset, request: Request, retries: Retries) -> Contact:
    began = 0.0

    def send() -> Response:
        nonlocal began
        began = time.monotonic()
        return accepted(client.send(request))

    try:
        response = retries.run(send, is_valid=True)
    except (Refused, ConnectionLost) as error:
        _blame_access(client, error)
        return Contact(request, failure=error)
    contact = Contact(request, seconds=time.monotonic() - began)
    try:
        answers = client.read(response, 1).outputs
    except NoAnswersAtPath as error:
        raise TargetError(
            error.reason.within(_url(client), advice="correct the endpoint's `reply_path`")
        ) from None
    except (HarnessError, CallError):
        return contact  # whatever needs the answers will say what is wrong
    if row.expected:
        with suppress(TargetError):
            compared = answering(row.expected, answers)
            client.uncompared |= dict.fromkeys(name for name in answers if name not in compared)
    # Only a CSV file leaves types to be guessed. With any other, a wrong type is the server's.
    if any(spec.name == row.name and is_delimited(spec.file) for spec in client.target.data):
        _require_expected_types(row, answers)
    return contact


def _blames_caller(failure: CallError | None) -> bool:
    return (
        isinstance(failure, Refused)
        and status.blame(failure) == "client error"
        and not status.has_status(failure, status.TRANSIENT)
    )


def _blame_access(client: Client, error: CallError) -> None:
    """Raise HarnessError if the call failed for its address or its credentials."""
    advice = _ADVICE.get(error.status) if isinstance(error, Refused) else None
    if client.streams and advice == _ADDRESS:
        advice += ", and `dialect` in [stream]"
    advice = _CREDENTIALS if wants_credentials(error) else advice
    if isinstance(error, Unreachable):
        raise HarnessError(error.reason.within("", advice=advice or "")) from error
    if advice:
        raise HarnessError(
            error.reason.within(f"{_url(client)} answered", advice=advice)
        ) from error


def _url(client: Client) -> str:
    return client.endpoint.url.partition("?")[0]  # a query may hold a key


def why_it_stays_down(client: Client, contact: Contact) -> CallError | None:
    """Repeat the request of the first contact. None as soon as it gets an answer.

    A call has just failed, and perhaps waited out its deadline. So this one gets half a deadline,
    unless the model is slow. A busy server gets some time to calm down.
    """
    timeout = client.target.timeout
    deadline = min(timeout, max(timeout / 2, 3 * contact.seconds))

    def send() -> None:
        response = client.send(contact.request, deadline)
        if contact.predicts and not is_rate_limit(response):
            accepted(response)

    failure = None
    for _ in range(2):  # A single server error is not yet an outage.
        try:
            _retries_of(client).run(send, is_valid=True)
        except LimitExceeded:
            return None
        except CallError as error:
            failure = error
            if isinstance(error, Refused) and not may_pass(error):
                continue
            break
        return None
    return failure


def _retries_of(client: Client) -> Retries:
    return client.retries or Retries()


def _require_expected_types(row: Dataset, answers: Answers) -> None:
    if not row.expected:
        return
    try:
        labels = read_as_numbers(row.expected, answers)
    except HarnessError:
        return
    if labels:
        sentence = f"the model answers with text, but the expected {labels[0]!r} of {row.name} "
        advice = "if text is right, list its column under `text` in [[data]]"
        raise DataError(Reason("types", sentence + "reads as numbers or booleans", advice=advice))
    if numbers := saved_as_text(row.expected, answers):
        sentence = f"the model answers with numbers, but the expected {numbers[0]!r} of {row.name} "
        advice = "save one plain number in each column, and list the columns under `expected`"
        raise DataError(Reason("types", sentence + "is text", advice=advice))
