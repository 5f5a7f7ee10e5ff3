"""The Markdown that the benchmarks print."""

import os
import platform
import re
import statistics
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

import psutil

from .tools import PROGRAMS, version_of


def describe_machine() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    packages = [f"{name} {version(name)}" for name in ("serving-harness", "locust", "grpcio")]
    programs = [f"{name} {version_of(name)}" for name in PROGRAMS]
    return (
        f"{model[1] if model else platform.machine()}, {len(os.sched_getaffinity(0))} cores, "
        f"{psutil.virtual_memory().total / 2**30:.0f} GB, Linux {platform.release()}; "
        f"{psutil.cpu_percent(1):.0f}% busy before the run.\n"
        f"Python {platform.python_version()}, {', '.join(packages + programs)}."
    )


def print_table(title: str, heads: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    print(f"\n### {title}\n")
    for cells in (heads, ["---"] * len(heads), *rows):
        print(f"| {' | '.join(cells)} |", flush=True)


def median_and_range(values: Sequence[float], digits: int) -> tuple[str, str]:
    low, median, high = min(values), statistics.median(values), max(values)
    return f"{median:,.{digits}f}", f"{low:,.{digits}f} to {high:,.{digits}f}"


def judged(target: str, met: bool) -> str:
    return f"{target}: {'met' if met else '**missed**'}"
