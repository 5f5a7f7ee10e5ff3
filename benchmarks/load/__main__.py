"""Measure the load generator against nginx on loopback, and print Markdown tables.

Exits with 1 if a target is missed or could not be measured.
"""

import argparse
import os
import shutil
import sys
import time

from . import cpu, lag, memory, replay, stall
from .tables import describe_machine
from .tools import Failed

BENCHMARKS = {"cpu": cpu.run, "lag": lag.run, "memory": memory.run, "stall": stall.run}
BENCHMARKS["replay"] = replay.run


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.load", description=__doc__)
    parser.add_argument("--only", action="append", choices=BENCHMARKS, help="may be repeated")
    chosen = parser.parse_args().only or BENCHMARKS
    if sys.platform != "linux" or len(os.sched_getaffinity(0)) < 2:
        parser.error("these benchmarks need Linux and two cores")
    os.environ["PATH"] += ":/usr/sbin"  # where Debian keeps nginx
    if not shutil.which("nginx"):
        parser.error("nginx is not installed; see docs/explanation/benchmarks.md")
    print(describe_machine(), flush=True)
    all_met = True
    for name in chosen:
        started = time.monotonic()
        try:
            all_met &= BENCHMARKS[name]()
        except Failed as error:
            print(f"\n**{name} was not measured:** {error}")
            all_met = False
        print(f"{name} took {time.monotonic() - started:.0f} s", file=sys.stderr)
    return int(not all_met)


if __name__ == "__main__":
    sys.exit(main())
