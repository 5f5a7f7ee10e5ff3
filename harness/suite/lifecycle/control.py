"""Starting and stopping a target's server: by its own commands, or as a reference server."""

import contextlib
import os
import shutil
import signal
import socket
import subprocess
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Iterator
from pathlib import Path

from harness.clients import connect
from harness.clients.access import Access
from harness.errors import CallError, CannotEncode, HarnessError, TargetError
from harness.reference import Server
from harness.reference.cache import new_log_folder
from harness.reference.process import log_tail
from harness.sections.lifecycle import Lifecycle
from harness.suite.bench import Bench
from harness.suite.check import Unsupported
from harness.suite.lifecycle.traffic import wait_until
from harness.target import Endpoint, Target

_POLL_S = 0.05
_SHELL_CANNOT_RUN = (126, 127)
_LINGER_S = 3.0
_ROWS_TO_TRY = 256


def settings_of(target: Target) -> Lifecycle:
    return target.lifecycle or Lifecycle()


class Control(ABC):
    """`target` holds the addresses of the server that is controlled."""

    target: Target
    can_stop = True
    """Otherwise the server can only be restarted, in one step."""
    can_break = True

    def __init__(self, bench: Bench, target: Target) -> None:
        self.bench, self.target, self.settings = bench, target, settings_of(target)
        self._names = {endpoint.name for endpoint in target.endpoints}

    @abstractmethod
    def start(self) -> None:
        """Returns at once, so that the start can be watched."""

    @abstractmethod
    def check_start(self) -> None:
        """Raise if the start is known to have failed."""

    @abstractmethod
    def stop(self) -> str:
        """Ask for a graceful end, and wait for it. Returns a remark on how it went, if any."""

    @abstractmethod
    def stopped(self) -> contextlib.AbstractContextManager[None]:
        """A block that begins with the server down, and may start it."""

    @abstractmethod
    def running(self) -> contextlib.AbstractContextManager[None]:
        """A block that begins with the server up, and may stop it."""

    @abstractmethod
    def broken(self) -> contextlib.AbstractContextManager[None]:
        """A block that begins as the server is started with a broken model file."""

    @abstractmethod
    def has_given_up(self) -> bool:
        """Whether the server with the broken model has ended."""

    def only(self, names: set[str]) -> None:
        """Wait for these endpoints alone, as the others did not work to begin with."""
        self._names = names

    def wait_up(self) -> None:
        waiting = self._endpoints()
        problem: CallError | None = None

        def all_answer() -> bool:
            nonlocal problem
            self.check_start()
            while waiting and not (problem := self._why_no_answer(waiting[0])):
                waiting.pop(0)
            return not waiting

        if not wait_until(all_answer, self.settings.timeout, _POLL_S):
            raise self._failure(
                f"{self.target.name} does not answer {self.settings.timeout:g} s after it was "
                f"started ({problem}); if it needs longer, raise `timeout` in [lifecycle]"
            )
        self.bench.reconnect(self.target)

    def is_down(self, timeout: float | None = None) -> bool:
        return all(self._why_no_answer(endpoint, timeout) for endpoint in self._endpoints())

    def _failure(self, message: str) -> HarnessError:
        return HarnessError(message)

    def _endpoints(self) -> list[Endpoint]:
        return [endpoint for endpoint in self.target.endpoints if endpoint.name in self._names]

    def _why_no_answer(self, endpoint: Endpoint, timeout: float | None = None) -> CallError | None:
        rows = self.bench.data(self.target).take(slice(_ROWS_TO_TRY))
        hasty = self.target.model_copy(update={"timeout": timeout or self.target.timeout})
        with connect(hasty, endpoint) as client:
            try:
                fit = client.carriable(rows)
                client.predict(fit.data.take([0]), fit.encoding)
            except CallError as error:
                return error
            except (CannotEncode, TargetError) as error:  # the model's metadata is not there yet
                return CallError(str(error))
        return None


