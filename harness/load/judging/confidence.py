"""How many samples it takes to claim that a share is small."""

import bisect
import math

from harness._util.binomial import chance_of_at_most

CONFIDENCE = 0.95


def supports(bad: int, count: int, share: float) -> bool:
    """Whether so few bad ones would be unlikely if the true share were as high as `share`."""
    if share >= 1:
        return count > bad
    if bad >= count * share:
        return False
    return chance_of_at_most(bad, count, share) <= 1 - CONFIDENCE


def samples_needed(bad: int, share: float) -> int:
    """The fewest samples among which `bad` bad ones support the claim."""
    counts = range(math.ceil((2 * bad + 10) / share))
    return bisect.bisect_left(counts, True, key=lambda count: supports(bad, count, share))


WRONG_SHARE = 0.01
ENOUGH_VERIFIED = samples_needed(0, WRONG_SHARE)
"""So many right replies, drawn at random, rule out that `WRONG_SHARE` of all were wrong."""
