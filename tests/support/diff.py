"""Rows and refusals for the models that diff is tested on."""

import random


class Refusal(Exception):
    """Raise in a model, with an HTTP status."""


def risk(row, column="x"):
    """A score that follows one input, and yet is no echo of it."""
    return 0.999 * row[column]


def seeded_rows(count):
    rng = random.Random(0)
    cities = ["Oslo", "Lima", "Accra", "Pune"]
    return [{"n": n, "x": rng.random(), "city": rng.choice(cities)} for n in range(count)]
