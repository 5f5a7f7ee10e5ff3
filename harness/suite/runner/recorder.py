"""The pytest hooks that select checks, have `run_check` run each, and pass on its result."""

import inspect
import json
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import Future
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path
from typing import cast

import pytest

from harness.clients import Client
from harness.results.conformance import Result, Settings
from harness.suite.check import Check, Context, Subject, declared_by
from harness.suite.kit.run import Run
from harness.suite.runner.catalog import running_order
from harness.suite.runner.execution import context_of, run_check
from harness.target import Target

RESULT = pytest.StashKey[Future[Result]]()
"""A check has one from the moment that pytest or a lane takes it on."""
_LINE = "harness_result"
_FILES_OF_A_RUN = 2**27
"""In characters of Base64. They are all held in memory until the report is written."""
_LETTERS = {"failed": "F", "error": "E", "inconclusive": "?"}


def subject_of(item: pytest.Item) -> Subject | None:
    subject = getattr(getattr(item, "callspec", None), "params", {}).get("harness_subject")
    return subject if isinstance(subject, Subject) else None


def check_of(item: pytest.Item) -> Check | None:
    return declared_by(getattr(item, "function", None))


class Recorder:
    def __init__(self, config: pytest.Config, run: Run, settings: Settings) -> None:
        self.run, self.settings, self._config = run, settings, config
        self._room_for_files = _FILES_OF_A_RUN

    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        # A check with no subject, as for a protocol that no target speaks, is not worth a mention.
        items[:] = [item for item in items if subject_of(item) or not check_of(item)]
        items.sort(key=lambda i: running_order(check) if (check := check_of(i)) else (False, 0))

    def subjects(self, check: Check, targets: Sequence[Target]) -> list[Subject]:
        """Those that the options select. No test is made for the others, which saves seconds."""
        if check.is_lifecycle and not self.settings.lifecycle:
            return []
        option = self._config.option
        # A pattern of check ids may be followed by `/` and the name of one target.
        patterns = (pattern.partition("/") for pattern in option.harness_check or ["*"])
        names = {name for checks, _, name in patterns if fnmatchcase(check.id, checks)}
        return [
            subject
            for target in targets
            if names & {"", target.name}
            for subject in check.subjects(target)
            if subject.case in (option.harness_case or [subject.case])
        ]

    @pytest.hookimpl(tryfirst=True)
    def pytest_pyfunc_call(self, pyfuncitem: pytest.Function) -> bool | None:
        if not check_of(item := pyfuncitem):
            return None
        if RESULT not in item.stash:
            fixtures = {n: item.funcargs[n] for n in inspect.signature(item.function).parameters}
            self._run_now(item, lambda: item.function(**fixtures))
        item.stash[RESULT].result()  # It waits for a lane.
        return True

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Function, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if not check_of(item) or (call.when != "call" and not call.excinfo):
            return report
        if call.excinfo and call.when != "call":  # A fixture of a user's own check has failed.
            self._run_now(item, partial(_raise, call.excinfo.value))
        elif call.excinfo:  # This is our own fault, which pytest shows.
            return report
        result = item.stash[RESULT].result()
        report.user_properties += [("check", result.check), (_LINE, self._as_line(result))]
        _restate(report, result)
        return report

    def _run_now(self, item: pytest.Function, body: Callable[[], object]) -> None:
        subject = subject_of(item)
        assert subject
        ctx = item.funcargs.get("harness_context") or context_of(self.run, subject)
        result = run_check(subject, self.settings, cast(Context[Client], ctx), body)
        item.stash[RESULT] = Future[Result]()
        item.stash[RESULT].set_result(result)

    def _as_line(self, result: Result) -> str:
        """As JSON, with the files of its `command` for as long as there is room for them."""
        size = sum(map(len, result.contents.values()))
        if size > (self._room_for_files if self._config.option.harness_results else 0):
            result.command, result.files, result.contents, size = "", [], {}, 0
        self._room_for_files -= size
        table = json.loads(result.model_dump_json())
        return json.dumps(table | ({"contents": result.contents} if size else {}))

    @pytest.hookimpl(tryfirst=True)
    def pytest_report_teststatus(self, report: pytest.TestReport) -> tuple[str, str, str] | None:
        """Under `harness conformance`, pytest's closing count calls only a failure failed."""
        line = dict(getattr(report, "user_properties", ())).get(_LINE)
        if not (line and report.failed and self._config.option.harness_results):
            return None
        standing = Result.model_validate_json(str(line)).standing
        return (standing, _LETTERS[standing], standing.upper()) if standing in _LETTERS else None

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        # From test reports, and only where they are gathered, so that this survives xdist.
        path, line = self._config.option.harness_results, dict(report.user_properties).get(_LINE)
        if path and line and not hasattr(self._config, "workerinput"):
            with Path(path).open("a", encoding="utf-8") as results:
                print(line, file=results)


def _raise(error: BaseException) -> None:
    raise error


def _restate(report: pytest.TestReport, result: Result) -> None:
    """Make pytest's own count agree with the result."""
    if result.verified and report.when == "call":
        report.outcome, report.longrepr = "passed", None
    elif result.standing in _LETTERS:
        lines = (result.message, result.expected, result.received, result.request, result.reply)
        report.outcome, report.longrepr = "failed", "\n".join(filter(None, lines))
    else:
        report.outcome, report.longrepr = "skipped", (report.location[0], 0, result.message)
        if result.outcome in ("known", "warned"):
            report.wasxfail = result.known or result.message
