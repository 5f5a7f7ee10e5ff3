"""Real rows over HTTP, with every answer checked. See `locust -f rest.py --help`."""

from harness.locust import ModelUser


class RestUser(ModelUser):
    is_grpc = False
