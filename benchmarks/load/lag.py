"""How late an open loop sends, and how much of a core it takes to be that punctual."""

from statistics import median

from harness.results.load import Generator

from .null_server import PROTOCOLS, null_server
from .tables import judged, median_and_range, print_table
from .tools import harness, start

RATE = 2000
RUNS = 5
MOST_P99_MS = 1.0
_RUN_S = 4


def measure(protocol: str) -> Generator:
    command = harness(protocol, "--rate", RATE, "--warmup", 0.5, "--duration", _RUN_S)
    with null_server() as server, start(server, command) as run:
        return run.report().generator


def run() -> bool:
    rows, all_met = [], True
    for protocol, name in PROTOCOLS.items():
        runs = [measure(protocol) for _ in range(RUNS)]
        p99s = [each.lag_ms.p99 for each in runs]
        all_met &= (met := median(p99s) < MOST_P99_MS)
        p50 = median(each.lag_ms.p50 for each in runs)
        busy = median(each.busiest_cpu for each in runs)
        verdict = judged(f"p99 under {MOST_P99_MS:g} ms", met)
        rows.append([name, f"{p50:.3f}", *median_and_range(p99s, 3), f"{busy:.0%}", verdict])
    heads = ["Protocol", "p50, ms", "p99, ms", "Range of p99", "Share of a core", "Target"]
    print_table(f"Schedule lag at {RATE:,} requests a second", heads, rows)
    return all_met