class Commands(Control):
    """A user's server. Whatever happens, it is left as it was found."""

    def __init__(self, bench: Bench, target: Target) -> None:
        super().__init__(bench, target)
        self.can_stop = self.settings.stop is not None
        self.can_break = self.settings.start_broken is not None
        self._log = new_log_folder("lifecycle") / "commands.log"
        self._starter: subprocess.Popen[bytes] | None = None
        self._stopper: subprocess.Popen[bytes] | None = None
        self._owes_start = False

    def start(self) -> None:
        if self._owes_start:
            # `kill` returns at once, and a server may refuse requests for a while before it ends.
            wait_until(self._ports_are_closed, self.settings.linger, _POLL_S)
        self._owes_start = False
        self._starter = self._launch(self.settings.start or self.settings.restart)

    def check_start(self) -> None:
        if self._starter and (status := self._starter.poll()):
            raise self._failure(f"the command that starts {self.target.name} gave status {status}")

    def stop(self) -> str:
        self._starter = None  # in the foreground, it now ends with the signal's status
        if not self.can_stop:
            self._finish("restart", self._launch(self.settings.restart))
            self.wait_up()
            return ""
        self._owes_start = True
        self._stopper = self._launch(self.settings.stop)
        self._finish("stop", self._stopper)
        if not wait_until(self.is_down, self.settings.timeout, _POLL_S):
            raise self._failure(
                f"{self.target.name} still answers {self.settings.timeout:g} s after `stop`"
            )
        return ""

    def _ports_are_closed(self) -> bool:
        for endpoint in self.target.endpoints:
            address = Access(endpoint, self.target.timeout, anonymous=True)
            try:
                socket.create_connection((address.host, address.port), _LINGER_S).close()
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
            raise self._failure("the shell cannot run `start_broken`")
        return bool(status)

    def start_for_run(self) -> None:
        """Start a server that is not there, and stop it again when the run ends."""
        if self.settings.start and self.can_stop and self.target.data and self._ports_are_closed():
            self.bench.on_close(self._stop_after_run)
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
            if wait_until(self.is_down, min(patience, self.target.timeout), _POLL_S):
                self.start()
            self._owes_start = False
        if wait:
            self.wait_up()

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
                f"`{key}` has not returned after {self.settings.timeout:g} s, and is left running "
                f"as process {process.pid}; if it needs longer, raise `timeout` in [lifecycle]"
            ) from None
        if status:
            raise self._failure(f"`{key}` of {self.target.name} gave status {status}")

    def _failure(self, message: str) -> HarnessError:
        return HarnessError(f"{message}\n{log_tail(self._log)}")


class _Breakable(Server):
    model: Path | None = None

    def build(self) -> tuple[Path, Path]:
        python, model = super().build()
        return python, self.model or model


class SecondCopy(Control):
    """A reference server started anew, so that the one which the other checks use stays up."""

    def __init__(self, bench: Bench, target: Target) -> None:
        super().__init__(bench, target)
        assert target.reference
        self._server = _Breakable(target.reference)
        bench.on_close(self._server.stop)

    def start(self) -> None:
        self._server.start(wait=False)
        self.target = self.target.model_copy(update={"endpoints": self._server.target.endpoints})

    def check_start(self) -> None:
        self._server.check_alive()

    def stop(self) -> str:
        # To the top process alone, as a container runtime does.
        os.kill(self._server.pid, signal.SIGTERM)
        wait_until(lambda: self.has_given_up() or self.is_down(_LINGER_S), self.settings.timeout)
        has_ended = wait_until(self.has_given_up, _LINGER_S)
        self._server.stop()
        return "" if has_ended else f"killed {_LINGER_S:g} s after its last answer"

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


def commands_of(bench: Bench, target: Target) -> Commands | None:
    settings = settings_of(target)
    if not (settings.stop or settings.restart):
        return None
    return bench.kept((Commands, target.name), lambda: Commands(bench, target))


def control_of(bench: Bench, target: Target) -> Control:
    if commands := commands_of(bench, target):
        return commands
    if target.reference is None:
        raise Unsupported("[lifecycle] has no `start` and `stop`, or `restart`, commands")
    return bench.kept((SecondCopy, target.name), lambda: SecondCopy(bench, target))
