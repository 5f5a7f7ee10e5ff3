"""Spans, whatever format they came in, and the bounded store that a receiver fills."""

import threading
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass

MOST_SPANS_PER_TRACE = 1000
MOST_NEW_TRACES = 10_000
NAME_CHARACTERS = 200


@dataclass(frozen=True)
class Span:
    """Ids are in lower-case hex."""

    trace_id: str
    span_id: str
    parent_id: str
    """Empty for the first span of a trace."""
    name: str
    start_s: float
    """Since the epoch, by the server's clock."""
    is_error: bool


class Unreadable(Exception):
    """A message is not a batch of spans in the receiver's format."""


class SpanStore:
    """Keeps only the traces that it was told to watch, since a server may have other callers."""

    def __init__(self) -> None:
        self.received = 0
        """The number of spans of any trace."""
        self.unreadable = 0
        """The number of messages that were malformed or too large."""
        self._watched: dict[str, list[Span]] = {}
        self._new_traces: deque[float] = deque(maxlen=MOST_NEW_TRACES)
        self._lock = threading.Lock()

    def watch(self, trace_id: str) -> None:
        with self._lock:
            self._watched.setdefault(trace_id, [])

    def spans(self, trace_id: str) -> list[Span]:
        with self._lock:
            return list(self._watched[trace_id])

    def new_traces(self) -> list[float]:
        """When each of the latest traces began that are not watched."""
        with self._lock:
            return list(self._new_traces)

    def take(self, message: bytes, read: Callable[[bytes], Iterable[Span]]) -> bool:
        """Store the spans that `read` finds in a message. False if it is unreadable."""
        try:
            for span in read(message):
                self._add(span)
        except Unreadable:
            self.count_unreadable()
            return False
        return True

    def count_unreadable(self) -> None:
        with self._lock:
            self.unreadable += 1

    def _add(self, span: Span) -> None:
        with self._lock:
            self.received += 1
            kept = self._watched.get(span.trace_id)
            if kept is None:
                if not span.parent_id:
                    self._new_traces.append(span.start_s)
            elif len(kept) < MOST_SPANS_PER_TRACE:
                kept.append(span)
