"""Does the endpoint give the right answers?"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from harness.answers.scores import score_parts
from harness.answers.tally import Tally
from harness.asking.advice import spelling_advice
from harness.asking.choosing import batch_limit, batches, find_batch_limit
from harness.clients import Client, status
from harness.data.formats.log.steadiness import TWO_MODELS
from harness.errors import CallError, CannotEncode, HarnessError, Refused
from harness.reasons import NO_REASON, Reason
from harness.results.conformance import DEAD_MODEL
from harness.rows import Answers, Array, cells, missing, take
from harness.suite.check import Context, Need, Notes, NothingToJudge, Violation, check, needs
from harness.suite.kit import second_look
from harness.suite.kit.all_answers import AllAnswers
from harness.suite.kit.cases import each_data
from harness.target import Target

_NEEDS = {"accuracy": "labels that are classes", "auc": "an output that scores one of two labels"}
_AMOUNTS = "an output and varied labels that are amounts"


@check("accuracy.rows", "required", cases=each_data, needs=[needs.data])
def test_every_row_gets_its_answer(ctx: Context[Client]) -> None:
    """Every row gets its expected answer within tolerance, in every encoding that can carry it,
    from every replica, and whichever rows share its request."""
    sent = _every_encoding(ctx)
    ctx.once("first request", lambda: second_look.note_first_request(ctx))
    ctx.note(encodings=", ".join(each.encoding for each in sent), sent=max(map(len, sent)))
    if (worst := max(sent, key=lambda rows: rows.skipped)).skipped:
        ctx.note(skipped=worst.skipped, skipped_because=f"in {worst.encoding}, {worst.reason}")
    if ctx.data(ctx.case).expected is None:
        ctx.note(Reason("self-consistent", "self-consistent only"), reference="self")
        doubts = (note for note in ctx.data(ctx.case).notes if note.code == TWO_MODELS)
        ctx.notes.doubt = next(doubts, ctx.notes.doubt)
    # A known deviation in one encoding must not hide a model that is dead in another.
    if any(each.tally.wrong for each in sent):
        sent.sort(key=lambda each: not each.sign_of_death())
    tallies = [_require_right(ctx, answered) for answered in sent]
    for answered in sent:
        _require_whole_batches(ctx, answered)
    for answered in sent:
        second_look.require_right_in_odd_requests(ctx, answered)
    second_look.require_right_on_every_replica(ctx, max(sent, key=len))
    ctx.note(max_abs_error=max(tally.max_abs_error for tally in tallies))
    if ctx.target.tolerance.has_allowance:  # A baseline can then see the count grow.
        ctx.note(differing_rows=max(len(tally.wrong) for tally in tallies))
    ctx.rely_on(max((tally.evidence for tally in tallies), key=lambda found: found.telling))


def _every_encoding(ctx: Context[Client]) -> list[AllAnswers]:
    answered, why_not = [], NO_REASON
    for encoding in ctx.endpoint.encodings:
        try:
            answered.append(_all_answers(ctx, encoding))
        except CannotEncode as error:
            why_not = error.reason
    if not answered:
        raise HarnessError(why_not)
    return answered


def _all_answers(ctx: Context[Client], encoding: str | None = None) -> AllAnswers:
    try:
        return ctx.all_answers(ctx.case, encoding)
    except CallError as error:
        why = Reason.joined([error.reason, _dead("it gave no answers that could be judged")])
        raise Violation(why, exchange=error.exchange) from error


def _dead(sign: str | None) -> Reason:
    return Reason(DEAD_MODEL, sign or "")


def _require_right(ctx: Context[Client], answered: AllAnswers) -> Tally:
    data, encoding, tally = answered.rows.data, answered.encoding, answered.tally
    what = f"are wrong as {encoding}"
    if data.expected is None:
        alone = ctx.sample(ctx.case, encoding).data
        alone = alone.take(np.isin(alone.positions, answered.positions))
        tally = Tally(ctx.target.tolerance, ctx.target.accuracy, is_sample=True, is_own=True)
        tally.add(alone, answered.at(alone.positions))
        tally.evidence.gaps = answered.gaps  # The sample may miss a rare null.
        what = f"differ as {encoding} from their answer when sent alone"
        ctx.quote(None)  # The last call need not hold any of the rows that differ.
    ctx.note(rows=max(tally.rows, int(ctx.notes.measured.get("rows", 0))))
    remark = NO_REASON
    if tally.fault() and ctx.target.deterministic and answered.changes_alone():
        sentence = (
            "the answers change when no other request is in flight, so concurrency is at fault"
        )
        remark = Reason("concurrency", sentence, advice="--concurrency 1 judges the model alone")
    elif tally.fault():
        advice = spelling_advice(ctx.client, data, encoding) if data.expected else ""
        spelling = Reason("spelling", advice.removeprefix("; "))
        remark = Reason.joined([_dead(answered.sign_of_death()), spelling])
    ctx.require_right(tally, what, data.name, answered.worst_call, remark)
    return tally


def _require_whole_batches(ctx: Context[Client], answered: AllAnswers) -> None:
    """Splitting a request gets its rows answered, which must not hide why it had to be split."""
    failure = answered.asker.fault or answered.asker.refused_batch
    is_declared = "max_batch" in ctx.target.model_fields_set
    if isinstance(failure, Refused) and not is_declared:
        data = answered.rows.data
        is_about_size = status.has_status(failure, status.INVALID | status.TOO_LARGE)
        largest = min(len(answered), ctx.client.max_batch(data))
        if is_about_size and (
            most := find_batch_limit(ctx.client, data, answered.encoding, largest)
        ):
            raise batch_limit(failure, most)
    if failure:
        why = failure.reason.within("a request failed, though its rows were answered in others")
        raise Violation(why, exchange=failure.exchange)


@check(
    "accuracy.labels",
    "required",
    cases=each_data,
    needs=[
        needs.data,
        Need(
            "`label`", lambda ctx: ctx.data(ctx.case).labels is not None, "the data has no `label`"
        ),
    ],
)
def test_scores_reach_their_floors(ctx: Context[Client]) -> None:
    """Accuracy and AUC, or a regression's errors, are within the target's bounds."""
    answered, declared = _all_answers(ctx), ctx.target.accuracy
    scores = score_parts(_labelled(answered), declared)
    ctx.note(**scores)
    if not ctx.target.deterministic:  # A baseline then allows for chance.
        ctx.note(random_answers=len(answered))
    floors = {"accuracy": declared.min_accuracy, "auc": declared.min_auc, "r2": declared.min_r2}
    ceilings = {"mae": declared.max_mae, "rmse": declared.max_rmse}
    bounds = {name: bound for name, bound in (floors | ceilings).items() if bound is not None}
    if not bounds:
        raise NothingToJudge(Reason("no-floor", "[accuracy] sets no floor"))
    for name, bound in bounds.items():
        is_floor = name in floors
        if name not in scores:
            key = f"{'min' if is_floor else 'max'}_{name}"
            raise HarnessError(Reason("no-scores", f"`{key}` needs {_NEEDS.get(name, _AMOUNTS)}"))
        if scores[name] < bound if is_floor else scores[name] > bound:
            lost = _lost_label(ctx, answered) if "accuracy" in scores else None
            where = "under its floor" if is_floor else "over its ceiling"
            dead = _dead(answered.sign_of_death() or lost)
            raise Violation(
                Reason.joined([Reason("under-floor", f"{name} is {where}"), dead]),
                expected=f"at {'least' if is_floor else 'most'} {bound}",
                received=f"{scores[name]:.4f} on {len(answered):,} rows",
            )
    ctx.rely_on(answered.evidence)  # Where one label is common enough, a dead model reaches it.


def _labelled(answered: AllAnswers) -> Iterator[tuple[Answers, Array]]:
    return ((answers, labels) for answers, labels in answered.replies() if labels is not None)


def _lost_label(ctx: Context[Client], answered: AllAnswers) -> str | None:
    counts = Counter(
        x for _, labels in _labelled(answered) for x in cells(labels[~missing(labels)])
    )
    rarest = min(counts, key=counts.__getitem__)
    parts = (
        (take(answers, places), labels[places])
        for answers, labels in _labelled(answered)
        if (places := [n for n, label in enumerate(cells(labels)) if label == rarest])
    )
    settings = ctx.target.accuracy.model_copy(update={"task": "classification"})
    is_lost = not score_parts(parts, settings)["accuracy"]
    return "no row of the rarest label gets that label" if is_lost else None


def _serve_one_model(ours: Target, theirs: Target, data: str) -> bool:
    """Two targets do if they promise the same tags and are tested on the same file."""
    files = [{d.name: d.file for d in target.data}.get(data) for target in (ours, theirs)]
    promised = bool(ours.tags and ours.tags.expected) and ours.tags == theirs.tags
    return ours is theirs or (promised and files[0] == files[1])


def _peers(ctx: Context[Client]) -> list[Context[Client]]:
    return [
        replace(ctx, target=target, endpoint=endpoint, notes=Notes())
        for target in ctx.run.targets
        if _serve_one_model(ctx.target, target, ctx.case)
        for endpoint in target.endpoints
        if endpoint is not ctx.endpoint
    ]


@check(
    "accuracy.agreement",
    "required",
    cases=each_data,
    needs=[needs.data, needs.deterministic, Need("another endpoint of the same model", _peers)],
    alone=True,
)
def test_endpoints_agree(ctx: Context[Client]) -> None:
    """Endpoints that serve the same model give the same answers."""
    ours, compared = ctx.all_answers(ctx.case), {}
    for peer in _peers(ctx):
        name = f"{peer.target.name} {peer.endpoint.name}"
        try:
            theirs = peer.all_answers(ctx.case)
        except (CallError, HarnessError):
            ctx.run.has_stopped_answering(peer.target, peer.endpoint)
            continue
        if theirs.tally.beyond():
            continue  # that endpoint fails accuracy.rows, so this one is not blamed
        tally = Tally(ctx.target.tolerance, ctx.target.accuracy, is_sample=True)
        if len(shared := np.intersect1d(ours.positions, theirs.positions)):
            for chunk in ctx.run.chunks(ctx.target, ctx.case):
                both = chunk.take(np.isin(chunk.positions, shared))
                for rows in batches(both, min(ours.chunk_size, theirs.chunk_size)):
                    data = replace(rows, expected=theirs.at(rows.positions))
                    tally.add(data, ours.at(rows.positions))
            ctx.quote(None)  # The last call need not hold any of the rows that differ.
            ctx.require_right(tally, f"differ from those of {name}", ctx.data(ctx.case).name)
            compared[name] = tally.evidence
    if not compared:
        raise NothingToJudge(
            Reason("no-peer", "no other endpoint gives sound answers to these rows")
        )
    most = max(compared.values(), key=lambda evidence: evidence.telling)
    ctx.note(Reason("agrees", f"agrees with {', '.join(compared)}"), rows=most.rows)
    ctx.rely_on(most)
