"""What is asked of streams, of the target's own model and of the probe alike."""

import uuid
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import chain

from harness._util.text import counted, glimpse
from harness.clients import Client, Request
from harness.clients.asking import batches
from harness.clients.batching import joined
from harness.clients.stream import Event, Stream
from harness.compare import compare
from harness.data import Dataset
from harness.protocols import TRAITS
from harness.suite.check import Context, Need, Violation
from harness.suite.kit.attempts import Attempts, ValidRequest
from harness.suite.kit.callers import Callers

STREAMING = [protocol for protocol, traits in TRAITS.items() if traits.can_stream]
GRPC = [protocol for protocol in STREAMING if TRAITS[protocol].transport == "grpc"]
DECLARED = Need("`[stream]`", lambda ctx: ctx.target.stream, "the target has no [stream]")
CALLERS = 4


def streamed(ctx: Context[Client]) -> Context[Client]:
    """The same check with every prediction going through the stream."""
    return replace(ctx, target=ctx.target.streamed())


def prepare(client: Client, row: Dataset, request_id: str | None = None) -> Request:
    """The row's request, in the first encoding that can carry it."""
    return client.prepare(row, client.encodable(row).encoding, request_id=request_id)


def read_whole(client: Client, row: Dataset) -> tuple[Stream, list[Event]]:
    with client.stream(prepare(client, row)) as stream:
        return stream, list(stream)


def require_answers_alone(ctx: Context[Client], data: Dataset, what: str) -> None:
    """Each row, on a stream of its own, gets `data.expected`."""
    client = ctx.client
    answers, exchanges = [], []
    for row in batches(data, 1):
        response = client.send(prepare(client, row))
        answers.append(client.read(response, 1).outputs)
        exchanges.append(response.exchange)
    received = joined(answers)
    worst = compare(data.expected or {}, received, ctx.target.tolerance).worst
    ctx.require_same(data, received, what, exchanges[worst[0]] if worst else None)


def require_answers_together(ctx: Context[Client], data: Dataset) -> None:
    """The rows, as that many requests on one gRPC call, each get `data.expected`."""
    client, rows, declared = ctx.client, list(batches(data, 1)), ctx.target.stream
    assert declared
    sizes = ctx.for_reference(lambda: [_size(read_whole(client, row)[1]) for row in rows])
    ids = [uuid.uuid4().hex for _ in rows]
    requests = [prepare(client, row, id) for row, id in zip(rows, ids, strict=True)]
    with client.stream(*requests, timeout=ctx.target.timeout * len(rows)) as stream:
        events = list(stream)
    shares = _by_id(events, ids) if declared.matches_by_id else _by_order(events, sizes)
    ctx.note(
        requests=len(rows),
        events=len(events),
        matched_by="id" if declared.matches_by_id else "order",
    )
    if lost := sum(bool(size) and not own for size, own in zip(sizes, shares, strict=True)):
        raise Violation(
            f"{lost} of {len(rows)} requests on one call got no answer, and the call ended well; "
            "if the model reads a call as one input, set multiplex = false in [stream]",
            expected=f"{counted(sum(sizes), 'value')}, as on calls of their own",
            received=counted(_size(events), "value"),
        )
    answers = [client.read_events(event.prediction for event in own).outputs for own in shares]
    ctx.require_same(data, joined(answers), "get another answer when they share a call")


def _size(events: Sequence[Event]) -> int:
    outputs = chain.from_iterable(event.prediction.outputs.values() for event in events)
    return sum(values.size for values in outputs)


def _by_id(events: Sequence[Event], ids: Sequence[str]) -> list[list[Event]]:
    shares: dict[str | None, list[Event]] = {id: [] for id in ids}
    for event in events:
        if event.prediction.id not in shares:
            raise Violation(
                "an event has no request's id, so a caller cannot tell whose it is",
                expected="the id of one of the call's requests",
                received=glimpse(event.prediction.id),
            )
        shares[event.prediction.id].append(event)
    return list(shares.values())


def _by_order(events: Sequence[Event], sizes: Sequence[int]) -> list[list[Event]]:
    """Nothing marks the end of a request's events, so each takes as many values as it has alone.
    The last takes whatever is left."""
    shares: list[list[Event]] = [[] for _ in sizes]
    place = taken = 0
    for event in events:
        while taken >= sizes[place] and place + 1 < len(sizes):
            place, taken = place + 1, 0
        shares[place].append(event)
        taken += _size([event])
    return shares


def require_answers_at_once(ctx: Context[Client], data: Dataset, calls: int, count: int) -> None:
    """So many callers, who each stream `calls` of the rows in turn, each get `data.expected`."""
    requests = [ValidRequest(ctx, row, prepare(ctx.client, row)) for row in batches(data, 1)]
    attempts = Attempts()

    def call(first: int, client: Client) -> None:
        callers.line_up(count)
        for number in range(first, first + calls):
            if attempts.add(requests[number % len(requests)].attempt(client)).ending == "lost":
                return  # each further call might wait for a whole deadline

    with Callers() as callers:
        for first in range(count):
            callers.add(ctx.client, partial(call, first))
    ctx.note(answered=attempts.counts["answered"], shed=attempts.shed)
    attempts.require_all_answered(f"among {count} streams at once")
