"""The binomial distribution's tail."""

import math


def chance_of_at_most(hits: int, count: int, share: float) -> float:
    """The chance of so few hits in `count` tries. `hits` must be under `count * share`."""
    # The exact tail, summed from its largest term down.
    ways = math.lgamma(count + 1) - math.lgamma(hits + 1) - math.lgamma(count - hits + 1)
    term = math.exp(ways + hits * math.log(share) + (count - hits) * math.log1p(-share))
    chance = 0.0
    while term > 1e-12:
        chance += term
        term *= hits * (1 - share) / ((count - hits + 1) * share)
        hits -= 1
    return chance
