"""Sends a request without the right credentials, and judges how it was turned away."""

from harness.clients import Client, Request, Response, status
from harness.errors import ConnectionLost, Unreachable
from harness.reasons import Reason
from harness.suite.kit.endings import Inconclusive


def send_as_stranger(stranger: Client, request: Request, whose: str) -> Response | None:
    """The reply, or None if the connection was closed on the stranger. Closes the client."""
    with stranger:
        try:
            response = stranger.send(request)
        except (Unreachable, ConnectionLost):
            return None
    if status.has_status(response, status.TRANSIENT):
        sentence = f"a request {whose} got {response.status}, which is no refusal"
        raise Inconclusive(Reason("busy", sentence))
    return response
