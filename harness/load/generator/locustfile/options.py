"""What the locustfiles add to Locust's command line."""

from argparse import Namespace
from pathlib import Path
from typing import Any

from harness.load.plan import POOL_MB, Plan, new_seed, option_seconds, option_share, parse_stage

DEFAULT_TARGET = "seldon"


def add_options(parser: Any) -> None:
    # Left alone, Locust listens on every interface.
    parser.set_defaults(web_host="127.0.0.1", master_bind_host="127.0.0.1")
    parser.add_argument(
        "--rate",
        type=float,
        default=0.0,
        help="Requests a second, as an open loop. With 0, each user is a caller in a closed loop.",
    )

    def add(name: str, explanation: str, **how: Any) -> None:
        parser.add_argument(name, help=explanation, include_in_web_ui=False, **how)

    add("--target", f"A reference server's name or a target file. Default: {DEFAULT_TARGET}.")
    add("--protocol", "Which endpoint, where several fit.")
    add("--encoding", "Such as raw or tensor.")
    add("--data", "Which [[data]].")
    add("--batch", "Rows in each request.", type=int, default=1)
    add("--slo", "An objective such as 'p99<50ms'.", action="append", default=[])
    add("--stage", "Such as 30s:100 or 1m:100-500.", action="append", default=[])
    add("--warmup", "Time left out of the results.", default="0s")
    add("--arrivals", "How requests are spaced.", choices=["even", "poisson"], default="even")
    add("--seed", "Picks the rows and the Poisson times.", type=int, default=new_seed())
    add("--client", "stock is grpcio and requests.", choices=["tuned", "stock"], default="tuned")
    add("--connections", "The most for each worker.", type=int)
    add("--pool-mb", "The memory for different requests.", type=float, default=POOL_MB)
    add("--allow-cache", "Pass although a cache answers the repeats.", action="store_true")
    add("--stream", "Use the stream that the target declares.", action="store_true")
    add("--trace", "The share of requests that carry a trace header, such as 1%%.", default="0%")
    add("--feedback", "Send Seldon feedback after each answer.", action="store_true")
    add("--report", "Write report.json, junit.xml and report.html here.")


def report_folder(options: Namespace) -> Path | None:
    return Path(options.report) if options.report else None


def plan_from(options: Namespace) -> Plan:
    same_name = ("encoding", "data", "batch", "arrivals", "seed", "client", "connections")
    return Plan(
        rate=options.rate or None,
        duration_s=None,  # Locust decides when to stop
        warmup_s=option_seconds("--warmup", options.warmup),
        stages=tuple(map(parse_stage, options.stage)),
        objectives=tuple(options.slo),
        stream=options.stream,
        trace_share=option_share("--trace", options.trace),
        pool_mb=options.pool_mb,
        allow_cache=options.allow_cache,
        **{name: getattr(options, name) for name in same_name},
    )
