"""A start, a stop and a broken start. Each happens once, watched on all endpoints together."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from harness._util.polling import wait_until
from harness.clients import Client, connect
from harness.errors import CallError, HarnessError
from harness.suite.check import Context, Inconclusive
from harness.suite.checks.lifecycle.control import control_of
from harness.suite.checks.lifecycle.readiness import Watch
from harness.suite.kit.attempts import Attempts, ValidRequests, valid_requests
from harness.suite.kit.callers import Callers

T = TypeVar("T")
Watches = dict[tuple[str, str], Watch]
"""By endpoint and readiness call."""

_REQUESTS_BEFORE_STOP = 20
# In a restart, a yes may come from the old server just before it goes. Three in a row cannot.
_STRIKES_IN_RESTART = 3


@dataclass(frozen=True)
class Start:
    watches: Watches
    seconds: float


@dataclass(frozen=True)
class Stop:
    attempts: dict[str, Attempts]
    seconds: float
    remark: str


class Restarts:
    def __init__(self, ctx: Context[Client]) -> None:
        self._run, self._control = ctx.run, control_of(ctx.run, ctx.target)
        self._requests: dict[str, ValidRequests] = {}
        for endpoint in ctx.target.endpoints:
            try:
                requests = valid_requests(ctx.on(endpoint))
            except (HarnessError, CallError, Inconclusive):
                continue  # its own checks say why
            if requests[0].attempt(requests.client).ending == "answered":
                self._requests[endpoint.name] = requests
        self._control.only(set(self._requests))
        self.working_calls = {
            (name, call)
            for name, requests in self._requests.items()
            for call in requests.client.readiness_calls
            if requests.client.ready(call=call)
        }
        """The readiness calls that say yes while all is well."""

    def covers(self, endpoint: str) -> bool:
        return endpoint in self._requests

    def start(self) -> Start:
        return self._once(self._watch_start if self._control.can_stop else self._watch_restart)

    def stop(self) -> Stop:
        return self._once(self._stop_under_load)

    def broken_start(self) -> Start:
        return self._once(self._watch_broken_start)

    def _once(self, happening: Callable[[], T]) -> T:
        return self._run.try_once(happening, happening)

    def _client(self, name: str) -> Client:
        target = self._control.target
        return connect(target, target.endpoint(name))

    def _watch(self, callers: Callers, *, in_restart: bool = False) -> Watches:
        watches, deadline = {}, self._control.within(self._control.settings.timeout)
        for name, call in sorted(self.working_calls):
            watch = Watch(
                self._requests[name], call, deadline, _STRIKES_IN_RESTART if in_restart else 1
            )
            run = partial(watch.run, stopping=callers.stopping, until_stopped=in_restart)
            callers.add(self._client(name), run)
            watches[name, call] = watch
        return watches

    def _watch_start(self) -> Start:
        control = self._control
        with control.stopped(), Callers() as callers:
            control.start()
            began, watches = time.monotonic(), self._watch(callers)

            def is_settled() -> bool:
                control.check_start()
                return callers.is_done

            if wait_until(is_settled, control.settings.timeout):
                control.wait_up()
            return Start(watches, time.monotonic() - began)

    def _watch_restart(self) -> Start:
        control = self._control
        with control.running(), Callers() as callers:
            began, watches = time.monotonic(), self._watch(callers, in_restart=True)
            control.stop()
            seconds = time.monotonic() - began
            wanted = [(watch, watch.answered + _STRIKES_IN_RESTART) for watch in watches.values()]
            wait_until(
                lambda: all(w.disproof or w.answered >= enough for w, enough in wanted),
                control.settings.timeout,
            )
            return Start(watches, seconds)

    def _watch_broken_start(self) -> Start:
        control = self._control
        # "Never" has to end somewhere: well after a sound model would have been ready.
        patience = min(2 * self.start().seconds + 1, control.settings.timeout)
        with control.broken(), Callers() as callers:
            began, watches = time.monotonic(), self._watch(callers)
            wait_until(lambda: control.has_given_up() or callers.is_done, patience)
            return Start(watches, time.monotonic() - began)

    def _stop_under_load(self) -> Stop:
        control = self._control
        with control.running(), Callers() as callers:
            attempts = {
                name: callers.add_steady_load(self._client(name), requests)
                for name, requests in self._requests.items()
            }

            def has_sent(least: dict[str, int]) -> bool:
                return all(attempts[name].sent >= count for name, count in least.items())

            def keep_loading() -> None:
                least = {name: t.sent + _REQUESTS_BEFORE_STOP for name, t in attempts.items()}
                wait_until(partial(has_sent, least), control.within(control.settings.timeout))

            keep_loading()
            began = time.monotonic()
            remark = control.stop()
            seconds = time.monotonic() - began
            keep_loading()
            return Stop(attempts, seconds, remark)
