"""Whole runs against planted faults, and against servers that have none."""

import itertools
import json
import math
import random

import pytest

from harness import run_diff, run_explore
from harness.asking import window
from harness.errors import HarnessError
from tests.support.command import harness
from tests.support.diff import Refusal
from tests.support.fakes import PROTOCOLS, fake_server
from tests.support.fakes.serving import Hangup

pytestmark = pytest.mark.slow

TEXTS = [{"text": f"the parcel number {n} came {'very ' * (n % 5)}late"} for n in range(30)]
CITIES = {"Oslo": 0.4, "Lima": -0.3}


def logit(row):
    return (row["amount"] - 400) / 150 + (45 - (row["age"] or 40)) / 25 + CITIES.get(row["city"], 0)


def score(row):
    return 1 / (1 + math.exp(-logit(row)))


def length(row):
    return len(row["text"]) / 7


def failing(model, when, status=500):
    def answer(row):
        if when(row):
            raise Refusal(status)
        return model(row)

    return answer


def first_finding(*targets, **options):
    report = run_explore(*targets, max_findings=1, max_time_s=30, **options)
    assert report.verdict == "fail", report.reason
    return report.found[0]


def test_a_small_jump_on_a_slope_is_found_to_the_cent(serve, tmp_path):
    old = serve("old", lambda row: score(row) + 0.002 * (row["amount"] > 312.07))
    new = serve("new", lambda row: score(row) + 0.002 * (row["amount"] >= 312.07))
    assert run_diff(old, new).verdict == "pass"
    found = first_finding(old, new, out=tmp_path / "found.jsonl")
    assert found.text == f"row {found.example.row}, with amount = 312.07"
    assert (found.depends_on, found.recombined) == (["amount"], 0)
    assert found.example.error == pytest.approx(0.002)
    (tmp_path / "found.jsonl").replace(tmp_path / "rows.jsonl")
    assert run_diff(old, new).verdict == "fail"


def test_gaps_together_shrink_to_one_change(serve):
    new = serve("new", lambda r: 0.5 if r["age"] is None and r["city"] is None else score(r))
    found = first_finding(serve("old", score), new)
    assert list(found.changes.values()) == ["null"]
    assert found.depends_on == ["age", "city"]


def test_each_cause_is_one_finding_with_its_own_share(serve):
    def changed(row):
        return score(row) + (row["amount"] == 0) + (row["city"] == "Lima" and row["age"] is None)

    rows = [{"amount": 1.5 + n, "age": 20 + n % 40, "city": "Lima"} for n in range(50)]
    rows += [{"amount": 2.25 + n, "age": None, "city": "Oslo"} for n in range(50)]
    old, new = serve("old", score, rows=rows), serve("new", changed, rows=rows)
    report = run_explore(old, new, max_time_s=2.5)
    common, corner = report.found
    assert common.depends_on == ["age", "city"]
    assert 0.1 < common.recombined / report.recombined < 0.4
    assert (corner.changes, corner.recombined) == ({"amount": "0.0"}, 0)


def test_a_wrong_last_id_in_every_row_is_no_pass(serve):
    def top(last):
        return lambda row: [
            {"id": n, "score": score(row) / k} for k, n in enumerate((7, 8, last), 3)
        ]

    report = run_explore(serve("old", top(9)), serve("new", top(5)), max_time_s=0.6)
    assert (report.verdict, report.reason.code) == ("inconclusive", "tied-ids")


def test_a_row_that_only_one_side_refuses_is_a_difference(serve):
    new = serve("new", failing(score, lambda row: row["amount"] == 0, 422))
    assert first_finding(serve("old", score), new).trouble == "refusal"


def test_a_difference_in_lone_rows_is_found(serve):
    def lone_gap(rows):
        return [score(row) + (len(rows) == 1 and row["age"] is None) for row in rows]

    assert first_finding(serve("old", score), serve("new", batch=lone_gap)).depends_on == ["age"]


def test_a_server_error_shrinks_to_the_character(serve):
    model = failing(length, lambda row: len(row["text"]) > 1 and max(row["text"]) > "\uffff")
    found = first_finding(serve("one", model, rows=TEXTS))
    assert found.trouble == "server error"
    assert len(found.example.inputs["text"]) == 2


