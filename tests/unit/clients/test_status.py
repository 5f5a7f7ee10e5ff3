from email.utils import formatdate
from time import time

import pytest

from harness.clients import Response, status
from harness.errors import Refused


@pytest.mark.parametrize(
    ("text", "is_too_large"),
    [
        ("SERVER: Received message larger than max (5000000 vs. 4194304)", True),
        ("gRPC message exceeds maximum size 4194304: 5000000", True),
        ("Payload Too Large", True),
        ("batch size 300 is over the limit", True),
        ("Quota exceeded for requests per minute", False),
        ("Exceeds maximum queue size", False),
        ("too many requests", False),
        ("", False),
    ],
)
def test_a_large_message_is_told_from_a_rate_limit(text, is_too_large):
    code = "RESOURCE_EXHAUSTED"
    for outcome in (Refused(code, text), Response(code, {}, text.encode())):
        assert status.has_status(outcome, status.TOO_LARGE) == is_too_large
        assert status.has_status(outcome, status.BUSY) != is_too_large
        assert status.blame(outcome) == "client error"


def test_retry_after_is_seconds_or_a_date():
    def wait(text):
        return Response(429, {"retry-after": text}, b"").retry_after_s

    assert [wait("7"), wait("0.5"), wait(formatdate(0, usegmt=True))] == [7, 0.5, 0]
    assert 500 < wait(formatdate(time() + 600, usegmt=True)) <= 600
    for text in ("", "soon", "-1", "nan", "1 Jan 99999999999 00:00:00 GMT"):
        assert wait(text) is None
