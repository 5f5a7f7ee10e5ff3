"""A user's server, through the commands in its [lifecycle]."""

import contextlib
import os
import socket
import subprocess
from collections.abc import Iterator

from harness._util.polling import wait_until
from harness.clients.transport.auth import address_of
from harness.errors import HarnessError
from harness.reasons import Reason
from harness.reference.cache import new_log_folder
from harness.reference.process import log_tail
from harness.suite.checks.lifecycle.control.base import LINGER_S, POLL_S, WAIT_LONGER, Control
from harness.suite.kit.run import Run
from harness.target import Target

_SHELL_CANNOT_RUN = (126, 127)


class ShellControl(Control):
    """A user's server. Whatever happens, it is left as it was found."""

    def __init__(self, run: Run, target: Target) -> None:
        super().__init__(run, target)
        self.can_stop = self.settings.stop is not None
        self.can_break = self.settings.start_broken is not None
        self._log = new_log_folder("lifecycle") / "commands.log"
        self._starter: subprocess.Popen[bytes] | None = None
        self._stopper: subprocess.Popen[bytes] | None = None
        self._owes_start = False

    def start(self) -> None:
        if self._owes_start:
            # `kill` returns at once, and a server may refuse requests for a while before it ends.
            wait_until(self._ports_are_closed, self.settings.linger, POLL_S)
        self._owes_start = False
        self._begin_start()
        self._starter = self._launch(self.settings.start or self.settings.restart)

    def check_start(self) -> None:
        if self._starter and (status := self._starter.poll()):
            raise self._failure(
                Reason(
                    "command-failed",
                    f"the command that starts {self.target.name} gave status {status}",
                )
            )

    def stop(self) -> str:
        self._starter = None  # in the foreground, it now ends with the signal's status
        if not self.can_stop:
            self._finish("restart", self._launch(self.settings.restart))
            self._begin_start()
            self.wait_up()
            return ""
        self._owes_start = True
        self._stopper = self._launch(self.settings.stop)
        self._finish("stop", self._stopper)
        if not wait_until(self.is_down, self.settings.timeout, POLL_S):
            raise self._failure(
                Reason(
                    "command-failed",
                    f"{self.target.name} still answers {self.settings.timeout:g} s after `stop`",
                )
            )
        return ""

    def _ports_are_closed(self) -> bool:
        for endpoint in self.target.endpoints:
            address = address_of(endpoint, self.target.timeout, anonymous=True)
            try:
                socket.create_connection((address.host, address.port), LINGER_S).close()
            except ConnectionRefusedError:
                continue
            except OSError:  # says nothing about the server
                pass
            return False
        return True

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        try:
            yield
        except Exception:
            with contextlib.suppress(HarnessError):  # the first trouble explains the second
                self._restore(wait=True)
            raise
        except BaseException:
            self._restore(wait=False)
            raise
        self._restore(wait=True)

    @contextlib.contextmanager
    def stopped(self) -> Iterator[None]:
        with self.running():
            self.stop()
            yield

    @contextlib.contextmanager
    def broken(self) -> Iterator[None]:
        with self.stopped():
            try:
                self._broken = self._launch(self.settings.start_broken)
                yield
            finally:
                # Its status is not judged: there may be nothing left to stop.
                self._stopper = self._launch(self.settings.stop)

    def has_given_up(self) -> bool:
        if (status := self._broken.poll()) in _SHELL_CANNOT_RUN:
            raise self._failure(Reason("command-failed", "the shell cannot run `start_broken`"))
        return bool(status)

    def start_for_run(self) -> None:
        """Start a server that is not there, and stop it again when the run ends."""
        if self.settings.start and self.can_stop and self.target.data and self._ports_are_closed():
            self.run.on_close(self._stop_after_run)
            self.start()
            self.wait_up()

    def _stop_after_run(self) -> None:
        with contextlib.suppress(HarnessError):
            self._finish("stop", self._launch(self.settings.stop))

    def _restore(self, *, wait: bool) -> None:
        if self._owes_start and self._stopper:
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._stopper.wait(self.settings.timeout)
            # After a `stop` that failed, a second server would only fight for the ports.
            patience = self.settings.timeout if self._stopper.returncode == 0 else 0
            if wait_until(self.is_down, min(patience, self.target.timeout), POLL_S):
                self.start()
            self._owes_start = False
        if wait:
            try:
                self.wait_up()
            except HarnessError as error:
                self.run.note_left_down(self.target, error)
                raise

    def _launch(self, command: str | None) -> subprocess.Popen[bytes]:
        assert command and self.target.file
        with self._log.open("ab") as log:
            return subprocess.Popen(
                command,
                shell=True,
                cwd=self.target.file.absolute().parent,
                env={name: v for name, v in os.environ.items() if not name.startswith("PYTEST_")},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,  # the server must outlive the run, and a Ctrl-C
            )

    def _finish(self, key: str, process: subprocess.Popen[bytes]) -> None:
        try:
            status = process.wait(self.settings.timeout)
        except subprocess.TimeoutExpired:
            raise self._failure(
                Reason(
                    "command-hangs",
                    f"`{key}` has not returned after {self.settings.timeout:g} s, and is left "
                    f"running as process {process.pid}",
                    advice=WAIT_LONGER,
                )
            ) from None
        if status:
            raise self._failure(
                Reason("command-failed", f"`{key}` of {self.target.name} gave status {status}")
            )

    def _failure(self, why: Reason) -> HarnessError:
        return HarnessError(Reason.joined([why, Reason("log", "", f"\n{log_tail(self._log)}")]))
