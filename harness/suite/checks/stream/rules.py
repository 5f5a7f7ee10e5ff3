"""What is asked of streams, of the target's own model and of the probe alike."""

import uuid
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain

from harness._util.text import counted, glimpse
from harness.answers.compare import compare
from harness.asking.choosing import batches
from harness.clients import Client, Request
from harness.clients.batching import joined
from harness.clients.stream import Event, EventStream
from harness.data import Dataset
from harness.protocols import TRAITS
from harness.suite.check import Context, Need, NothingToJudge, Violation
from harness.suite.kit.attempts import Attempt, Attempts, ValidRequest
from harness.suite.kit.callers import call_together

STREAMING = [protocol for protocol, traits in TRAITS.items() if traits.can_stream]
GRPC = [protocol for protocol in STREAMING if TRAITS[protocol].transport == "grpc"]
DECLARED = Need("`[stream]`", lambda ctx: ctx.target.stream, "the target has no [stream]")
CALLERS = 4
USE_THE_PROBE = "the v2-stream probe model can show it"
_FEWEST_RANDOM_ROWS = 4
_RANDOM_TRIES = 3


def streamed(ctx: Context[Client]) -> Context[Client]:
    """The same check with every prediction going through the stream."""
    return replace(ctx, target=ctx.target.streamed())


def prepare(client: Client, row: Dataset, request_id: str | None = None) -> Request:
    """The row's request, in the first encoding that can carry it."""
    return client.prepare(row, client.codec.encodable(row).encoding, request_id=request_id)


def read_whole(client: Client, row: Dataset) -> tuple[EventStream, list[Event]]:
    with client.stream(prepare(client, row)) as stream:
        return stream, list(stream)


def require_answers_alone(ctx: Context[Client], data: Dataset, what: str) -> None:
    """Each row, on a stream of its own, gets `data.expected`."""
    client = ctx.client
    answers, exchanges = [], []
    for row in batches(data, 1):
        response = client.send(prepare(client, row))
        answers.append(client.codec.read(response, 1).outputs)
        exchanges.append(response.exchange)
    received = joined(answers)
    worst = compare(data.expected or {}, received, ctx.target.tolerance).worst
    ctx.require_same(data, received, what, exchanges[worst[0]] if worst else None)


def require_answers_together(ctx: Context[Client], data: Dataset) -> None:
    """The rows, as that many requests on one gRPC call, each get `data.expected`."""
    rows = list(batches(data, 1))
    shares = _require_none_lost(ctx, rows, ctx.for_reference(lambda: sizes_alone(ctx, rows)))
    answers = [ctx.client.codec.read_events(e.prediction for e in own).outputs for own in shares]
    ctx.require_same(data, joined(answers), "get another answer when they share a call")


def require_some_answer_together(ctx: Context[Client], data: Dataset) -> None:
    """As `require_answers_together` for a random model, whose answers can only be counted."""
    assert ctx.target.stream
    rows = list(batches(data, 1))
    first, second = ctx.for_reference(lambda: (sizes_alone(ctx, rows), sizes_alone(ctx, rows)))
    if len(rows) < _FEWEST_RANDOM_ROWS or not all(first + second):
        raise NothingToJudge(
            f"a lost request shows in random answers only with {_FEWEST_RANDOM_ROWS} rows or more, "
            f"whose streams are never empty; {USE_THE_PROBE}"
        )
    # The shortest goes first, so that a server that answers only the first falls furthest short.
    order = sorted(range(len(rows)), key=lambda row: first[row] + second[row])
    rows, sizes = [rows[row] for row in order], [min(first[row], second[row]) for row in order]
    can_match = ctx.target.stream.matches_by_id or first == second

    def attempt() -> None:
        if can_match:
            _require_none_lost(ctx, rows, sizes)
        elif 2 * (size := _size(ctx, _on_one_call(ctx, rows)[1])) < sum(sizes) - max(sizes):
            raise _lost(f"most of {len(rows)}", sum(sizes), size)

    # A random model may end an answer at once by chance, but hardly on every try.
    for _ in range(_RANDOM_TRIES - 1):
        with suppress(Violation):
            attempt()
            break
    else:
        attempt()
    if not can_match:
        raise NothingToJudge(
            "about as much came as on calls of their own, but random answers of varying length "
            f"cannot be matched by order; {USE_THE_PROBE}"
        )
    ctx.note("each request got an answer, which is random and so was not compared")


