"""A start, a stop and a broken start. Each happens once, watched on all endpoints together."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from harness.clients import Client, connect
from harness.errors import CallError, HarnessError
from harness.suite.check import Inconclusive, Unsupported
from harness.suite.kit.attempts import Questions, Tally, attempt, questions_for
from harness.suite.kit.callers import Crowd, wait_until
from harness.suite.kit.session import Bench
from harness.suite.lifecycle.control import control_of
from harness.suite.lifecycle.readiness import Watch, says_ready, signals
from harness.target import Target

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
    tallies: dict[str, Tally]
    seconds: float
    remark: str


class Restarts:
    def __init__(self, bench: Bench, target: Target) -> None:
        self._bench, self._control = bench, control_of(bench, target)
        self._questions: dict[str, Questions] = {}
        for endpoint in target.endpoints:
            try:
                questions = questions_for(bench, bench.client(target, endpoint))
            except (HarnessError, CallError, Inconclusive):
                continue  # its own checks say why
            if attempt(questions.client, questions[0]).ending == "answered":
                self._questions[endpoint.name] = questions
        self._control.only(set(self._questions))
        self.signals = {
            (name, signal)
            for name, questions in self._questions.items()
            for signal in signals(target, questions.client.endpoint)
            if says_ready(questions.client, signal)
        }
        """The readiness calls that say yes while all is well."""

    def covers(self, endpoint: str) -> bool:
        return endpoint in self._questions

    def start(self) -> Start:
        return self._once(self._watch_start if self._control.can_stop else self._watch_restart)

    def stop(self) -> Stop:
        return self._once(self._stop_under_load)

    def broken_start(self) -> Start:
        if not self._control.can_break:
            raise Unsupported("[lifecycle] has no `start_broken` command")
        return self._once(self._watch_broken_start)

    def _once(self, happening: Callable[[], T]) -> T:
        return self._bench.tried_once(happening, happening)

    def _client(self, name: str) -> Client:
        target = self._control.target
        return connect(target, target.endpoint(name))

    def _watch(self, crowd: Crowd, *, in_restart: bool = False) -> Watches:
        watches = {}
        for name, signal in sorted(self.signals):
            watch = Watch(self._questions[name], signal, _STRIKES_IN_RESTART if in_restart else 1)
            run = partial(watch.run, stopping=crowd.stopping, until_stopped=in_restart)
            crowd.add(self._client(name), run)
            watches[name, signal] = watch
        return watches

    def _watch_start(self) -> Start:
        control = self._control
        with control.stopped(), Crowd() as crowd:
            control.start()
            began, watches = time.monotonic(), self._watch(crowd)

            def is_settled() -> bool:
                control.check_start()
                return crowd.is_done

            if wait_until(is_settled, control.settings.timeout):
                control.wait_up()
            return Start(watches, time.monotonic() - began)

    def _watch_restart(self) -> Start:
        control = self._control
        with control.running(), Crowd() as crowd:
            began, watches = time.monotonic(), self._watch(crowd, in_restart=True)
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
        with control.broken(), Crowd() as crowd:
            began, watches = time.monotonic(), self._watch(crowd)
            wait_until(lambda: control.has_given_up() or crowd.is_done, patience)
            return Start(watches, time.monotonic() - began)

    def _stop_under_load(self) -> Stop:
        control = self._control
        with control.running(), Crowd() as crowd:
            tallies = {
                name: crowd.add_steady_load(self._client(name), questions)
                for name, questions in self._questions.items()
            }

            def has_sent(least: dict[str, int]) -> bool:
                return all(tallies[name].sent >= count for name, count in least.items())

            def keep_loading() -> None:
                least = {name: t.sent + _REQUESTS_BEFORE_STOP for name, t in tallies.items()}
                wait_until(partial(has_sent, least), control.target.timeout)

            keep_loading()
            began = time.monotonic()
            remark = control.stop()
            seconds = time.monotonic() - began
            keep_loading()
            return Stop(tallies, seconds, remark)
