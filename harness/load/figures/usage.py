"""The CPU and memory of a server on this machine."""

import itertools
import threading
import time
from collections.abc import Iterable
from contextlib import suppress

import psutil

from harness.results.load import Second, Usage


class UsageMeter:
    """Measures a process and its descendants from now on."""

    def __init__(self, pid: int) -> None:
        self._pid, self._start = pid, time.monotonic()
        self._before = self._cpu_seconds()

    def read(self, *, quickly: bool = False) -> Usage | None:
        """Shared pages count once, unless `quickly`: finding them can stall a large server."""
        after, elapsed = self._cpu_seconds(), time.monotonic() - self._start
        if not after:
            return None
        busy = sum(seconds - self._before.get(process, 0.0) for process, seconds in after.items())
        memory = 0
        for process in after:
            with suppress(psutil.Error):
                info = process.memory_info() if quickly else process.memory_full_info()
                memory += getattr(info, "pss", info.rss)
        return Usage(cpu_cores=round(busy / elapsed, 2), memory_mb=round(memory / 2**20))

    def _cpu_seconds(self) -> dict[psutil.Process, float]:
        seconds = {}
        with suppress(psutil.Error):
            top = psutil.Process(self._pid)
            for process in (top, *top.children(recursive=True)):
                with suppress(psutil.Error):
                    seconds[process] = sum(process.cpu_times()[:2])
        return seconds


class UsageLog:
    """Reads the meter at the end of each second of a run. Without a pid, it does nothing."""

    def __init__(self, pid: int | None) -> None:
        self._pid, self._over = pid, threading.Event()
        self._thread: threading.Thread | None = None
        self._seconds: dict[int, Usage | None] = {}
        self.latest: Usage | None = None

    def start(self, zero: float) -> None:
        """`zero` is the end of the warm-up, on time.monotonic. Later calls do nothing."""
        if self._pid and not self._thread:
            self._thread = threading.Thread(target=self._log, args=(self._pid, zero), daemon=True)
            self._thread.start()

    def stop(self) -> None:
        self._over.set()

    def fill_in(self, seconds: Iterable[Second]) -> None:
        for second in seconds:
            second.server_usage = self._seconds.get(second.second)

    def _log(self, pid: int, zero: float) -> None:
        self._over.wait(zero - time.monotonic())
        for second in itertools.count():
            meter, left_s = UsageMeter(pid), zero + second + 1 - time.monotonic()
            if self._over.wait(left_s):
                return
            if left_s > 0.5:  # CPU time comes in ticks, which are too coarse for a short while
                self.latest = self._seconds[second] = meter.read(quickly=True)
