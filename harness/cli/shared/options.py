"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

from harness.errors import HarnessError


def bad_arguments(sentence: str) -> HarnessError:
    return HarnessError.because(sentence, code="arguments")


def percentage(text: str | float) -> float:
    """It may have the percent sign that a SHARE has."""
    number = float(str(text).removesuffix("%"))
    if number < 0:
        raise typer.BadParameter(f"{text} is below 0")
    return number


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
        parser=percentage,
        help="Let --baseline decide the verdict: fail if a check got worse, or if a figure such as "
        "p99 is worse by more than this percentage and by more than noise.",
    ),
]
InFlight = Annotated[
    int,
    typer.Option(
        "--concurrency",
        min=1,
        metavar="N",
        help="The most requests in flight on a server while the rows are asked. Fewer are used if "
        "it slows down.",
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
DataName = Annotated[
    str | None,
    typer.Option(
        "--data",
        metavar="NAME|PATH",
        help="A file of rows, or the name of a [[data]] in the target file. Default: its first.",
    ),
]
BothEndpoints = Annotated[
    str | None,
    typer.Option(
        "--endpoint", "--protocol", metavar="NAME", help="The endpoint or protocol of both sides."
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
