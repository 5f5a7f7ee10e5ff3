"""Odd requests are what they say, and their number is bounded."""

import numpy as np

from harness.asking.alike import MOST_REQUESTS, odd_requests
from harness.asking.preflight import cold_start
from harness.data import Dataset
from harness.rows import Rows, from_values


def places_by_how(batch=256, sent=(), **columns):
    requests = odd_requests(Dataset("rows", Rows(columns)), batch, sent)
    return {request.how: request.places.tolist() for request in requests}


def test_alike_rows_share_a_request_and_odd_ones_travel_alone():
    found = places_by_how(text=["a b", "123", None, "cc dd", "007", "the longest one", "e"])
    assert found["in a batch whose rows all have the same length in 'text'"] == [0, 1, 4]
    assert found["in a batch whose rows all have only digits in 'text'"] == [4, 1]
    assert found["in a batch whose rows all have a missing value in 'text'"] == [2, 2]
    assert found["alone with only digits in 'text'"] == [4]
    assert found["alone with the longest value in 'text'"] == [5]


def test_a_wide_file_costs_few_requests_and_each_kind_gets_a_turn():
    columns = {f"x{n}": [np.nan, 0.5, 1.5] for n in range(100)} | {"zip": ["a", "bb", "12"]}
    found = places_by_how(**columns)
    assert len(found) == MOST_REQUESTS and "alone with only digits in 'zip'" in found
    assert not places_by_how(sent=list(found), **columns)


def test_requests_keep_to_the_batch_and_to_one_shape():
    ragged = from_values([np.zeros(1 + n % 2) for n in range(20)])
    found = places_by_how(3, ids=ragged, kind=["a"] * 19 + ["b"])
    assert found["in a batch whose rows all have the same value in 'kind'"] == [0, 2, 4]
    assert not places_by_how(1, kind=["a", "a", "b"])


def test_only_a_far_slower_first_request_is_a_cold_start():
    assert "took 3,000 ms, and later ones 5 ms" in cold_start(3000, 5)
    assert not cold_start(40, 2) and not cold_start(2000, 1500)
