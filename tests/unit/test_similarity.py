"""Answers whose shape varies by row, and the rules for answers that are similar enough."""

import numpy as np
import pytest

from harness.answers.allowance import Allowance, RunningAllowance
from harness.answers.compare import compare
from harness.rows import as_column, from_values
from harness.target.model import Tolerance

NAN, INF = float("nan"), float("inf")
BOX = [1.0, 2.0, 3.0, 4.0]


def compared(expected, received, **keys):
    ours, theirs = ({"y": as_column(side)} for side in (expected, received))
    return compare(ours, theirs, Tolerance(**keys))


def boxes(*counts):
    return from_values([np.tile(BOX, (count, 1)) for count in counts])


@pytest.mark.parametrize(
    ("expected", "received", "differs"),
    [
        (boxes(0, 1, 2), boxes(0, 1, 2), [False] * 3),
        ([[], [BOX], [BOX, BOX]], boxes(0, 1, 2), [False] * 3),
        ([[], []], boxes(0, 0), [False, False]),
        (boxes(0, 1), boxes(1, 1), [True, False]),
        (boxes(1, 1), boxes(1, 2), [False, True]),
        ([BOX, []], boxes(1, 0), [True, False]),
        ([None, [BOX]], boxes(0, 1), [True, False]),
        ([None, [BOX]], from_values([None, np.array([BOX])]), [False, False]),
        ([[], [[1.0, 2.0, 3.0, 5.0]]], boxes(0, 1), [False, True]),
        (np.empty((1, 0, 5)), boxes(0), [True]),
    ],
)
def test_rows_of_any_shape_are_compared_one_by_one(expected, received, differs):
    assert compared(expected, received).differs.tolist() == differs


@pytest.mark.parametrize(
    ("keys", "expected", "received", "same"),
    [
        ({"min_cosine": 0.99}, [1.0, 2.0], [2.0, 4.1], True),
        ({"min_cosine": 0.99}, [1.0, 2.0], [2.0, 1.0], False),
        ({"min_cosine": 0.99, "atol": 0.5}, [1.0, 2.0], [2.0, 4.1], False),
        ({"min_cosine": 1}, [0.1, 0.7, 0.3], [0.1, 0.7, 0.3], True),
        ({"min_cosine": 0.99}, [1e200, 2e200], [1e200, 2.01e200], True),
        ({"min_cosine": 0.99}, [0.0, 0.0], [0.0, 0.0], True),
        ({"min_cosine": 0.99}, [0.0, 0.0], [0.0, 1.0], False),
        ({"min_cosine": 0.99}, [0.0, 1.0], [0.0, 0.0], False),
        ({"min_cosine": 0.99}, [0.0, 1.0], [NAN, 1.0], False),
        ({"min_cosine": 0.99}, [NAN, 1.0], [NAN, 1.1], True),
        ({"min_cosine": 0.99}, 1.0, 2.0, False),
        ({"top_k": 2}, [3.0, 2.0, -INF], [5.0, 6.0, -INF], True),
        ({"top_k": 1}, [3.0, 2.0, 1.0], [2.0, 3.0, 1.0], False),
        ({"top_k": 1}, [3.0, 3.0, 1.0], [2.0, 3.0, 1.0], True),
        ({"top_k": 1}, [3.0, 3.0, 1.0], [0.0, 0.0, 0.0], False),
        ({"top_k": 2}, [1.0, 0.0, 0.0], [0.0, 0.0, 0.0], False),
        ({"top_k": 1}, [0.0, 0.0, 0.0], [1.0, 0.0, 0.0], False),
        ({"top_k": 3}, [3.0, 2.0, 1.0], [1.0, 2.0, 3.0], False),
        ({"rtol": 0, "outputs": {"y": {"top_k": 1}}}, [2.0, 1.0], [9.0, 1.0], True),
        ({"top_k": 1, "outputs": {"y": {"atol": 1}}}, [2.0, 1.5], [1.5, 2.0], True),
    ],
)
def test_vector_rules_hold_and_survive_being_stored(keys, expected, received, same):
    assert compared([expected], [received], **keys).same == same
    stored = Tolerance.model_validate_json(Tolerance(**keys).model_dump_json())
    assert compare({"y": np.array([expected])}, {"y": np.array([received])}, stored).same == same


def test_a_message_names_the_rule_that_was_broken():
    how = compared([[1.0, 2.0]], [[2.0, 1.0]], min_cosine=0.99).how
    assert how == "the cosine is under min_cosine = 0.99; lowest cosine 0.8"


def test_a_share_excuses_other_answers_but_no_malformed_ones():
    def accepts(expected, received):
        return compared(expected, received, max_differing="50%").is_acceptable()

    assert accepts([1, 2], [1, 3])
    assert not accepts([1, 2, 3], [1, 0, 0])
    assert not accepts([1, 2], [1])
    assert accepts(boxes(1, 2), boxes(1, 3))
    assert not accepts(boxes(1, 1), boxes(1, 3))
    assert not accepts(boxes(1, 2), [BOX, [BOX, BOX]])
    assert not accepts(boxes(1, 2), [[[*BOX, 5.0]], [BOX, BOX]])


def test_the_share_of_one_output_does_not_cover_another():
    tolerance = Tolerance(outputs={"a": {"max_differing": "50%"}})
    right, off = np.array([1, 2]), np.array([1, 3])
    assert compare({"a": right, "b": right}, {"a": off, "b": right}, tolerance).is_acceptable()
    assert not compare({"a": right, "b": right}, {"a": right, "b": off}, tolerance).is_acceptable()


def test_a_sample_may_exceed_the_share_by_chance():
    covers = Allowance("0.5%").covers
    assert [covers(bad, 24, is_sample=True) for bad in (1, 2, 3)] == [True, True, False]
    assert [covers(bad, 1000) for bad in (5, 6)] == [True, False]
    assert not Allowance().covers(1, 1000, is_sample=True)


@pytest.mark.parametrize(
    ("differs", "excused"),
    [
        (lambda n: n % 100 < 2, True),
        (lambda n: n % 100 < 3, False),
        (lambda n: n % 67 == 66, True),
        (lambda n: n % 31 == 30, False),
    ],
)
def test_replies_are_tallied_one_at_a_time(differs, excused):
    tally, reply = RunningAllowance(100, is_sample=False), {Allowance("2%"): np.array([True])}
    replies = filter(differs, range(5000))
    assert all(tally.excuses(reply, np.array([n % 100]), n + 1) for n in replies) == excused


@pytest.mark.parametrize("share", [0.5, "100%", "-1%", "some"])
def test_a_share_is_a_percentage(share):
    with pytest.raises(ValueError, match="write it like"):
        Tolerance(max_differing=share)
