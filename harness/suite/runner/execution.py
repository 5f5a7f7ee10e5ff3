"""Runs one check and judges how it ended. Every check comes through here, on whatever thread."""

import base64
import math
import os
import shlex
import time
from collections.abc import Callable
from functools import partial

from harness._util.text import own_fault, sanitize
from harness.clients import Client
from harness.clients.retries import is_rate_limit
from harness.errors import CallError, CannotEncode, HarnessError, LimitExceeded, Withheld
from harness.exchange import Exchange
from harness.reasons import NO_REASON, Reason
from harness.results.conformance import Level, Outcome, Result, Settings
from harness.suite.check import (
    NEEDS_DISRUPTIVE,
    Check,
    Context,
    Inconclusive,
    Notes,
    NothingToJudge,
    Subject,
    Unsupported,
    Violation,
)
from harness.suite.checks.lifecycle.control import commands_of
from harness.suite.kit.outage import NotRun, Outage
from harness.suite.kit.run import Journal, Run
from harness.suite.runner.command_line import command_line
from harness.suite.runner.quoting import transcript

_LONGEST_MESSAGE = 2000
_RATE_LIMITED = Reason(
    "rate-limit",
    "a rate limit turned a request away, which is legal but leaves nothing to judge",
    advice="raise the quota for the run",
)
_HEALED = Reason(
    "known-healed",
    "this known deviation no longer happens",
    advice="remove or narrow its [[known]]",
)
_NOT_EXCUSED = Reason("not-excused", "no [[known]] excuses an outage or a dead model")


def context_of(run: Run, subject: Subject) -> Context[Client]:
    check = subject.check
    journal = Journal(
        f"{check.id} {subject.case}".strip() if check else subject.id,
        is_patient=bool(check and check.is_patient),
    )
    return Context(run, subject.hosted, subject.endpoint, subject.case, journal=journal)


def run_check(
    subject: Subject, settings: Settings, ctx: Context[Client], body: Callable[[], object]
) -> Result:
    """`body` calls the check's function with `ctx`, which is from `context_of`."""
    check, run, began, error = subject.check, ctx.run, time.monotonic(), None
    assert check
    try:
        _admit(check, subject, settings, ctx)
        if check.disruptive or check.is_lifecycle:
            body()
        else:  # A call that the check makes by itself may meet a failure that passes.
            run.retries(ctx.target, ctx.endpoint).run(body, is_valid=True)
    except KeyboardInterrupt:
        raise
    except BaseException as ending:  # `pytest.fail` and `sys.exit` raise no Exception.
        error = ending
    seconds, exchange = time.monotonic() - began, _evidence(error, ctx.journal)
    outage = _outage_behind(check, ctx, error, seconds)
    ctx.journal.close()
    if error is None or isinstance(error, LimitExceeded):
        run.note_flood(ctx.target, ctx.endpoint, error)
    if outage:
        result = _result_of_outage(check, subject, settings, outage, error, exchange, run)
    else:
        result = _result_of_replacement(check, subject, settings, run, error) or result_of(
            check, subject, settings, ctx.notes, error, exchange
        )
    # A check that compares endpoints needs them all again.
    compared = {c.endpoint.name for c in ctx.journal.clients if c.target is ctx.target or c.streams}
    for name in sorted(compared - {subject.endpoint.name}):
        result.rerun += f" --endpoint {shlex.quote(name)}"
    result.retried = dict(run.take_retried(ctx.journal.clients))
    own = (client for client in ctx.journal.clients if client.target is subject.target)
    result.uncompared = list({path: None for client in own for path in client.uncompared})
    result.seconds = round(seconds, 4)
    return result


def _admit(check: Check, subject: Subject, settings: Settings, ctx: Context[Client]) -> None:
    """Raise Unsupported unless the target and the settings give the check all that it needs."""
    if check.probe and subject.hosted is subject.target:
        raise Unsupported(Reason("needs", f"needs the {check.probe} probe model"))
    if check.disruptive and not (settings.disruptive or subject.target.reference):
        raise Unsupported(NEEDS_DISRUPTIVE)
    if settings.lifecycle and (commands := commands_of(ctx.run, subject.target)):
        ctx.run.try_once(commands.start_for_run, commands.start_for_run)
    ctx.require(*check.needs)


