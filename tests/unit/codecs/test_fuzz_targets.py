"""A short seeded run of every fuzz target. It needs no fuzzer, and keeps them working."""

import random

import pytest

from fuzz.targets import TARGETS


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", TARGETS)
def test_mutated_seeds_crash_no_parser(name):
    target, rng = TARGETS[name], random.Random(0)
    for seed in target.seeds:
        target.run(seed)
    for _ in range(1000):
        data = bytearray(rng.choice(target.seeds))
        start = rng.randrange(len(data) + 1)
        data[start : start + rng.randrange(3)] = rng.randbytes(rng.randrange(8))
        target.run(bytes(data))
