"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

ReportFolder = Annotated[
    Path | None,
    typer.Option("--report", metavar="DIR", help="Write report.json, junit.xml and report.html."),
]
