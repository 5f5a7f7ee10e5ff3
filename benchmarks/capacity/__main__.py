"""Search each simulated server with default options, and print a Markdown table.

Exits with 1 if a search gives a verdict that is too far from the truth.
"""

import itertools
import sys
from collections import Counter

from benchmarks.capacity.simulator import Server, Simulation, is_true
from benchmarks.load.tables import judged, print_table
from harness.load import Plan
from harness.report.layouts.blocks import number

# The objective is loose, so that only the test for a growing queue can find the limit.
PLAN = Plan(objectives=("p90<25s",))
SLOTS = {0.005: (2, 7), 0.1: (1, 13), 1: (3, 40), 10: (16, 100)}
SEEDS = 3
ROWS = (500, 10_000)  # only a cache makes the size of the data matter
HEADS = ["Latency", "Replicas", "Cache, and rows", "Truth, a second", "Found, as a share of it"]
HEADS += ["Inconclusive", "Longest, minutes", "Target"]


def measure(
    latency_s: float, uneven: bool, replicas: int, cache: bool, rows: int
) -> tuple[list[str], bool]:
    servers = [Server(latency_s, slots, uneven, replicas, cache) for slots in SLOTS[latency_s]]
    shares, doubts, longest_s, met = [], Counter[str](), 0.0, True
    for server, seed in itertools.product(servers, range(SEEDS if uneven and not cache else 1)):
        simulation = Simulation(server, seed, rows)
        report = simulation.find_capacity(PLAN)
        met &= is_true(report, server)
        longest_s = max(longest_s, simulation.now)
        if report.verdict == "inconclusive":
            is_cached = "measure a cache" in report.reason
            doubts["cache" if is_cached else report.searches[0].limit or "unclear"] += 1
        else:
            shares.append((report.capacity_rps or 0) / server.capacity_rps)
    searches = len(shares) + doubts.total()
    row = [
        f"{latency_s * 1000:,g} ms" + (", uneven" if uneven else ""),
        str(replicas),
        f"yes, {rows:,}" if cache else "no",
        " and ".join(number(server.capacity_rps) for server in servers),
        f"{min(shares):.0%} to {max(shares):.0%}" if shares else "",
        f"{doubts.total()} of {searches}" + (f" ({', '.join(doubts)})" if doubts else ""),
        f"{longest_s / 60:.0f}",
        judged("85% to 110%", met),
    ]
    return row, met


def main() -> int:
    caches = [(False, ROWS[0]), *((True, rows) for rows in ROWS)]
    kinds = itertools.product(caches, SLOTS, (False, True), (1, 3))
    rows, met = zip(
        *(
            measure(latency_s, uneven, replicas, *cache)
            for cache, latency_s, uneven, replicas in kinds
        ),
        strict=True,
    )
    print_table("Capacity found against the truth", HEADS, rows)
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
