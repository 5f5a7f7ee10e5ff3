"""A client that sends requests, on requests and grpcio, and a codec for each protocol."""

import pkgutil

from harness.clients.base import Client
from harness.clients.codec import Encodable
from harness.exchange import Request, Response
from harness.protocols import TRAITS, Protocol
from harness.target import Endpoint, Target

__all__ = ["Client", "Encodable", "Request", "Response", "client_class", "connect"]


def client_class(protocol: Protocol) -> type[Client]:
    found: type[Client] = pkgutil.resolve_name(TRAITS[protocol].client)
    return found


def connect(
    target: Target, endpoint: Endpoint | str | None = None, *, anonymous: bool = False
) -> Client:
    """A client for the given endpoint, the one with that name or protocol, or else the first."""
    if not isinstance(endpoint, Endpoint):
        endpoint = target.endpoint(endpoint)
    return client_class(endpoint.protocol)(target, endpoint, anonymous=anonymous)
