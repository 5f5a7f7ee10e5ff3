"""The requests of a run, each encoded once, with the answers that they must bring."""

import math
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Literal

from harness.clients import Client, Request
from harness.clients.asking import Sample, ask, batches, choose_rows
from harness.clients.batching import full_batches
from harness.clients.preflight import make_contact
from harness.compare import pair_outputs
from harness.data import Dataset
from harness.errors import CallError, HarnessError, ServerFailed
from harness.load.plan import Plan
from harness.load.sample import sample_rows
from harness.rows import Answers, Array

MOST_REQUESTS = 4096
_MOST_ROWS = 65_536
_ROW_BYTES = 4 * 2**20
_ENCODED_COLUMNS = 50_000  # encoding takes time for each column of each request
_FEWEST_REQUESTS = 64
_MOST_ASKED_ALONE = 256
_ASKED_TWICE = 8
_RARE_ROWS = 32


@dataclass(frozen=True)
class Workload:
    """Request `n` holds rows `n * batch` and onwards of `expected`, `labels` and `positions`."""

    requests: list[Request]
    batch: int
    expected: Answers | None
    labels: Array | None
    positions: Array

    def rows_of(self, request: int) -> slice:
        return slice(request * self.batch, (request + 1) * self.batch)


@dataclass(frozen=True)
class Provenance:
    """Where a workload came from, for the report."""

    data: str
    encoding: str
    rows: int
    skipped_rows: int
    checked_against: Literal["expected", "self", "form"]
    telling_rows: int | None = None
    row_names: dict[int, str | None] = field(default_factory=dict)
    """What the file calls the rows, by their number."""


def build_workload(client: Client, plan: Plan) -> tuple[Workload, Provenance]:
    """Raises HarnessError unless the endpoint is there and its answers can be judged."""
    spec, wanted = client.target.data_named(plan.data), _wanted_rows(plan)
    data = sample_rows(spec, wanted, plan.seed, min(_RARE_ROWS, wanted // 10))
    failure = None
    try:
        failure = make_contact(client, data, plan.encoding).server_fault
        workload, origin = _build(client, plan, data)
        may_be_more = origin.checked_against == "self" and wanted <= len(data) < MOST_REQUESTS
        if origin.telling_rows == 0 and may_be_more:
            # A short run reads few rows, and only the server knows which have rare answers.
            return _build(client, plan, sample_rows(spec, MOST_REQUESTS, plan.seed))
        return workload, origin
    except CallError as error:
        raise (ServerFailed if failure else HarnessError)(
            f"no load was sent, since a single request to {client.endpoint.name} fails: {error}"
        ) from None


def _build(client: Client, plan: Plan, data: Dataset) -> tuple[Workload, Provenance]:
    target, batch = client.target, plan.batch
    if batch > (most := client.row_limit(data)):
        raise HarnessError(f"--batch {batch} is more than the {most} that {target.name} takes")
    trusted = data.expected is not None and (target.rowwise or batch == 1)
    asks = target.deterministic and not trusted
    count = _row_count(data, plan, asks)
    chosen = choose_rows(
        client,
        data,
        count,
        plan.seed,
        plan.encoding,
        ask_server=asks,
        typical=True,
        size=1 if target.rowwise else batch,
        twice=_ASKED_TWICE,
    )
    rows = full_batches(chosen.data, batch)
    requests = [_trimmed(client.prepare(part, chosen.encoding)) for part in batches(rows, batch)]
    _require_fit(client, rows.take(slice(batch)), chosen.encoding)
    basis: Literal["expected", "self", "form"] = "expected"
    telling: int | None = chosen.telling
    if not target.deterministic:
        rows, basis, telling = replace(rows, expected=None), "form", None
    elif asks:
        _require_usable(client, chosen)
        basis = "self"
    named = range(0 if rows.row_names is None else len(rows))
    names = {int(rows.positions[row]) + 1: rows.own_name(row) for row in named}
    different = len(set(rows.positions.tolist()))
    return (
        Workload(requests, batch, rows.expected, rows.labels, rows.positions),
        Provenance(data.name, chosen.encoding, different, chosen.skipped, basis, telling, names),
    )


def _trimmed(request: Request) -> Request:
    """orjson leaves spare room behind a body, several times its size, which a copy drops."""
    return replace(request, body=bytes(memoryview(request.body)))


def _wanted_rows(plan: Plan) -> int:
    rows = math.ceil(min(MOST_REQUESTS, plan.expected_requests)) * plan.batch
    # A short run needs few rows, but an encoding may be unable to carry the first few.
    return max(plan.batch, min(max(rows, 64), _MOST_ROWS))


def _row_count(data: Dataset, plan: Plan, asks: bool) -> int:
    row_bytes = sum(column[:1].nbytes for column in data.rows.columns.values())
    fitting = _ROW_BYTES // max(row_bytes, 1)
    requests = max(_FEWEST_REQUESTS, _ENCODED_COLUMNS // len(data.rows.columns))
    fitting = min(fitting, requests * plan.batch)
    return max(plan.batch, min(fitting, _MOST_ASKED_ALONE if asks else _MOST_ROWS))


def _require_usable(client: Client, sample: Sample) -> None:
    if not sample.repeatable:
        raise HarnessError(
            f"{client.target.name} answers the same row differently each time, so replies "
            "cannot be checked; if that is intended, say deterministic = false in the target"
        )
    if sample.is_blank:
        raise HarnessError("every answer is null or NaN, so there is nothing to check replies by")


def _require_fit(client: Client, batch: Dataset, encoding: str) -> None:
    """An undeclared limit on batches, or doubt about which output to judge, is told before the
    run. Any other fault is for the run to count against the server."""
    with suppress(CallError):
        answers = ask(client, batch, encoding)
        if batch.expected and client.target.deterministic:
            pair_outputs(batch.expected, answers)