def test_a_null_answer_is_a_finding(serve):
    model = serve("one", lambda row: 1 / row["amount"] if row["amount"] else None)
    found = first_finding(model)
    assert (found.trouble, found.changes) == ("null", {"amount": "0.0"})


def test_text_in_place_of_a_number_is_a_finding(serve):
    model = serve("one", lambda row: 1 / row["amount"] if row["amount"] else "Infinity")
    assert first_finding(model).changes == {"amount": "0.0"}


def test_a_row_that_spoils_its_neighbour_is_shown_beside_it(serve):
    def spoiled(rows):
        return [
            length(row) + any(not other["text"].isascii() for other in rows[:n])
            for n, row in enumerate(rows)
        ]

    found = first_finding(serve("one", batch=spoiled, rows=TEXTS))
    assert (found.batch, found.changed) == (2, [])
    assert not found.beside[0].isascii()


def test_encodings_that_disagree_are_a_finding(serve):
    def by_form(body):
        if isinstance(body, list):
            return [score(row) for row in body]
        rows = [dict(zip(body["columns"], row, strict=True)) for row in body["data"]]
        return [score(row) + (row["amount"] == 0) for row in rows]

    found = first_finding(serve("one", batch=by_form, encodings=("records", "split")))
    assert found.changes == {"amount": "0.0"}
    assert "split" in found.sides[1]


@pytest.mark.parametrize("stays_down", [True, False])
def test_the_row_that_silences_the_server_is_named(serve, stays_down):
    down = []

    def fragile(row):
        if not row["text"] or (down and stays_down):
            down.append(row)
            raise Hangup
        return length(row)

    found = first_finding(serve("one", fragile, rows=TEXTS))
    assert (found.trouble, found.changes, found.batch) == ("silence", {"text": "''"}, 1)


def test_a_refused_row_is_not_blamed_for_the_silence_after_it(serve):
    down = []

    def fragile(row):
        if row["text"] == " " or down:
            down.append(row)
            raise Hangup
        return failing(length, lambda row: not row["text"], 422)(row)

    found = first_finding(serve("one", fragile, rows=TEXTS))
    assert (found.changes, found.batch) == ({"text": "' '"}, 1)


def test_every_row_in_flight_is_a_suspect_if_requests_overlap(serve, tmp_path, monkeypatch):
    monkeypatch.setattr(window, "_ALONE_FIRST_S", 0)
    monkeypatch.setattr(window, "_JITTER_S", 10)
    turns, fatal = itertools.count(), []

    def fragile(row):
        if next(turns) >= 300:
            fatal.append(row)
            raise Hangup
        return score(row)

    found = first_finding(serve("one", fragile, max_batch=1), out=tmp_path / "found.jsonl")
    assert f"any of {found.batch} rows" in found.what
    assert fatal[0] in map(json.loads, (tmp_path / "found.jsonl").read_text().splitlines())


def test_a_strict_server_passes_and_says_what_was_tried(serve):
    model = failing(length, lambda row: not 0 < len(row["text"]) < 500, 422)
    report = run_explore(serve("one", model, rows=TEXTS), max_time_s=1.5)
    assert report.verdict == "pass", report.reason
    assert "unusual text" in report.reason
    assert any(kind.answered < kind.rows for kind in report.tried)


def test_rounding_at_a_decision_boundary_is_no_finding(serve):
    def label(rounding):
        return lambda row: int(0.1 * row["amount"] + 0.3 * (row["age"] or 0.01) + rounding > 50)

    old, new = serve("old", label(1e-6)), serve("new", label(-1e-6))
    report = run_explore(old, new, max_time_s=1.5)
    assert report.verdict == "pass", report.reason
    assert [note.code for note in report.notes] == ["rounding"]


def test_a_last_digit_may_tip_now_and_then_but_not_in_every_other_row(serve):
    old = serve("old", lambda row: round(score(row), 4))
    tipped = serve("new", lambda row: round(score(row), 4) + 1e-4 * (row["amount"] == 0))
    assert run_explore(old, tipped, max_time_s=1).verdict == "pass"
    cut = serve("new", lambda row: math.floor(score(row) * 1e4) / 1e4)
    assert first_finding(old, cut).example.error == pytest.approx(1e-4)


