"""Counts the times that are over an objective's bound, with and without the generator's lag."""

from dataclasses import dataclass

import numpy as np

from harness.objectives import Objective
from harness.rows import Array


@dataclass
class Misses:
    """They are counted from exact times, and not from a histogram."""

    counted: int = 0
    beyond_allowance: int = 0
    """Those that would be over the bound even without the generator's lag."""
    hidden: int = 0
    """Those under the bound that our lag may have shortened, as when events are read in a bunch."""
    waited_s: float = 0.0
    """The sum of the times that are over the bound. A closed loop's caller sent nothing in them."""
    past_bound_s: float = 0.0
    """The part of that in which a new request would have had more than the bound to wait."""

    def add_waits(self, objective: Objective, seconds: Array) -> None:
        slow = seconds[seconds * 1000 > objective.bound]
        self.waited_s += float(slow.sum())
        self.past_bound_s += float((slow - objective.bound / 1000).sum())

    def add(
        self,
        objective: Objective,
        seconds: Array,
        allowance: Array,
        late_start: Array | None = None,
    ) -> None:
        """`allowance` is how late we may have seen each time end, and `late_start` begin."""

        def over(times: Array) -> int:
            compare = np.greater if objective.inclusive else np.greater_equal
            return int(compare(times * 1000, objective.bound).sum())

        self.add_waits(objective, seconds)
        self.counted += (counted := over(seconds))
        self.beyond_allowance += over(seconds - allowance)
        if late_start is not None:
            self.hidden += over(seconds + late_start) - counted
