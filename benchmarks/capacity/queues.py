"""Offer simulated servers a share of their capacity for 30 s, and count the verdicts."""

import itertools
from collections import Counter

from benchmarks.capacity.simulator import Server, Simulation
from benchmarks.load.tables import print_table
from harness.load import Plan

SERVERS = [
    Server(latency_s, slots, uneven=True)
    for latency_s, slots in ((0.02, 1), (0.1, 2), (1, 8), (5, 40))
]
SHARES = (0.5, 0.8, 0.9, 1.1, 1.25, 1.5)
SEEDS = 10
VERDICTS = ("pass", "inconclusive", "fail")


def verdicts_at(share: float) -> Counter[str]:
    found = Counter[str]()
    for server, is_even, seed in itertools.product(SERVERS, (True, False), range(SEEDS)):
        rate = share * server.capacity_rps
        plan = Plan(rate=rate, arrivals="even" if is_even else "poisson", seed=seed)
        found[Simulation(server, seed, rows=50).run_load(plan).verdict] += 1
    return found


def main() -> None:
    counts = zip(SHARES, map(verdicts_at, SHARES), strict=True)
    rows = [[f"{share:.0%}", *(str(found[v]) for v in VERDICTS)] for share, found in counts]
    print_table("Verdicts by the share of capacity offered", ["Offered", *VERDICTS], rows)


if __name__ == "__main__":
    main()
