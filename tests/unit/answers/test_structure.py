"""Ids, lists, rankings and nulls, at any depth."""

import pytest

from harness.answers.compare import compare
from harness.target.model import Tolerance
from tests.support import structured
from tests.support.structured import objects, pairs
from tests.unit.answers.judging import decoded, tallied

A, B, C, D, E = range(1_000_001, 1_000_006)
TOP = [(A, 0.9), (B, 0.7), (C, 0.7), (D, 0.4)]


def parallel(items):
    return {"ids": [item for item, _ in items], "scores": [score for _, score in items]}


FORMS = [
    objects,
    pairs,
    parallel,
    lambda items: {"result": parallel(items)},
    lambda items: {"scores": pairs(items)},
    lambda items: [[f"doc-{item}", score] for item, score in items],
    lambda items: [{"item": float(item), "value": score} for item, score in items],
    lambda items: [e | {"rank": place} for place, e in enumerate(objects(items), 1)],
]


def same(old, new, **keys):
    return compare(decoded([old]), decoded([new]), Tolerance(**keys)).same


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    ("old", "new", "keys", "is_same"),
    [
        (TOP, [(A, 0.9), (C, 0.7), (B, 0.7), (D, 0.4)], {}, True),
        (TOP, [(A, 0.9), (B, 0.7), (C, 0.7), (E, 0.4)], {}, True),
        (TOP, [(A, 0.9), (B, 0.7), (C, 0.7), (E, 0.39)], {}, False),
        (TOP, [(A, 0.9), (B, 0.7), (C, 0.7), (A, 0.4)], {}, False),
        (TOP, [(A, 0.9), (B, 0.7), (E, 0.7), (D, 0.4)], {}, False),
        (TOP, [(B, 0.9), (A, 0.7), (C, 0.7), (D, 0.4)], {}, False),
        (TOP, [(A, 0.9), (C, 0.701), (B, 0.699), (D, 0.4)], {}, False),
        (TOP, [(A, 0.9), (C, 0.701), (B, 0.699), (D, 0.4)], {"atol": 0.01}, True),
        (TOP, TOP[::-1], {}, False),
        (TOP, TOP[:3], {}, False),
        (TOP, [(E, 0.9), *TOP[1:]], {"atol": 50, "rtol": 0.1}, False),
        (TOP, [(E, 0.9), *TOP[1:]], {"min_cosine": 0.5}, False),
        (TOP[::-1], [(D, 0.4), (B, 0.7), (C, 0.7), (A, 0.9)], {}, True),
        ([(A, 0.5), (B, 0.5)], [(B, 0.5), (A, 0.5)], {}, True),
        ([(A, 0.5), (B, 0.5)], [(C, 0.5), (D, 0.5)], {}, False),
        ([(A, 0.7), (B, 0.3)], [(A, 0.7), (C, 0.3)], {}, False),
        ([(A, 1.0)], [(B, 1.0)], {}, False),
        ([(A, 1), (B, 0)], [(A, 0.9999999), (B, 1e-9)], {}, True),
        (TOP, [(C, 0.8), (A, 0.6), (B, 0.5), (E, 0.1)], {"top_k": 3}, True),
        (TOP, [(C, 0.8), (A, 0.6), (B, 0.5), (E, 0.1)], {"top_k": 2}, True),
        (TOP, [(C, 0.8), (A, 0.6), (B, 0.5), (E, 0.1)], {"top_k": 1}, False),
        (TOP, [(C, 0.8), (B, 0.6), (A, 0.5), (D, 0.1)], {"top_k": 2}, False),
        (TOP, [(A, 0.9), (E, 0.7), (B, 0.7), (D, 0.4)], {"top_k": 2}, False),
        (TOP, TOP[::-1], {"top_k": 1}, False),
    ],
)
def test_only_ties_may_swap_in_a_ranking_of_any_form(form, old, new, keys, is_same):
    assert same(form(old), form(new), **keys) == is_same


