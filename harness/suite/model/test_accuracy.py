"""Does the endpoint give the right answers?"""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from harness.clients import Client
from harness.clients.advice import rounding_advice, spelling_advice
from harness.compare import compare
from harness.data import Dataset
from harness.errors import CallError, CannotEncode, HarnessError
from harness.rows import Array, cells, take
from harness.scores import score
from harness.suite.check import Inconclusive, Notes, Unsupported, Violation, check
from harness.suite.kit.answers import (
    Answered,
    all_answers,
    each_data,
    require_same,
    sample,
)
from harness.suite.kit.session import Bench
from harness.target import Target


@check(
    "accuracy.rows",
    "required",
    "Every row gets its expected answer within tolerance, in every encoding that can carry it.",
    cases=each_data,
)
def test_every_row_gets_its_answer(
    harness_bench: Bench, harness_client: Client, harness_case: str, harness_notes: Notes
) -> None:
    bench, client = harness_bench, harness_client
    answered_by = _every_encoding(bench, client, harness_case)
    measured = harness_notes.measured
    measured["encodings"] = ", ".join(answered_by)
    measured["rows"] = max(len(answered.fit.data) for answered in answered_by.values())
    most_skipped = max(answered_by.values(), key=lambda answered: answered.fit.skipped).fit
    if most_skipped.skipped:
        measured["skipped"] = most_skipped.skipped
        measured["skipped_because"] = f"in {most_skipped.encoding}, {most_skipped.reason}"
    errors = []
    for encoding, answered in answered_by.items():
        data, answers, what = answered.fit.data, answered.answers, f"are wrong as {encoding}"
        what += rounding_advice(data.expected, answers, client.target.tolerance) or spelling_advice(
            client, data, encoding
        )
        if data.expected is None:
            measured["reference"], harness_notes.message = "self", "self-consistent only"
            alone = sample(bench, client, harness_case, encoding)
            if not alone.repeatable:
                raise Unsupported("answers change from call to call; see consistency.repeat")
            if _is_echo(alone.data):
                raise Inconclusive(
                    "the answers are the rows themselves, as from an echo service; "
                    "check `url`, or add `expected` if the model is meant to do that"
                )
            answers = take(answers, np.searchsorted(data.positions, alone.data.positions))
            data, what = alone.data, f"differ as {encoding} from their answer when sent alone"
        comparison = require_same(client, data, answers, what, answered.wrong_call)
        errors.append(comparison.max_abs_error)
    measured["max_abs_error"] = max(errors)


def _is_echo(data: Dataset) -> bool:
    """Whether each row's answer holds just the values that were sent."""
    assert data.expected is not None

    def values(table: Mapping[str, Array], row: int) -> list[object]:
        return [cell for array in table.values() for cell in cells(array[row : row + 1].ravel())]

    rows = range(len(data))
    return all(values(data.rows.columns, row) == values(data.expected, row) for row in rows)


def _every_encoding(bench: Bench, client: Client, data: str) -> dict[str, Answered]:
    answered, refusal = {}, ""
    for encoding in client.endpoint.encodings:
        try:
            answered[encoding] = all_answers(bench, client, data, encoding)
        except CannotEncode as error:
            refusal = str(error)
    if not answered:
        raise HarnessError(refusal)
    return answered


@check(
    "accuracy.labels",
    "required",
    "Accuracy and AUC against the labels reach the target's floors.",
    cases=each_data,
)
def test_scores_reach_their_floors(
    harness_bench: Bench, harness_client: Client, harness_case: str, harness_notes: Notes
) -> None:
    target = harness_client.target
    if harness_bench.data(target, harness_case).labels is None:
        raise Unsupported("the data has no `label`")
    answered = all_answers(harness_bench, harness_client, harness_case)
    assert answered.fit.data.labels is not None
    scores = score(answered.answers, answered.fit.data.labels, target.accuracy)
    harness_notes.measured |= scores
    floors = {"accuracy": target.accuracy.min_accuracy, "auc": target.accuracy.min_auc}
    if not any(floors.values()):
        harness_notes.level, harness_notes.message = "observed", "[accuracy] sets no floor"
    for name, floor in floors.items():
        if floor is not None and name not in scores:
            raise HarnessError("`min_auc` needs an output that scores one of two labels")
        if floor is not None and scores[name] < floor:
            raise Violation(
                f"{name} is under its floor",
                expected=f"at least {floor}",
                received=f"{scores[name]:.4f} on {len(answered.fit.data):,} rows",
            )


@check(
    "accuracy.agreement",
    "required",
    "Endpoints that serve the same model give the same answers.",
    cases=each_data,
)
def test_endpoints_agree(
    harness_bench: Bench, harness_client: Client, harness_case: str, harness_notes: Notes
) -> None:
    client, tolerance = harness_client, harness_client.target.tolerance
    if not client.target.deterministic:
        raise Unsupported("the target says deterministic = false")
    ours, compared = all_answers(harness_bench, client, harness_case), []
    for name, theirs in _peers(harness_bench, client, harness_case):
        expected = theirs.fit.data.expected
        if expected is not None and not compare(expected, theirs.answers, tolerance).same:
            continue  # that endpoint is wrong, and fails for it itself
        positions = ours.fit.data.positions, theirs.fit.data.positions
        shared, here, there = np.intersect1d(*positions, return_indices=True)
        if len(shared):
            data = replace(ours.fit.data.take(here), expected=take(theirs.answers, there))
            require_same(client, data, take(ours.answers, here), f"differ from those of {name}")
            compared.append(name)
    if not compared:
        raise Unsupported("no other endpoint gives sound answers to these rows")
    harness_notes.message = f"agrees with {', '.join(compared)}"


def _peers(bench: Bench, client: Client, data: str) -> Iterator[tuple[str, Answered]]:
    for target in bench.targets:
        if not _serve_one_model(client.target, target, data):
            continue
        for endpoint in target.endpoints:
            try:
                if (peer := bench.client(target, endpoint)) is not client:
                    yield f"{target.name} {endpoint.name}", all_answers(bench, peer, data)
            except (CallError, HarnessError):
                bench.has_stopped_answering(target, endpoint)


def _serve_one_model(ours: Target, theirs: Target, data: str) -> bool:
    """Two targets do if they promise the same tags and are tested on the same file."""
    files = [{d.name: d.file for d in target.data}.get(data) for target in (ours, theirs)]
    promised = bool(ours.tags and ours.tags.expected) and ours.tags == theirs.tags
    return ours is theirs or (promised and files[0] == files[1])
