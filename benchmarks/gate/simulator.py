"""Pairs of models and of servers, made so that the true difference between them is known."""

import numpy as np
from numpy.random import Generator

from harness.gate.quality import Paired
from harness.gate.speed import PAIR, Round
from harness.gate.traffic import MOST_RATE
from harness.rows import Array

_CITIES = np.array([f"city {n}" for n in range(52)], object)
_SPELL_S = 3.0


def _inputs(rng: Generator, rows: int) -> dict[str, Array]:
    """With 4,000 rows, these give 100 slices."""
    return {
        "x": rng.normal(size=rows),
        "y": rng.lognormal(size=rows),
        "city": rng.choice(_CITIES, rows),
    }


def scoring_twins(rng: Generator, rows: int) -> Paired:
    """Two trainings of one model: equally good everywhere, and no two answers are alike."""
    inputs = _inputs(rng, rows)
    risk = 2 * inputs["x"] + np.log(inputs["y"])
    labels = (risk + rng.logistic(size=rows) > 0).astype(int)
    old, new = (1 / (1 + np.exp(rng.normal(0, 0.2, rows) - risk)) for _ in range(2))
    return Paired({"score": old}, {"score": new}, labels, inputs)


def classifiers(rng: Generator, rows: int, drop: float, *, in_one_city: bool = False) -> Paired:
    """OLD gets 90% right. NEW fixes 3% of the rows, and breaks 3% and `drop` more."""
    inputs, labels, luck = _inputs(rng, rows), rng.integers(2, size=rows), rng.random(rows)
    drops = drop * (inputs["city"] == _CITIES[0]) if in_one_city else drop
    old, new = luck < 0.1, (luck >= 0.03) & (luck < 0.13 + drops)
    return Paired({"class": labels ^ old}, {"class": labels ^ new}, labels, inputs)


def regressors(rng: Generator, rows: int, rise: float) -> Paired:
    """Long-tailed errors that the models mostly share. NEW's are `rise` larger."""
    inputs, shared = _inputs(rng, rows), rng.standard_t(4, rows)
    labels = 10 * inputs["x"]
    old, new = (shared + rng.normal(0, 0.25, rows) for _ in range(2))
    return Paired({"price": labels + old}, {"price": labels + (1 + rise) * new}, labels, inputs)


class Servers:
    """Two servers of about 20 ms on one noisy machine. NEW takes `slower` longer.

    Times are log-normal, and one in 50 has a Pareto tail. The machine, and each server by itself,
    has slow spells of a few seconds. One request in 1,000 fails.
    """

    def __init__(self, rng: Generator, slower: float = 0.0) -> None:
        self._rng, self._slower = rng, slower
        self._moods = rng.normal(size=3)

    def offer(self, seconds: float) -> Round:
        rng, pairs = self._rng, np.zeros(int(seconds * MOST_RATE), PAIR)
        pairs["due"], count = np.arange(len(pairs)) / MOST_RATE, len(pairs)
        kept, moods = np.exp(-1 / _SPELL_S), []
        for _ in range(int(seconds) + 1):
            self._moods = kept * self._moods + np.sqrt(1 - kept**2) * rng.normal(size=3)
            moods.append(self._moods)
        machine, *own = np.array(moods)[pairs["due"].astype(int)].T
        for name, mood, factor in zip(("old", "new"), own, (1, 1 + self._slower), strict=True):
            times = 20 * factor * np.exp(0.2 * machine + 0.05 * mood + rng.normal(0, 0.3, count))
            times *= 1 + (rng.random(count) < 0.02) * (1 + rng.pareto(1.5, count))
            pairs[name] = np.where(rng.random(count) < 0.001, np.nan, times)
        return Round(pairs, seconds)
