"""`harness explore`."""

from pathlib import Path
from typing import Annotated

import typer

from harness.asking.window import CONCURRENCY
from harness.cli import diff
from harness.cli.shared.next_step import conclude
from harness.cli.shared.options import (
    Baseline,
    DataName,
    InFlight,
    Margin,
    ReportFolder,
    WithoutRows,
    bad_arguments,
)

_SIDE = "A target file, or a reference server as SERVER[:VARIANT][@FOLDER]."


def command(
    ctx: typer.Context,
    target: Annotated[
        str, typer.Argument(metavar="TARGET", help=f"{_SIDE} New rows are made from its own.")
    ],
    new: Annotated[
        str | None,
        typer.Argument(metavar="[NEW]", help="With this, look for rows on which the two differ."),
    ] = None,
    data: DataName = None,
    endpoint: Annotated[
        str | None,
        typer.Option(
            "--endpoint",
            "--protocol",
            metavar="NAME",
            help="The endpoint or protocol. Default: all of one target's, or the first of each.",
        ),
    ] = None,
    old_endpoint: diff.OldEndpoint = None,
    new_endpoint: diff.NewEndpoint = None,
    max_time: Annotated[str, typer.Option(metavar="TIME", help="How long to search.")] = "1m",
    max_findings: Annotated[
        int, typer.Option(metavar="N", min=1, help="Stop after this many findings.")
    ] = 10,
    seed: Annotated[int, typer.Option(metavar="N", min=0, help="The random seed for rows.")] = 0,
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Save the rows of the findings in this .jsonl file."),
    ] = None,
    rtol: diff.Rtol = None,
    atol: diff.Atol = None,
    min_cosine: diff.MinCosine = None,
    top_k: diff.TopK = None,
    match_by: diff.MatchBy = None,
    concurrency: InFlight = CONCURRENCY,
    report_folder: ReportFolder = None,
    baseline: Baseline = None,
    margin: Margin = None,
    without_rows: WithoutRows = False,
) -> None:
    """Look for valid rows on which a server fails, or on which two servers differ.

    The rows are unusual ones, which may crash a fragile server.
    """
    from harness.explore import run_explore
    from harness.load.plan import option_seconds
    from harness.reference import open_targets
    from harness.report import Delivery
    from harness.report.progress import progress_bar

    delivery = Delivery(report_folder, baseline, margin, without_rows, kind="explore")
    max_time_s, words = option_seconds("--max-time", max_time), [target, *filter(None, [new])]
    if any(word.lower().endswith(".parquet") for word in words):
        raise bad_arguments("a recording cannot answer new rows; name a running server")
    with open_targets(words) as targets, progress_bar("Exploring") as progress:
        report = run_explore(
            *targets,
            data=data,
            endpoint=old_endpoint or endpoint,
            new_endpoint=new_endpoint or endpoint,
            rtol=rtol,
            atol=atol,
            min_cosine=min_cosine,
            top_k=top_k,
            match_by=match_by,
            max_time_s=max_time_s,
            max_findings=max_findings,
            seed=seed,
            out=out,
            concurrency=concurrency,
            progress=progress,
        )
    conclude(ctx, delivery, report, *words)
