"""Confidence bounds on how much worse the second of two paired samples is than the first."""

import math
from collections.abc import Callable
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from harness.answers.scores import placements
from harness.rows import Array

FEWEST_OF_A_CLASS = 10
_BLOCKS = 15
_ANY_FREEDOM = 10**6
_MOST_CORRELATION = 0.8
_WIDEST_LOG_RATIO = 12.0


class Risks(NamedTuple):
    """The chances that the truth is under `low`, and that it is over `high`."""

    low: float
    high: float

    def quantiles(self, freedom: float) -> tuple[float, float]:
        return t_quantile(self.low, freedom), t_quantile(self.high, freedom)


class Estimate(NamedTuple):
    old: float
    new: float
    harm: float
    """Above 0 if NEW is worse. `low` and `high` bound it."""
    low: float
    high: float


def t_quantile(risk: float, freedom: float) -> float:
    """What Student's t exceeds with this chance, to within about 2% from 9 degrees of freedom."""
    z = -NormalDist().inv_cdf(risk)
    return math.sqrt(freedom * math.expm1(z * z * (freedom - 1.5) / (freedom - 1) ** 2))


def share(bad_old: Array, bad_new: Array, risks: Risks, due: Array | None = None) -> Estimate:
    """The rise in a share, by Tango's score test, which holds even if no pair disagrees.

    With the times at which the pairs were `due`, disagreements that come in bursts count for less.
    """
    count, freedom, effect = len(bad_old), _ANY_FREEDOM, 1.0
    worse, better = bad_new & ~bad_old, bad_old & ~bad_new
    if due is not None and (disagreeing := int((worse | better).sum())):
        variance = _variance_in_time(worse.astype(float) - better, _blocks(due))
        freedom, effect = _BLOCKS - 1, max(1.0, variance / disagreeing)
    n, b, c = (float(x) / effect for x in (count, worse.sum(), better.sum()))

    def statistic(rise: float) -> float:
        linear = (2 * n - b + c) * rise - b - c
        root = math.sqrt(max(linear**2 + 8 * n * c * rise * (1 - rise), 0))
        variance = n * ((root - linear) / (2 * n) + rise * (1 - rise))
        return (b - c - n * rise) / math.sqrt(max(variance, 1e-18))

    bounds = _inverted(statistic, (b - c) / n, 1.0, risks.quantiles(freedom))
    return Estimate(float(bad_old.mean()), float(bad_new.mean()), (b - c) / n, *bounds)


def mean(old: Array, new: Array, risks: Risks) -> Estimate:
    """The rise in a mean. The values are in standard deviations."""
    rises = new - old
    figures = float(old.mean()), float(new.mean()), float(rises.mean())
    return _normal(*figures, float(rises.var(ddof=1)) / len(old), len(old), len(old) - 1, risks)


def ratio_of_means(old: Array, new: Array, risks: Risks) -> Estimate:
    """The relative rise in the mean of positive values, by Fieller's method."""
    count, before, after = len(old), float(old.mean()), float(new.mean())
    (old_variance, covariance), (_, new_variance) = np.cov(old, new).tolist()
    quantiles = risks.quantiles(count - 1)

    def statistic(log_ratio: float) -> float:
        ratio = math.exp(log_ratio)
        variance = max(new_variance - 2 * ratio * covariance + ratio**2 * old_variance, 0) / count
        unseen = quantiles[1] * min(before, after) / count
        return (after - ratio * before) / math.sqrt(variance + unseen**2)

    return _relative(before, after, statistic, quantiles)


