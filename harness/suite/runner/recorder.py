"""The pytest hooks that select checks and turn each one's ending into a result."""

import json
import shlex
from collections.abc import Generator
from fnmatch import fnmatchcase
from pathlib import Path

import pytest

from harness.clients.transport import exchange
from harness.errors import CallError, LimitExceeded
from harness.results.conformance import Result, Settings
from harness.suite.check import Check, Notes, Subject, Unsupported, declared_by
from harness.suite.kit.outage import NotRun, Outage
from harness.suite.kit.run import Run
from harness.suite.runner.catalog import running_order
from harness.suite.runner.outcome import result_of, result_of_outage

_RESULT = "harness_result"
_FILES_OF_A_RUN = 2**27
"""In characters of Base64. They are all held in memory until the report is written."""
_LETTERS = {"failed": "F", "error": "E", "inconclusive": "?"}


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
        self._room_for_files = _FILES_OF_A_RUN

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
        check = subject.check
        return check is None or (
            (self.settings.lifecycle or not check.is_lifecycle)
            and subject.case in (option.harness_case or [subject.case])
            and any(_is_like(subject, check, pattern) for pattern in option.harness_check or ["*"])
        )

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        subject = _subject(item)
        check = subject and subject.check
        self.run.begin(
            f"{check.id} {subject.case}".strip() if subject and check else item.name,
            waits_for_quota=bool(check and not check.may_judge_rate_limits),
        )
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
        outage = self._outage_behind(subject, error, last_call, call.duration)
        if error is None or isinstance(error, LimitExceeded):
            self.run.note_flood(subject.hosted, subject.endpoint, error)
        if outage:
            is_news = self.run.is_news(outage)
            result = result_of_outage(subject.check, subject, self.settings, outage, error, is_news)
        else:
            result = result_of(subject.check, subject, self.settings, notes, error, last_call)
        # A check that compares endpoints needs them all again.
        compared = {
            c.endpoint.name for c in self.run.used if c.target is subject.hosted or c.streams
        }
        for name in sorted(compared - {subject.endpoint.name}):
            result.rerun += f" --endpoint {shlex.quote(name)}"
        result.seconds = round(call.duration, 4)
        report.user_properties += [("check", result.check), (_RESULT, self._as_line(result))]
        _restate(report, result)
        return report

    def _as_line(self, result: Result) -> str:
        """As JSON, with the files of its `command` for as long as there is room for them."""
        size = sum(map(len, result.contents.values()))
        if size > (self._room_for_files if self._config.option.harness_results else 0):
            result.command, result.files, result.contents, size = "", [], {}, 0
        self._room_for_files -= size
        table = json.loads(result.model_dump_json())
        return json.dumps(table | ({"contents": result.contents} if size else {}))

    def _outage_behind(
        self,
        subject: Subject,
        error: BaseException | None,
        last_call: exchange.Exchange | None,
        seconds: float,
    ) -> Outage | None:
        """After any sign of trouble, see whether the endpoints that the check used still work."""
        if isinstance(error, NotRun):
            return error.outage
        if isinstance(error, Unsupported | LimitExceeded):
            return None
        is_suspect = (
            error is not None
            or (subject.check and subject.check.disruptive)
            or (last_call and not (last_call.response and last_call.response.ok))
            or seconds > subject.hosted.timeout
        )
        for client in self.run.used if is_suspect else ():
            is_own = (client.target.name, client.endpoint) == (
                subject.target.name,
                subject.endpoint,
            )
            may_be_cause = is_own or isinstance((error and error.__cause__) or error, CallError)
            if may_be_cause and (outage := self.run.find_outage(client)):
                return outage
        return None

    @pytest.hookimpl(tryfirst=True)
    def pytest_report_teststatus(self, report: pytest.TestReport) -> tuple[str, str, str] | None:
        """Under `harness conformance`, pytest's closing count calls only a failure failed."""
        line = dict(getattr(report, "user_properties", ())).get(_RESULT)
        if not (line and report.failed and self._config.option.harness_results):
            return None
        standing = Result.model_validate_json(str(line)).standing
        return (standing, _LETTERS[standing], standing.upper()) if standing in _LETTERS else None

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        # From test reports, and only where they are gathered, so that this survives xdist.
        path, line = self._config.option.harness_results, dict(report.user_properties).get(_RESULT)
        if path and line and not hasattr(self._config, "workerinput"):
            with Path(path).open("a", encoding="utf-8") as results:
                print(line, file=results)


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
