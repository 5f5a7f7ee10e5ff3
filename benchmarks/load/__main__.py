"""Measure the load generator against nginx on loopback, and print Markdown tables.

Exits with 1 if a target is missed or could not be measured.
"""

import argparse
import os
import shutil
import sys
import time
from collections.abc import Callable
from functools import partial

from . import cpu, lag, memory, replay, stall
from .tables import describe_machine
from .tools import Failed

OTHERS = {
    "start": cpu.run_start,
    "lag": lag.run,
    "memory": memory.run,
    "stall": stall.run,
    "replay": replay.run,
}


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.load", description=__doc__)
    parser.add_argument("--only", action="append", choices=["cpu", *OTHERS], help="may be repeated")
    table = parser.add_argument_group("the CPU table")
    table.add_argument("--request", nargs="+", choices=cpu.REQUESTS, default=cpu.REQUESTS)
    table.add_argument("--ours", action="store_true", help="leave out the peers")
    table.add_argument("--rounds", type=int, default=cpu.ROUNDS)
    table.add_argument(
        "--earlier", metavar="PYTHON", help="compare with the release installed there"
    )
    options = parser.parse_args()
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    table_of_cpu = partial(
        cpu.run,
        options.request,
        only_ours=options.ours,
        rounds=options.rounds,
        earlier=options.earlier,
    )
    benchmarks: dict[str, Callable[[], bool]] = {"cpu": table_of_cpu, **OTHERS}
    benchmarks["replay"] = partial(replay.run, min(options.rounds, lag.RUNS))
    if sys.platform != "linux" or len(os.sched_getaffinity(0)) < 2:
        parser.error("these benchmarks need Linux and two cores")
    os.environ["PATH"] += ":/usr/sbin"  # where Debian keeps nginx
    if not shutil.which("nginx"):
        parser.error("nginx is not installed; see docs/explanation/benchmarks.md")
    print(describe_machine(), flush=True)
    all_met = True
    for name in options.only or benchmarks:
        started = time.monotonic()
        try:
            all_met &= benchmarks[name]()
        except Failed as error:
            print(f"\n**{name} was not measured:** {error}")
            all_met = False
        print(f"{name} took {time.monotonic() - started:.0f} s", file=sys.stderr)
    return int(not all_met)


if __name__ == "__main__":
    sys.exit(main())
