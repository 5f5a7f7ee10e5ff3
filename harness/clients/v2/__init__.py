"""The Open Inference Protocol, over REST and gRPC."""

from harness.clients.v2.base import V2Client
from harness.clients.v2.grpc import V2GrpcClient
from harness.clients.v2.rest import V2RestClient

__all__ = ["V2Client", "V2GrpcClient", "V2RestClient"]
