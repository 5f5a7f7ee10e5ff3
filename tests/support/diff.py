"""Rows and refusals for the models that diff is tested on."""

import random


class Refusal(Exception):
    """Raise in a model, with an HTTP status."""


def seeded_rows(count):
    rng = random.Random(0)
    cities = ["Oslo", "Lima", "Accra", "Pune"]
    return [{"n": n, "x": rng.random(), "city": rng.choice(cities)} for n in range(count)]
