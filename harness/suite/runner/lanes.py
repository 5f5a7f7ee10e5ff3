"""Checks several reference servers at the same time.

Each server has a lane: a thread that passes its checks to `run_check`, ahead of pytest. A check
that must run alone is passed to it by pytest's own thread, while no lane is at work.
A user's own targets may share a server or be in production, so they get no lanes.
"""

import sys
import threading
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import Future
from functools import partial
from itertools import takewhile

import pytest

from harness.results.conformance import Result, Settings
from harness.suite.check import Subject
from harness.suite.kit.run import Run
from harness.suite.runner.catalog import running_order
from harness.suite.runner.execution import context_of, run_check
from harness.suite.runner.recorder import RESULT, check_of, subject_of
from harness.target import Target

# A request gives up the GIL many times, and by default waits 5 ms each time for a busy lane.
_SWITCH_S = 0.0005


def have_lanes(targets: Sequence[Target]) -> bool:
    """Whether there are several targets, each of which is a reference server of its own."""
    servers = {target.reference for target in targets}
    return None not in servers and len(servers) == len(targets) > 1


class Lanes:
    """A pytest plugin."""

    def __init__(self, run: Run, settings: Settings) -> None:
        self._run, self._settings = run, settings

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        items.sort(key=_stage)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        if _fits_a_lane(item) and RESULT not in item.stash:
            items = item.session.items
            self._start(list(takewhile(_fits_a_lane, items[items.index(item) :])))

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        for item in session.items:
            if ahead := item.stash.get(RESULT, None):
                ahead.cancel()

    def _start(self, items: Sequence[pytest.Item]) -> None:
        sys.setswitchinterval(_SWITCH_S)
        lanes = defaultdict(list)
        for item in items:
            subject = subject_of(item)
            assert subject and isinstance(item, pytest.Function)
            item.stash[RESULT] = Future[Result]()
            lanes[subject.target.name].append((item, subject))
        for lane in lanes.values():
            # It is a daemon, so that Ctrl-C does not wait for a call to time out.
            threading.Thread(target=self._work_through, args=(lane,), daemon=True).start()

    def _work_through(self, lane: Sequence[tuple[pytest.Function, Subject]]) -> None:
        for item, subject in lane:
            if (ahead := item.stash[RESULT]).set_running_or_notify_cancel():
                body = partial(item.function, ctx := context_of(self._run, subject))
                try:
                    ahead.set_result(run_check(subject, self._settings, ctx, body))
                except BaseException as error:  # pytest would otherwise wait for ever
                    ahead.set_exception(error)


def _fits_a_lane(item: pytest.Item) -> bool:
    """A user's own check may use any fixture, and a lifecycle check loads the whole machine."""
    check = check_of(item)
    return check is not None and not (check.alone or check.is_lifecycle or check.file)


def _stage(item: pytest.Item) -> tuple[bool, bool, bool]:
    """The checks that run alone are put together, since every lane has to wait for them.

    They still come before the bad requests, and what runs last keeps its order.
    """
    check = check_of(item)
    if check and running_order(check)[0]:
        return True, False, False
    return False, bool(check and check.disruptive), not _fits_a_lane(item)