@pytest.mark.parametrize(("form", "key"), [(objects, "item_id"), (pairs, "0"), (parallel, "ids")])
def test_match_by_allows_any_order_and_nothing_else(form, key):
    old, new = form(TOP), form([TOP[3], *TOP[:3]])
    assert f'match_by = "{key}"' in tallied([old], [new]).judge().reason
    assert tallied([old], [new], match_by=key).fault() is None
    assert not same(old, form([(D, 0.9), (A, 0.4), *TOP[1:3]]), match_by=key)


def box(label, score, left):
    return {"label": label, "score": score, "box": {"xmin": left, "xmax": left + 9}}


def word(group, score, start):
    return {"entity_group": group, "score": score, "word": f"w{score}", "start": start}


@pytest.mark.parametrize(
    ("old", "new", "keys", "is_same"),
    [
        (250000.0, 250001.0, {}, True),
        (250000, 250000.5, {}, True),
        ([2e7, 3e7], [2e7 + 2, 3e7], {}, True),
        ({"user_id": 250000.0}, {"user_id": 250001.0}, {}, False),
        ([float(A), float(B)], [float(A), float(C)], {}, False),
        ([A, B], [A, C], {"min_cosine": 0.9}, False),
        ([A, 0.5], [B, 0.5], {}, False),
        (objects(TOP), objects([*TOP[:3], (None, 0.4)]), {}, False),
        ([A, B, C], [B, A, D], {"top_k": 2}, True),
        ([A, B, C], [C, A, B], {"top_k": 2}, False),
        ([10, 20], [11, 20], {"atol": 1}, True),
        ({"kind": 1, "price": 9.5}, {"kind": 2, "price": 9.5}, {"atol": 5}, False),
        ([{"ok": True}], [{"ok": 1}], {}, False),
        ([{"a": 1}], [{"a": 1, "b": 2}], {}, False),
        ([box("cat", 0.9, 5)], [box("cat", 0.9, 6)], {"atol": 1}, True),
        ([box("a", 0.5, 5), box("a", 0.5, 70)], [box("a", 0.5, 70), box("a", 0.5, 5)], {}, True),
        ([box("a", 0.9, 5), box("b", 0.5, 70)], [box("a", 0.9, 5), box("c", 0.5, 70)], {}, False),
        ([word("A", 0.9, 1), word("B", 0.5, 7)], [word("A", 0.9, 1), word("B", 0.5, 8)], {}, False),
        ([{"id": 1, "v": [1.5, 2.5]}], [{"id": 1, "v": [3.0, 5.1]}], {"min_cosine": 0.99}, True),
        ([{"id": 1, "v": [1.5, 2.5]}], [{"id": 2, "v": [1.5, 2.5]}], {"min_cosine": 0.99}, False),
        ({"a": [1.5, 2.5], "b": [0.5, 1.0]}, {"a": [1.5, 2.5], "b": [5, 10]}, {"top_k": 1}, False),
        (
            parallel(TOP),
            parallel([(n, s / 2) for n, s in TOP]),
            {"outputs": {"ids": {"top_k": 2}}},
            False,
        ),
    ],
)
def test_types_keep_their_meaning(old, new, keys, is_same):
    assert same(old, new, **keys) == is_same


