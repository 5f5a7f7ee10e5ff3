"""What the lifecycle checks may do to a server, however it is started."""

import contextlib
import time
from abc import ABC, abstractmethod

from harness._util.polling import wait_until
from harness.asking.preflight import why_no_answer
from harness.clients import connect
from harness.errors import CallError, CannotEncode, HarnessError, TargetError
from harness.reasons import Reason
from harness.suite.kit.run import Run
from harness.target import Endpoint, Target
from harness.target.lifecycle import Lifecycle

POLL_S = 0.05
WAIT_LONGER = "if it needs longer, raise `timeout` in [lifecycle]"
LINGER_S = 3.0


def settings_of(target: Target) -> Lifecycle:
    return target.lifecycle or Lifecycle()


class Control(ABC):
    """`target` holds the addresses of the server that is controlled."""

    target: Target
    can_stop = True
    """Otherwise the server can only be restarted, in one step."""
    can_break = True

    def __init__(self, run: Run, target: Target) -> None:
        self.run, self.target, self.settings = run, target, settings_of(target)
        self._names = {endpoint.name for endpoint in target.endpoints}
        self._up_by: float | None = None
        """When the time for the latest start ends. All who wait for that start share it."""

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
        self._up_by = up_by = self._up_by or time.monotonic() + self.settings.timeout
        problem: CallError | None = None

        def all_answer() -> bool:
            nonlocal problem
            self.check_start()
            while waiting and not (
                problem := self._why_no_answer(waiting[0], self.within(up_by - time.monotonic()))
            ):
                waiting.pop(0)
            return not waiting

        if not wait_until(all_answer, up_by - time.monotonic(), POLL_S):
            late = f"does not answer {self.settings.timeout:g} s after it was started"
            raise self._failure(
                Reason.of(problem).within(f"{self.target.name} {late}", advice=WAIT_LONGER)
            )
        self._up_by = None
        self.run.reconnect(self.target)

    def _begin_start(self) -> None:
        self._up_by = time.monotonic() + self.settings.timeout

    def within(self, seconds: float) -> float:
        """The deadline of a call during a wait that has so long left. A sound server meets it."""
        enough = max(LINGER_S, 3 * self.run.slowest_contact_s(self.target))
        return min(self.target.timeout, max(seconds, enough))

    def is_down(self, timeout: float | None = None) -> bool:
        timeout = timeout or self.within(self.settings.timeout / len(self.target.endpoints))
        return all(self._why_no_answer(endpoint, timeout) for endpoint in self._endpoints())

    def _failure(self, why: Reason) -> HarnessError:
        return HarnessError(why)

    def _endpoints(self) -> list[Endpoint]:
        return [endpoint for endpoint in self.target.endpoints if endpoint.name in self._names]

    def _why_no_answer(self, endpoint: Endpoint, timeout: float) -> CallError | None:
        hasty = self.target.model_copy(update={"timeout": timeout})
        with connect(hasty, endpoint) as client:
            try:
                return why_no_answer(client, self.run.data(self.target))
            except (CannotEncode, TargetError) as error:  # the model's metadata is not there yet
                return CallError(str(error))
