"""Measures the time and memory that reading a production log takes.

    python benchmarks/logs.py                  # 500,000 and 5,000,000 calls
    python benchmarks/logs.py --calls 500000   # 50,000 and 500,000

Each log is read in a process of its own, and its time includes that process's start. The exit
code is 1 if a target is missed. The disk needs room for about four times the log.
"""

import argparse
import json
import random
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

MOST_MB = 500
CITIES = ("Oslo", "Lima", "Pune", "Cork", "Nice")


def write_log(path: Path, calls: int) -> None:
    """The calls are a little out of order, some repeat, and one in a hundred has failed."""
    chance = random.Random(0)
    with path.open("w") as file:
        for number in range(calls):
            customer = chance.randrange(calls)
            row = {
                "amount": customer / 100,
                "age": 18 + customer % 60,
                "city": CITIES[customer % 5],
            }
            call = {
                "timestamp": 1_772_442_000 + number / 100 + chance.random(),
                "status": 200 if number % 100 else 503,
                "latency_ms": round(chance.expovariate(0.1), 2),
                "request": [row],
                "response": [{"score": customer / calls, "request_id": f"r{number}"}],
            }
            print(json.dumps(call), file=file)


def read_log(path: Path) -> None:
    from harness.data import DataFile
    from harness.target.data import Data

    file = DataFile(Data(file=path))
    assert list(file.sample(1000).expected or ()) == ["score"], file.notes
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(len(file), peak / (2**20 if sys.platform == "darwin" else 2**10))


def measure(calls: int) -> tuple[float, float]:
    with tempfile.TemporaryDirectory() as folder:
        write_log(path := Path(folder, "log.jsonl"), calls)
        started = time.monotonic()
        output = subprocess.check_output([sys.executable, __file__, "--read", path], text=True)
        seconds = time.monotonic() - started
    rows, megabytes = map(float, output.split())
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    print(
        f"{calls:>10,} calls {rows:>10,.0f} rows {seconds:7.1f} s {megabytes:5.0f} MB "
        f"({used.ru_utime + used.ru_stime:.1f} s of CPU so far)"
    )
    return seconds, megabytes


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=5_000_000, help="in the larger log")
    parser.add_argument("--read", type=Path, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.read:
        read_log(arguments.read)
        return 0
    (small_s, _), (large_s, megabytes) = measure(arguments.calls // 10), measure(arguments.calls)
    print(f"Ten times the calls take {large_s / small_s:.1f} times as long; the target is 10.")
    print(f"The peak is {megabytes:.0f} MB; the target is under {MOST_MB}.")
    return int(large_s > 10 * small_s or megabytes >= MOST_MB)


if __name__ == "__main__":
    sys.exit(main())
