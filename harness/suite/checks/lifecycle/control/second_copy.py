"""A reference server, through a copy of its own."""

import contextlib
import os
import shutil
import signal
import tempfile
from collections.abc import Iterator
from pathlib import Path

from harness._util.polling import wait_until
from harness.reference import Server
from harness.suite.checks.lifecycle.control.base import LINGER_S, Control
from harness.suite.kit.run import Run
from harness.target import Target


class _Breakable(Server):
    model: Path | None = None

    def build(self) -> tuple[Path, Path]:
        python, model = super().build()
        return python, self.model or model


class SecondCopy(Control):
    """A reference server started anew, so that the one which the other checks use stays up."""

    def __init__(self, run: Run, target: Target) -> None:
        super().__init__(run, target)
        assert target.reference
        self._server = _Breakable(target.reference)
        run.on_close(self._server.stop)

    def start(self) -> None:
        self._server.start(wait=False)
        self._begin_start()
        self.target = self.target.model_copy(update={"endpoints": self._server.target.endpoints})

    def check_start(self) -> None:
        self._server.check_alive()

    def stop(self) -> str:
        # To the top process alone, as a container runtime does.
        os.kill(self._server.pid, signal.SIGTERM)
        wait_until(lambda: self.has_given_up() or self.is_down(LINGER_S), self.settings.timeout)
        has_ended = wait_until(self.has_given_up, LINGER_S)
        self._server.stop()
        return "" if has_ended else f"killed {LINGER_S:g} s after its last answer"

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        if not self._server.processes:
            self.start()
        self.wait_up()
        yield

    @contextlib.contextmanager
    def stopped(self) -> Iterator[None]:
        self._server.stop()
        yield

    @contextlib.contextmanager
    def broken(self) -> Iterator[None]:
        with tempfile.TemporaryDirectory(prefix="harness-") as scratch:
            model = shutil.copytree(self._server.build()[1], Path(scratch, "model"))
            artifact = model / "model.tflite"
            os.truncate(artifact, artifact.stat().st_size // 2)  # as by a download cut short
            self._server.model = model
            try:
                self.start()
                yield
            finally:
                self._server.stop()
                self._server.model = None

    def has_given_up(self) -> bool:
        return any(process.poll() is not None for process in self._server.processes.values())
