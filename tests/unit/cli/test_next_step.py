"""The last line of a result. tests/integration/test_first_run.py runs the suggested commands."""

import shlex

import pytest
from typer.main import get_command

from harness.cli import build_app
from harness.cli.shared.next_step import next_step
from harness.reasons import Reason
from harness.results.base import Verdict
from tests.support.command import harness
from tests.support.reports import capacity, conformance, diff, load, result, save, suite

COMMANDS = get_command(build_app()).commands
SAME = diff().model_copy(update={"verdict": Verdict.PASS})
RECORDED = SAME.model_copy(update={"old": SAME.old.model_copy(update={"recording": "a.parquet"})})


def step_after(line, report):
    """The options come from the real parser, so they have the names and types that a run has."""
    name, *words = shlex.split(line)
    given = COMMANDS[name].make_context(name, list(words)).params
    return next_step(report, [w for w in words if w.endswith((".toml", ".parquet"))], given)


@pytest.mark.parametrize(
    ("line", "report", "suggested"),
    [
        ("conformance 'a b.toml'", suite(result()), "load 'a b.toml' --rate 10"),
        (
            "conformance a.toml --endpoint x --endpoint y --url http://127.0.0.1:1",
            suite(result()),
            "load a.toml --endpoint x --url http://127.0.0.1:1 --rate 10",
        ),
        (
            "load a.toml --rate 5 --url http://127.0.0.1:1/?key=secret",
            load(objectives=[]),
            "capacity a.toml --url URL --slo 'p95<100ms'",
        ),
        (
            "load a.toml --replay 2 --slo p99<50ms",
            load(p99=80),
            "capacity a.toml --slo 'p99<50ms' --replay",
        ),
        ("load a.toml --rate 5 --batch 4 --model m", load("wrong"), "conformance a.toml --model m"),
        (
            "capacity a.toml --batch 4",
            capacity(),
            "load a.toml --batch 4 --rate 200 --duration 10m",
        ),
        ("diff a.toml b.toml --rtol 0.1", SAME, "explore a.toml b.toml --rtol 0.1"),
        ("diff a.toml b.toml --data x --rtol 0.1", diff(), "gate a.toml b.toml --data x"),
        ("diff a.parquet b.toml --new-endpoint x", RECORDED, "load b.toml --endpoint x --rate 10"),
    ],
)
def test_a_suggested_command_keeps_what_was_tested_and_is_accepted(line, report, suggested):
    assert step_after(line, report).partition(": harness ")[2] == suggested
    name, *words = shlex.split(suggested)
    COMMANDS[name].make_context(name, words)


def test_load_is_not_suggested_for_a_target_without_rows(tmp_path):
    (file := tmp_path / "a.toml").write_text(
        'name = "a"\n[[endpoints]]\nprotocol = "json"\nurl = "http://127.0.0.1:1"'
    )
    assert step_after(f"conformance {file}", suite(result())).endswith("[[data]] with your rows")
    assert step_after(f"diff a.parquet {file}", RECORDED).endswith("--data a.parquet --rate 10")


@pytest.mark.parametrize(
    ("report", "step"),
    [
        (conformance(), "fix the first problem above"),
        (load(), "keep this report with --report DIR"),
        (load(verdict="inconclusive", reason=Reason("few", "few", advice="wait")), "wait"),
        (load(verdict="error"), "deal with the cause above"),
    ],
)
def test_every_verdict_ends_with_one_step(tmp_path, report, step):
    save(tmp_path, report)
    text = harness("report", tmp_path).text
    assert text.count("Next: ") == 1 and text.splitlines()[-1].startswith(f"Next: {step}")


def test_a_plain_pass_leads_with_what_was_proved_and_offers_a_few_more(tmp_path):
    idle = ["trace.a", "v2.b", "stream.c", "latency.objectives", "accuracy.labels"]
    lacking = [result(check, "unsupported", message=f"lacks {check}") for check in idle]
    save(tmp_path, suite(result(), *lacking))
    proved, offered = harness("report", tmp_path).text.split("What you could turn on")
    assert "The rule of accuracy.rows." in proved and "unsupported" not in proved
    assert [line.split()[0] for line in offered.splitlines()[2:4]] == idle[:2:-1]
    assert "and 2 more" in offered


def test_answers_that_were_only_consistent_are_not_said_to_be_proved_right(tmp_path):
    save(tmp_path, suite(result(measured={"reference": "self"})))
    text = harness("report", tmp_path).text
    assert "agree with the server's own" in text and "The rule of" not in text
