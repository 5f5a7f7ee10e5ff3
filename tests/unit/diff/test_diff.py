"""diff against models with planted differences."""

import io
import random
from itertools import count

import pytest
from rich.console import Console

from harness.diff import run_diff
from harness.errors import HarnessError
from harness.report.formats.terminal import print_report
from harness.report.progress import progress_bar
from harness.report.redaction import without_rows
from tests.support.diff import Refusal, risk, seeded_rows
from tests.support.fakes import PROTOCOLS, fake_server

pytestmark = pytest.mark.slow


def score(row):
    return risk(row)


def scores(row):
    return [1 - risk(row), risk(row)]


def refusing(rule, status=400):
    def model(row):
        if rule(row):
            raise Refusal(status)
        return risk(row)

    return model


def drawn(report):
    print_report(report, Console(file=(text := io.StringIO()), width=160, markup=False))
    return text.getvalue()


def test_every_protocol_agrees_with_every_other(tmp_path):
    with fake_server(tmp_path) as fake:
        for old, new in zip(PROTOCOLS, [*PROTOCOLS[1:], PROTOCOLS[0]], strict=True):
            report = run_diff(fake.target, fake.target, old_endpoint=old, new_endpoint=new)
            assert (report.verdict, report.rows, report.new.protocol) == ("pass", 40, new)


def test_differing_rows_are_counted_ranked_and_explained_across_chunks(serve):
    old = serve("old", score, rows=9000)
    report = run_diff(old, serve("new", lambda r: risk(r) + (r["city"] == "Lima") * (1 + r["n"])))
    lima = [row["n"] + 1 for row in seeded_rows(9000) if row["city"] == "Lima"]
    assert (report.verdict, report.rows, report.differing) == ("fail", 9000, len(lima))
    assert report.max_abs_error == pytest.approx(lima[-1])
    assert [row.row for row in report.worst] == lima[:-51:-1]
    assert [(p.column, p.condition, p.share_of_others) for p in report.patterns] == [
        ("city", "is 'Lima'", 0)
    ]
    assert (report.histogram[0].high, report.histogram[0].rows) == (0, 9000 - len(lima))
    assert sum(step.differing for step in report.histogram) == len(lima)
    assert "Lima" in drawn(report)
    assert "Lima" not in without_rows(report).model_dump_json()


def test_a_threshold_and_a_missing_value_are_both_found(serve):
    rows = [row | {"city": None} if row["n"] % 5 == 0 else row for row in seeded_rows(600)]
    old = serve("old", lambda row: 5.0, rows=rows)
    new = serve("new", lambda row: 5.0 + (row["city"] is None or risk(row) > 0.8))
    found = {p.column: p.condition for p in run_diff(old, new).patterns}
    assert found.keys() == {"city", "x"}
    assert found["city"] == "is missing"
    assert found["x"].startswith(">= 0.8")


def test_rows_that_differ_by_chance_have_nothing_in_common(serve):
    rng = random.Random(7)
    report = run_diff(serve("old", score), serve("new", lambda r: risk(r) + (rng.random() < 0.2)))
    assert report.differing
    assert not report.patterns


@pytest.mark.parametrize(
    ("old", "new", "change", "cause"),
    [
        (
            scores,
            lambda r: int(risk(r) > 0.5),
            "one number a row, not 2 numbers",
            "NEW with labels",
        ),
        (
            lambda r: "ab"[risk(r) > 0.5],
            scores,
            "2 numbers a row, not one value",
            "OLD with labels",
        ),
        (scores, score, "one number a row, not 2 numbers", 'score = "predictions[1]"'),
        (score, lambda r: [risk(r)] * 2, "2 numbers a row, not one number", "column 0"),
        (
            lambda r: r["n"] % 2,
            lambda r: str(r["n"] % 2),
            "holds text, not number",
            "name the classes",
        ),
        (
            lambda r: r["n"] % 2,
            lambda r: r["n"] % 2 == 1,
            "holds boolean, not number",
            "name the classes",
        ),
        (lambda r: {"a": 1, "b": 2}, lambda r: {"a": 1}, "'b' is missing", None),
        (score, lambda r: 1 - risk(r), None, "1 - p"),
        (lambda r: [risk(r), 3], lambda r: [3, risk(r)], None, "order of columns"),
        (lambda r: r["n"] + 0.5, lambda r: 199.5 - r["n"], None, "to other rows"),
        (lambda r: 1 + risk(r), lambda r: 1.001 + risk(r), None, "lower precision"),
        (score, lambda r: 2.5, None, "every row the same"),
        (score, lambda r: risk(r) * 2 + 1, None, "far more than rounding"),
    ],
)
def test_changes_and_their_causes_are_named(serve, old, new, change, cause):
    report = run_diff(serve("old", old), serve("new", new))
    assert (report.verdict, report.differing) == ("fail", 200)
    assert [change in text for text in report.changes] == [True] * bool(change)
    assert [cause in text for text in report.causes] == [True] * bool(cause)


