"""The Open Inference Protocol, over REST and gRPC."""

from harness.clients.v2.client import V2Client, V2GrpcClient, V2RestClient

__all__ = ["V2Client", "V2GrpcClient", "V2RestClient"]
