"""From the way a check ended to its result."""

import base64
import os
import shlex

from harness._util.text import own_fault, sanitize
from harness.clients import status
from harness.clients.transport.exchange import Exchange, latest
from harness.errors import CallError, CannotEncode, HarnessError, Withheld
from harness.results.conformance import Level, Outcome, Result, Settings
from harness.suite.check import (
    Check,
    Inconclusive,
    Notes,
    NothingToJudge,
    Subject,
    Unsupported,
    Violation,
)
from harness.suite.kit.outage import Outage
from harness.suite.runner.command_line import command_line
from harness.suite.runner.quoting import transcript

_RATE_LIMITED = (
    "a rate limit turned a request away, which is legal but leaves nothing to judge; "
    "raise the quota for the run"
)


def result_of(
    check: Check,
    subject: Subject,
    settings: Settings,
    notes: Notes,
    error: BaseException | None,
    exchange: Exchange | None,
) -> Result:
    if check.file and isinstance(error, AssertionError):  # a user's own check may simply assert
        error = Violation(str(error), exchange=exchange)
    if error is None and notes.doubt and not check.any_answers:
        error = Inconclusive(notes.doubt)
    level: Level = notes.level or check.level
    if isinstance(error, Violation):
        level = error.level or level
    if isinstance(error, Violation | CallError):
        exchange = error.exchange or exchange
    is_exempt = check.wrapper and not subject.target.wrapper and notes.level is None
    if is_exempt or isinstance(error, NothingToJudge):
        level = "observed"
    outcome, message = _outcome(check, error, level, settings.strict)
    if outcome in ("failed", "warned") and _met_rate_limit(check, error):
        outcome, message = "inconclusive", _RATE_LIMITED
    result = Result(
        check=check.id,
        target=subject.target.name,
        protocol=subject.endpoint.protocol,
        endpoint=subject.endpoint.name,
        case=subject.case,
        level=level,
        outcome=outcome,
        message=sanitize(message or notes.message, 2000),
        measured={k: sanitize(v) if isinstance(v, str) else v for k, v in notes.measured.items()},
        adapter=subject.endpoint.adapter or "",
        rerun=_rerun(check, subject, settings),
    )
    if isinstance(error, Violation):
        result.expected, result.received = (
            sanitize(str(error.expected)),
            sanitize(str(error.received)),
        )
        if error.rows:
            result.differing, result.worst = len(error.rows.numbers), error.rows.worst
    if exchange and (error is None or isinstance(error, Violation | CallError | NothingToJudge)):
        _quote(result, exchange)
    _apply_known(result, subject)
    return result


def result_of_outage(
    check: Check,
    subject: Subject,
    settings: Settings,
    outage: Outage,
    error: BaseException | None,
    is_news: bool,
) -> Result:
    """The first check to meet an outage reports it, whatever its own level. The rest do not run."""
    ending: Exception
    if not is_news:
        ending = Inconclusive(f"not run, since {outage}")
    elif outage.is_servers_fault:
        seen = f"{error}; then " if isinstance(error, Violation) else ""
        ending = Violation(f"{seen}{outage}", level="required")
        # The check's own last call may be what brought the server down.
        own = error.exchange if isinstance(error, Violation | CallError) else None
        ending.exchange = own or (latest() if outage.has_predicted else None) or outage.exchange
    else:
        ending = outage.error
    notes = Notes(level="required" if is_news else None)
    result = result_of(check, subject, settings, notes, ending, None)
    if is_news and outage.exchange and not outage.is_servers_fault:
        _quote(result, outage.exchange)
    result.outage, result.not_run = outage.summary, not is_news
    return result


def _quote(result: Result, exchange: Exchange) -> None:
    result.request, result.reply = transcript(exchange)
    line = None if result.outcome == "passed" else command_line(exchange)
    files = line.files if line else {}
    result.command, result.files = str(line or ""), list(files)
    result.contents = {name: base64.b64encode(data).decode() for name, data in files.items()}


def _outcome(
    check: Check, error: BaseException | None, level: Level, strict: bool
) -> tuple[Outcome, str]:
    if error is None:
        return "passed", ""
    if isinstance(error, Violation | CallError | NothingToJudge):
        if level == "observed":
            return "passed", str(error)
        return ("failed" if level == "required" or strict else "warned"), str(error)
    if isinstance(error, Unsupported | CannotEncode | Withheld):
        return "unsupported", str(error)
    if isinstance(error, Inconclusive):
        return "inconclusive", str(error)
    if isinstance(error, HarnessError):
        return "error", str(error)
    if check.file:
        return "error", f"a fault in {check.file.name}, not in the server: {error!r}"
    return "error", own_fault(error)


def _met_rate_limit(check: Check, error: BaseException | None) -> bool:
    if isinstance(error, Violation) and error.exchange and not check.may_judge_rate_limits:
        return status.has_status(error.exchange.response, status.RATE_LIMITED)
    return status.has_status(error, status.RATE_LIMITED)


def _apply_known(result: Result, subject: Subject) -> None:
    known = next((known for known in subject.target.known if subject.is_named_by(known)), None)
    if known is None:
        return
    if result.outcome in ("failed", "warned"):
        result.outcome, result.known = "known", known.reason
        result.intermittent = known.intermittent
    elif result.verified and not known.intermittent:
        result.outcome, result.known = "failed", known.reason
        result.message = "this known deviation no longer happens; remove or narrow its [[known]]"


def _rerun(check: Check, subject: Subject, settings: Settings) -> str:
    words = ["harness", "conformance", subject.target.argument, *subject.target.overrides.options]
    words += ["--check", check.id]
    words += ["--endpoint", subject.endpoint.name]
    words += ["--case", subject.case] if subject.case else []
    words += ["--check-file", os.path.relpath(check.file)] if check.file else []
    words += ["--seed", str(settings.seed)] if settings.seed else []
    words += ["--strict"] if settings.strict else []
    words += ["--disruptive"] if check.disruptive and not subject.target.reference else []
    words += ["--lifecycle"] if check.is_lifecycle else []
    return shlex.join(words)
