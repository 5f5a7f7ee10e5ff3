"""`harness diff`."""

from functools import partial
from typing import Annotated

import typer

from harness.asking.window import CONCURRENCY
from harness.cli.shared.next_step import conclude
from harness.cli.shared.options import (
    Baseline,
    BothEndpoints,
    DataName,
    InFlight,
    Margin,
    ReportFolder,
    WithoutRows,
)
from harness.cli.shared.pairs import compare_sides

Limit = Annotated[
    int | None, typer.Option("--limit", metavar="N", min=1, help="Send only the first N rows.")
]
Stream = Annotated[
    bool,
    typer.Option(
        "--stream",
        help="Take the answers from the stream, where a target declares [stream]. A model that "
        "only streams needs no flag, nor does a comparison with a recording of streams.",
    ),
]
_SIDE = "A target file, a recording, or a reference server as SERVER[:VARIANT][@FOLDER]."
_ENDPOINT = "endpoint, by name or protocol. Default: its first."
OldEndpoint = Annotated[str | None, typer.Option(metavar="NAME", help=f"OLD's {_ENDPOINT}")]
NewEndpoint = Annotated[str | None, typer.Option(metavar="NAME", help=f"NEW's {_ENDPOINT}")]
_URL = "address, in place of those in its target file."
OldUrl = Annotated[str | None, typer.Option(metavar="URL", help=f"OLD's {_URL}")]
NewUrl = Annotated[str | None, typer.Option(metavar="URL", help=f"NEW's {_URL}")]
Rtol = Annotated[
    float | None,
    typer.Option(metavar="X", help="Relative tolerance, in place of the target's."),
]
Atol = Annotated[
    float | None,
    typer.Option(metavar="X", help="Absolute tolerance, in place of the target's."),
]
MinCosine = Annotated[
    float | None,
    typer.Option(metavar="X", help="A vector matches if its cosine with OLD's is at least X."),
]
TopK = Annotated[
    int | None,
    typer.Option(
        metavar="K",
        help="A vector matches if its K highest positions are OLD's, and a ranking if its first K "
        "ids are.",
    ),
]
MatchBy = Annotated[
    str | None,
    typer.Option(metavar="FIELD", help="Pair a list's objects by this field, in any order."),
]


def command(
    ctx: typer.Context,
    old: Annotated[
        str,
        typer.Argument(
            metavar="OLD",
            help=f"{_SIDE} It may also be a log of calls. The rows to send come from this side.",
        ),
    ],
    new: Annotated[
        str, typer.Argument(metavar="NEW", help=f"{_SIDE} Two folders are paired by name.")
    ],
    data: DataName = None,
    endpoint: BothEndpoints = None,
    old_endpoint: OldEndpoint = None,
    new_endpoint: NewEndpoint = None,
    old_url: OldUrl = None,
    new_url: NewUrl = None,
    limit: Limit = None,
    rtol: Rtol = None,
    atol: Atol = None,
    min_cosine: MinCosine = None,
    top_k: TopK = None,
    match_by: MatchBy = None,
    max_differing: Annotated[
        str | None,
        typer.Option(metavar="SHARE", help="The share of rows that may differ, such as 0.5%."),
    ] = None,
    concurrency: InFlight = CONCURRENCY,
    report_folder: ReportFolder = None,
    baseline: Baseline = None,
    margin: Margin = None,
    without_rows: WithoutRows = False,
    stream: Stream = False,
) -> None:
    """Send the same rows to two servers and compare their answers."""
    from harness.diff import run_diff
    from harness.report import Delivery
    from harness.report.progress import progress_bar

    delivery = Delivery(report_folder, baseline, margin, without_rows, kind="diff")
    endpoints = old_endpoint or endpoint, new_endpoint or endpoint
    with progress_bar("Comparing") as progress:
        diff = partial(
            run_diff,
            data=data,
            old_endpoint=endpoints[0],
            new_endpoint=endpoints[1],
            limit=limit,
            rtol=rtol,
            atol=atol,
            min_cosine=min_cosine,
            top_k=top_k,
            match_by=match_by,
            max_differing=max_differing,
            stream=stream,
            concurrency=concurrency,
            progress=progress,
        )
        report = compare_sides(old, new, diff, (old_url, new_url), endpoints)
    conclude(ctx, delivery, report, old, new)
