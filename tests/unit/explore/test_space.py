"""The rows that are made are ones that production could send."""

from random import Random

import numpy as np
import pytest

from harness.data import Dataset
from harness.explore.boundaries import jumps
from harness.explore.domains import Dates, Domain, FreeText, Numbers, domain_of
from harness.explore.generators import Generators
from harness.explore.space import Space
from harness.rows import Rows, cells, from_values
from harness.target.data import Input

RNG = Random(0)


def made_from(columns, declared=()):
    space = Space(Dataset("rows", Rows(columns)), declared)
    generators = Generators(space, Random(0))
    rows = space.batch(generators.sweep() + generators.mixed(500)).data.rows
    return {name: cells(column) for name, column in rows.columns.items()}


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        ([RNG.randrange(18, 80) for _ in range(300)], Numbers),
        ([RNG.choice([1, 2, 4]) for _ in range(300)], Domain),
        ([10_007 + 913 * RNG.randrange(9) ** 2 + RNG.randrange(2) for _ in range(300)], Domain),
        ([f"2024-{RNG.randrange(1, 13):02}-{RNG.randrange(1, 29):02}" for _ in range(50)], Dates),
        ([RNG.choice(["New York", "Oslo", "Sao Paulo"]) for _ in range(50)], Domain),
        ([f"user{n}@example.com" for n in range(50)], Domain),
        ([f'{{"name": "some words {n}"}}' for n in range(50)], Domain),
        ([f"the parcel came late {n}" for n in range(5)], FreeText),
    ],
)
def test_a_column_is_told_by_its_values(values, kind):
    assert type(domain_of(values)) is kind


def test_new_numbers_keep_the_range_the_decimals_and_the_stride():
    prices = [round(RNG.uniform(5, 90), 2) for _ in range(100)]
    narrow = np.array(prices, np.float32).astype(float)
    made = made_from(
        {
            "price": prices,
            "narrow": narrow,
            "loan": [500 * RNG.randrange(2, 400) for _ in prices],
            "store_id": [7 * n + n % 3 for n in range(100)],
            "day": [f"2024-0{n % 9 + 1}-1{n % 7}" for n in range(100)],
            "note": [f"it came late {n} times" for n in range(100)],
            "year": [RNG.randrange(1990, 2020) for _ in prices],
        }
    )
    assert set(made["price"]) - set(prices) > {0}
    assert all(p == round(p, 2) and (not p or 5 <= p <= 90) for p in made["price"])
    assert all(p == round(p, 2) for p in set(made["narrow"]) - set(narrow))
    assert all(type(loan) is int and loan % 500 == 0 for loan in made["loan"])
    assert all(store % 7 == store // 7 % 3 for store in made["store_id"])
    assert all("2024-01-10" <= day <= "2024-09-16" for day in made["day"])
    assert all(1990 <= year < 2020 for year in made["year"])


def test_only_an_input_that_may_be_missing_is_left_out():
    columns = {"a": [None, *range(1, 40)], "b": list(range(40)), "c": list(range(40))}
    made = made_from(columns, [Input(name="c", datatype="INT64", optional=True)])
    assert None not in made["b"]
    assert (None, None) in zip(made["a"], made["c"], strict=True)


def test_one_hot_columns_stay_one_hot():
    vectors = np.c_[np.eye(3)[np.arange(60) % 3], np.arange(60) / 4]
    made = np.array(made_from({"x": vectors})["x"])
    assert len(made) > 60 and (made[:, :3].sum(axis=1) == 1).all()


def test_tokens_and_their_mask_keep_one_length():
    ids = [np.array([RNG.randrange(5, 999) for _ in range(4 + n % 9)]) for n in range(40)]
    made = made_from({"ids": from_values(ids), "mask": from_values([0 * i + 1 for i in ids])})
    lengths = [len(row) for row in made["ids"]]
    assert lengths == [len(row) for row in made["mask"]]
    assert (min(lengths), max(lengths)) == (1, 12)
    assert any(len(row) == 12 and len(set(row)) == 1 for row in made["ids"])


@pytest.mark.parametrize("gap", range(12))
def test_a_jump_is_told_from_a_far_steeper_curve(gap):
    steps = list(range(0, 1300, 100))
    curve = np.exp(np.array(steps) / 2000)[:, np.newaxis]
    assert not jumps(steps, curve, 1e-4).any()
    curve[gap + 1 :] -= 0.001
    assert jumps(steps, curve, 1e-4).argmax() == gap
