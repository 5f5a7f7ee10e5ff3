"""Where the exchange was, before `harness.exchange`."""

from harness.exchange import STILL_OPEN, Exchange, Request, Response

__all__ = ["STILL_OPEN", "Exchange", "Request", "Response"]
