"""How long a user waits for `diff` on slow servers, and for `conformance` on a quick one.

    python -m benchmarks.waiting [--rows 1500] [--rounds 3]

Exits with 1 if a target is missed. Linux only.
"""

import argparse
import sys
import tempfile
from pathlib import Path
from statistics import median

from .million_rows import SLOW_S, harness, measure, serving, write_files, write_target

MOST_DIFF_S, MOST_CONFORMANCE_S = 15, 4
CONFORMANCE_ROWS = 500
_NO_CHECKS = [sys.executable, "-c", "import pytest, harness.clients, harness.data"]


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.waiting", description=__doc__)
    parser.add_argument("--rows", type=int, default=1500, help="for diff")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name, serving() as port, serving() as other_port:
        folder = Path(name)

        def seconds(command: list[str], rounds: int = options.rounds) -> float:
            return median(measure(folder, command, 0).seconds for _ in range(rounds))

        write_files(folder, CONFORMANCE_ROWS, port, other_port)
        checked, imported = seconds(harness("conformance", "old.toml")), seconds(_NO_CHECKS)
        write_files(folder, options.rows, port, other_port)
        for side, own in (("old", port), ("twin", other_port)):
            write_target(folder, side, own, "slow", "max_batch = 1\n")
        diff = harness("diff", "old.toml", "twin.toml")
        at_once, in_turn = seconds(diff), seconds([*diff, "--concurrency", "1"], rounds=1)

    slow = f"diff, {options.rows:,} requests of {SLOW_S * 1000:g} ms on each side"
    quick = f"conformance, {CONFORMANCE_ROWS} rows"
    lines = [
        (slow, at_once, MOST_DIFF_S, f"{in_turn:.1f} s with --concurrency 1"),
        (quick, checked, MOST_CONFORMANCE_S, f"{imported:.1f} s to import pytest and the clients"),
    ]
    for work, taken, most, baseline in lines:
        met = "met" if taken <= most else "MISSED"
        print(f"{work}: {taken:.1f} s, against {baseline}. Target {most} s: {met}")
    return int(any(taken > most for _, taken, most, _ in lines))


if __name__ == "__main__":
    sys.exit(main())
