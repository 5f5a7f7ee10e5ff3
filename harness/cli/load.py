"""`harness load`."""

from typing import Annotated

import typer

from harness.cli import load_options as shared
from harness.cli.options import Baseline, Margin, Model, OneEndpoint, ReportFolder, Url, WithoutRows
from harness.errors import HarnessError
from harness.load.plan import POOL_MB, option_seconds


def command(
    target: Annotated[
        str, typer.Argument(metavar="TARGET", help="A target file, or a reference server's name.")
    ],
    rate: Annotated[
        float | None, typer.Option(metavar="N", help="Open loop: requests a second.")
    ] = None,
    concurrency: Annotated[
        int | None, typer.Option(metavar="N", help="Closed loop: callers that wait for replies.")
    ] = None,
    duration: Annotated[str, typer.Option(metavar="TIME", help="After the warm-up.")] = "30s",
    warmup: shared.Warmup = "1s",
    slo: shared.Objectives = None,
    protocol: OneEndpoint = None,
    url: Url = None,
    model: Model = None,
    encoding: shared.Encoding = None,
    data: shared.Data = None,
    batch: Annotated[int, typer.Option(metavar="N", help="Rows in each request.")] = 1,
    arrivals: shared.Arrivals = "even",
    seed: shared.Seed = 0,
    client: shared.ClientKind = "tuned",
    connections: shared.Connections = None,
    timeout: shared.Timeout = None,
    run_at: Annotated[
        list[str] | None,
        typer.Option(metavar="TIME:COMMAND", help="Run a shell command then, such as a rollout."),
    ] = None,
    processes: shared.Processes = None,
    workers: shared.Workers = 0,
    listen: shared.Listen = shared.LISTEN,
    report_folder: ReportFolder = None,
    baseline: Baseline = None,
    margin: Margin = None,
    without_rows: WithoutRows = False,
    pool_mb: shared.PoolMb = POOL_MB,
    allow_cache: shared.AllowCache = False,
) -> None:
    """Offer load, check every answer and judge the latency."""
    from harness.load import Fleet, Plan, run_load
    from harness.reference import open_targets
    from harness.report import Delivery

    plan = Plan(
        rate=rate,
        concurrency=concurrency,
        duration_s=option_seconds("--duration", duration),
        warmup_s=option_seconds("--warmup", warmup),
        objectives=tuple(slo or ()),
        protocol=protocol,
        encoding=encoding,
        data=data,
        batch=batch,
        arrivals=arrivals,
        seed=seed,
        client=client,
        connections=connections,
        pool_mb=pool_mb,
        allow_cache=allow_cache,
        timeout_s=option_seconds("--timeout", timeout) if timeout else None,
        commands=tuple(map(_timed_command, run_at or ())),
    )
    plan.require_loop()
    fleet = Fleet(processes, workers, listen)
    delivery = Delivery(report_folder, baseline, margin, without_rows, kind="load")
    with (
        open_targets([target], url=url, model=model, endpoints=[protocol]) as [opened],
        shared.live_progress(fleet) as watch,
    ):
        report = run_load(opened, plan, fleet, watch)
    raise typer.Exit(delivery.finish(report))


def _timed_command(text: str) -> tuple[float, str]:
    when, _, shell_command = text.partition(":")
    if not shell_command.strip():
        raise HarnessError("--run-at takes a time and a command, like '10s:./rollout.sh'")
    return option_seconds("--run-at", when), shell_command.strip()
