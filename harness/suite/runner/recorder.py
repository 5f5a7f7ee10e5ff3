"""The pytest hooks that select checks and turn each one's ending into a result."""

from collections.abc import Generator
from fnmatch import fnmatchcase
from pathlib import Path

import pytest

from harness.clients.transport import exchange
from harness.errors import ConnectionLost, LimitExceeded, TimedOut, Unreachable
from harness.results.conformance import Result, Settings
from harness.suite.check import Check, Notes, Subject, declared_by
from harness.suite.kit.run import Run
from harness.suite.runner.catalog import running_order
from harness.suite.runner.outcome import result_of

_RESULT = "harness_result"


def _subject(item: pytest.Item) -> Subject | None:
    subject = getattr(getattr(item, "callspec", None), "params", {}).get("harness_subject")
    return subject if isinstance(subject, Subject) else None


def _is_like(subject: Subject, check: Check, pattern: str) -> bool:
    """A pattern of check ids, perhaps followed by `/` and the name of one target."""
    checks, _, target = pattern.partition("/")
    return target in ("", subject.target.name) and fnmatchcase(check.id, checks)


def _order(item: pytest.Item) -> tuple[bool, int]:
    check = declared_by(getattr(item, "function", None))
    return running_order(check) if check else (False, 0)


class Recorder:
    NOTES = pytest.StashKey[Notes]()

    def __init__(self, config: pytest.Config, run: Run, settings: Settings) -> None:
        self.run, self.settings, self._config = run, settings, config

    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        # A check with no subject, as for a protocol that no target speaks, is not worth a mention.
        items[:] = [
            i for i in items if _subject(i) or not declared_by(getattr(i, "function", None))
        ]
        self._config.hook.pytest_deselected(items=[i for i in items if not self._selects(i)])
        items[:] = sorted(filter(self._selects, items), key=_order)

    def _selects(self, item: pytest.Item) -> bool:
        subject, option = _subject(item), self._config.option
        if subject is None:
            return True
        endpoint, check = subject.endpoint, subject.check
        if not {endpoint.name, endpoint.protocol} & set(option.harness_endpoint or [endpoint.name]):
            return False
        return check is None or (
            (self.settings.lifecycle or not check.is_lifecycle)
            and subject.case in (option.harness_case or [subject.case])
            and any(_is_like(subject, check, pattern) for pattern in option.harness_check or ["*"])
        )

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self) -> None:
        exchange.remember(None)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        subject, error = _subject(item), call.excinfo and call.excinfo.value
        if subject is None or subject.check is None or (call.when != "call" and error is None):
            return report
        notes, last_call = item.stash.get(self.NOTES, Notes()), exchange.latest()
        got_no_reply = isinstance((error and error.__cause__) or error, _NO_REPLY)
        if got_no_reply and self.run.has_stopped_answering(subject.hosted, subject.endpoint):
            notes.level = "required"
        if error is None or isinstance(error, LimitExceeded):
            self.run.note_flood(subject.hosted, subject.endpoint, error)
        result = result_of(subject.check, subject, self.settings, notes, error, last_call)
        result.seconds = round(call.duration, 4)
        report.user_properties += [("check", result.check), (_RESULT, result.model_dump_json())]
        _restate(report, result)
        return report

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        # From test reports, and only where they are gathered, so that this survives xdist.
        path, line = self._config.option.harness_results, dict(report.user_properties).get(_RESULT)
        if path and line and not hasattr(self._config, "workerinput"):
            with Path(path).open("a", encoding="utf-8") as results:
                print(line, file=results)


_NO_REPLY = (TimedOut, Unreachable, ConnectionLost)


def _restate(report: pytest.TestReport, result: Result) -> None:
    """Make pytest's own count agree with the result."""
    if result.verified and report.when == "call":
        report.outcome, report.longrepr = "passed", None
    elif result.outcome in ("failed", "error", "inconclusive"):
        lines = (result.message, result.expected, result.received, result.request, result.reply)
        report.outcome, report.longrepr = "failed", "\n".join(filter(None, lines))
    else:
        report.outcome, report.longrepr = "skipped", (report.location[0], 0, result.message)
        if result.outcome in ("known", "warned"):
            report.wasxfail = result.known or result.message
