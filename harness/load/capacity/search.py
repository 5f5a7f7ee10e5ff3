"""Which rate to try next, given how the earlier ones went. No I/O."""

import math
from dataclasses import dataclass, field


@dataclass
class RateSearch:
    """Climbs until a rate misses, narrows the gap, then runs the best rate a second time."""

    start: float
    cap: float
    precision: float
    floor: float = 1.0
    """The search gives up if this rate misses."""
    passes: list[float] = field(default_factory=list)
    misses: list[float] = field(default_factory=list)

    def note(self, rate: float, passed: bool) -> None:
        (self.passes if passed else self.misses).append(rate)

    @property
    def ceiling(self) -> float:
        """The lowest rate that has missed. A pass at or above it is not trusted."""
        return min(self.misses, default=math.inf)

    @property
    def best(self) -> float:
        return max((rate for rate in self.passes if rate < self.ceiling), default=0.0)

    @property
    def confirmed(self) -> bool:
        return self.passes.count(self.best) > 1

    def next_rate(self) -> float | None:
        best, ceiling = self.best, self.ceiling
        if not (self.passes or self.misses):
            return min(self.start, self.cap)
        if not best:
            # Ever larger strides, because a model that is simply too slow misses at every rate.
            lower = tidy(max(self.floor, ceiling / 2 ** len(self.misses)))
            return lower if lower < ceiling else None
        if not self.misses and best < self.cap:
            return min(best * 2, self.cap)
        # Once a rate that passed has missed, one pass is too little to build on.
        if not self.confirmed and set(self.passes) & set(self.misses):
            return best
        if self.misses and ceiling > best * (1 + self.precision):
            middle = tidy(math.sqrt(best * ceiling))
            if best < middle < ceiling:
                return middle
        return None if self.confirmed else best


def tidy(rate: float) -> float:
    return float(f"{rate:.3g}")
