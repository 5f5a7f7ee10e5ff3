"""Asking an endpoint for answers, and holding it to the right ones."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from harness.clients import Client, Encodable
from harness.clients.advice import answers_to
from harness.clients.transport import exchange
from harness.compare import (
    Comparison,
    answer_at,
    answering,
    compare,
    per_row,
    row_shape,
)
from harness.data import Dataset
from harness.errors import MalformedReply
from harness.rows import Answers, join, missing
from harness.suite.check import Inconclusive, Unsupported, Violation
from harness.suite.kit.session import Bench
from harness.target import Endpoint, Target

SAMPLE_ROWS = 24


def each_data(target: Target, endpoint: Endpoint) -> list[str]:
    """Cases: one per `[[data]]`."""
    return [data.name for data in target.data] or [""]


def encodable(bench: Bench, client: Client, data: str, encoding: str | None = None) -> Encodable:
    rows = bench.data(client.target, data)
    return bench.kept((encodable, client, data, encoding), lambda: client.encodable(rows, encoding))


def batch_limit(client: Client, data: Dataset) -> int:
    return client.max_batch(data) if client.target.rowwise else 1


def batches(data: Dataset, size: int) -> Iterator[Dataset]:
    for start in range(0, len(data), size):
        yield data.take(slice(start, start + size))


def joined(parts: list[Answers]) -> Answers:
    """The answers of several replies as one."""
    forms = {tuple(sorted((name, row_shape(a)) for name, a in part.items())) for part in parts}
    if len(forms) > 1:
        raise MalformedReply(f"outputs change name or shape between replies: {sorted(forms)[:2]}")
    return join([{n: per_row(a) for n, a in p.items()} for p in parts])


def ask(client: Client, data: Dataset, encoding: str, size: int) -> Answers:
    return joined([client.predict(batch, encoding).outputs for batch in batches(data, size)])


@dataclass(frozen=True)
class Answered:
    fit: Encodable
    answers: Answers
    wrong_call: exchange.Exchange | None
    """The first call that brought a wrong answer."""


def all_answers(bench: Bench, client: Client, data: str, encoding: str | None = None) -> Answered:
    """The answer to every row that can be carried, asked for once in a run."""
    fit = encodable(bench, client, data, encoding)

    def ask_all() -> Answered:
        parts, wrong_call, tolerance = [], None, client.target.tolerance
        for batch in batches(fit.data, batch_limit(client, fit.data)):
            parts.append(answers_to(client, batch, fit.encoding))
            if batch.expected and not compare(batch.expected, parts[-1], tolerance).same:
                wrong_call = wrong_call or exchange.latest()
        return Answered(fit, joined(parts), wrong_call)

    return bench.kept((all_answers, client, data, fit.encoding), ask_all)


@dataclass(frozen=True)
class Sample:
    """A few rows, each with its answer when sent alone as `data.expected`."""

    data: Dataset
    encoding: str
    repeatable: bool


def sample(bench: Bench, client: Client, data: str, encoding: str | None = None) -> Sample:
    if not client.target.deterministic:
        raise Unsupported("the target says deterministic = false")
    fit = encodable(bench, client, data, encoding)

    def ask_alone() -> Sample:
        rows = fit.data.sample(SAMPLE_ROWS, bench.seed)
        alone = ask(client, rows, fit.encoding, 1)
        if all(missing(output).all() for output in alone.values()):
            raise Inconclusive("every answer is null or NaN, so there is nothing to compare")
        again = compare(alone, ask(client, rows, fit.encoding, 1), client.target.tolerance)
        return Sample(replace(rows, expected=alone), fit.encoding, again.same)

    return bench.kept((sample, client, data, fit.encoding), ask_alone)


def require_same(
    client: Client,
    data: Dataset,
    received: Answers,
    what: str,
    call: exchange.Exchange | None = None,
) -> Comparison:
    """Raise a Violation that shows the first row whose answer is not `data.expected`."""
    assert data.expected is not None
    comparison = compare(data.expected, received, client.target.tolerance)
    if comparison.same:
        return comparison
    row = int(np.argmax(comparison.differs))
    how = "; ".join(comparison.mismatches)
    if not how and comparison.max_abs_error:
        how = f"largest error {comparison.max_abs_error:.3g}"
    raise Violation(
        f"{comparison.differs.sum():,} of {len(data):,} rows {what}" + (f" ({how})" if how else ""),
        expected=f"{answer_at(data.expected, row)} for row {data.positions[row] + 1} "
        f"of {data.name}: {data.rows.record(row)}",
        received=answer_at(answering(data.expected, received), row),
        exchange=call,
    )
