"""`harness gate`."""

from functools import partial
from typing import Annotated

import typer

from harness.asking.window import CONCURRENCY
from harness.cli.diff import Limit, NewEndpoint, OldEndpoint
from harness.cli.shared.next_step import conclude
from harness.cli.shared.options import BothEndpoints, DataName, InFlight, ReportFolder, WithoutRows
from harness.cli.shared.pairs import compare_sides


def command(
    ctx: typer.Context,
    old: Annotated[
        str,
        typer.Argument(
            metavar="OLD",
            help="The model in production: a target file, a recording, a log, a reference server, "
            "or a folder of target files or recordings. The rows come from this side.",
        ),
    ],
    new: Annotated[
        str, typer.Argument(metavar="NEW", help="The candidate. Two folders are paired by name.")
    ],
    data: DataName = None,
    endpoint: BothEndpoints = None,
    old_endpoint: OldEndpoint = None,
    new_endpoint: NewEndpoint = None,
    limit: Limit = None,
    slices: Annotated[
        list[str] | None,
        typer.Option(
            "--slice",
            metavar="COLUMN",
            help="Also judge each group of rows that share a value of this column. Repeatable.",
        ),
    ] = None,
    max_drop: Annotated[
        str | None,
        typer.Option(
            metavar="SHARE",
            help="How many points accuracy and AUC may fall, or how far the mean absolute error "
            "may rise. Default: 1%.",
        ),
    ] = None,
    max_slower: Annotated[
        str | None, typer.Option(metavar="SHARE", help="How far latency may rise. Default: 20%.")
    ] = None,
    rate: Annotated[
        float | None,
        typer.Option(
            metavar="N",
            help="Requests a second to each server. Default: a third of what the slower one is "
            "seen to answer, up to 30.",
        ),
    ] = None,
    replay: Annotated[
        float | None,
        typer.Option(
            metavar="SPEED",
            help="Take the load from the log that holds the rows. 2 is twice as fast.",
        ),
    ] = None,
    max_time: Annotated[
        str, typer.Option(metavar="TIME", help="The longest that the load may take to decide.")
    ] = "3m",
    concurrency: InFlight = CONCURRENCY,
    report_folder: ReportFolder = None,
    without_rows: WithoutRows = False,
) -> None:
    """Judge whether a new model is no worse than the one in production."""
    from harness.gate import run_gate
    from harness.load.plan import option_seconds
    from harness.report import Delivery
    from harness.report.progress import progress_bar

    delivery = Delivery(report_folder, without_rows=without_rows, kind="gate")
    with progress_bar("Gating") as progress:
        gate = partial(
            run_gate,
            data=data,
            old_endpoint=old_endpoint or endpoint,
            new_endpoint=new_endpoint or endpoint,
            limit=limit,
            slices=slices or (),
            max_drop=max_drop,
            max_slower=max_slower,
            rate=rate,
            replay=replay,
            max_time_s=option_seconds("--max-time", max_time),
            concurrency=concurrency,
            progress=progress,
        )
        report = compare_sides(old, new, gate)
    conclude(ctx, delivery, report, old, new)
