"""A run that does not finish leaves no earlier pass in its report folder."""

import sys

import pytest

from harness import cli
from harness._util.report_folder import SET_ASIDE, set_aside_earlier_report
from harness.report import Delivery
from harness.report.files import read_report, write_reports
from tests.support.command import harness
from tests.support.reports import result, suite


@pytest.fixture
def passed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_reports(report := suite(result()), tmp_path / "out")
    return report


@pytest.mark.parametrize(
    "words",
    [
        "conformance absent.toml --report out",
        "load absent.toml --rate fast --report=out",
        "capacity --no-such-option --report out",
        "diff --report out --baseline",
        "report absent --report out",
    ],
)
def test_bad_arguments_leave_no_pass(passed, tmp_path, monkeypatch, words):
    assert harness("report", "out").code == 0
    monkeypatch.setattr(sys, "argv", ["harness", *words.split()])
    assert cli._run() == 2
    assert [file.name for file in (tmp_path / "out").iterdir()] == [SET_ASIDE]
    ended = harness("report", "out")
    assert ended.code == 2 and "did not finish" in ended.text


@pytest.mark.parametrize("baseline", ["out", "out/report.json"])
def test_the_baseline_outlives_runs_that_do_not_finish(passed, tmp_path, baseline):
    for _ in range(2):
        set_aside_earlier_report(["diff", "--report", "out", "--baseline", baseline])
    assert Delivery(tmp_path / "out", tmp_path / baseline).finish(passed) == 0
    assert read_report(tmp_path / "out").baseline.since == passed.environment.finished
    assert not (tmp_path / "out" / SET_ASIDE).exists()


@pytest.mark.parametrize(
    "words",
    ["report out --report out", "report out/report.json --report out", "load --report out -h"],
)
def test_an_input_stays_and_help_changes_nothing(passed, tmp_path, words):
    set_aside_earlier_report(words.split())
    assert len(list((tmp_path / "out").iterdir())) == 4


def test_a_part_that_did_not_finish_fails_the_merge(passed, tmp_path):
    write_reports(passed, tmp_path / "out/part")
    set_aside_earlier_report(["diff", "--report", "out/part"])
    assert harness("report", "out").code == 2
