"""`harness report`."""

from pathlib import Path
from typing import Annotated

import typer

from harness.cli.shared.next_step import conclude
from harness.cli.shared.options import Baseline, Margin, ReportFolder, WithoutRows


def command(
    ctx: typer.Context,
    paths: Annotated[
        list[Path],
        typer.Argument(metavar="PATH...", help="report.json files, or folders to search for them."),
    ],
    expect: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            min=1,
            help="How many reports there should be. Any other number is an error, so that a lost "
            "CI job is noticed.",
        ),
    ] = None,
    report_folder: ReportFolder = None,
    baseline: Baseline = None,
    margin: Margin = None,
    without_rows: WithoutRows = False,
) -> None:
    """Merge the reports of several runs, or print one again and rewrite its files."""
    from harness.report import Delivery
    from harness.report.merge import gather, source_of

    report = gather(paths, expect, report_folder)
    source = source_of(paths[0])
    delivery = Delivery(report_folder, baseline, margin, without_rows, report.kind, source)
    conclude(ctx, delivery, report)
