"""What holds for every command."""

import re
from collections import defaultdict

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


COMMANDS = get_command(build_app()).commands


def test_the_help_lists_every_command_under_a_question():
    _, *groups = re.split(r"\n\n(?=\w.*\?\n)", harness("--help").text)
    listed = [re.findall(r"^  (\w+)", group, re.MULTILINE) for group in groups]
    assert listed[0] == ["init"] and all(listed)
    assert sorted(name for names in listed for name in names) == sorted(COMMANDS)


@pytest.mark.parametrize("name", COMMANDS)
def test_a_command_shows_each_option_once_and_the_common_ones_first(name):
    text = harness(name, "--help").text
    options = [param.opts[0] for param in COMMANDS[name].params if param.opts[0][0] == "-"]
    assert sorted(re.findall(r"^  (--[\w-]+)", text, re.MULTILINE)) == sorted(options)
    assert not re.search(r"<str>|<list|x>=|\[\[[A-Z]", text)
    if len(options) > 6:
        common, _ = text.split("Common options:")[1].split("Other options:")
        assert 0 < common.count("\n  --") <= 7


def test_a_flag_takes_the_same_kind_of_value_in_every_command():
    kinds = defaultdict(set)
    for name in COMMANDS:
        shown = re.findall(r"^  (--.*?)(?:  |$)", harness(name, "--help").text, re.MULTILINE)
        for *flags, last in (usage.replace(",", "").split() for usage in shown):
            for flag in flags or [last]:
                kinds[flag].add(last if flags else "")
    # `capacity` searches for the speed, and `init` has no target file to take a name from.
    assert {flag: own for flag, own in kinds.items() if len(own) > 1} == {
        "--replay": {"SPEED", ""},
        "--data": {"NAME|PATH", "PATH"},
    }


def test_an_old_name_that_means_something_else_elsewhere_works_but_is_called_old():
    for name, old in (("init", "--encoding"), ("capacity", "--duration")):
        assert any(old in param.opts for param in COMMANDS[name].params)
        assert f"old name, {old}," in " ".join(harness(name, "--help").text.split())
