"""The one judge of a load run, for `load`, for each step of `capacity` and for the locustfiles."""

from collections.abc import Iterator

from harness._util.text import counted
from harness.answers.structure.rules import MISFITS
from harness.clients.status import credentials_stopped_working
from harness.load.judging.confidence import ENOUGH_VERIFIED, WRONG_SHARE
from harness.load.judging.evidence import RunEvidence
from harness.load.judging.findings import (
    codes_of,
    doubted,
    failed,
    lagged,
    limit_of,
    longer_run,
    milliseconds,
    passed,
)
from harness.load.judging.objectives import Ruling, Stretch, judge_objective, worst_stage
from harness.load.judging.queue import judge_queues, judge_step
from harness.load.messages import CREDENTIALS_REFUSED
from harness.reasons import Reason
from harness.results.base import Judgement, Verdict
from harness.results.load import LoadFigures, LoadReport, ObjectiveResult

_USE_STOCK = "run again with --client stock"
_OUR_FAULTS = {"lost-credentials", "tuned-client"}
"""With one of these, the figures describe our fault, and no objective is met or missed."""


def judge_run(evidence: RunEvidence) -> Judgement:
    run = evidence.figures
    if run.in_progress:
        return doubted(
            "in-progress",
            f"the run had not ended when this was saved, after {run.measured_s:,.0f} s with "
            f"{counted(run.errors, 'error')} and {counted(run.wrong, 'wrong answer')}",
        )
    if evidence.answers and codes_of(evidence.answers.reason) & MISFITS:
        return evidence.answers  # The replies were held to a rule that nobody meant.
    found = Judgement.worst(_findings(evidence))
    if cause := _our_fault(evidence, has_failed=found.verdict == Verdict.FAIL):
        return Judgement(Verdict.ERROR, cause)
    if found.verdict == Verdict.PASS and not run.verified:
        sentence = "no reply was verified, so the run shows nothing about the server"
        return Judgement(Verdict.ERROR, Reason("none-verified", sentence))
    if not evidence.step:
        return found
    if codes_of(found.reason) == {"missed"} and _was_clearing_a_backlog(run):
        falling = Reason("draining", "but latency was still falling", advice="raise --warmup")
        return Judgement(Verdict.INCONCLUSIVE, Reason.joined([found.reason, falling]))
    if found.verdict == Verdict.PASS or limit_of(found) == "samples":
        return Judgement.worst([found, *judge_step(run, evidence.step)])
    return found


def load_report(evidence: RunEvidence) -> LoadReport:
    judgement = judge_run(evidence)

    def result(ruling: Ruling) -> ObjectiveResult:
        if codes_of(judgement.reason) & _OUR_FAULTS:
            reason = Reason("not-judged", f"{ruling.objective.text} was not judged")
            return ruling._replace(judgement=Judgement(Verdict.ERROR, reason)).result()
        return ruling.result()

    by_stage = _by_stage(evidence)
    stages = [
        stage.model_copy(update={"objectives": list(map(result, rulings))})
        for stage, rulings in zip(evidence.figures.stages, by_stage, strict=True)
    ]
    return LoadReport(
        **dict(evidence.figures) | {"stages": stages},
        verdict=judgement.verdict,
        reason=judgement.reason,
        limit=limit_of(judgement),
        objectives=list(map(result, _rulings(evidence))),
    )


def _rulings(evidence: RunEvidence) -> list[Ruling]:
    if evidence.stages:
        return list(map(worst_stage, zip(*_by_stage(evidence), strict=True)))
    run = evidence.figures
    is_open = run.settings.loop == "open"
    whole = Stretch(evidence.totals, evidence.errors, run.measured_s, is_open, longer_run(run))
    return [judge_objective(objective, whole) for objective in evidence.objectives]


def _by_stage(evidence: RunEvidence) -> list[list[Ruling]]:
    ours = evidence.controls.our_errors  # They could lie in any stage.
    stretches = (
        Stretch(
            own, max(own.errors - ours, 0), stage.duration_s, True, longer_run(evidence.figures)
        )
        for stage, own in zip(evidence.figures.stages, evidence.stages, strict=True)
    )
    return [[judge_objective(o, stretch) for o in evidence.objectives] for stretch in stretches]


