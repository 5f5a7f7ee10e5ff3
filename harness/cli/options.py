"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

ReportFolder = Annotated[
    Path | None,
    typer.Option(
        "--report", metavar="DIR", help="Write report.html, report.json, junit.xml and summary.md."
    ),
]
Baseline = Annotated[
    Path | None,
    typer.Option(
        "--baseline",
        metavar="FILE",
        help="Show what changed since this report.json. Add --margin to fail on a regression.",
    ),
]
Margin = Annotated[
    float | None,
    typer.Option(
        "--margin",
        metavar="PERCENT",
        min=0,
        help="Let --baseline decide the verdict: fail if a check got worse, or if a figure such as "
        "p99 is worse by more than this percentage and by more than noise.",
    ),
]
WithoutRows = Annotated[
    bool, typer.Option("--without-rows", help="Leave your rows and their answers out of reports.")
]
CheckFiles = Annotated[
    list[Path] | None,
    typer.Option("--check-file", metavar="FILE", help="A Python file with checks of your own."),
]
Url = Annotated[
    str | None,
    typer.Option(
        "--url", metavar="URL", help="Use this address in place of those in the target file."
    ),
]
Model = Annotated[
    str | None,
    typer.Option(
        "--model", metavar="NAME", help="Use this model name in place of the target file's."
    ),
]
OneEndpoint = Annotated[
    str | None,
    typer.Option(
        "--endpoint",
        "--protocol",
        metavar="NAME",
        help="The endpoint to use, by name or protocol. Default: the first.",
    ),
]
