"""Asks an endpoint for the answers to many rows, and chooses rows whose answers differ."""

import math
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import TypeVar

import numpy as np

from harness.answers.compare import compare
from harness.answers.evidence import Evidence, differs_from, telling_rows
from harness.asking.asker import Answered, Asker, timed_out
from harness.clients import status
from harness.clients.base import Client
from harness.clients.batching import full_batches, in_row_order, one_batch
from harness.clients.status import accepted
from harness.data import Dataset
from harness.data.strata import stratified
from harness.errors import CallError, CannotEncode, Refused, TargetError, TimedOut
from harness.rows import Answers, Array, take
from harness.target.model import Tolerance

T = TypeVar("T")

_TOO_MANY_ROWS = status.INVALID | status.TOO_LARGE
_BUDGET_S = 20.0
"""For asking the chosen rows, and again for searching the others."""
_FEWEST_ASKED = 4
_MOST_SEARCH_REQUESTS = 512
_ONE_IN = 10
"""At most one in so many rows of a typical sample is there for its rare answer."""


def batch_size(client: Client, data: Dataset) -> int:
    """The most rows that may share a request and still each get their own answer."""
    return client.max_batch(data) if client.target.rowwise else 1


def batches(data: Dataset, size: int) -> Iterator[Dataset]:
    for start in range(0, len(data), size):
        yield data.take(slice(start, start + size))


def ask(client: Client, data: Dataset, encoding: str) -> Answers:
    """The answers to one batch. A batch limit that the target omits is a TargetError."""
    try:
        return client.predict(data, encoding).outputs
    except TimedOut as late:
        raise timed_out(late, len(data)) from None
    except Refused as refusal:
        is_declared = "max_batch" in client.target.model_fields_set
        if is_declared or not status.has_status(refusal, _TOO_MANY_ROWS):
            raise
        if (most := find_batch_limit(client, data, encoding, len(data))) is None:
            raise
        raise batch_limit(refusal, most) from None


def batch_limit(refusal: Refused, most: int) -> TargetError:
    advice = f"if that is intended, put max_batch = {most} at the top of the target file"
    sentence = f"the server refuses {most + 1} rows in one request"
    return TargetError(refusal.reason.within(sentence, code="batch-limit", advice=advice))


def find_batch_limit(client: Client, data: Dataset, encoding: str, wanted: int) -> int | None:
    """The most rows that the server takes, if it refuses `wanted` of them for their number.

    One row is repeated, so that no refusal is about another row's values.
    """

    def takes(count: int) -> bool:
        response = client.send(client.prepare(one_batch(data.take([0]), count), encoding))
        return not status.has_status(response, _TOO_MANY_ROWS) and accepted(response).ok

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


@dataclass(frozen=True)
class Sample:
    """Rows with the answers that they must get as `data.expected`."""

    data: Dataset
    encoding: str
    repeatable: bool
    """Whether the rows that were sent a second time got the same answers."""
    telling: int = 0
    """How many rows have another answer than the commonest. With none, no mix-up can show."""
    skipped: int = 0
    """How many of the chosen rows were left out because the encoding cannot represent them."""
    searched: int = 0
    """How many other rows were asked in search of another answer."""
    seconds: float = 0.0
    """The mean time of a request."""
    refused: int = 0
    """How many of the chosen rows were left out because the server refuses them."""

    def evidence(self, tolerance: Tolerance, *, is_own: bool = True) -> Evidence:
        """Whether these rows could show a fault. `is_own` says that the server gave the answers."""
        assert self.data.expected
        evidence = Evidence.of(
            self.data.expected, tolerance, self.data.rows.columns if is_own else None
        )
        evidence.rows += self.searched
        return evidence


def own_answers(
    client: Client,
    data: Dataset,
    encoding: str,
    *,
    size: int = 1,
    twice: int | None = None,
    budget_s: float = math.inf,
) -> Sample:
    """Send the rows `size` at a time, and then the first `twice` requests, or all, again.

    Once `budget_s` has passed, the remaining rows are left out and only one request is repeated.
    """
    deadline, tolerance = time.monotonic() + budget_s, client.target.tolerance
    asker, answered, refusals = Asker(client, encoding, batch=size), list[Answered](), []
    began = time.monotonic()
    for reply in asker.replies(data):
        if isinstance(reply, Answered):
            answered.append(reply)
        elif isinstance(reply.error, CallError):
            refusals.append(reply.error)
        if len(answered) >= _FEWEST_ASKED and time.monotonic() > deadline:
            break
    if asker.fault or not answered:
        raise asker.fault or next(iter(refusals), CannotEncode(f"no row fits {encoding}"))
    seconds = (time.monotonic() - began) / len(answered)
    repeatable = all(
        compare(first.prediction.outputs, again.prediction.outputs, tolerance).same
        for first in _until(deadline, answered[:twice], 1)
        for again in asker.replies(data.take(first.places))
        if isinstance(again, Answered) and len(again.places) == len(first.places)
    )
    places = [reply.places for reply in answered]
    expected = in_row_order([reply.prediction.outputs for reply in answered], places)
    data = replace(data.take(np.sort(np.concatenate(places))), expected=expected)
    telling = len(telling_rows(expected, tolerance))
    return Sample(data, encoding, repeatable, telling, seconds=seconds, refused=len(refusals))


