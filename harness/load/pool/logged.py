"""The pool of a replay: a window of a log, with a request for each of its calls."""

import math

import numpy as np

from harness.clients import Client
from harness.clients.batching import groups
from harness.data import DataFile, Dataset
from harness.data.formats.log.table import LoggedCalls
from harness.load.plan import Plan, bad_option
from harness.load.pool.sample import FEWEST_REQUESTS, Selection
from harness.load.replay import Timeline, busiest_start, span_of, spread_within_seconds
from harness.results.load import Replay
from harness.rows import Array

_LONGEST_WHOLE_S, _USUAL_S = 120.0, 60.0
"""Without a duration, a log that takes longer than the first is replayed for the second."""
_REQUEST_BYTES, _SEND_BYTES = 512, 32
_SHORTEST_S = 0.001


def calls_of(file: DataFile) -> LoggedCalls:
    name = file.spec.file.name
    if not file.log:
        raise bad_option(f"--replay needs a log of requests with their times, but {name} has rows")
    if file.log.calls.times is None:
        raise bad_option(f"--replay needs times, and {name} has none; set `time` in [[data]]")
    return file.log.calls


def logged_selection(client: Client, plan: Plan, file: DataFile, row_bytes: float) -> Selection:
    """`row_bytes` is the memory that a usual row takes in the pool."""
    calls = calls_of(file)
    assert calls.times is not None
    times = calls.times - calls.times[0]
    times = spread_within_seconds(times) if calls.whole_seconds else times
    share = calls.sampling_rate if 0 < (calls.sampling_rate or 1) < 1 else None
    span_s = span_of(times)
    call_bytes = _REQUEST_BYTES + _SEND_BYTES / (share or 1)
    wanted_s = _wanted_s(plan, span_s)
    start_s, length_s, chosen = _window(plan, times, wanted_s, calls, row_bytes, call_bytes)

    fit = client.codec.encodable(file.rows_of_calls(chosen), plan.encoding)
    rows, sizes, owners = _as_requests(client, fit.data, calls)
    split = int((np.unique(owners, return_counts=True)[1] > 1).sum())
    whole = Replay(
        began=calls.times[0] + start_s,
        length_s=length_s,
        log_s=round(span_s, 6),
        log_calls=len(times),
        sampling_rate=share,
        split_calls=split,
    )
    timeline = Timeline(times[owners] - start_s, calls.latencies_s[owners], sizes, length_s, whole)
    is_full, as_in_file = length_s < wanted_s, not (split or fit.skipped)
    return Selection(rows, sizes.tolist(), fit.encoding, fit.skipped, is_full, as_in_file, timeline)


def _wanted_s(plan: Plan, span_s: float) -> float:
    assert plan.replay
    if plan.duration_s:
        return min(plan.duration_s, span_s)
    return span_s if span_s <= _LONGEST_WHOLE_S * plan.replay else _USUAL_S * plan.replay


def _window(
    plan: Plan,
    times: Array,
    length_s: float,
    calls: LoggedCalls,
    row_bytes: float,
    call_bytes: float,
) -> tuple[float, float, Array]:
    """The start and length of the busiest window, and its calls with those of its warm-up.

    It is shortened to fit the pool's memory, unless its length was asked for.
    """
    assert plan.replay
    span_s = span_of(times)
    while True:
        start_s = busiest_start(times, length_s, span_s)
        lead_s = min(plan.warmup_s * plan.replay, length_s)
        chosen = np.arange(*np.searchsorted(times, [start_s - lead_s, start_s + length_s]))
        size = int(calls.row_counts[chosen].sum()) * row_bytes + len(chosen) * call_bytes
        if size <= plan.pool_bytes or len(chosen) <= FEWEST_REQUESTS:
            return start_s, length_s, chosen
        if plan.duration_s or length_s < _SHORTEST_S:
            raise bad_option(
                f"the busiest {length_s:,.6g} s of the log hold {len(chosen):,} calls, which need "
                f"--pool-mb {math.ceil(1.1 * size / 2**20)}; raise that, or lower --duration"
            )
        length_s *= float(np.clip(plan.pool_bytes / size, 0.1, 0.9))


def _as_requests(client: Client, rows: Dataset, calls: LoggedCalls) -> tuple[Dataset, Array, Array]:
    """The rows in the order of their requests, and the size and the call of each request.

    A call becomes several requests only where this endpoint cannot take its rows together.
    """
    most = client.codec.row_limit(rows)
    if most > 1 and "max_batch" not in client.target.model_fields_set:
        most = len(rows)  # The default is a guess, and the log shows what callers send.
    owners, kinds = (
        np.searchsorted(calls.first_rows, rows.positions, "right") - 1,
        0 * rows.positions,
    )
    for kind, places in enumerate(groups(rows)):
        kinds[places] = kind
    order = np.lexsort((kinds, owners))
    owners, kinds, places = owners[order], kinds[order], np.arange(len(rows))
    is_first = np.r_[True, (np.diff(owners) != 0) | (np.diff(kinds) != 0)]
    starts = np.flatnonzero((places - np.maximum.accumulate(places * is_first)) % most == 0)
    return rows.take(order), np.diff(np.r_[starts, len(rows)]), owners[starts]
