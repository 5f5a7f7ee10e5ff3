"""A user's own checks run with ours, and reach the same report."""

import pytest

from harness import run_conformance
from tests.integration.docs.pages import blocks
from tests.support.command import harness
from tests.support.fakes import fake_server

HEAD = "from harness.suite.check import *\n"
MORE = """
@check("risk.asserts", "required", "A rule.")
def asserts(ctx):
    assert ctx.client.predict(ctx.rows().data.take([0])).model_name == "other"

@check("risk.bug", "required", "A rule.")
def bug(ctx):
    1 / 0

@check("risk.needs", "required", "A rule.", needs=[needs.key("latency")])
def test_needs(ctx):
    raise Violation("it ran")
"""


def test_they_run_on_the_targets_that_name_them(tmp_path):
    example, _ = blocks("docs/guides/write-your-own-checks.md", "python")
    (tmp_path / "mine.py").write_text(example + MORE)
    (tmp_path / "conftest.py").write_text("raise SystemExit")
    with (
        fake_server(tmp_path, protocols=["v2-rest"], check_files=["mine.py"]) as named,
        fake_server(tmp_path, protocols=["v2-rest"], name="other") as other,
    ):
        report = run_conformance([named.file, other.target], checks=["risk.*", "accuracy.rows"])
    own = {result.check: result for result in report.results if result.check != "accuracy.rows"}
    assert {result.target for result in own.values()} == {"fake"}
    assert {name: result.standing for name, result in own.items()} == {
        "risk.range": "passed",
        "risk.named": "passed",
        "risk.asserts": "failed",
        "risk.bug": "error",
        "risk.needs": "unsupported",
    }
    assert "'risk' == 'other'" in own["risk.asserts"].message
    assert "/v2/models/risk/infer" in own["risk.asserts"].request
    assert "a fault in mine.py" in own["risk.bug"].message
    assert report.checks["risk.range"].source == "mine.py"


def test_the_listing_shows_what_a_check_needs(tmp_path):
    (tmp_path / "mine.py").write_text(HEAD + MORE)
    assert (
        "Needs: `latency`" in harness("checks", "risk.*", "--check-file", tmp_path / "mine.py").text
    )
    assert "Needs: `metrics.gauge`, rows" in harness("checks", "metrics.gauge").text


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (None, "is not a Python file"),
        ("def (", "cannot load the checks"),
        ("", "no function with @check"),
        ("def test_plain(): pass", "test_plain has no @check"),
        ("@check('accuracy.rows', 'required', '')\ndef f(ctx): pass", "is taken"),
        ("@check('a.b', 'requried', '')\ndef f(ctx): pass", "did you mean 'required'"),
        ("@check('a.b', 'required', '', on=['v2rest'])\ndef f(ctx): pass", "mean 'v2-rest'"),
    ],
)
def test_a_mistake_in_the_file_is_named(tmp_path, text, message):
    if text is not None:
        (tmp_path / "mine.py").write_text(HEAD + text)
    ended = harness("checks", "--check-file", tmp_path / "mine.py")
    assert (ended.code, message in ended.text) == (2, True), ended.text
