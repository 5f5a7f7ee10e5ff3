"""The percentiles reported for a server that freezes for the last second of every five."""

import csv
import time

from .null_server import HTTP, PROTOCOLS, null_server
from .tables import judged, print_table
from .tools import Run, harness, locust, start

RATE, RUN_S = 200, 20
PERIOD_S, FROZEN_S = 5, 1
PERCENTILES = (90, 95, 99)
MOST_ERROR = 0.05
_USERS = 10


def true_ms(percentile: float) -> float:
    """A request due during a freeze waits out the rest of it, so those waits are spread evenly."""
    return (FROZEN_S - (1 - percentile / 100) * PERIOD_S) * 1000


def _stall(run: Run) -> None:
    run.await_load()
    # The load is about a second old by now, so the freezes come early enough to end within it.
    begun = time.monotonic() - PERIOD_S / 2
    for period in range(1, RUN_S // PERIOD_S + 1):
        time.sleep(max(0, begun + period * PERIOD_S - FROZEN_S - time.monotonic()))
        with run.server.frozen():
            time.sleep(FROZEN_S)


def measure_ours(protocol: str) -> tuple[int, list[float]]:
    command = harness(protocol, "--rate", RATE, "--warmup", 0, "--duration", RUN_S)
    with null_server() as server, start(server, command) as run:
        _stall(run)
        report = run.report()
    return report.requests, [getattr(report.latency_ms, f"p{p}") for p in PERCENTILES]


def measure_locust() -> tuple[int, list[float]]:
    with null_server() as server:
        command = locust("locust_http.py", f"http://{server.address(HTTP)}", _USERS, RUN_S)
        pace = f"REQUESTS_PER_USER_SECOND={RATE / _USERS}"
        with start(server, ["env", pace, *command, "--csv", "locust"]) as run:
            _stall(run)
            run.finish()
        *_, total = csv.DictReader((server.folder / "locust_stats.csv").read_text().splitlines())
    return int(total["Request Count"]), [float(total[f"{p}%"]) for p in PERCENTILES]


def _cells(name: str, requests: int, latencies: list[float], verdict: str = "") -> list[str]:
    return [name, f"{requests:,}", *(f"{ms:.0f}" for ms in latencies), verdict]


def run() -> bool:
    truth = [true_ms(percentile) for percentile in PERCENTILES]
    rows, all_met = [_cells("By arithmetic", RATE * RUN_S, truth)], True
    for protocol, name in PROTOCOLS.items():
        requests, latencies = measure_ours(protocol)
        error = max(abs(ms / true - 1) for ms, true in zip(latencies, truth, strict=True))
        all_met &= (met := error <= MOST_ERROR)
        verdict = judged(f"within {MOST_ERROR:.0%} ({error:.1%})", met)
        rows.append(_cells(f"`harness load`, {name}", requests, latencies, verdict))
    paced = f"Locust, {_USERS} users at `constant_throughput({RATE // _USERS})`"
    rows.append(_cells(paced, *measure_locust()))
    heads = ["Generator", "Requests", *(f"p{p}, ms" for p in PERCENTILES), "Target"]
    print_table("A server that stalls", heads, rows)
    return all_met
