"""Seeded answers in the forms that real services give."""

import random

import numpy as np


def ranking(seed, *, tie_break=1, shift=0):
    """A top seven of ids and scores. Scores tie in twos, so one tie spans the cut-off."""
    draw = random.Random(seed)
    ids, best = draw.sample(range(1_000_000, 1_900_000, 10), 8), draw.uniform(0.8, 1)
    items = [(item + shift, best * (1 - place // 2 / 7)) for place, item in enumerate(ids)]
    return sorted(items, key=lambda item: (-item[1], tie_break * item[0]))[:7]


def objects(items):
    return [{"item_id": item, "score": score} for item, score in items]


def pairs(items):
    return [list(item) for item in items]


def labels(seed):
    """A text classifier's labels, in a fixed order and with no close call."""
    draw = random.Random(seed)
    weights = [weight + draw.random() for weight in draw.sample([1, 3, 6], 3)]
    names = ("negative", "neutral", "positive")
    return [{"label": n, "score": w / sum(weights)} for n, w in zip(names, weights, strict=True)]


def entities(seed):
    draw = random.Random(seed)
    return [
        {
            "entity_group": draw.choice(["PER", "LOC", "ORG"]),
            "score": draw.uniform(0.5, 1),
            "word": f"word {seed}-{place}",
            "start": 10 * place + 3,
            "end": 10 * place + 9,
        }
        for place in range(1 + seed % 3)
    ]


def embedding(seed):
    return np.random.default_rng(seed).normal(size=32).tolist()


def halved(value):
    """With every float in half precision."""
    if isinstance(value, dict):
        return {key: halved(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return list(map(halved, value))
    return float(np.float16(value)) if isinstance(value, float) else value