def _until(deadline: float, requests: Iterable[T], at_least: int) -> Iterator[T]:
    for number, rows in enumerate(requests):
        if number >= at_least and time.monotonic() > deadline:
            return
        yield rows


def choose_rows(
    client: Client,
    data: Dataset,
    count: int,
    seed: int,
    encoding: str | None = None,
    *,
    ask_server: bool = True,
    typical: bool = False,
    size: int = 1,
    twice: int | None = None,
) -> Sample:
    """At most `count` rows whose answers differ, rare answers included. The first rows differ.

    They are chosen by `expected`, or else by label. With `ask_server`, the server's own answers
    become the expected ones, as in `own_answers`, and if those are all alike, the other rows are
    searched. A slow model gets fewer rows. `typical` keeps the data's own mix of rows as far as
    possible, for load, since some rows cost a server more than others.
    """
    tolerance = client.target.tolerance
    rows = _typical(data, count, seed, tolerance) if typical else data.stratified(count, seed)
    fit = client.codec.encodable(rows, encoding)
    if not ask_server:
        telling = len(telling_rows(fit.data.expected, tolerance))
        return Sample(fit.data, fit.encoding, True, telling, fit.skipped)
    ask_for = partial(
        own_answers, client, encoding=fit.encoding, size=size, twice=twice, budget_s=_BUDGET_S
    )
    sample = ask_for(full_batches(fit.data, size))
    if size == 1 and sample.repeatable and not sample.telling:
        others = data.take(~np.isin(data.positions, sample.data.positions))
        wanted = max(1, len(sample.data) // (_ONE_IN if typical else 2))
        found, searched = _search(client, sample, others, wanted, seed)
        sample = replace(sample, searched=searched)
        if found:
            place = {int(position): row for row, position in enumerate(data.positions)}
            common = [place[position] for position in sample.data.positions.tolist()]
            order = _spread(np.array(common), np.array([place[position] for position in found]))
            sample = ask_for(data.take(order[: max(count, 2)]))
    if size == 1 and sample.telling:
        # Some checks send only the first two rows.
        assert sample.data.expected
        differs = differs_from(take(sample.data.expected, [0]), sample.data.expected, tolerance)
        order, second = np.arange(len(sample.data)), int(np.argmax(differs)) or 1
        order[[1, second]] = second, 1
        sample = replace(sample, data=sample.data.take(order))
    return replace(sample, skipped=fit.skipped)


def _typical(data: Dataset, count: int, seed: int, tolerance: Tolerance) -> Dataset:
    """A random sample, plus the answers that it lacks, and more rare ones if it has too few."""
    numbers, most = data.strata(), max(1, min(count, len(data)) // _ONE_IN)
    random = np.random.default_rng(seed).permutation(len(data))[:count]
    order = stratified(numbers, seed)
    telling = telling_rows(data.expected and take(data.expected, random), tolerance)
    if len(telling) < most:
        rare = order[numbers[order] != np.bincount(numbers).argmax()][:most]
    else:
        rare = order[~np.isin(numbers[order], numbers[random])][:most]
    return data.take(_spread(random[~np.isin(random, rare)][: max(1, count - len(rare))], rare))


def _spread(common: Array, rare: Array) -> Array:
    """The rare rows among the common ones, from the start on, which even a short run sends."""
    step = min(_ONE_IN, max(1, len(common) // max(1, len(rare))))
    return np.insert(common, np.minimum(1 + step * np.arange(len(rare)), len(common)), rare)


def _search(
    client: Client, alike: Sample, others: Dataset, wanted: int, seed: int
) -> tuple[list[int], int]:
    """The positions of rows that get another answer, when sent alone, than all of `alike`, and
    how many rows were asked."""
    assert alike.data.expected
    usual, tolerance = take(alike.data.expected, [0]), client.target.tolerance
    deadline, found, asked = time.monotonic() + _BUDGET_S, list[int](), 0
    others = others.take(np.random.default_rng(seed).permutation(len(others)))
    together, alone = Asker(client, alike.encoding), Asker(client, alike.encoding, batch=1)

    def answered(asker: Asker, rows: Dataset) -> Iterator[tuple[Dataset, Array]]:
        """The rows of each request, and which of them got an unusual answer."""
        for reply in _until(deadline, islice(asker.replies(rows), _MOST_SEARCH_REQUESTS), 1):
            if isinstance(reply, Answered):
                yield (
                    rows.take(reply.places),
                    differs_from(usual, reply.prediction.outputs, tolerance),
                )

    # A failure ends the search. It is for the checks and the load to report.
    with suppress(CallError, CannotEncode):
        for rows, flagged in answered(together, others) if len(others) else ():
            asked += len(rows)
            enough = min(wanted, len(found) + int(flagged.sum()))
            # A faulty server may have put the rare answer in another row's place.
            suspects = rows.take(np.argsort(~flagged, kind="stable"))
            for row, differs in answered(alone, suspects) if flagged.any() else ():
                found += row.positions[differs].tolist()
                if len(found) >= enough:
                    break
            if len(found) >= wanted:
                break
    return found, asked
