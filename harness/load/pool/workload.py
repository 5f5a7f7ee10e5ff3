"""The pool of a run: its requests, each encoded once, and the answers that they must bring."""

import logging
import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress
from typing import Literal, get_args

import numpy as np

from harness.answers.outputs import pair_outputs
from harness.answers.worst import inputs_text
from harness.asking.choosing import ask, choose_rows, own_answers
from harness.asking.preflight import Contact, first_row, make_contact
from harness.clients import Client, Request, connect
from harness.clients.batching import full_batches
from harness.data import DataFile, Dataset
from harness.errors import CallError, CannotEncode, HarnessError, ServerFailed
from harness.load.plan import Plan, bad_option
from harness.load.pool.logged import calls_of, logged_selection
from harness.load.pool.novel import novel
from harness.load.pool.repeats import COMPARED, History
from harness.load.pool.sample import FEWEST_REQUESTS, Selection, sample_rows
from harness.load.replay import Timeline
from harness.reasons import Reason
from harness.results.load import WrongAnswer
from harness.rows import Answers, Array, Rows, row_bytes
from harness.target import Target
from harness.target.tracing import Propagation

logger = logging.getLogger(__name__)

Novel = Callable[[int], tuple[int, Request] | None]
"""For each turn, the number of a request and a copy that no cache holds, if one can be made."""
_MEASURED_ROWS = 256
_MOST_REQUESTS = 65_536
_MOST_ROWS = 2**18
_RARE_ROWS = 32
_QUICK_S = 0.25
_SHOWN_BYTES = 2**23
_ENCODING_FIRST_S, _FIRST_BYTES = 0.3, 2**23
# A worker stalls while it takes in a part, so parts are small.
_PART_S, _PART_BYTES = 0.02, 2**20


@dataclass(frozen=True)
class Workload:
    """The rows of the requests follow one another in `expected`, `labels` and `positions`."""

    requests: list[Request]
    """Those encoded so far. The list grows to `count` during the run."""
    sizes: list[int]
    """How many rows each request has."""
    expected: Answers | None
    labels: Array | None
    positions: Array
    learns: bool = False
    """Whether the first reply to each request stands in for `expected`. See recheck.py."""
    held_back: int = 0
    """How many requests get their first send among the repeats, so that a cache shows."""
    history: History = field(default_factory=History)
    unencoded: Iterator[Request] = field(default_factory=lambda: iter(()))
    novel: Novel = lambda _: None

    @property
    def count(self) -> int:
        return len(self.sizes)

    @cached_property
    def _edges(self) -> Array:
        return np.cumsum([0, *self.sizes])

    def rows_of(self, request: int) -> slice:
        return slice(*self._edges[request : request + 2].tolist())

    def sizes_of(self, requests: Sequence[int]) -> Array:
        numbers = np.array(requests, np.intp)
        return np.asarray(self._edges[numbers + 1] - self._edges[numbers])

    def rows_of_each(self, requests: Sequence[int]) -> Array:
        sizes = self.sizes_of(requests)
        starts = self._edges[np.array(requests, np.intp)] - (np.cumsum(sizes) - sizes)
        return np.asarray(np.repeat(starts, sizes) + np.arange(sizes.sum()))

    @property
    def is_sample(self) -> bool:
        """Positions with no gap are those of a whole file, for which `max_differing` is exact."""
        return bool(self.positions.max() >= len(np.unique(self.positions)))

    def encode_more(self) -> Iterator[list[Request]]:
        """Adds the remaining requests to `requests`, and yields them a few at a time."""
        while len(self.requests) < self.count:
            start, size, deadline = len(self.requests), 0, time.monotonic() + _PART_S
            for request in self.unencoded:
                self.requests.append(request)
                size += len(request.body)
                if size > _PART_BYTES or time.monotonic() > deadline:
                    break
            yield self.requests[start:]


@dataclass(frozen=True)
class Provenance:
    """Where a workload came from, for the report."""

    pool: Dataset
    """The rows of the requests, with their large inputs only if they are asked again later."""
    encoding: str
    skipped_rows: int
    checked_against: Literal["expected", "self", "form"]
    is_full: bool = False
    """Whether the budget, and not the file or the length of the run, set the size of the pool."""
    contact: Contact | None = None
    """The first request, which went alone."""
    timeline: Timeline | None = None
    """For a replay, when each request was logged."""

    @property
    def rows(self) -> int:
        return len(np.unique(self.pool.positions))

    def described(self, wrong: WrongAnswer) -> WrongAnswer:
        """With the name and the inputs of its row, which a worker does not know."""
        place = int(np.argmax(self.pool.positions == wrong.row - 1))
        inputs = inputs_text(self.pool, place)
        return wrong.model_copy(update={"name": self.pool.own_name(place), "inputs": inputs})


