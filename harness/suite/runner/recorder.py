"""The pytest hooks that select checks and turn each one's ending into a result."""

import json
import shlex
import time
from collections.abc import Generator, Sequence
from concurrent.futures import Future
from fnmatch import fnmatchcase
from pathlib import Path

import pytest

from harness.clients.transport import exchange
from harness.errors import CallError, LimitExceeded
from harness.results.conformance import Result, Settings
from harness.suite.check import (
    NEEDS_DISRUPTIVE,
    Check,
    Context,
    Notes,
    Subject,
    Unsupported,
    declared_by,
)
from harness.suite.checks.lifecycle.control import commands_of
from harness.suite.kit.outage import NotRun, Outage
from harness.suite.kit.run import Run
from harness.suite.runner.catalog import running_order
from harness.suite.runner.outcome import result_of, result_of_outage
from harness.target import Target

_RESULT = "harness_result"
_FILES_OF_A_RUN = 2**27
"""In characters of Base64. They are all held in memory until the report is written."""
_LETTERS = {"failed": "F", "error": "E", "inconclusive": "?"}


def subject_of(item: pytest.Item) -> Subject | None:
    subject = getattr(getattr(item, "callspec", None), "params", {}).get("harness_subject")
    return subject if isinstance(subject, Subject) else None


def _order(item: pytest.Item) -> tuple[bool, int]:
    check = declared_by(getattr(item, "function", None))
    return running_order(check) if check else (False, 0)


class Recorder:
    NOTES = pytest.StashKey[Notes]()
    AHEAD = pytest.StashKey[Future[Result]]()
    """The result of a check that runs in a lane."""

    def __init__(self, config: pytest.Config, run: Run, settings: Settings) -> None:
        self.run, self.settings, self._config = run, settings, config
        self._room_for_files = _FILES_OF_A_RUN

    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        # A check with no subject, as for a protocol that no target speaks, is not worth a mention.
        items[:] = [
            i for i in items if subject_of(i) or not declared_by(getattr(i, "function", None))
        ]
        items.sort(key=_order)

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
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        subject = subject_of(item)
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
        subject, error = subject_of(item), call.excinfo and call.excinfo.value
        if subject is None or subject.check is None or (call.when != "call" and error is None):
            return report
        if ahead := item.stash.get(self.AHEAD, None):
            result = ahead.result()
        else:
            result = self._judge(subject, item.stash.get(self.NOTES, Notes()), error, call.duration)
        report.user_properties += [("check", result.check), (_RESULT, self._as_line(result))]
        _restate(report, result)
        return report

    def admit(self, subject: Subject) -> None:
        """Raise Unsupported unless the target and the settings give the check all that it needs."""
        if (check := subject.check) is None:
            return
        if check.probe and subject.hosted is subject.target:
            raise Unsupported(f"needs the {check.probe} probe model")
        if check.disruptive and not (self.settings.disruptive or subject.target.reference):
            raise Unsupported(NEEDS_DISRUPTIVE)
        if self.settings.lifecycle and (commands := commands_of(self.run, subject.target)):
            self.run.try_once(commands.start_for_run, commands.start_for_run)
        Context(self.run, subject.hosted, subject.endpoint, subject.case).require(*check.needs)

    def beside(self) -> "Recorder":
        """A recorder of the same run, for another thread."""
        return Recorder(self._config, self.run.beside(), self.settings)

    def run_check(self, item: pytest.Function) -> Result:
        """Run a check whose only fixture is `ctx`, without pytest, which is not thread-safe."""
        subject, notes, began = subject_of(item), Notes(), time.monotonic()
        assert subject
        self.pytest_runtest_setup(item)
        try:
            self.admit(subject)
            item.function(Context(self.run, subject.hosted, subject.endpoint, subject.case, notes))
        except Exception as error:
            return self._judge(subject, notes, error, time.monotonic() - began)
        return self._judge(subject, notes, None, time.monotonic() - began)

    def _judge(
        self, subject: Subject, notes: Notes, error: BaseException | None, seconds: float
    ) -> Result:
        assert subject.check
        last_call = exchange.latest()
        outage = self._outage_behind(subject, error, last_call, seconds)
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
        result.seconds = round(seconds, 4)
        return result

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
