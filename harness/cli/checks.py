"""`harness checks`."""

from typing import Annotated

import typer

from harness.cli.shared.options import CheckFiles, bad_arguments


def command(
    pattern: Annotated[
        str,
        typer.Argument(
            metavar="[PATTERN]",
            help="List only the checks whose id matches this pattern, such as 'v2.*'.",
        ),
    ] = "*",
    markdown: Annotated[
        bool, typer.Option("--markdown", help="Print the list as a Markdown page.")
    ] = False,
    files: CheckFiles = None,
) -> None:
    """List every check with its level, its rule, what it needs and its source."""
    from fnmatch import fnmatchcase

    from harness.suite.runner.catalog import all_checks
    from harness.suite.runner.listing import as_markdown, as_text
    from harness.target.base import suggestion

    every = all_checks(files or ())
    checks = [check for check in every if fnmatchcase(check.id, pattern)]
    if not checks:
        advice = suggestion(pattern, (check.id for check in every))
        raise bad_arguments(f"no check is like {pattern!r}; {advice}")
    typer.echo((as_markdown if markdown else as_text)(checks), nl=False)
