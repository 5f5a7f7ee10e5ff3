"""Asks an endpoint for the answers to many rows, or for each row's own answer."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from harness.clients import status
from harness.clients.base import Client
from harness.compare import compare, per_row, row_shape
from harness.data import Dataset
from harness.errors import CallError, MalformedReply, Refused, TargetError
from harness.rows import Answers, join, missing

_TOO_MANY_ROWS = status.INVALID | status.TOO_LARGE


def batch_size(client: Client, data: Dataset) -> int:
    """The most rows that may share a request and still each get their own answer."""
    return client.max_batch(data) if client.target.rowwise else 1


def batches(data: Dataset, size: int) -> Iterator[Dataset]:
    for start in range(0, len(data), size):
        yield data.take(slice(start, start + size))


def cycled(data: Dataset, count: int, start: int = 0) -> Dataset:
    """Exactly `count` rows from `start` on, beginning again where the data ends."""
    return data.take(np.arange(start, start + count) % len(data))


def ask(client: Client, data: Dataset, encoding: str) -> Answers:
    """The answers to one request. A batch limit that the target omits is a TargetError."""
    try:
        return client.predict(data, encoding).outputs
    except Refused as refusal:
        is_declared = "max_batch" in client.target.model_fields_set
        if is_declared or not status.has_status(refusal, _TOO_MANY_ROWS):
            raise
        if (most := find_batch_limit(client, data, encoding, len(data))) is None:
            raise
        raise TargetError(
            f"the server refuses {most + 1} rows in one request ({refusal}); if that is "
            f"intended, put max_batch = {most} at the top of the target file"
        ) from None


def find_batch_limit(client: Client, data: Dataset, encoding: str, wanted: int) -> int | None:
    """The most rows that the server takes, if it refuses `wanted` of them for their number.

    One row is repeated, so that no refusal is about another row's values.
    """

    def takes(count: int) -> bool:
        response = client.send(client.prepare(cycled(data.take([0]), count), encoding))
        return not status.has_status(response, _TOO_MANY_ROWS) and client.accepted(response).ok

    try:
        if wanted == 1 or takes(wanted) or not takes(1):
            return None
        taken, refused = 1, wanted
        while refused - taken > 1:
            middle = (taken + refused) // 2
            taken, refused = (middle, refused) if takes(middle) else (taken, middle)
    except CallError:
        return None
    return taken


def joined(parts: Sequence[Answers]) -> Answers:
    """The answers of several replies as one."""
    forms = {tuple(sorted((name, row_shape(a)) for name, a in part.items())) for part in parts}
    if len(forms) > 1:
        raise MalformedReply(f"outputs change name or shape between replies: {sorted(forms)[:2]}")
    return join([{name: per_row(array) for name, array in part.items()} for part in parts])


@dataclass(frozen=True)
class Sample:
    """Rows with the server's own answers to them as `data.expected`."""

    data: Dataset
    encoding: str
    repeatable: bool
    """Whether the rows that were sent a second time got the same answers."""

    @property
    def is_blank(self) -> bool:
        """Whether every answer is null or NaN."""
        return all(missing(output).all() for output in (self.data.expected or {}).values())


def own_answers(
    client: Client, data: Dataset, encoding: str, *, size: int = 1, twice: int | None = None
) -> Sample:
    """Send the rows `size` at a time, and then the first `twice` requests, or all, again."""
    requests = list(batches(data, size))
    parts = [ask(client, rows, encoding) for rows in requests]
    repeatable = all(
        compare(first, ask(client, rows, encoding), client.target.tolerance).same
        for rows, first in zip(requests[:twice], parts, strict=False)
    )
    return Sample(replace(data, expected=joined(parts)), encoding, repeatable)
