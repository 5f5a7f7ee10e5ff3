"""Does the endpoint give the right answers?"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from harness.answers.scores import score_parts
from harness.asking.advice import rounding_advice, spelling_advice
from harness.asking.choosing import TellingCount, batches
from harness.clients import Client
from harness.data import Dataset
from harness.errors import CallError, CannotEncode, HarnessError
from harness.rows import Array, cells
from harness.suite.check import Context, Inconclusive, Need, NothingToJudge, Violation, check, needs
from harness.suite.kit.all_answers import AllAnswers, Tally
from harness.suite.kit.cases import each_data
from harness.target import Target


@check("accuracy.rows", "required", cases=each_data, needs=[needs.data])
def test_every_row_gets_its_answer(ctx: Context[Client]) -> None:
    """Every row gets its expected answer within tolerance, in every encoding that can carry it."""
    by_encoding = _every_encoding(ctx)
    sent = list(by_encoding.values())
    ctx.note(encodings=", ".join(by_encoding), sent=max(map(len, sent)))
    if (worst := max(sent, key=lambda rows: rows.skipped)).skipped:
        ctx.note(skipped=worst.skipped, skipped_because=f"in {worst.encoding}, {worst.reason}")
    errors, compared, differing = [], [], 0
    for encoding, answered in by_encoding.items():
        data, tally, what = answered.rows.data, answered.tally, f"are wrong as {encoding}"
        advice = rounding_advice(data.expected, answered.answers, ctx.target.tolerance)
        what += advice or spelling_advice(ctx.client, data, encoding)
        if data.expected is None:
            ctx.note("self-consistent only", reference="self")
            alone = ctx.sample(ctx.case, encoding)
            if _is_echo(alone.data):
                raise Inconclusive(
                    "the answers are the rows themselves, as from an echo service; "
                    "check `url`, or add `expected` if the model is meant to do that"
                )
            tally = Tally(ctx.target.tolerance)
            ctx.quote(None)  # The last call need not hold any of the rows that differ.
            tally.add(alone.data, answered.at(alone.data.positions))
            data, what = alone.data, f"differ as {encoding} from their answer when sent alone"
        compared.append(tally.count)
        ctx.note(rows=max(count.rows for count in compared))
        is_sample = tally is not answered.tally
        found = ctx.require_all_same(tally, what, answered.worst_call, is_sample=is_sample)
        errors.append(found.max_abs_error)
        differing = max(differing, len(tally.wrong.numbers))
    ctx.note(max_abs_error=max(errors))
    if ctx.target.tolerance.has_allowance:  # A baseline can then see the count grow.
        ctx.note(differing_rows=differing)
    ctx.rely_on(max(compared, key=lambda count: count.telling))


def _is_echo(data: Dataset) -> bool:
    """Whether each row's answer holds just the values that were sent."""
    assert data.expected is not None

    def values(table: Mapping[str, Array], row: int) -> list[object]:
        return [cell for array in table.values() for cell in cells(array[row : row + 1].ravel())]

    rows = range(len(data))
    return all(values(data.rows.columns, row) == values(data.expected, row) for row in rows)


def _every_encoding(ctx: Context[Client]) -> dict[str, AllAnswers]:
    answered, refusal = {}, ""
    for encoding in ctx.endpoint.encodings:
        try:
            answered[encoding] = ctx.all_answers(ctx.case, encoding)
        except CannotEncode as error:
            refusal = str(error)
    if not answered:
        raise HarnessError(refusal)
    return answered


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
    """Accuracy and AUC against the labels reach the target's floors."""
    answered, declared = ctx.all_answers(ctx.case), ctx.target.accuracy
    parts = ((answers, labels) for answers, labels in answered.replies() if labels is not None)
    scores = score_parts(parts, declared)
    ctx.note(**scores)
    if not ctx.target.deterministic:  # A baseline then allows for chance.
        ctx.note(random_answers=len(answered))
    floors = {"accuracy": declared.min_accuracy, "auc": declared.min_auc}
    if not any(floors.values()):
        raise NothingToJudge("[accuracy] sets no floor")
    for name, floor in floors.items():
        if floor is not None and name not in scores:
            raise HarnessError("`min_auc` needs an output that scores one of two labels")
        if floor is not None and scores[name] < floor:
            raise Violation(
                f"{name} is under its floor",
                expected=f"at least {floor}",
                received=f"{scores[name]:.4f} on {len(answered):,} rows",
            )
    # Where one label is common enough, a dead model reaches the floor.
    count = TellingCount()
    for answers, _ in answered.replies():
        count.add(answers, ctx.target.tolerance)
    ctx.rely_on(count)


def _serve_one_model(ours: Target, theirs: Target, data: str) -> bool:
    """Two targets do if they promise the same tags and are tested on the same file."""
    files = [{d.name: d.file for d in target.data}.get(data) for target in (ours, theirs)]
    promised = bool(ours.tags and ours.tags.expected) and ours.tags == theirs.tags
    return ours is theirs or (promised and files[0] == files[1])


def _peers(ctx: Context[Client]) -> list[Context[Client]]:
    return [
        replace(ctx, target=target, endpoint=endpoint)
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
    ours, compared, tolerance = ctx.all_answers(ctx.case), {}, ctx.target.tolerance
    for peer in _peers(ctx):
        name = f"{peer.target.name} {peer.endpoint.name}"
        try:
            theirs = peer.all_answers(ctx.case)
        except (CallError, HarnessError):
            ctx.run.has_stopped_answering(peer.target, peer.endpoint)
            continue
        if theirs.tally.wrong.numbers and not theirs.tally.comparison.is_acceptable():
            continue  # that endpoint fails accuracy.rows, so this one is not blamed
        shared, tally = np.intersect1d(ours.positions, theirs.positions), Tally(tolerance)
        if len(shared):
            for chunk in ctx.run.chunks(ctx.target, ctx.case):
                both = chunk.take(np.isin(chunk.positions, shared))
                for rows in batches(both, min(ours.chunk_size, theirs.chunk_size)):
                    data = replace(rows, expected=theirs.at(rows.positions))
                    tally.add(data, ours.at(rows.positions))
            ctx.quote(None)  # The last call need not hold any of the rows that differ.
            ctx.require_all_same(tally, f"differ from those of {name}")
            compared[name] = tally.count
    if not compared:
        raise NothingToJudge("no other endpoint gives sound answers to these rows")
    most = max(compared.values(), key=lambda count: count.telling)
    ctx.note(f"agrees with {', '.join(compared)}", rows=most.rows)
    ctx.rely_on(most)
