"""One client per protocol, on requests and grpcio, behind one interface."""

from harness.clients.base import Client, Encodable
from harness.clients.dataframe import DataFrameClient
from harness.clients.seldon import SeldonGrpcClient, SeldonRestClient
from harness.clients.transport.exchange import Request, Response
from harness.clients.v2 import V2GrpcClient, V2RestClient
from harness.target import Endpoint, Target
from harness.target.endpoint import Protocol

__all__ = ["Carriable", "Client", "Encodable", "Request", "Response", "connect"]

Carriable = Encodable
"""The released name."""

_CLIENTS: dict[Protocol, type[Client]] = {
    "v2-rest": V2RestClient,
    "v2-grpc": V2GrpcClient,
    "seldon-rest": SeldonRestClient,
    "seldon-grpc": SeldonGrpcClient,
    "dataframe": DataFrameClient,
}


def connect(
    target: Target, endpoint: Endpoint | str | None = None, *, anonymous: bool = False
) -> Client:
    """A client for the given endpoint, the one with that name or protocol, or else the first."""
    if not isinstance(endpoint, Endpoint):
        endpoint = target.endpoint(endpoint)
    return _CLIENTS[endpoint.protocol](target, endpoint, anonymous=anonymous)
