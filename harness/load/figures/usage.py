"""The CPU and memory of a server, from its processes or its metrics."""

import itertools
import logging
import math
import threading
import time
from contextlib import suppress

import psutil

from harness.errors import CallError, HarnessError
from harness.load.figures.memory import memory_trend
from harness.results.load import LoadFigures, Usage
from harness.target import Target

logger = logging.getLogger(__name__)

_SCRAPING_SHARE = 0.2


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
    """Reads the target's `pid`, or else its `[metrics]`, at the end of each second of a run."""

    def __init__(self, target: Target) -> None:
        self._target, self._over = target, threading.Event()
        self._thread: threading.Thread | None = None
        self._seconds: dict[int, Usage | None] = {}
        self._reported_mb: dict[int, float] = {}
        self.latest: Usage | None = None

    def start(self, zero: float) -> None:
        """`zero` is the end of the warm-up, on time.monotonic. Later calls do nothing."""
        if (self._target.pid or self._target.metrics) and not self._thread:
            log = self._log if self._target.pid else self._scrape
            self._thread = threading.Thread(target=log, args=(zero,), daemon=True)
            self._thread.start()

    def stop(self) -> None:
        self._over.set()

    def fill_in(self, run: LoadFigures) -> None:
        for second in run.seconds:
            second.server_usage = self._seconds.get(second.second)
            second.reported_memory_mb = self._reported_mb.get(second.second)
        run.server_memory = memory_trend(run.seconds)

    def _log(self, zero: float) -> None:
        assert self._target.pid
        self._over.wait(zero - time.monotonic())
        for second in itertools.count():
            meter, left_s = UsageMeter(self._target.pid), zero + second + 1 - time.monotonic()
            if self._over.wait(left_s):
                return
            if left_s > 0.5:  # CPU time comes in ticks, which are too coarse for a short while
                self.latest = self._seconds[second] = meter.read(quickly=True)

    def _scrape(self, zero: float) -> None:
        """A slow page is read less often, so that reading it adds little to the server's load."""
        from harness.clients.prometheus import Scraper  # Its parser is slow to import.

        metrics = self._target.metrics
        assert metrics
        second, has_warned = 0, False
        while not self._over.wait(zero + second + 1 - time.monotonic()):
            began = time.monotonic()
            try:
                size = Scraper(self._target, metrics).memory_bytes()
            except (CallError, HarnessError) as error:
                if not has_warned:
                    logger.warning("The server's memory was not read: %s", error)
                has_warned = True
            else:
                if size and math.isfinite(size):
                    self._reported_mb[second] = round(size / 2**20, 2)
                elif not self._reported_mb:
                    if "memory" in metrics.model_fields_set:
                        logger.warning("The pages of [metrics] have no %s", metrics.memory)
                    return
            second += math.ceil((time.monotonic() - began) / _SCRAPING_SHARE) or 1
