"""docs/reference/commands.md, from what `--help` shows."""

import inspect
import re

import typer

from harness.cli.app import build_app
from tests.support.pages.table import table

_INTRODUCTION = """\
# Commands

`python -m tests.support.pages` writes this page from the commands' own help.

A `TIME` is a number of seconds, or text such as `500ms`, `30s` or `2m`. If an option that takes one
value is repeated, the last counts, with a warning. The exit code is the
[verdict](../explanation/verdicts.md).
"""


def _row(usage, meaning):
    usage = re.sub(r" <(str|list\[\w+\])>$", "", usage)  # A Python type tells a user nothing.
    return f"`{usage}`", meaning.replace("<", "&lt;")


def commands():
    page = _INTRODUCTION
    for name, command in typer.main.get_command(build_app()).commands.items():
        context = typer.Context(command)
        records = filter(None, (parameter.get_help_record(context) for parameter in command.params))
        rows = [_row(*record) for record in records]
        page += f"\n## harness {name}\n\n{inspect.cleandoc(command.help)}\n\n"
        page += table(("Argument", "Meaning"), rows)
    return page
