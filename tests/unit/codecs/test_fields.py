"""Sorting a reply's fields by evidence."""

import random
from typing import Any

from harness.codecs.fields import Sighting, leaves, sort_fields


def kinds(calls: list[Sighting]) -> dict[str, str]:
    return {path: field.kind for path, field in sort_fields(calls).items()}


def test_each_kind_is_told_by_evidence_at_any_depth() -> None:
    chance = random.Random(0)

    def reply(row: int, turn: int) -> dict[str, Any]:
        hit = {"score": row / 7 + chance.random() / 100, "spent": chance.random()}
        return {"ref": f"c{row}", "n": 1.7e9 + turn, "by": "v1", "out": {"hits": [hit, hit]}}

    rows = [*range(20), *range(20)]
    calls = [Sighting({"who": f"c{row}"}, reply(row, turn)) for turn, row in enumerate(rows)]
    assert kinds(calls) == {
        "ref": "echo",
        "n": "volatile",
        "by": "tag",
        "out.hits[].score": "answer",
        "out.hits[].spent": "volatile",
    }


def test_names_count_only_where_no_request_repeats() -> None:
    calls = [Sighting([row], {"latencyMs": row * 3, "id": 9 - row}) for row in range(9)]
    assert kinds(calls) == {"latencyMs": "volatile", "id": "answer"}
    assert kinds(calls * 2) == {"latencyMs": "answer", "id": "answer"}


def test_a_label_that_equals_an_input_by_chance_stays_an_answer() -> None:
    calls = [Sighting({"x": row, "member": row % 2}, {"label": row % 2}) for row in range(9)]
    assert kinds(calls) == {"label": "answer"}


def test_one_flip_among_many_repeats_leaves_a_label_an_answer() -> None:
    calls = [Sighting(row, {"label": "ab"[row % 2]}) for row in range(20)]
    assert kinds([*calls, *calls, Sighting(0, {"label": "b"})]) == {"label": "answer"}


def test_lists_of_objects_are_marked_in_a_path() -> None:
    reply = {"id": 1, "hits": [[{"a": 1, "b": 2}], []], "v": [1, 2]}
    assert {"id", "hits[][].a", "hits[][].b", "v"} <= leaves(reply).keys()