def _evidence(error: BaseException | None, journal: Journal) -> Exchange | None:
    """The call that the error or its cause names, or else the check's last one before it."""
    for cause in (error, error.__cause__ or error.__context__) if error else ():
        if isinstance(cause, Violation | CallError) and cause.exchange:
            return cause.exchange
    return journal.last(error.made_at if isinstance(error, Violation) else math.inf)


def _outage_behind(
    check: Check, ctx: Context[Client], error: BaseException | None, seconds: float
) -> Outage | None:
    """After any sign of trouble, see whether the endpoints that the check used still work."""
    if isinstance(error, NotRun):
        return error.outage
    if isinstance(error, Unsupported | LimitExceeded):
        return None
    last_call = ctx.journal.last()
    is_suspect = (
        error is not None
        or check.disruptive
        or (last_call and not (last_call.response and last_call.response.ok))
        or seconds > ctx.target.timeout
    )
    for client in ctx.journal.clients if is_suspect else ():
        is_own = (client.target.name, client.endpoint) == (ctx.target.name, ctx.endpoint)
        may_be_cause = is_own or isinstance((error and error.__cause__) or error, CallError)
        if may_be_cause and (outage := ctx.run.find_outage(client)):
            return outage
    return None


def result_of(
    check: Check,
    subject: Subject,
    settings: Settings,
    notes: Notes,
    error: BaseException | None,
    exchange: Exchange | None,
    outage: Reason = NO_REASON,
) -> Result:
    if check.file and isinstance(error, AssertionError):  # a user's own check may simply assert
        error = Violation(str(error))
    if error is None and notes.doubt and not check.any_answers:
        error = Inconclusive(notes.doubt)
    level: Level = notes.level or check.level
    if isinstance(error, Violation):
        level = error.level or level
    is_exempt = check.wrapper and not subject.target.wrapper and notes.level is None
    if is_exempt or isinstance(error, NothingToJudge):
        level = "observed"
    outcome, message = _outcome(check, error, level, settings.strict)
    if outcome in ("failed", "warned") and _met_rate_limit(check, error, exchange):
        outcome, message = "inconclusive", _RATE_LIMITED
    message = message or Reason.of(notes.message)
    if outcome in ("passed", "inconclusive"):
        message = Reason.joined([message, notes.refusals])
    result = Result(
        check=check.id,
        target=subject.target.name,
        protocol=subject.endpoint.protocol,
        endpoint=subject.endpoint.name,
        case=subject.case,
        level=level,
        outcome=outcome,
        message=message.mapped(partial(sanitize, limit=_LONGEST_MESSAGE)),
        measured={k: sanitize(v) if isinstance(v, str) else v for k, v in notes.measured.items()},
        adapter=subject.endpoint.adapter or "",
        outage=outage,
        rerun=_rerun(check, subject, settings),
    )
    if isinstance(error, Violation):
        result.expected = sanitize(str(error.expected))
        result.received = sanitize(str(error.received))
        if error.rows:
            result.differing, result.worst = len(error.rows), error.rows.worst
    is_about_a_call = error is None or isinstance(error, Violation | CallError | NothingToJudge)
    if exchange and (is_about_a_call or outage):
        _quote(result, exchange)
    _apply_known(result, subject)
    return result


def _result_of_outage(
    check: Check,
    subject: Subject,
    settings: Settings,
    outage: Outage,
    error: BaseException | None,
    exchange: Exchange | None,
    run: Run,
) -> Result:
    """The first check to meet an outage reports it, whatever its own level. The rest do not run."""
    ending: Exception
    if not (is_news := run.is_news(outage)):
        ending, exchange = Inconclusive(outage.reason.within("not run")), None
    elif not outage.is_servers_fault:
        ending, exchange = outage.error, outage.exchange
    else:
        seen = error.reason if isinstance(error, Violation) else None
        ending = Violation(Reason.joined([seen, outage.reason]), level="required")
        # The check's own call may be what brought the server down.
        is_own = exchange and (outage.has_predicted or isinstance(error, Violation | CallError))
        exchange = exchange if is_own else outage.exchange
    notes = Notes(level="required" if is_news else None)
    result = result_of(check, subject, settings, notes, ending, exchange, outage.summary)
    result.not_run = not is_news
    return result


