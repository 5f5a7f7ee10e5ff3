"""`harness capacity`."""

from collections.abc import Generator
from contextlib import closing
from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

from harness.cli.shared import load_options as shared
from harness.cli.shared.next_step import conclude
from harness.cli.shared.options import (
    Baseline,
    DataName,
    Margin,
    Model,
    OneEndpoint,
    ReportFolder,
    Url,
    WithoutRows,
    percentage,
)
from harness.load.plan import POOL_MB, new_seed, option_seconds

if TYPE_CHECKING:
    from harness.target import Target


def command(
    ctx: typer.Context,
    targets: Annotated[
        list[str],
        typer.Argument(
            metavar="TARGET...", help="Target files, folders of them, or reference servers."
        ),
    ],
    slo: shared.Objectives = None,
    batch: Annotated[
        list[int] | None,
        typer.Option(
            metavar="N", help="Rows in each request. Repeat it to search once for each batch size."
        ),
    ] = None,
    replay: Annotated[
        bool,
        typer.Option(
            "--replay",
            help="Find how many times a log's traffic the server holds, with its bursts and batch "
            "sizes. --start-rate and --max-rate then count the busiest second.",
        ),
    ] = False,
    start_rate: Annotated[
        float | None,
        typer.Option(
            metavar="N", help="The first rate to try. Default: 50, less for a slow model."
        ),
    ] = None,
    max_rate: Annotated[
        float, typer.Option(metavar="N", help="The highest rate to try, in requests a second.")
    ] = 10_000,
    max_time: Annotated[
        str | None,
        typer.Option(
            metavar="TIME",
            help="The time limit of each search. Default: 5m, more for a slow model.",
        ),
    ] = None,
    step: Annotated[
        str,
        typer.Option(
            "--step",
            "--duration",
            metavar="TIME",
            help="How long each rate is measured, at least. A step that cannot be judged is run "
            "again for longer.",
        ),
    ] = "5s",
    precision: Annotated[
        float,
        typer.Option(
            metavar="PERCENT",
            parser=percentage,
            help="Stop when the rate that held and the rate that failed are this close.",
        ),
    ] = 10,
    warmup: shared.Warmup = "1s",
    endpoint: OneEndpoint = None,
    url: Url = None,
    model: Model = None,
    encoding: shared.Encoding = None,
    data: DataName = None,
    arrivals: shared.Arrivals = "even",
    seed: shared.Seed = None,
    client: shared.ClientKind = "tuned",
    connections: shared.Connections = None,
    timeout: shared.Timeout = None,
    processes: shared.Processes = None,
    workers: shared.Workers = 0,
    listen: shared.Listen = shared.LISTEN,
    report_folder: ReportFolder = None,
    baseline: Baseline = None,
    margin: Margin = None,
    without_rows: WithoutRows = False,
    pool_mb: shared.PoolMb = POOL_MB,
    allow_cache: shared.AllowCache = False,
    stream: shared.Stream = False,
) -> None:
    """Find the highest rate that meets the objectives.

    The search overloads the server on purpose, so prefer a copy of production.
    """
    from harness.load import Bounds, Fleet, Plan, find_capacity
    from harness.report import Delivery

    bounds = Bounds(
        start_rate=start_rate,
        max_rate=max_rate,
        max_time_s=option_seconds("--max-time", max_time) if max_time else None,
        step_s=option_seconds("--step", step),
        precision=precision / 100,
    )
    plan = Plan(
        rate=None if replay else max_rate,
        replay=1.0 if replay else None,
        warmup_s=option_seconds("--warmup", warmup),
        objectives=tuple(slo or ()),
        protocol=endpoint,
        encoding=encoding,
        data=data,
        arrivals=arrivals,
        seed=new_seed() if seed is None else seed,
        client=client,
        connections=connections,
        pool_mb=pool_mb,
        allow_cache=allow_cache,
        stream=stream,
        timeout_s=option_seconds("--timeout", timeout) if timeout else None,
    )
    fleet = Fleet(processes, workers, listen)
    delivery = Delivery(report_folder, baseline, margin, without_rows, kind="capacity")
    with (
        closing(_one_at_a_time(targets, endpoint, url, model)) as opened,
        shared.live_progress(fleet) as watch,
    ):
        report = find_capacity(opened, plan, bounds, batches=batch or (), fleet=fleet, watch=watch)
    conclude(ctx, delivery, report, *targets)


def _one_at_a_time(
    words: list[str], protocol: str | None, url: str | None, model: str | None
) -> Generator["Target", None, None]:
    """So that an idle server takes nothing from the one being measured."""
    from harness.reference import expand_folders, is_server, open_targets

    words = expand_folders(words)
    opening = partial(open_targets, url=url, model=model, endpoints=[protocol])
    files = [word for word in words if not is_server(word)]
    with opening(files) as loaded:  # a mistake in the last should not wait for the first
        for target in loaded:
            target.endpoint(protocol)
    for word in words:
        with opening([word]) as [target]:
            yield target
