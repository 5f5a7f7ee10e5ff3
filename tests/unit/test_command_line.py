"""What holds for every command."""

import pytest
from typer.main import get_command

from harness.cli import build_app
from tests.support.command import harness


@pytest.mark.parametrize("name", ["conformance", "load", "capacity", "record", "diff", "init"])
def test_the_options_that_choose_where_to_send(name):
    options = {o for param in get_command(build_app()).commands[name].params for o in param.opts}
    assert "--endpoint" in options
    assert name in ("diff", "init") or {"--url", "--model"} <= options


def test_repeating_an_option_that_takes_one_value_warns():
    words = ["--protocol", "a", "--endpoint=b", "--slo", "p50<1s", "--slo", "p99<1s", "--rate", 1]
    text = harness("load", "none.toml", *words, "--without-rows", "--without-rows").text
    assert [line for line in text.splitlines() if line.startswith("warning")] == [
        "warning: --endpoint or --protocol takes one value but was given 2 times; the last is used"
    ]


@pytest.mark.parametrize(
    ("system", "words", "message"),
    [
        ("Windows", ["serve", "seldon"], "the reference server seldon needs Linux or macOS"),
        ("Windows", ["worker", "127.0.0.1:1"], "generating load needs Linux or macOS"),
        ("Darwin", ["serve", "triton"], "triton needs Linux x86_64, and this is macOS"),
    ],
)
def test_what_cannot_work_on_a_platform_says_so(monkeypatch, system, words, message):
    monkeypatch.setattr("platform.system", lambda: system)
    ended = harness(*words)
    assert ended.code == 2 and message in ended.text and len(ended.text.splitlines()) == 1
