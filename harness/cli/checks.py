"""`harness checks`."""

from typing import Annotated

import typer


def command(
    pattern: Annotated[str, typer.Argument(help="Only checks like this, as in 'v2.*'.")] = "*",
    markdown: Annotated[bool, typer.Option("--markdown", help="As the reference page.")] = False,
) -> None:
    """List every check with its level, rule and source."""
    from fnmatch import fnmatchcase

    from harness.errors import HarnessError
    from harness.suite.runner.catalog import all_checks
    from harness.suite.runner.listing import as_markdown, as_text
    from harness.target.base import suggestion

    checks = [check for check in all_checks() if fnmatchcase(check.id, pattern)]
    if not checks:
        advice = suggestion(pattern, (check.id for check in all_checks()))
        raise HarnessError(f"no check is like {pattern!r}; {advice}")
    typer.echo((as_markdown if markdown else as_text)(checks), nl=False)
