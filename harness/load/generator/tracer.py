"""Picks the calls that carry a trace header, and keeps their trace ids until they end."""

import itertools
import random

from harness.clients.transport.trace_context import TraceContext
from harness.load.generator.senders.base import Call
from harness.target.tracing import Propagation


class Tracer:
    """At a share of 1%, one call in each hundred is traced. Its place among them is random,
    because a fixed stride would keep meeting the same rows and the same connection."""

    def __init__(self, share: float, propagation: Propagation, seed: str) -> None:
        chance = random.Random(seed)
        self._places = ((block + chance.random()) / share for block in itertools.count())
        self._next_place, self._calls = next(self._places), 0
        self._propagation = propagation
        self.in_flight: dict[Call, TraceContext] = {}

    def headers(self, call: Call) -> dict[str, str]:
        """Empty unless the call is traced. A call that is sent again keeps its trace."""
        if call not in self.in_flight:
            self._calls += 1
            if self._calls <= self._next_place:
                return {}
            self._next_place = next(self._places)
            self.in_flight[call] = TraceContext()
        return self.in_flight[call].headers(self._propagation)
