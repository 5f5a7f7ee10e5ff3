"""The trained model, and the predictor that all three servers share."""

import json
import subprocess
from pathlib import Path

import duckdb
import numpy as np
import pytest

from harness.reference import ensure_environment, shipped
from harness.reference.builds import clean_env, ensure_model

pytestmark = pytest.mark.reference

# The big tips among the first 100 held-out rows, as Ray's tutorial prints them.
PUBLISHED = [0, 9, 11, 14, 15, 23, 34, 36, 39, 44, 46, 48, 50, 53, 57, 63, 69, 76, 95, 96, 99]


def read(name):
    with duckdb.connect() as database:
        return database.read_parquet(str(ensure_model() / f"{name}.parquet")).fetchnumpy()


@pytest.fixture(scope="module")
def held_out():
    return read("raw")


@pytest.fixture(scope="module")
def predicted():
    source = shipped("servers") / "taxi"
    python = ensure_environment(source / "requirements.txt", precompile=False)
    env = clean_env(python) | {"PYTHONPATH": str(source), "TAXI_MODEL": str(ensure_model())}
    script = Path(__file__).with_name("run_predictor.py")
    return json.loads(subprocess.check_output([python, "-P", script], env=env))


def test_the_split_is_the_published_one(held_out):
    assert len(held_out["label"]) == 3751
    assert np.flatnonzero(held_out["label"][:100]).tolist() == PUBLISHED


def test_accuracy_and_auc_reach_their_floors(held_out):
    scores, is_big = held_out["expected"], held_out["label"] == 1
    assert np.mean((scores > 0.5) == is_big) >= 0.885
    margins = scores[is_big, np.newaxis] - scores[~is_big]
    assert np.mean(margins > 0) + np.mean(margins == 0) / 2 >= 0.94


def test_raw_rows_keep_their_gaps_and_their_long_integers(held_out):
    gaps = {name: np.ma.count_masked(column) for name, column in held_out.items()}
    assert {name: count for name, count in gaps.items() if count} == {
        "company": 1282,
        "dropoff_census_tract": 1049,
        "dropoff_community_area": 121,
        "trip_seconds": 1,
    }
    assert 17031832200 in held_out["dropoff_census_tract"].tolist()


def test_encoded_rows_are_the_same_trips(held_out):
    encoded = read("encoded")
    assert len(encoded) == 120 + 2
    for name in ("expected", "label"):
        assert encoded[name].tolist() == held_out[name].tolist()


@pytest.mark.parametrize(
    "form",
    [
        "raw columns",
        "raw columns reversed",
        "raw with NaN for missing",
        "raw table",
        "raw table as text",
        "encoded table",
        "encoded table reversed",
        "encoded columns",
        "one row at a time",
    ],
)
def test_the_predictor_gives_the_answers_of_keras(predicted, held_out, form):
    expected = held_out["expected"][:, np.newaxis]
    np.testing.assert_allclose(predicted[form], expected, rtol=1e-5, atol=1e-6)


def test_the_predictor_takes_no_rows_and_a_row_of_gaps(predicted):
    assert predicted["no rows"] == []
    assert 0 < predicted["all missing"][0][0] < 1


@pytest.mark.parametrize(
    ("mistake", "reason"),
    [
        ("absent column", "absent columns: pickup_community_area"),
        ("unknown column", "unknown columns: ['tips']"),
        ("uneven columns", "the columns differ in length"),
        ("text for a number", "trip_miles cannot be 'far' (row 0)"),
        ("huge number", "a feature is missing, infinite or too large"),
        ("missing feature", "a feature is missing, infinite or too large"),
        ("wrong width", "the shape must be [N, 120] or [N, 11], not [3751, 7]"),
    ],
)
def test_the_predictor_names_what_is_wrong(predicted, mistake, reason):
    assert predicted[mistake] == reason
