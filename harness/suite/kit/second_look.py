"""Asks rows that got the right answer again, in ways that one pass over a file leaves to luck."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

import numpy as np

from harness._util.text import counted
from harness.answers.compare import compare
from harness.answers.tally import Tally
from harness.asking import replicas
from harness.asking.alike import odd_requests
from harness.asking.asker import Asker, why_it_failed
from harness.clients import Client, connect
from harness.clients.retries import is_rate_limit
from harness.clients.status import accepted
from harness.data import Dataset
from harness.errors import Refused
from harness.exchange import Exchange
from harness.outcomes import RowOutcomes
from harness.reasons import NO_REASON, Reason
from harness.suite.kit.all_answers import AllAnswers
from harness.suite.kit.context import Context
from harness.suite.kit.endings import Violation

_TIMED, _TIMED_S = 3, 0.5


class _FurtherAnswers:
    """A tally of further requests, with the call that brought the worst answer."""

    def __init__(self, ctx: Context[Client]) -> None:
        self._ctx = ctx
        self.tally = Tally(ctx.target.tolerance, ctx.target.accuracy, is_sample=True)
        self._worst_call: Exchange | None = None

    def add(self, rows: Dataset, outcomes: RowOutcomes, call: Exchange | None) -> bool:
        """Whether any of these outcomes is wrong."""
        worst, is_wrong = self.tally.wrong.worst[:1], bool(outcomes.refused)
        for places, answers in outcomes.parts:
            is_wrong |= not self.tally.add(rows.take(places), answers).same
        for place, refusal in outcomes.refused.items():
            self.tally.refuse(rows, place, refusal)
        if self.tally.wrong.worst[:1] != worst:
            self._worst_call = call
        return is_wrong

    def require_right(self, name: str, where: Reason) -> None:
        if self.tally.fault():
            what = "get another answer when asked again"
            self._ctx.require_right(self.tally, what, name, self._worst_call, where)


def _right_rows(ctx: Context[Client], answered: AllAnswers) -> Dataset:
    """Rows that `max_differing` has excused are left out, or they would count many times."""
    data = answered.rows.data
    if data.expected is None:
        return replace(data, expected=answered.answers)
    if not answered.tally.differing:
        return data
    return data.take(~compare(data.expected, answered.answers, ctx.target.tolerance).differs)


def require_right_in_odd_requests(ctx: Context[Client], answered: AllAnswers) -> None:
    data, found, hows = _right_rows(ctx, answered), _FurtherAnswers(ctx), []
    asker = Asker(ctx.client, answered.encoding, batch=answered.asker.batch)

    def ask(rows: Dataset) -> RowOutcomes:
        with asker.unsplit():
            return asker.ask(rows)

    deadline, sent = time.monotonic() + replicas.BUDGET_S, 0
    for places, how in odd_requests(data, answered.asker.batch):
        if asker.stopped or time.monotonic() > deadline:
            break
        rows, sent = data.take(places), sent + 1
        if found.add(rows, ask(rows), asker.last_call):
            ctx.client.close()  # If a new connection gets it right, the request is not the cause.
            hows += [how] if _FurtherAnswers(ctx).add(rows, ask(rows), None) else []
    where = f"it happens to rows sent {', or '.join(hows[:3])}"
    found.require_right(data.name, Reason("odd-request", where) if hows else NO_REASON)
    _require_no_failure(asker)
    ctx.note(odd_requests=sent + int(ctx.notes.measured.get("odd_requests", 0)))


def require_right_on_every_replica(ctx: Context[Client], answered: AllAnswers) -> None:
    data, found = _right_rows(ctx, answered), _FurtherAnswers(ctx)
    if not len(data):
        return
    assert data.expected
    first = RowOutcomes([(np.arange(len(data)), data.expected)])
    with _spreading(ctx) as client:
        asker = Asker(client, answered.encoding, batch=answered.asker.batch)
        wrong = [
            found.add(data, again, asker.last_call)
            for again in replicas.on_unused_connections(asker, data, first)
        ]
    where = f"it happens on {sum(wrong)} of {counted(len(wrong), 'new connection')}"
    if not all(wrong):
        where += ", so the replicas may disagree"
    versions = Reason("versions", "the replies name several versions", ", ".join(asker.versions))
    remarks = [Reason("replicas", where), versions if len(asker.versions) > 1 else None]
    found.require_right(data.name, Reason.joined(remarks))
    _require_no_failure(asker)
    ctx.note(connections=len(asker.connections))


@contextmanager
def _spreading(ctx: Context[Client]) -> Iterator[Client]:
    """A client of its own, since the other checks keep to one connection."""
    ctx.client.close()  # An idle connection can hold up a server that has one worker.
    with connect(ctx.target, ctx.endpoint) as client:
        client.retries, client.on_exchange = ctx.run.retries(ctx.target, ctx.endpoint), ctx.quote
        client.spread(replicas.CONNECTIONS)
        yield client


def _require_no_failure(asker: Asker) -> None:
    if asker.fault:
        raise Violation(why_it_failed(asker.fault), exchange=asker.fault.exchange)
    if asker.stopped and not is_rate_limit(asker.stopped):
        raise asker.stopped


def note_first_request(ctx: Context[Client]) -> None:
    """The time of the endpoint's first request, beside that of the same request once it is warm."""
    client, times = ctx.client, list[float]()
    if (contact := ctx.run.contact(client)).failure or not contact.seconds:
        return
    with ctx.journal.aside(), suppress(Refused):  # Other requests judge refusals.
        while len(times) < _TIMED and sum(times) < _TIMED_S:
            began = time.monotonic()
            accepted(client.send(contact.request))
            times.append(time.monotonic() - began)
    if times:
        # The usual time is the shortest, since any may include a wait for a rate limit.
        first_ms, later_ms = (round(1000 * s, 1) for s in (contact.seconds, min(times)))
        ctx.note(first_request_ms=first_ms, later_request_ms=later_ms)
