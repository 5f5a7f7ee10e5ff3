"""docs/reference/commands.md, from what `--help` shows."""

import inspect

import typer

from harness.cli.app import build_app, help_row
from tests.support.pages.table import table

_INTRODUCTION = """\
# Commands

`python -m tests.support.pages` writes this page from the commands' own help.

A `TIME` is a number of seconds, or text such as `500ms`, `30s` or `2m`. If an option that takes one
value is repeated, the last counts, with a warning. The exit code is the
[verdict](../explanation/verdicts.md).
"""


def _row(usage, meaning):
    return f"`{usage}`", meaning.replace("<", "&lt;")


def commands():
    page = _INTRODUCTION
    for name, command in typer.main.get_command(build_app()).commands.items():
        context = typer.Context(command)
        rows = [_row(*help_row(parameter, context)) for parameter in command.params]
        page += f"\n## harness {name}\n\n{inspect.cleandoc(command.help)}\n\n"
        page += table(("Argument", "Meaning"), rows)
    return page
