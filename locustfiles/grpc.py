"""Real rows over gRPC, Seldon or V2, with every answer checked. See `locust -f grpc.py --help`."""

# Importing this first also gives the name `grpc` back to grpcio, which this file hides.
from harness.locust import ModelUser


class GrpcUser(ModelUser):
    is_grpc = True
