"""A client that sends requests, on requests and grpcio, and a codec for each protocol."""

import pkgutil

from harness.clients.base import Client
from harness.clients.codec import Encodable
from harness.clients.retries import Retries
from harness.exchange import Request, Response
from harness.protocols import TRAITS, Protocol
from harness.target import Endpoint, Target

__all__ = ["Client", "Encodable", "Request", "Response", "client_class", "connect"]


def client_class(protocol: Protocol) -> type[Client]:
    found: type[Client] = pkgutil.resolve_name(TRAITS[protocol].client)
    return found


def connect(
    target: Target,
    endpoint: Endpoint | str | None = None,
    *,
    anonymous: bool = False,
    retries: Retries | None = None,
) -> Client:
    """A client for the given endpoint, the one with that name or protocol, or else the first."""
    if not isinstance(endpoint, Endpoint):
        endpoint = target.endpoint(endpoint)
    client = client_class(endpoint.protocol)(target, endpoint, anonymous=anonymous)
    client.retries = retries
    return client
