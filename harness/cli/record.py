"""`harness record`."""

from pathlib import Path
from typing import Annotated

import typer

from harness.asking.window import CONCURRENCY
from harness.cli.diff import Limit, Stream
from harness.cli.shared.next_step import conclude
from harness.cli.shared.options import DataName, InFlight, Model, OneEndpoint, Url


def command(
    ctx: typer.Context,
    target: Annotated[
        str, typer.Argument(metavar="TARGET", help="A target file or a reference server.")
    ],
    out: Annotated[Path, typer.Option(metavar="FILE", help="The Parquet file to write.")],
    data: DataName = None,
    endpoint: OneEndpoint = None,
    url: Url = None,
    model: Model = None,
    limit: Limit = None,
    stream: Stream = False,
    concurrency: InFlight = CONCURRENCY,
    force: Annotated[bool, typer.Option("--force", help="Replace a recording at --out.")] = False,
) -> None:
    """Save a server's answers with their rows, to compare with later."""
    from harness.diff import record
    from harness.reference import open_targets
    from harness.report import Delivery
    from harness.report.progress import progress_bar

    with (
        open_targets([target], url=url, model=model, endpoints=[endpoint]) as (opened,),
        progress_bar("Recording") as progress,
    ):
        report = record(
            opened,
            out,
            data=data,
            endpoint=endpoint,
            limit=limit,
            stream=stream,
            force=force,
            concurrency=concurrency,
            progress=progress,
        )
    conclude(ctx, Delivery(None), report, target)