def sizes_alone(ctx: Context[Client], rows: Sequence[Dataset]) -> list[int]:
    """The size of each row's answer on a stream of its own, which must be well formed."""
    sizes = []
    for row in rows:
        events = read_whole(ctx.client, row)[1]
        ctx.client.codec.read_events(event.prediction for event in events)
        sizes.append(_size(ctx, events))
    return sizes


def _on_one_call(ctx: Context[Client], rows: Sequence[Dataset]) -> tuple[list[str], list[Event]]:
    client, ids = ctx.client, [uuid.uuid4().hex for _ in rows]
    requests = [prepare(client, row, id) for row, id in zip(rows, ids, strict=True)]
    with client.stream(*requests, timeout=ctx.target.timeout * len(rows)) as stream:
        return ids, list(stream)


def _require_none_lost(
    ctx: Context[Client], rows: Sequence[Dataset], sizes: Sequence[int]
) -> list[list[Event]]:
    """Sends the rows on one call, and returns the events of each."""
    declared, (ids, events) = ctx.target.stream, _on_one_call(ctx, rows)
    assert declared
    shares = _by_id(events, ids) if declared.matches_by_id else _by_order(ctx, events, sizes)
    ctx.note(
        requests=len(rows),
        events=len(events),
        matched_by="id" if declared.matches_by_id else "order",
    )
    if lost := sum(bool(size) and not own for size, own in zip(sizes, shares, strict=True)):
        raise _lost(f"{lost} of {len(rows)}", sum(sizes), _size(ctx, events))
    return shares


def _lost(how_many: str, expected: int, received: int) -> Violation:
    return Violation(
        f"{how_many} requests on one call got no answer, and the call ended well; "
        "if the model reads a call as one input, set multiplex = false in [stream]",
        expected=f"{counted(expected, 'value')}, as on calls of their own",
        received=counted(received, "value"),
    )


def _size(ctx: Context[Client], events: Sequence[Event]) -> int:
    """How many values the events hold. With `join_text`, each byte of a text is one."""
    outputs = list(chain.from_iterable(event.prediction.outputs.values() for event in events))
    if not (ctx.target.stream and ctx.target.stream.join_text):
        return sum(values.size for values in outputs)
    values = chain.from_iterable(each.ravel().tolist() for each in outputs)
    encoded = (value.encode() if isinstance(value, str) else value for value in values)
    return sum(len(value) if isinstance(value, bytes) else 1 for value in encoded)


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


def _by_order(
    ctx: Context[Client], events: Sequence[Event], sizes: Sequence[int]
) -> list[list[Event]]:
    """Nothing marks the end of a request's events, so each takes as many values as it has alone.
    The last takes whatever is left."""
    shares: list[list[Event]] = [[] for _ in sizes]
    place = taken = 0
    for event in events:
        # An empty piece of text, as ends many a stream, stays with the events before it.
        size = _size(ctx, [event])
        while size and taken >= sizes[place] and place + 1 < len(sizes):
            place, taken = place + 1, 0
        shares[place].append(event)
        taken += size
    return shares


def require_answers_at_once(ctx: Context[Client], data: Dataset, calls: int, count: int) -> None:
    """So many callers, who each stream `calls` of the rows in turn, each get `data.expected`."""
    requests = [ValidRequest(ctx, row, prepare(ctx.client, row)) for row in batches(data, 1)]
    attempts = Attempts()

    def attempt(number: int, client: Client) -> Attempt:
        return attempts.add(requests[number % len(requests)].attempt(client))

    call_together(ctx.client, range(count), calls, attempt)
    ctx.note(answered=attempts.counts["answered"], shed=attempts.shed)
    attempts.require_all_answered(f"among {count} streams at once")
