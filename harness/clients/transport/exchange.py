"""The memory of each thread's latest call."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from harness.exchange import STILL_OPEN, Exchange, Request, Response

__all__ = ["STILL_OPEN", "Exchange", "Request", "Response", "latest", "remember", "unrecorded"]

_latest = threading.local()


def latest() -> Exchange | None:
    """This thread's last call."""
    exchange: Exchange | None = getattr(_latest, "exchange", None)
    return exchange


def remember(exchange: Exchange | None) -> None:
    _latest.exchange = exchange


@contextmanager
def unrecorded() -> Iterator[None]:
    """The call before this block stays the latest, unless the block raises."""
    before = latest()
    yield
    remember(before)
