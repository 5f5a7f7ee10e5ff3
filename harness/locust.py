"""For your own locustfiles. As with Locust itself, importing this monkey-patches the process."""

from harness.load.generator.locustfile.users import ModelUser

__all__ = ["ModelUser"]
