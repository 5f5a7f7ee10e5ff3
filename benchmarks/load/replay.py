"""How punctual a replay is, and what it costs beside `--rate` on the same rows."""

import json
import re
from pathlib import Path
from statistics import median

import numpy as np

from harness.results.load import Generator

from .lag import MOST_P99_MS, RATE, RUNS
from .null_server import ANSWER, PROTOCOLS, SMALL, null_server
from .tables import judged, median_and_range, print_table
from .tools import harness, start

MOST_CPU_RATIO = 1.3
_RUN_S, _WARMUP_S = 4, 0.5


def _use_log(folder: Path) -> None:
    """Poisson arrivals of different rows. A slower start keeps the busiest window after it."""
    random, [floats] = np.random.default_rng(0), SMALL.shape
    times = np.r_[random.uniform(0, 1, RATE * 3 // 4), random.uniform(1, 1 + _RUN_S, RATE * _RUN_S)]
    reply = {"outputs": [{"name": "y", "datatype": "FP32", "shape": [1, 1], "data": [ANSWER]}]}
    with (folder / "traffic.jsonl").open("w") as log:
        for time in times:
            row = random.random(floats).round(6).tolist()
            inputs = [{"name": "x", "datatype": "FP32", "shape": [1, floats], "data": row}]
            call = {"timestamp": 1.7e9 + time, "request": {"inputs": inputs}, "response": reply}
            print(json.dumps(call), file=log)
    target = folder / "target.toml"
    target.write_text(
        re.sub("data = .*", 'data = [{ file = "traffic.jsonl" }]', target.read_text())
    )


def measure(protocol: str, runs: int = RUNS) -> list[tuple[Generator, Generator]]:
    """A replay and a steady rate in turn, so that both meet the same machine."""
    with null_server() as server:
        _use_log(server.folder)

        def once(*pace: object) -> Generator:
            command = harness(protocol, *pace, "--warmup", _WARMUP_S, "--duration", _RUN_S)
            with start(server, command) as run:
                return run.report().generator

        return [(once("--replay", 1), once("--rate", RATE)) for _ in range(runs)]


def run(runs: int = RUNS) -> bool:
    rows, all_met = [], True
    for protocol, name in PROTOCOLS.items():
        pairs = measure(protocol, runs)
        p99s = [replay.lag_ms.p99 for replay, _ in pairs]
        costs = [median(pair[side].cpu_us_per_request for pair in pairs) for side in (0, 1)]
        ratio = median(one.cpu_us_per_request / other.cpu_us_per_request for one, other in pairs)
        is_punctual, is_cheap = median(p99s) < MOST_P99_MS, ratio <= MOST_CPU_RATIO
        all_met &= is_punctual and is_cheap
        rows.append(
            [
                name,
                *median_and_range(p99s, 3),
                judged(f"under {MOST_P99_MS:g} ms", is_punctual),
                *(f"{cost:.0f}" for cost in costs),
                judged(f"at most {MOST_CPU_RATIO:g}x ({ratio:.2f}x)", is_cheap),
            ]
        )
    heads = [
        "Protocol",
        "p99 of lag, ms",
        "Range",
        "Target",
        "Worker's CPU, µs",
        "--rate",
        "Target",
    ]
    print_table(f"A log replayed at {RATE:,} requests a second", heads, rows)
    return all_met
