"""Checks several reference servers at the same time.

Each server has a lane: a thread that runs its checks one by one, ahead of pytest, which then only
collects the results. A check that must run alone is run by pytest itself, while no lane is at work.
A user's own targets may share a server or be in production, so they get no lanes.
"""

import sys
import threading
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import Future
from itertools import takewhile

import pytest

from harness.results.conformance import Result
from harness.suite.check import Check, declared_by
from harness.suite.runner.catalog import running_order
from harness.suite.runner.recorder import Recorder, subject_of
from harness.target import Target

# A request gives up the GIL many times, and by default waits 5 ms each time for a busy lane.
_SWITCH_S = 0.0005


def have_lanes(targets: Sequence[Target]) -> bool:
    """Whether there are several targets, each of which is a reference server of its own."""
    servers = {target.reference for target in targets}
    return None not in servers and len(servers) == len(targets) > 1


class Lanes:
    """A pytest plugin."""

    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        items.sort(key=_stage)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        if _fits_a_lane(item) and Recorder.AHEAD not in item.stash:
            items = item.session.items
            self._start(list(takewhile(_fits_a_lane, items[items.index(item) :])))

    @pytest.hookimpl(tryfirst=True)
    def pytest_pyfunc_call(self, pyfuncitem: pytest.Function) -> bool | None:
        if ahead := pyfuncitem.stash.get(Recorder.AHEAD, None):
            ahead.exception()  # It waits for the lane.
            return True
        return None

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        for item in session.items:
            if ahead := item.stash.get(Recorder.AHEAD, None):
                ahead.cancel()

    def _start(self, items: Sequence[pytest.Item]) -> None:
        sys.setswitchinterval(_SWITCH_S)
        lanes = defaultdict(list)
        for item in items:
            subject = subject_of(item)
            assert subject and isinstance(item, pytest.Function)
            item.stash[Recorder.AHEAD] = Future[Result]()
            lanes[subject.target.name].append(item)
        for lane in lanes.values():
            # It is a daemon, so that Ctrl-C does not wait for a call to time out.
            threading.Thread(target=self._work_through, args=(lane,), daemon=True).start()

    def _work_through(self, lane: Sequence[pytest.Function]) -> None:
        recorder = self._recorder.beside()
        for item in lane:
            if (ahead := item.stash[Recorder.AHEAD]).set_running_or_notify_cancel():
                try:
                    ahead.set_result(recorder.run_check(item))
                except BaseException as error:  # pytest would otherwise wait for ever
                    ahead.set_exception(error)


def _check_of(item: pytest.Item) -> Check | None:
    return declared_by(getattr(item, "function", None))


def _fits_a_lane(item: pytest.Item) -> bool:
    """A user's own check may use any fixture, and a lifecycle check loads the whole machine."""
    check = _check_of(item)
    return check is not None and not (check.alone or check.is_lifecycle or check.file)


def _stage(item: pytest.Item) -> tuple[bool, bool, bool]:
    """The checks that run alone are put together, since every lane has to wait for them.

    They still come before the bad requests, and what runs last keeps its order.
    """
    check = _check_of(item)
    if check and running_order(check)[0]:
        return True, False, False
    return False, bool(check and check.disruptive), not _fits_a_lane(item)