def test_a_retrained_model_is_not_said_to_mix_up_its_rows(serve):
    def retrained(row):
        return row["n"] / 200 + (0.12 if row["n"] == 50 else 0.02)

    report = run_diff(serve("old", lambda r: r["n"] / 200), serve("new", retrained), atol=0.1)
    assert (report.differing, report.causes) == (1, [])


def test_flipped_labels_are_counted_for_labels_and_for_scores(serve):
    def model(cut):
        return lambda r: {"word": "yes" if r["n"] >= cut else "no", "p": 0.4 + (r["n"] >= cut) / 5}

    report = run_diff(serve("old", model(100)), serve("new", model(103)))
    assert report.flipped == 3
    flips = {(flip.output, flip.old, flip.new, flip.rows) for flip in report.flips}
    assert flips == {("word", "yes", "no", 3)}
    scored = run_diff(*(serve(f"p{n}", lambda r, n=n: model(n)(r)["p"]) for n in (100, 103)))
    assert [(flip.old, flip.new, flip.rows) for flip in scored.flips] == [("1", "0", 3)]


def test_columns_and_outputs_are_mapped_by_name_on_each_side(serve):
    old = serve(
        "old", lambda r: {"p": risk(r, "size"), "n": r["n"]}, data={"rename": {"x": "size"}}
    )
    new = serve(
        "new",
        lambda r: {"scores": scores(r), "count": r["N"]},
        data={"rename": {"n": "N"}},
        outputs={"p": "scores[1]", "n": "count"},
    )
    assert run_diff(old, new).verdict == "pass"


def test_tolerance_comes_from_either_target_or_from_the_caller(serve):
    def near(row):
        return risk(row) + 0.01

    old, loose = serve("old", score), serve("new", near, tolerance={"atol": 0.02})
    assert run_diff(old, loose).verdict == "pass"
    assert run_diff(old, loose, atol=0.001).verdict == "fail"
    with pytest.raises(HarnessError, match="finite"):
        run_diff(old, loose, atol=float("nan"))


def test_a_refused_batch_is_narrowed_to_its_rows(serve):
    old = serve("old", refusing(lambda row: row["n"] in (3, 50)))
    report = run_diff(old, serve("new", refusing(lambda row: row["n"] in (50, 77, 78), 500)))
    assert (report.refused_by_old, report.refused_by_new, report.refused_by_both) == (1, 2, 1)
    assert (report.verdict, report.rows, report.differing) == ("fail", 199, 3)
    assert sorted(row.row for row in report.worst) == [4, 78, 79]
    assert "HTTP 500: will not" in drawn(report)


def test_rows_that_cannot_be_sent_are_skipped_and_counted(serve):
    old = serve("old", score, rows=[{"x": 0.5}, {"x": 0.1}, {"x": float("inf")}])
    report = run_diff(old, serve("new", score))
    assert (report.verdict, report.rows, report.skipped) == ("pass", 2, 1)
    assert "1 more could not be compared" in report.reason


@pytest.mark.parametrize(
    ("old", "new", "verdict"),
    [
        (refusing(bool, 500), refusing(bool, 500), "fail"),
        (refusing(bool, 500), score, "fail"),
        (score, refusing(bool, 500), "fail"),
        (lambda row: None, lambda row: None, "inconclusive"),
    ],
)
def test_nothing_compared_is_never_a_pass(serve, old, new, verdict):
    assert run_diff(serve("old", old, rows=4), serve("new", new)).verdict == verdict