@pytest.mark.parametrize(
    "noisy",
    [
        lambda row: score(row) + random.gauss(0, 0.01),
        lambda row: int(random.random() < score(row)),
        lambda row: score(row) + (row["amount"] == 0) * random.random(),
    ],
    ids=["everywhere", "sampled labels", "in a corner"],
)
def test_noise_is_neither_a_finding_nor_a_pass(serve, noisy):
    report = run_explore(serve("old", noisy), serve("new", noisy), max_time_s=1.5)
    assert (report.verdict, report.reason.code) == ("inconclusive", "noise")


def test_a_difference_far_above_the_noise_is_found(serve):
    old = serve("old", lambda row: score(row) + random.gauss(0, 0.001))
    new = serve("new", lambda row: score(row) + random.gauss(0, 0.001) + (row["amount"] == 0))
    assert first_finding(old, new).changes == {"amount": "0.0"}


def test_a_constant_answer_proves_nothing(serve):
    report = run_explore(serve("one", lambda row: 0.5), max_time_s=1.5)
    assert (report.verdict, report.reason.code) == ("inconclusive", "one-answer")


def test_refusing_what_the_file_lacks_proves_nothing(serve):
    known = {row["text"] for row in TEXTS}
    model = failing(length, lambda row: row["text"] not in known, 400)
    report = run_explore(serve("one", model, rows=TEXTS), max_time_s=1)
    assert report.verdict == "inconclusive"
    assert report.reason.code in ("few-rows", "out-of-time")


def test_out_never_replaces_the_users_rows(serve, tmp_path):
    with pytest.raises(HarnessError, match="the target's own rows"):
        run_explore(one := serve("one", score), out=tmp_path / "rows.jsonl")
    (other := tmp_path / "other.jsonl").write_text(rows := (tmp_path / "rows.jsonl").read_text())
    with pytest.raises(HarnessError, match="the target's own rows"):
        run_explore(one, data=str(other), out=other)
    assert not run_explore(one, out=other, max_time_s=0.2).found
    assert other.read_text() == rows


def test_the_command_follows_a_diff_and_can_leave_rows_out(serve, tmp_path):
    serve("old", lambda row: score(row) + (row["amount"] > 312.07))
    serve("new", lambda row: score(row) + (row["amount"] >= 312.07))
    files, folder = [str(tmp_path / "old.toml"), str(tmp_path / "new.toml")], tmp_path / "report"
    ended = harness("diff", *files, "--atol", "1e-4")
    assert ended.code == 0 and f"harness explore {' '.join(files)} --atol 0.0001" in ended.text
    words = ["explore", *files, "--max-findings", "1", "--report", str(folder)]
    ended = harness(*words)
    assert ended.code == 1 and "with amount = 312.07" in ended.text
    assert "with amount = 312.07" in (folder / "report.html").read_text()
    ended = harness(*words, "--without-rows")
    assert ended.code == 1 and "with amount = ..." in ended.text
    assert not any("312.07" in file.read_text() for file in folder.iterdir())
    assert json.loads((folder / "report.json").read_text())["found"][0]["changed"] == ["amount"]
    assert harness("report", str(folder)).code == 1


def test_every_protocol_and_encoding_of_a_sound_server_agrees(tmp_path, clock):
    def ticking(answer):
        def timed(call):
            clock.now += 0.01
            return answer(call)

        return timed

    with fake_server(tmp_path, wrap=ticking) as fake:
        report = run_explore(fake.target, max_time_s=2)
    assert report.verdict == "pass", report.reason
    assert all(any(protocol in view for view in report.views) for protocol in PROTOCOLS)


def test_a_threshold_inside_a_structured_answer_is_found(serve):
    def offers(applies):
        return lambda r: {"offers": [{"name": "a", "rate": score(r) + 0.01 * applies(r["amount"])}]}

    old, new = (
        serve("old", offers(lambda a: a > 312.07)),
        serve("new", offers(lambda a: a >= 312.07)),
    )
    assert first_finding(old, new).changes == {"amount": "312.07"}