def auc(old: Array, new: Array, is_class: Array, risks: Risks) -> Estimate | None:
    """The fall in AUC, by DeLong's method. With a column for each of several classes, it is the
    mean of each against the rest. None if no class has enough rows, and enough others."""
    count, members = len(old), is_class.sum(axis=0)
    fewest = np.minimum(members, count - members)
    if not len(classes := np.flatnonzero(fewest >= FEWEST_OF_A_CLASS)):
        return None
    areas, influence = np.zeros(2), np.zeros(count)
    for column in classes:
        positive = is_class[:, column]
        before, after = (placements(scores[:, column], positive) for scores in (old, new))
        areas += (own := (before[positive].mean(), after[positive].mean()))
        peers = np.where(positive, members[column], count - members[column])
        influence += (before - after - (own[0] - own[1])) / np.sqrt(peers * (peers - 1))
    first, second = (areas / len(classes)).tolist()
    variance = float(influence @ influence) / len(classes) ** 2
    return _normal(first, second, first - second, variance, count, fewest[classes].min() - 1, risks)


def ratio_of_quantiles(old: Array, new: Array, due: Array, level: float, risks: Risks) -> Estimate:
    """The relative rise in a quantile of times that may be long-tailed and correlated.

    At the true ratio, NEW's times divided by it pass the quantile of both as often as OLD's do.
    Counting those needs no assumption about the tail, and a stall that hits both cancels out.
    """
    before, after = (float(np.quantile(times, level)) for times in (old, new))
    rank = int(2 * len(old) * level)

    def excess(ratio: float) -> Array:
        edge = np.partition(np.concatenate([old, scaled := new / ratio]), rank)[rank]
        return np.asarray((scaled >= edge).astype(float) - (old >= edge))

    # As in Woodruff's interval, the variance is that at the estimate, where shared stalls cancel.
    variance = _variance_in_time(excess(after / before), _blocks(due))

    def statistic(log_ratio: float) -> float:
        counts = excess(math.exp(log_ratio))
        return float(counts.sum()) / math.sqrt(max(variance, float(counts @ counts), 1))

    return _relative(before, after, statistic, risks.quantiles(_BLOCKS - 1))


def _blocks(due: Array) -> Array:
    """The number of each pair's stretch of time. The stretches hold equally many."""
    return np.asarray(due.argsort().argsort() * _BLOCKS // len(due))


def _variance_in_time(values: Array, blocks: Array) -> float:
    """The variance of a sum, from that of its blocks, widened if neighbouring blocks are alike."""
    sums = np.bincount(blocks, values, _BLOCKS)
    sums -= sums.sum() / _BLOCKS
    if not (squares := float(sums @ sums)):
        return 0.0
    correlation = min(max(float(sums[1:] @ sums[:-1]) / squares, 0), _MOST_CORRELATION)
    return squares * _BLOCKS / (_BLOCKS - 1) * (1 + correlation) / (1 - correlation)


def _normal(
    old: float, new: float, harm: float, variance: float, count: int, freedom: int, risks: Risks
) -> Estimate:
    """A few rows that agree show no variance, so this allows for unseen ones that would not."""
    below, above = (
        t * math.hypot(math.sqrt(variance), t / count) for t in risks.quantiles(freedom)
    )
    return Estimate(old, new, harm, harm - below, harm + above)


def _relative(
    old: float, new: float, statistic: Callable[[float], float], quantiles: tuple[float, float]
) -> Estimate:
    centre = math.log(new / old)
    bounds = _inverted(lambda away: statistic(centre + away), 0, _WIDEST_LOG_RATIO, quantiles)
    low, high = (math.expm1(centre + b) if b < _WIDEST_LOG_RATIO else math.inf for b in bounds)
    return Estimate(old, new, new / old - 1, low, high)


def _inverted(
    statistic: Callable[[float], float], start: float, limit: float, quantiles: tuple[float, float]
) -> tuple[float, float]:
    """The nearest values on each side of `start` that a test rejects, or else the limits."""

    def bound(sign: int, quantile: float) -> float:
        end, kept = sign * limit, start
        for step in range(-12, 1, 2):
            if -sign * statistic(rejected := start + (end - start) * 2.0**step) > quantile:
                break
            kept = rejected
        else:
            return end
        for _ in range(9):
            middle = (kept + rejected) / 2
            is_rejected = -sign * statistic(middle) > quantile
            kept, rejected = (kept, middle) if is_rejected else (middle, rejected)
        return rejected

    return bound(-1, quantiles[0]), bound(1, quantiles[1])