def _findings(evidence: RunEvidence) -> Iterator[Judgement]:
    run, rulings = evidence.figures, _rulings(evidence)
    yield passed("right-answers", _what_was_verified(run))
    yield from _failures(evidence)
    yield from (Judgement(Verdict.ERROR, fault) for fault in evidence.faults)
    if ours := evidence.controls.our_errors:
        sentence = f"the tuned client met {ours:,} protocol errors that the stock client does not, "
        reason = Reason("protocol-errors", f"{sentence}so the fault may be ours", advice=_USE_STOCK)
        yield Judgement(Verdict.ERROR, reason)
    yield from _of_answers(evidence)
    yield from _of_generator(run, any(limit_of(r.judgement) == "generator" for r in rulings))
    yield from (ruling.judgement for ruling in rulings if run.requests)
    yield from judge_queues(run)
    if run.errors_in_warmup:
        requests = counted(run.errors_in_warmup, "request")
        yield passed("warm-up-errors", f"{requests} failed in the warm-up, which is not judged")
    yield from (Judgement(Verdict.FAIL, failure) for failure in evidence.failures)


def _what_was_verified(run: LoadFigures) -> str:
    replies = "1 reply was" if run.verified == 1 else f"{run.verified:,} replies were"
    if run.streams:
        replies = f"{counted(run.verified, 'stream')} {'was' if run.verified == 1 else 'were'}"
    if run.checked_against == "self" and run.verified < run.requests - run.errors:
        replies = f"{run.verified:,} of {run.requests:,} replies were verified afterwards,"
    checked = {
        "expected": "right",
        "self": "self-consistent only, as the data has no `expected`",
        "form": "well-formed only, as the target says deterministic = false",
    }[run.checked_against]
    if run.rows_may_differ and run.checked_against != "form":
        checked += ", but for the rows that `max_differing` allows"
    return f"{replies} {checked}"


def _failures(evidence: RunEvidence) -> Iterator[Judgement]:
    run, totals, errors = evidence.figures, evidence.totals, evidence.errors
    if run.wrong:
        beyond = " beyond what `max_differing` allows" if run.rows_may_differ else ""
        sentence = f"{run.wrong:,} of {run.requests:,} requests got a wrong answer{beyond}"
        yield failed("wrong-answers", sentence)
    if run.wrong_in_warmup:
        wrong = counted(run.wrong_in_warmup, "wrong answer")
        yield failed("wrong-answers", f"{wrong} came in the warm-up")
    silent_s = max((worker.silent_s for worker in totals.workers.values()), default=0)
    if silent_s and (errors or not totals.errors):  # not if it was we who could not read it
        yield failed(
            "silence",
            f"no reply came in time for {silent_s:.0f} s, so the run ended early "
            "(the server is down, or more than a whole timeout behind)",
        )
    if run.feedback and run.feedback.failed:
        yield failed("feedback", f"{counted(run.feedback.failed, 'feedback call')} failed")
    if errors and not any(objective.kind == "errors" for objective in evidence.objectives):
        kinds = ", ".join(f"{kind.count:,} {kind.kind}" for kind in run.error_kinds[:3])
        yield failed("errors", f"{errors:,} of {run.requests:,} requests failed ({kinds})")


def _of_answers(evidence: RunEvidence) -> Iterator[Judgement]:
    """Whether a wrong answer could have shown, and whether it was the model that answered."""
    run = evidence.figures
    if evidence.answers and not (run.wrong or run.wrong_in_warmup):
        yield evidence.answers
    elif evidence.answers and evidence.answers.verdict == Verdict.FAIL:
        yield evidence.answers  # It says how the wrong answers differ.
    if evidence.sampled is not None and evidence.sampled < ENOUGH_VERIFIED:
        is_scouting = evidence.step and not evidence.step.is_confirming
        yield doubted(
            "few-verified" if is_scouting or run.interrupted else "unverified",
            f"only {run.verified:,} of {run.requests - run.errors:,} replies were verified by "
            f"asking again, too few to rule out that {WRONG_SHARE:.0%} were wrong",
            "" if is_scouting else "add `expected` to the data, or make it with `harness record`",
        )
    if run.streams and run.verified and not run.streams.events:
        yield doubted("no-events", "no stream had an event, so a dead model would not show")
    yield from _of_cache(run)


