"""Tells a fault that keeps to some groups from one that is spread over all."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

_SIGMAS, _FEWEST_BAD = 4, 3


def clustered(bad: NDArray[Any], requests: NDArray[Any]) -> NDArray[Any]:
    """Which groups have far more than their share of the bad requests.

    None do unless the shares vary by four standard deviations more than chance explains, by the
    chi-squared test.
    """
    share, freedom = bad.sum() / max(requests.sum(), 1), len(requests) - 1
    if not (freedom > 0 and 0 < share < 1):
        return np.zeros(len(requests), bool)
    statistic = ((bad - requests * share) ** 2 / (requests * share * (1 - share))).sum()
    is_uneven = statistic > freedom + _SIGMAS * math.sqrt(2 * freedom)
    is_high = (bad >= _FEWEST_BAD) & (bad / requests > min(2 * share, (1 + share) / 2))
    return np.asarray(is_high & is_uneven)
