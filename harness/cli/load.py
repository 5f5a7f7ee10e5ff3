"""`harness load`."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Annotated

import typer

from harness._util.units import parse_duration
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
)
from harness.load.plan import (
    POOL_MB,
    bad_option,
    new_seed,
    option_seconds,
    option_share,
    parse_stage,
)


def command(
    ctx: typer.Context,
    targets: Annotated[
        list[str],
        typer.Argument(
            metavar="TARGET...",
            help="Target files, which `harness init` writes, or reference servers.",
        ),
    ],
    rate: Annotated[
        float | None,
        typer.Option(
            metavar="N",
            help="Send this many requests a second, whatever the server does (an open loop).",
        ),
    ] = None,
    concurrency: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            help="Or keep this many requests in flight, as callers who wait (a closed loop).",
        ),
    ] = None,
    replay: Annotated[
        float | None,
        typer.Option(
            metavar="SPEED",
            help="Or send each request of a log at its logged time. 2 is twice as fast.",
        ),
    ] = None,
    duration: Annotated[
        str | None,
        typer.Option(
            metavar="TIME",
            help="The measured time, after the warm-up. Default: 30s. With --replay, how much "
            "of the log to send, from its busiest part; a short log is sent whole.",
        ),
    ] = None,
    stage: Annotated[
        list[str] | None,
        typer.Option(
            metavar="TIME:RATE",
            help="One stage of an open loop: 30s:100 holds 100 requests a second for 30 s, and "
            "1m:100-500 ramps up. Repeatable.",
        ),
    ] = None,
    weight: Annotated[
        list[float] | None,
        typer.Option(
            metavar="N",
            help="A target's share of the rate. Give it once for each target, in the same order.",
        ),
    ] = None,
    warmup: shared.Warmup = "1s",
    slo: shared.Objectives = None,
    endpoint: OneEndpoint = None,
    url: Url = None,
    model: Model = None,
    encoding: shared.Encoding = None,
    data: DataName = None,
    batch: Annotated[int, typer.Option(metavar="N", help="Rows in each request.")] = 1,
    arrivals: shared.Arrivals = "even",
    seed: shared.Seed = None,
    client: shared.ClientKind = "tuned",
    connections: shared.Connections = None,
    timeout: shared.Timeout = None,
    run_at: Annotated[
        list[str] | None,
        typer.Option(
            metavar="TIME:COMMAND",
            help="Run a shell command at this time during the load, such as '10s:./rollout.sh'. "
            "Reports name only its program, and its output is dropped. Repeatable.",
        ),
    ] = None,
    processes: shared.Processes = None,
    workers: shared.Workers = 0,
    listen: shared.Listen = shared.LISTEN,
    prometheus: Annotated[
        str | None,
        typer.Option(
            metavar="PORT",
            help="Serve live figures for Prometheus to scrape, on this loopback port or on "
            "HOST:PORT.",
        ),
    ] = None,
    save_every: Annotated[
        str, typer.Option(metavar="TIME", help="How often --report is saved during the run.")
    ] = "1m",
    report_folder: ReportFolder = None,
    baseline: Baseline = None,
    margin: Margin = None,
    without_rows: WithoutRows = False,
    pool_mb: shared.PoolMb = POOL_MB,
    allow_cache: shared.AllowCache = False,
    stream: shared.Stream = False,
    trace: Annotated[
        str | None,
        typer.Option(
            metavar="SHARE",
            help="Send a trace header on this share of the requests, such as 1%, and list the "
            "trace ids of the slowest, wrong and failed ones. The header is traceparent, unless "
            "the target sets tracing.propagation.",
        ),
    ] = None,
) -> None:
    """Send load, check every answer and judge the latency."""
    from harness.load import Fleet, Plan
    from harness.load.measurement import Measurement
    from harness.load.run import Soak, run_traffic, split
    from harness.reference import open_targets
    from harness.report import Delivery

    if stage and duration:
        raise bad_option("each --stage has its own time; leave out --duration")
    usual_s = 30.0 if replay is None else None
    plan = Plan(
        rate=rate,
        concurrency=concurrency,
        duration_s=usual_s if duration is None else option_seconds("--duration", duration),
        replay=replay,
        stages=tuple(map(parse_stage, stage or ())),
        warmup_s=option_seconds("--warmup", warmup),
        objectives=tuple(slo or ()),
        protocol=endpoint,
        encoding=encoding,
        data=data,
        batch=batch,
        arrivals=arrivals,
        seed=new_seed() if seed is None else seed,
        client=client,
        connections=connections,
        pool_mb=pool_mb,
        allow_cache=allow_cache,
        stream=stream,
        timeout_s=option_seconds("--timeout", timeout) if timeout else None,
        trace_share=0.0 if trace is None else option_share("--trace", trace),
        commands=tuple(map(_timed_command, run_at or ())),
    )
    plan.require_loop()
    fleet = Fleet(processes, workers, listen)
    plans = split(plan, len(targets), weight or ())
    kind = "load" if len(targets) == 1 else "merged"
    delivery = Delivery(report_folder, baseline, margin, without_rows, kind=kind)
    save = delivery.save if report_folder else None
    soak = Soak(prometheus, save, option_seconds("--save-every", save_every))

    def describe(loads: Sequence[Measurement]) -> str:
        return "\n".join(
            (f"{load.client.target.name}, " if len(loads) > 1 else "")
            + shared.describe(load.plan, load.totals)
            for load in loads
        )

    with (
        open_targets(targets, url=url, model=model, endpoints=[endpoint]) as opened,
        shared.live_line(fleet) as show,
    ):
        report = run_traffic(opened, plans, fleet, soak, lambda now: show(describe(now)))
    conclude(ctx, delivery, report, *targets)


def _timed_command(text: str) -> tuple[float, str]:
    when, _, shell_command = text.partition(":")
    with suppress(ValueError):
        if shell_command.strip():
            return parse_duration(when), shell_command.strip()
    # The text is not quoted, since it may hold a secret.
    raise bad_option("--run-at takes a time and a command, like '10s:./rollout.sh'")