def not_repeatable(client: Client) -> Reason:
    return Reason(
        "not-repeatable",
        f"{client.target.name} answers the same row differently each time, so replies cannot be "
        "checked",
        advice="if that is intended, say deterministic = false in the target",
    )


def fails_alone(client: Client, error: CallError) -> Reason:
    words = f"no load was sent, since a single request to {client.endpoint.name} fails"
    return error.reason.within(words)


def client_for(target: Target, plan: Plan) -> Client:
    """For the endpoint and the kind of call that the plan asks for."""
    if plan.stream and (not plan.protocol or target.endpoint(plan.protocol).traits.can_stream):
        target = target.streamed()
    return connect(target, plan.protocol)


def build_workload(client: Client, plan: Plan) -> tuple[Workload, Provenance]:
    """Raises HarnessError unless the endpoint is there and its answers can be judged."""
    _require_same_kind_of_call(client, plan)
    if plan.trace_share:
        _require_own_trace_header(client)
    spec, failure = client.target.data_named(plan.data), None
    try:
        logger.info("Reading rows from %s", spec.file.name)
        if log := DataFile(spec) if plan.replay else None:
            calls_of(log)  # A file that cannot be replayed is refused before anything is sent.
            data = log.sample(_MEASURED_ROWS, plan.seed)
        else:
            wanted, fewest = _wanted_rows(plan), FEWEST_REQUESTS * plan.batch
            rare = min(_RARE_ROWS, wanted // 10)
            data = sample_rows(spec, wanted, plan.seed, rare, plan.pool_bytes, fewest)
        logger.info("Waiting for the answer to a single request")
        contact = make_contact(client, data, plan.encoding)
        failure = contact.server_fault
        logger.info("Preparing the requests")
        size = _bytes_per_row(client, plan, data)
        chosen = (
            logged_selection(client, plan, log, size) if log else _sampled(client, plan, data, size)
        )
        built = _build(client, plan, chosen, contact)
    except CallError as error:
        raise (ServerFailed if failure else HarnessError)(fails_alone(client, error)) from None
    client.retries = None  # From here on a failure is a result, which a retry would hide.
    return built


def _sampled(client: Client, plan: Plan, data: Dataset, bytes_per_row: float) -> Selection:
    batch, name = plan.batch, client.target.name
    if batch > (most := client.codec.row_limit(data)):
        raise bad_option(f"--batch {batch} is more than the {most} that {name} takes")
    fitting = max(FEWEST_REQUESTS * batch, int(plan.pool_bytes / bytes_per_row))
    chosen = choose_rows(
        client, data, fitting, plan.seed, plan.encoding, ask_server=False, typical=True
    )
    rows = full_batches(chosen.data, batch)
    # The two estimates of a row's size, before and after reading, differ a little.
    sizes, is_full = [batch] * (len(rows) // batch), len(data) >= fitting // 2
    return Selection(rows, sizes, chosen.encoding, chosen.skipped, is_full, as_in_file=batch == 1)


def _build(
    client: Client, plan: Plan, chosen: Selection, contact: Contact
) -> tuple[Workload, Provenance]:
    target, rows, encoding, count = client.target, chosen.rows, chosen.encoding, len(chosen.sizes)
    trusted = rows.expected is not None and (target.rowwise or chosen.as_in_file)
    learns = target.deterministic and not trusted
    basis: Literal["expected", "self", "form"] = "expected"
    if learns or not target.deterministic:
        rows, basis = replace(rows, expected=None), "self" if learns else "form"
    first, is_quick = rows.take(slice(chosen.sizes[0])), contact.seconds < _QUICK_S
    if learns and is_quick:
        _require_repeatable(client, first, encoding)
    elif len(first) > 1 or (rows.expected and is_quick):
        _require_fit(client, first, encoding)
    workload = Workload([], chosen.sizes, rows.expected, rows.labels, rows.positions, learns)
    parts = map(rows.take, map(workload.rows_of, range(count)))
    will_repeat = plan.expected_requests > count and not plan.replay
    workload = replace(
        workload,
        held_back=min(COMPARED, count // 2) if will_repeat else 0,
        unencoded=(_trimmed(client.prepare(part, encoding)) for part in parts),
        novel=_novel_requests(client, workload, rows, encoding),
    )
    deadline, size = time.monotonic() + _ENCODING_FIRST_S, 0
    for part in workload.encode_more():
        size += sum(len(request.body) for request in part)
        # No other request can stand in for a logged one, so a replay waits for them all.
        is_enough = not plan.replay and (time.monotonic() > deadline or size > _FIRST_BYTES)
        if is_enough and len(workload.requests) >= FEWEST_REQUESTS:
            break
    pool = rows if learns else replace(rows, rows=_small_inputs(rows.rows))
    return workload, Provenance(
        pool, encoding, chosen.skipped, basis, chosen.is_full, contact, chosen.timeline
    )


def _small_inputs(rows: Rows) -> Rows:
    """The inputs to show beside a wrong answer. Keeping large ones would double the pool."""
    sample = rows.take(slice(None, None, max(1, len(rows) // _MEASURED_ROWS))).columns
    sizes = {name: len(rows) * row_bytes({name: sample[name]}).mean() for name in sample}
    order = sorted(sizes, key=sizes.__getitem__)
    kept = set(compress(order, np.cumsum([sizes[name] for name in order]) <= _SHOWN_BYTES))
    cut = np.full(len(rows), "(too large to keep)", object)
    return Rows({name: column if name in kept else cut for name, column in rows.columns.items()})


def _novel_requests(client: Client, workload: Workload, rows: Dataset, encoding: str) -> Novel:
    """They copy the smallest requests, since any that the model answers takes at least as long."""
    numbers = np.argsort(workload.sizes, kind="stable")[:COMPARED].tolist()
    sample = rows.take(workload.rows_of_each(numbers))  # a copy, so that the rest can be freed
    edges = np.cumsum([0, *(workload.sizes[number] for number in numbers)]).tolist()

    def request(turn: int) -> tuple[int, Request] | None:
        turn %= len(numbers)
        changed = novel(sample.take(slice(edges[turn], edges[turn + 1])), sample)
        with suppress(CannotEncode):
            return None if changed is None else (numbers[turn], client.prepare(changed, encoding))
        return None

    return request


def _trimmed(request: Request) -> Request:
    """orjson leaves spare room behind a body, several times its size, which a copy drops."""
    return replace(request, body=bytes(memoryview(request.body)))


def _wanted_rows(plan: Plan) -> int:
    # Poisson arrivals may bring more requests than expected, and an encoding may skip some rows.
    requests = math.ceil(min(_MOST_REQUESTS, 1.1 * plan.expected_requests + 64))
    return max(plan.batch, min(requests * plan.batch, _MOST_ROWS))


def _bytes_per_row(client: Client, plan: Plan, data: Dataset) -> float:
    """What a row takes in the pool, with its answer. JSON makes a row several times larger."""
    first = first_row(client, data, plan.encoding)
    encoded = len(client.prepare(first.data, first.encoding).body)
    growth = encoded / max(1, row_bytes(first.data.rows.columns)[0])
    inputs = max(1.0, growth) * row_bytes(data.rows.columns).mean()
    answers = row_bytes(data.expected).mean() if data.expected else client.reply_bytes_per_row
    return float(max(inputs + answers, 1))


def _require_same_kind_of_call(client: Client, plan: Plan) -> None:
    if client.streams and plan.batch > 1:
        raise bad_option("a stream answers one row; leave out --batch")
    if plan.stream and not client.streams:
        raise bad_option(f"--stream: {client.endpoint.name} has no call that streams")
    for objective in plan.parsed_objectives():
        if objective.needs_streams and not client.streams:
            declare = "" if client.target.stream else "declare [stream] in the target, and "
            raise bad_option(
                f"{objective.text} is about streams, but this load sends unary requests; "
                f"{declare}give --stream"
            )


def _require_own_trace_header(client: Client) -> None:
    if fixed := sorted(set(get_args(Propagation)) & set(map(str.lower, client.address.headers()))):
        raise bad_option(
            f"--trace gives each traced request a trace of its own, but {client.endpoint.name} "
            f"sends a fixed `{fixed[0]}`; take that out of its `headers`"
        )


def _require_repeatable(client: Client, batch: Dataset, encoding: str) -> None:
    """Where it costs no time, a missing `deterministic = false` is told before the run."""
    if not own_answers(client, batch, encoding, size=len(batch)).repeatable:
        raise HarnessError(not_repeatable(client))


def _require_fit(client: Client, batch: Dataset, encoding: str) -> None:
    """An undeclared limit on batches, or doubt about which output to judge, is told before the
    run. Any other fault is for the run to count against the server."""
    with suppress(CallError):
        answers = ask(client, batch, encoding)
        if batch.expected:
            pair_outputs(batch.expected, answers)