def _result_of_replacement(
    check: Check, subject: Subject, settings: Settings, run: Run, error: BaseException | None
) -> Result | None:
    """If answers differ because the model has changed, the first check to see it says so."""
    is_about_answers = isinstance(error, Violation | Inconclusive) and (
        getattr(error, "rows", None) or error.reason.code == "unrepeatable"
    )
    if not is_about_answers:
        return None
    # A check that disturbs the server may itself be why the answers have changed.
    disturbs = check.disruptive or check.is_lifecycle
    change, is_news = run.find_replacement(subject.hosted, only_named=disturbs)
    if not change:
        return None
    ending: Exception = Inconclusive(change.reason if is_news else change.reason.within("not run"))
    if is_news and not change.is_named:  # Nothing tells this from a server that has gone wrong.
        rows = error.rows if isinstance(error, Violation) else None
        ending = Violation(change.reason, level="required", rows=rows)
    result = result_of(check, subject, settings, Notes(), ending, change.exchange)
    result.not_run = not is_news
    return result


def _quote(result: Result, exchange: Exchange) -> None:
    result.request, result.reply = transcript(exchange)
    line = None if result.outcome == "passed" else command_line(exchange)
    files = line.files if line else {}
    result.command, result.files = str(line or ""), list(files)
    result.contents = {name: base64.b64encode(data).decode() for name, data in files.items()}


def _outcome(
    check: Check, error: BaseException | None, level: Level, strict: bool
) -> tuple[Outcome, Reason]:
    match error:
        case None:
            return "passed", NO_REASON
        case Violation() | CallError() | NothingToJudge():
            if level == "observed":
                return "passed", error.reason
            return ("failed" if level == "required" or strict else "warned"), error.reason
        case Withheld():
            return "unsupported", error.reason.within("", code=NEEDS_DISRUPTIVE.code)
        case Unsupported() | CannotEncode():
            return "unsupported", error.reason
        case Inconclusive():
            return "inconclusive", error.reason
        case HarnessError():
            return "error", error.reason
    if check.file:
        sentence = f"a fault in {check.file.name}, not in the server"
        return "error", Reason("faulty-check", sentence, repr(error))
    return "error", Reason.of(own_fault(error))


def _met_rate_limit(check: Check, error: BaseException | None, exchange: Exchange | None) -> bool:
    if isinstance(error, Violation) and exchange and not check.may_judge_rate_limits:
        return is_rate_limit(exchange.response)
    return is_rate_limit(error)


def _apply_known(result: Result, subject: Subject) -> None:
    known = next((known for known in subject.target.known if subject.is_named_by(known)), None)
    if known is None:
        return
    if result.outcome == "failed" and result.is_beyond_excuse:
        result.message = Reason.joined([result.message, _NOT_EXCUSED])
    elif result.outcome in ("failed", "warned"):
        result.outcome, result.known = "known", known.reason
        result.intermittent = known.intermittent
    elif result.verified and not known.intermittent:
        result.outcome, result.known, result.message = "failed", known.reason, _HEALED


def _rerun(check: Check, subject: Subject, settings: Settings) -> str:
    words = ["harness", "conformance", subject.target.argument, *subject.target.overrides.options]
    words += ["--check", check.id]
    words += ["--endpoint", subject.endpoint.name]
    words += ["--case", subject.case] if subject.case else []
    words += ["--check-file", os.path.relpath(check.file)] if check.file else []
    words += ["--seed", str(settings.seed)] if settings.seed else []
    if settings.concurrency != Settings().concurrency:
        words += ["--concurrency", str(settings.concurrency)]
    words += ["--strict"] if settings.strict else []
    words += ["--disruptive"] if check.disruptive and not subject.target.reference else []
    words += ["--lifecycle"] if check.is_lifecycle else []
    return shlex.join(words)
