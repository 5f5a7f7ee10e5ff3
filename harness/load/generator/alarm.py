"""A timer that wakes gevent's loop on time, without spinning."""

import ctypes
import os
import sys
import time
from collections.abc import Callable
from typing import Any

import gevent

_ABSOLUTE = 1
_LONGEST_S = 2**31


class Alarm:
    """Rings once for each `set`, ahead of any socket that is ready at the same moment.

    gevent's timers wake about once a millisecond, so on Linux a timerfd stands in for them.
    """

    def __init__(self, ring: Callable[[], None]) -> None:
        loop: Any = gevent.get_hub().loop
        self._ring, self._loop, self._descriptor = ring, loop, -1
        self._watcher = self._loop.timer(0)
        if sys.platform == "linux":
            libc = ctypes.PyDLL(None, use_errno=True)
            self._descriptor = libc.timerfd_create(time.CLOCK_MONOTONIC, os.O_CLOEXEC)
            if self._descriptor < 0:
                raise OSError(ctypes.get_errno(), "cannot make a timer")
            self._settime, self._itimerspec = libc.timerfd_settime, (ctypes.c_long * 4)()
            self._watcher = self._loop.io(self._descriptor, 1, priority=self._loop.MAXPRI)
            self._watcher.start(ring)

    def set(self, when: float) -> None:
        """`ring` must call this, even with infinity, or on Linux the timer keeps firing."""
        when = min(when, _LONGEST_S)
        if self._descriptor >= 0:
            self._itimerspec[2], self._itimerspec[3] = int(when), int(when % 1 * 1e9)
            self._settime(self._descriptor, _ABSOLUTE, self._itimerspec, None)
        else:
            self._watcher.close()
            self._watcher = self._loop.timer(max(0.0, when - time.monotonic()))
            self._watcher.start(self._ring, update=True)

    def close(self) -> None:
        self._watcher.stop()
        self._watcher.close()
        if self._descriptor >= 0:
            os.close(self._descriptor)
