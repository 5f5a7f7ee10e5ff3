"""Peak memory of `harness load` and its children: as a run grows, and when nothing is answered."""

import time
from contextlib import ExitStack, suppress
from typing import NamedTuple

import psutil

from .null_server import PROTOCOLS, null_server
from .tables import judged, print_table
from .tools import Failed, Run, harness, start

MOST_MB = 200
MOST_GROWTH = 0.10
_ROWS = 256
_SHORT_S = 3
_RATE, _TIMEOUT_S, _SILENT_S = 2000, 5, 15
_SAMPLE_S = 0.05


class Peak(NamedTuple):
    requests: int
    rss_mb: float
    pss_mb: float

    def cells(self) -> list[str]:
        return [f"{self.requests:,}", f"{self.rss_mb:.0f}", f"{self.pss_mb:.0f}"]


def _watch(run: Run) -> tuple[float, float]:
    """The highest sums of RSS and of PSS, from launch to exit."""
    rss = pss = 0
    while run.process.poll() is None:
        with suppress(psutil.NoSuchProcess):
            sizes = [process.memory_full_info() for process in run.tree()]
            # Between fork and exec a child shows its parent's memory, which would count twice.
            if len({size.vms for size in sizes}) == len(sizes):
                rss = max(rss, sum(size.rss for size in sizes))
                pss = max(pss, sum(size.pss for size in sizes))
        time.sleep(_SAMPLE_S)
    return rss / 2**20, pss / 2**20


def measure(protocol: str, *options: object, silent: bool = False, parquet: bool = False) -> Peak:
    with ExitStack() as stack:
        server = stack.enter_context(null_server(rows=_ROWS, parquet=parquet))
        run = stack.enter_context(start(server, harness(protocol, *options)))
        if silent:
            run.await_load()
            stack.enter_context(server.frozen())
        peaks = _watch(run)
        report = run.report(fails=silent)
    if silent and report.errors < report.requests / 2:
        raise Failed(f"only {report.errors} of {report.requests} requests went unanswered")
    return Peak(report.requests, *peaks)


def run() -> bool:
    rows, all_met = [], True
    for protocol, name in PROTOCOLS.items():
        short = measure(protocol, "--concurrency", 16, "--duration", _SHORT_S)
        long = measure(protocol, "--concurrency", 16, "--duration", 10 * _SHORT_S)
        parquet = measure(protocol, "--concurrency", 16, "--duration", _SHORT_S, parquet=True)
        paced = "--rate", _RATE, "--timeout", _TIMEOUT_S, "--duration", _SILENT_S
        silent = measure(protocol, *paced, silent=True)
        growth, small = long.rss_mb / short.rss_mb - 1, f"under {MOST_MB} MB"
        flat = f"{small}, and within {MOST_GROWTH:.0%} ({growth:+.1%})"
        stays = long.rss_mb < MOST_MB and abs(growth) <= MOST_GROWTH
        for what, peak, target, met in (
            (f"{_SHORT_S} s at full speed", short, small, short.rss_mb < MOST_MB),
            (f"{10 * _SHORT_S} s at full speed", long, flat, stays),
            (f"{_SHORT_S} s, rows from Parquet", parquet, small, parquet.rss_mb < MOST_MB),
            ("The server stops answering", silent, small, silent.rss_mb < MOST_MB),
        ):
            rows.append([name, what, *peak.cells(), judged(target, met)])
            all_met &= met
    heads = ["Protocol", "Run", "Requests", "RSS, MB", "PSS, MB", "Target for RSS"]
    print_table("Peak memory", heads, rows)
    return all_met
