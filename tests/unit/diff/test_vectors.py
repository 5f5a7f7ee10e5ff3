"""diff on wide vectors, on shapes that vary by row, and with a share of rows that may differ."""

import numpy as np
import pytest

from harness.diff import record, run_diff
from harness.diff.patterns import Commonalities
from harness.errors import HarnessError
from harness.report.layouts.diff import layout
from harness.report.redaction import without_rows
from harness.rows import from_values
from tests.support.diff import risk
from tests.support.structured import labels
from tests.unit.diff.test_diff import drawn

pytestmark = pytest.mark.slow


def embedding(row):
    return np.random.default_rng(row["n"]).normal(size=32)


def boxes(row):
    return [[risk(row), 1.0, 2.0, 3.0]] * (row["n"] % 3)


@pytest.mark.parametrize(
    ("change", "cause", "by_cosine"),
    [
        (lambda v: v.astype(np.float16), "set min_cosine = 0.9999", "pass"),
        (lambda v: v * 3, "differ in length", "pass"),
        (lambda v: v + np.roll(v, 1), "far more than rounding", "fail"),
    ],
)
def test_rounding_and_a_wrong_input_read_differently(serve, change, cause, by_cosine):
    old = serve("old", lambda row: embedding(row).tolist(), rows=24)
    new = serve("new", lambda row: change(embedding(row)).tolist())
    report = run_diff(old, new)
    assert (report.verdict, report.differing) == ("fail", 24)
    assert cause in report.causes[0]
    worst = report.outputs[0].similarity.worst_elements[0]
    assert worst.error == report.max_abs_error
    assert worst.old == embedding({"n": worst.row - 1})[worst.position]
    assert "same top 5" in drawn(report)
    assert not without_rows(report).outputs[0].similarity.worst_elements
    assert run_diff(old, new, min_cosine=0.9999).verdict == by_cosine
    assert run_diff(old, new, min_cosine=0.9999, atol=1e-9).verdict == "fail"


@pytest.mark.parametrize(
    ("cosine", "cause"), [(0.966, "as after quantization"), (0.7, "far more than rounding")]
)
def test_quantization_may_move_one_row_further_than_the_rest(serve, cosine, cause):
    def turned(row):
        near = 0.995 if row["n"] else cosine
        return [near, (1 - near**2) ** 0.5, 0.0, 0.0, 0.0, 0.0]

    old = serve("old", lambda row: [row["n"] + 1.0, 0.0, 0.0, 0.0, 0.0, 0.0], rows=24)
    new = serve("new", lambda row: [(row["n"] + 1) * each for each in turned(row)])
    (found,) = run_diff(old, new).causes
    assert cause in found and "min_cosine" not in found


def test_a_share_of_rows_may_differ(serve):
    old = serve("old", lambda row: risk(row))
    new = serve("new", lambda row: risk(row) + (row["n"] < 2))
    assert run_diff(old, new, max_differing="1%").verdict == "pass"
    assert "more than max_differing = 0.5%" in run_diff(old, new, max_differing="0.5%").reason
    assert run_diff(old, new, max_differing="1%", limit=50).verdict == "inconclusive"
    with pytest.raises(HarnessError, match="--max-differing takes"):
        run_diff(old, new, max_differing="0.5")


@pytest.mark.parametrize("max_batch", [1, 256])
def test_a_box_more_is_a_differing_row_but_a_flat_box_is_a_change(serve, max_batch):
    old = serve("old", boxes, rows=30, max_batch=max_batch)
    assert run_diff(old, serve("same", boxes)).verdict == "pass"
    more = serve("more", lambda row: boxes(row) * (2 if row["n"] == 4 else 1))
    report = run_diff(old, more)
    assert (report.verdict, report.differing, report.changes) == ("fail", 1, [])
    assert (len(report.worst[0].old["predictions"]), report.worst[0].row) == (1, 5)
    assert run_diff(old, more, max_differing="10%").verdict == "pass"
    flat = serve("flat", lambda row: boxes(row)[0] if row["n"] == 4 else boxes(row))
    assert run_diff(old, flat, max_differing="10%").verdict == "fail"


def test_answers_that_are_all_empty_prove_nothing(serve):
    empty = serve("old", lambda row: [], rows=10)
    assert run_diff(empty, serve("new", lambda row: [])).verdict == "inconclusive"


def test_the_size_of_a_ragged_input_is_a_pattern():
    sizes, found = np.arange(200) % 20 + 1, Commonalities()
    found.add({"ids": from_values([np.zeros(n) for n in sizes])}, sizes > 15, sizes <= 15)
    assert [(p.column, p.condition) for p in found.patterns()] == [("the size of ids", ">= 16")]


def test_a_recording_keeps_its_rule(serve, tmp_path):
    tolerance = {"min_cosine": 0.99, "max_differing": "5%"}
    old = serve("old", lambda row: embedding(row).tolist(), rows=24, tolerance=tolerance)
    new = serve("new", lambda row: (embedding(row) * (1.01 if row["n"] else -1)).tolist())
    record(old, tmp_path / "old.parquet")
    report = run_diff(tmp_path / "old.parquet", new)
    assert (report.verdict, report.differing) == ("pass", 1)


def test_a_field_of_a_nested_input_is_a_pattern():
    users = np.array([{"home": {"country": "NO" if n % 4 else "PE"}} for n in range(200)])
    differs, found = np.arange(200) % 4 == 0, Commonalities()
    found.add({"user": users}, differs, ~differs)
    assert [(p.column, p.condition) for p in found.patterns()] == [("user.home.country", "is 'PE'")]


def test_a_recording_keeps_match_by(serve, tmp_path):
    old = serve("old", lambda row: labels(row["n"]), rows=24, tolerance={"match_by": "label"})
    record(old, tmp_path / "old.parquet")
    new = serve("new", lambda row: labels(row["n"])[::-1])
    assert run_diff(tmp_path / "old.parquet", new).verdict == "pass"


def test_a_change_of_shape_has_no_largest_error(serve):
    report = run_diff(serve("old", lambda row: row["x"], rows=24), serve("new", lambda r: [1, 2]))
    assert {tile.label: tile.value for tile in layout(report).tiles}["largest error"] == "n/a"