def _of_cache(run: LoadFigures) -> Iterator[Judgement]:
    if not (run.measures_a_cache and (pool := run.pool) and (cache := pool.cache)):
        return
    which, more = (
        f"{pool.repeated:,} of {run.requests:,} requests were repeats",
        "add rows to the data",
    )
    if pool.is_full:
        more = "raise --pool-mb"
    if pool.warm > pool.repeated or not pool.repeated:
        which = f"{pool.warm:,} of {run.requests:,} requests were in it before the run"
        more = "send rows that the server has not seen"
    elif run.replay:
        more = "replay a longer log that is not sampled"
    yield doubted(
        "cache",
        f"the figures measure a cache and not the model, since {which}, which took "
        f"{milliseconds(cache.repeat_ms)} where new ones took {milliseconds(cache.first_ms)}",
        f"{more}, turn the cache off, or give --allow-cache if real traffic repeats as much",
    )


def _of_generator(run: LoadFigures, has_lagged: bool) -> Iterator[Judgement]:
    """Whether the load was offered as planned. `has_lagged` says that lag decided an objective."""
    generator, most = run.generator, run.settings.connections
    if lost := generator.lost_workers:
        workers = f"{len(lost)} of {generator.workers} workers were lost"
        sentence = f"{workers}, and their share of the load with them ({', '.join(lost)})"
        yield doubted("lost-workers", sentence, "run again")
    # A wait for a connection counts as lag. If most requests wait, the limit shields the server.
    waited = run.connections.waited if run.connections else 0
    if waited and (generator.unsent or has_lagged or 2 * waited > run.requests):
        sentence = f"{counted(waited, 'request')} waited for one of our own connections"
        advice = f"raise --connections above {most:,}" if most else "add --processes or --workers"
        yield doubted("own-connections", sentence, advice)
    elif generator.unsent:
        requests = counted(generator.unsent, "request")
        yield lagged(f"the generator fell behind and left {requests} unsent")
    if run.unfinished and run.verified and run.settings.duration_s and not run.interrupted:
        requests = counted(run.unfinished, "request")
        yield lagged(f"the generator was too busy to read the replies to {requests}")
    if run.interrupted:
        yield doubted("stopped", f"the run was stopped after {run.measured_s:.1f} s")
    elif not (run.requests or lost or generator.unsent):
        yield doubted("few-samples", "no request was due in the measured time", longer_run(run))


def _our_fault(evidence: RunEvidence, *, has_failed: bool) -> Reason | None:
    """Why the run says nothing about the server, if that is so."""
    totals, controls, kinds = evidence.totals, evidence.controls, evidence.figures.error_kinds
    refusals = [kind for kind in kinds if kind.kind in CREDENTIALS_REFUSED]
    if refusals and not (totals.wrong or totals.warmup_wrong):
        # A renewal since then would hide that an OAuth token expired before its stated time.
        were_most = 2 * sum(kind.count for kind in refusals) > totals.errors
        if controls.refusal or (controls.renews_tokens and has_failed and were_most):
            lost = Reason.of(credentials_stopped_working(controls.refusal or refusals[0].example))
            return lost.within("", code="lost-credentials")
    if controls.only_stock_works:
        sentence = "the stock client gets right replies but the tuned client got none, "
        example = kinds[0].example if kinds else ""
        return Reason("tuned-client", f"{sentence}so the fault is ours", example, advice=_USE_STOCK)
    return None


def _was_clearing_a_backlog(run: LoadFigures) -> bool:
    """As it may be after the step before, which then is to blame for this one's latency."""
    return bool(run.queue and run.queue.state == "draining" and not run.errors)
