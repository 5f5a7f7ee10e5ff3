"""The CPU and memory of a server that runs on this machine."""

import time
from contextlib import suppress

import psutil

from harness.results.load import Usage


class UsageMeter:
    """Measures a process and its descendants from now on."""

    def __init__(self, pid: int) -> None:
        self._pid, self._start = pid, time.monotonic()
        self._before = self._cpu_seconds()

    def read(self) -> Usage | None:
        after, elapsed = self._cpu_seconds(), time.monotonic() - self._start
        if not after:
            return None
        busy = sum(seconds - self._before.get(process, 0.0) for process, seconds in after.items())
        memory = 0
        for process in after:
            with suppress(psutil.Error):
                info = process.memory_full_info()
                memory += getattr(info, "pss", info.rss)  # shared pages count once
        return Usage(cpu_cores=round(busy / elapsed, 2), memory_mb=round(memory / 2**20))

    def _cpu_seconds(self) -> dict[psutil.Process, float]:
        seconds = {}
        with suppress(psutil.Error):
            top = psutil.Process(self._pid)
            for process in (top, *top.children(recursive=True)):
                with suppress(psutil.Error):
                    seconds[process] = sum(process.cpu_times()[:2])
        return seconds
