"""How many samples it takes to claim that at most a given share of requests is bad."""

import bisect
import math

CONFIDENCE = 0.95


def supports(bad: int, count: int, share: float) -> bool:
    """Whether so few bad ones would be unlikely if the true share were as high as `share`."""
    if share >= 1:
        return count > bad
    if bad >= count * share:
        return False
    # The exact binomial tail, summed from its largest term down.
    ways = math.lgamma(count + 1) - math.lgamma(bad + 1) - math.lgamma(count - bad + 1)
    term = math.exp(ways + bad * math.log(share) + (count - bad) * math.log1p(-share))
    chance = 0.0
    while term > 1e-12:
        chance += term
        term *= bad * (1 - share) / ((count - bad + 1) * share)
        bad -= 1
    return chance <= 1 - CONFIDENCE


def samples_needed(bad: int, share: float) -> int:
    """The fewest samples among which `bad` bad ones support the claim."""
    counts = range(math.ceil((2 * bad + 10) / share))
    return bisect.bisect_left(counts, True, key=lambda count: supports(bad, count, share))
