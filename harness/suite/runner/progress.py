"""Names the check that is running, in place of pytest's row of dots."""

import os
import sys
import threading
import time
from collections.abc import Generator
from typing import IO, Any

import pytest
from rich.console import Console

from harness._util.text import counted, sanitize
from harness.report.formats.terminal import console
from harness.report.progress import status_line
from harness.suite.runner.recorder import subject_of

_TICK_S = 0.25


def _console(file: IO[str]) -> Console:
    out = console(file=file)
    out.size = out.size  # Once pytest captures the standard streams, they no longer tell it.
    return out


class ProgressLine:
    def __init__(self) -> None:
        self._number = self._problems = 0
        self._running = "", time.monotonic()

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        # While a check runs, pytest captures standard error, but not a copy of it.
        with (
            os.fdopen(os.dup(2), "w", encoding=sys.stderr.encoding, errors="replace") as errors,
            status_line(_console(errors)) as show,
        ):
            ended = threading.Event()

            def tick() -> None:
                """On a thread of its own, so that a slow check is named while it runs."""
                while not ended.wait(_TICK_S):
                    if self._number:
                        show(lambda: self._line(len(session.items)))

            (ticker := threading.Thread(target=tick, daemon=True)).start()
            try:
                return (yield)
            finally:
                ended.set()
                ticker.join()

    def _line(self, total: int) -> str:
        name, began = self._running
        problems = f", {counted(self._problems, 'problem')}" if self._problems else ""
        waited = f" ({seconds} s)" if (seconds := int(time.monotonic() - began)) else ""
        return f"[{self._number:,}/{total:,}{problems}] {name}{waited}"

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        name = item.name
        if (subject := subject_of(item)) and (check := subject.check):
            place = (subject.target.name, subject.endpoint.name, subject.case)
            name = f"{check.id} on {' '.join(filter(None, place))}"
        self._running = sanitize(name, 200), time.monotonic()
        self._number += 1
        return (yield)

    def pytest_terminal_summary(self, config: pytest.Config) -> None:
        # At this level pytest leaves out its totals, which count outcomes differently from ours.
        config.option.verbose = -2

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._problems += report.failed

    @pytest.hookimpl(wrapper=True)
    def pytest_report_teststatus(self) -> Generator[None, Any, tuple[str, str, Any]]:
        category, _, word = yield
        return category, "", word