@pytest.mark.parametrize(
    ("answer", "keys", "code"),
    [
        (0.5, {"min_cosine": 0.9}, "idle-rule"),
        ([A, B], {"min_cosine": 0.9}, "idle-rule"),
        (pairs(TOP), {"min_cosine": 0.9}, "idle-rule"),
        ("cat", {"top_k": 1}, "idle-rule"),
        (objects(TOP), {"match_by": "lable"}, "idle-rule"),
        ({"a": [0.5, 1.5], "b": 0.5}, {"outputs": {"b": {"top_k": 1}}}, "idle-rule"),
        ({"a": [0.5, 1.5], "b": [0.5, 2.5]}, {"min_cosine": 0.9}, "unclear-rule"),
        ({"a": [0.5, 1.5], "b": [0.5, 2.5]}, {"outputs": {"a": {"min_cosine": 0.9}}}, None),
        ({"a": [0.5, 1.5], "b": 0.5}, {"min_cosine": 0.9}, None),
        ([], {"match_by": "label"}, None),
        *((form(TOP), {"top_k": 2}, None) for form in FORMS),
    ],
)
def test_a_rule_must_meet_one_thing(answer, keys, code):
    fault = tallied([answer], [answer], **keys).fault()
    assert (fault and (fault.verdict, fault.reason.code)) == (code and ("error", code))


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("scores", [(0.9, 0.8, 0.4), (0.7, 0.7, 0.4), (0.9, 0.4, 0.4)])
def test_ties_do_not_excuse_a_wrong_last_id_in_every_row(form, scores):
    old, new = (
        [form([(A * n, 0.95), *zip((B, C, last), scores, strict=True)]) for n in range(2, 12)]
        for last in (D, E)
    )
    assert tallied(old, new).judge().reason.code == "tied-ids"
    assert "in 2, other ids tied" in tallied(old, new[:2] + old[2:]).judge().reason


def test_a_ranking_has_an_overlap_and_a_correlation():
    new = [(B, 0.9), (A, 0.7), (C, 0.7), (E, 0.3)]
    reason = tallied([pairs(TOP)] * 2, [pairs(TOP), pairs(new)]).judge().reason
    assert "overlap at 4 is 0.875, rank correlation 0.75" in reason


def test_a_difference_names_its_path_and_keeps_its_error():
    old = [{"entities": structured.entities(n)} for n in range(3)]
    new = [{"entities": structured.entities(n)} for n in range(3)]
    new[2]["entities"][2]["start"] += 1
    new[1]["entities"][0] |= {
        "entity_group": "MISC",
        "score": old[1]["entities"][0]["score"] - 0.25,
    }
    tally = tallied(old, new)
    assert tally.wrong.worst[0].differences == ["entities[2].start: 24, was 23"]
    assert (tally.flipped, tally.max_abs_error) == (1, pytest.approx(0.25))
    assert "24, was" not in tally.judge().reason.without_rows()


@pytest.mark.parametrize("names", [("low", "high"), (0, 1), (False, True)])
def test_a_flipped_label_counts_once_and_keeps_the_error_of_its_score(names):
    old, new = (
        [{"score": score, "label": names[score > 0.5]} for score in scores]
        for scores in ([0.9, 0.8, 0.2], [0.3, 0.81, 0.2])
    )
    tally = tallied(old, new)
    assert [row.error for row in tally.wrong.worst] == pytest.approx([0.6, 0.01])
    assert [output.flipped for output in tally.outputs.values()] == [0, tally.flipped] == [0, 1]


@pytest.mark.parametrize(
    ("usual", "odd", "verdict"),
    [
        (lambda n: n / 7, None, "inconclusive"),
        (structured.embedding, [None] * 32, "inconclusive"),
        (structured.labels, None, "inconclusive"),
        (structured.labels, [{"label": "negative", "score": None}], "inconclusive"),
        (lambda n: [[A, n / 7]], [[A, None]], "inconclusive"),
        (structured.entities, [], "pass"),
        (lambda n: {"score": n / 7, "note": "late"}, {"score": 0.5, "note": None}, "pass"),
    ],
)
def test_nulls_among_numbers_are_no_pass_unless_expected(usual, odd, verdict):
    answers = [*map(usual, range(9)), odd]
    assert tallied(answers, answers, is_own=True).judge().verdict == verdict
    assert tallied(answers, answers).judge().verdict == "pass"


def test_an_expected_name_may_be_a_path_and_an_unknown_one_lists_the_outputs():
    new = [{"result": {"score": n / 7, "id": n}, "scores": [0.5, n / 9]} for n in range(3)]
    old = [{"result.score": n / 7, "scores[1]": n / 9} for n in range(3)]
    assert tallied(old, new).judge().verdict == "pass"
    reason = tallied([row | {"scoer": 0.5} for row in old], new).judge().reason
    assert "'scoer' is missing" in reason and "has the outputs result, scores" in reason
