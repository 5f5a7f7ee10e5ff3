"""The user's commands during a run, and the server's readiness around them."""

import math
import subprocess
import threading
import time
from collections.abc import Sequence
from contextlib import suppress

from harness.clients import Client
from harness.errors import HarnessError
from harness.reasons import Reason
from harness.results.load import CommandRun

_POLL_S = 0.2
_LINGER_S = 60.0


class TimedCommands:
    def __init__(self, client: Client, commands: Sequence[tuple[float, str]], zero: float) -> None:
        """Starts the clock. `zero` is the end of the warm-up, on time.monotonic."""
        self._client, self._zero = client, zero
        self._over = threading.Event()
        self.runs: list[CommandRun] = []
        self.ready: dict[int, bool] = {}
        """For each second, whether the server said ready every time that it was asked."""
        self.unready_s: dict[int, float] = {}
        """For each second in which it did not, the first such moment."""
        self._threads = [threading.Thread(target=self._run, args=c, daemon=True) for c in commands]
        self._threads.append(threading.Thread(target=self._watch_readiness, daemon=True))
        for thread in self._threads:
            thread.start()

    def finish(self, *, wait: bool) -> list[Reason]:
        """What went wrong with the commands. One still running is left alone, not killed."""
        self._over.set()
        deadline = time.monotonic() + (_LINGER_S if wait else 1)
        with suppress(KeyboardInterrupt):  # it ends the wait, and the run still gets its report
            for thread in self._threads:
                thread.join(max(0.0, deadline - time.monotonic()))
        return [_trouble(run) for run in self.runs if run.exit_code != 0]

    def _clock(self) -> float:
        return round(time.monotonic() - self._zero, 3)

    def _run(self, second: float, command: str) -> None:
        if self._over.wait(second - self._clock()):
            return
        self.runs.append(run := CommandRun(command=command, at_s=self._clock()))
        # Its output may hold secrets, so nothing reads it.
        nowhere = subprocess.DEVNULL
        run.exit_code = subprocess.call(
            command, shell=True, stdin=nowhere, stdout=nowhere, stderr=nowhere
        )
        run.ended_s = self._clock()

    def _watch_readiness(self) -> None:
        while not self._over.wait(_POLL_S):
            try:
                ready = self._client.ready(timeout=1)
            except HarnessError:
                ready = False
            if ready is None:
                return
            now = self._clock()  # when it answered, so never before the cause
            second = math.floor(now)
            if not ready:
                self.unready_s.setdefault(second, now)
            self.ready[second] = ready and self.ready.get(second, True)


def _trouble(run: CommandRun) -> Reason:
    command = f"the command at {run.at_s:.0f} s"
    if run.exit_code is None:
        return Reason("command", f"{command} is still running")
    advice = "to see its output, end it with `>FILE 2>&1`"
    return Reason("command", f"{command} exited with {run.exit_code}", advice=advice)