def test_a_side_that_refuses_every_row_is_an_error_about_its_target(serve):
    with pytest.raises(HarnessError, match=r"new\.toml: .*HTTP 400: will not; .*`columns`"):
        run_diff(serve("old", score, rows=4), serve("new", refusing(bool)))


@pytest.mark.parametrize("status", [500, 503])
def test_a_server_that_stops_answering_ends_the_run_early(serve, status):
    calls = count()
    dying = serve("new", refusing(lambda row: next(calls) > 513, status), rows=9000)
    report = run_diff(serve("old", score), dying)
    assert (report.verdict, report.rows, report.differing) == ("error", 512, 0)
    assert "NEW stopped answering" in report.reason
    assert next(calls) < 700


def test_an_error_names_the_target_file_to_edit(serve):
    small = serve("new", lambda row: "x" * 5000, limits={"reply_mb": 0.001})
    with pytest.raises(HarnessError, match=r"new\.toml: .*reply_mb"):
        run_diff(serve("old", score), small)


def test_a_passing_outage_is_not_held_against_the_rows(serve):
    calls = count()
    busy = serve("new", refusing(lambda row: next(calls) == 5, 503))
    assert run_diff(serve("old", score), busy).verdict == "pass"


def test_each_side_gets_batches_of_its_own_size(tmp_path):
    only = {"protocols": ["v2-rest"]}
    with (
        fake_server(tmp_path, name="old", **only) as old,
        fake_server(tmp_path, name="new", max_batch=8, **only) as new,
    ):
        assert run_diff(old.target, new.target).verdict == "pass"
        assert (old.model.last_batch, new.model.last_batch) == (40, 8)
        old.model.flags.add("batch_dependent")
        alone = new.target.model_copy(update={"rowwise": False})
        assert run_diff(old.target, alone).verdict == "pass"


@pytest.mark.parametrize(
    ("shift", "steady", "verdict"), [(0, 1, "inconclusive"), (0.03, 1, "fail"), (0, 2, "fail")]
)
def test_noise_is_told_from_change_in_each_output(serve, shift, steady, verdict):
    rng = random.Random(1)
    old = serve("old", lambda r: {"noisy": rng.random() / 100, "steady": 1})
    new = serve("new", lambda r: {"noisy": rng.random() / 100 + shift, "steady": steady})
    report = run_diff(old, new)
    assert report.verdict == verdict
    assert [bool(output.noise.differing) for output in report.outputs] == [True, False]


def test_noise_that_starts_late_in_the_file_is_still_found(serve):
    rng = random.Random(1)

    def noisy(row):
        return 2 + (row["n"] > 4100) * rng.random()

    assert run_diff(serve("old", noisy, rows=4500), serve("new", noisy)).verdict == "inconclusive"


def test_a_servers_words_cannot_drive_the_terminal(serve):
    report = run_diff(serve("old", lambda row: "a"), serve("new", lambda row: "\x1b[2J[red]b"))
    assert "\x1b" not in drawn(report)
    assert "[red]b" in drawn(report)


@pytest.mark.parametrize(
    ("terminal", "shows"), [("1", "100000/100000"), ("0", "50,000 of 100,000")]
)
def test_progress_is_a_bar_on_a_terminal_and_lines_in_a_log(monkeypatch, capsys, terminal, shows):
    monkeypatch.setenv("TTY_COMPATIBLE", terminal)
    monkeypatch.setenv("TERM", "xterm")
    with progress_bar("Comparing") as progress:
        progress(50_000, 100_000)
        progress(100_000, 100_000)
    assert shows in capsys.readouterr().err


@pytest.mark.parametrize(("model", "noted"), [(lambda _: 0, True), (lambda row: risk(row), False)])
def test_one_constant_answer_is_no_pass(serve, model, noted):
    report = run_diff(serve("old", model), serve("new", model))
    assert (report.verdict == "inconclusive") == ("have one answer" in report.reason) == noted
