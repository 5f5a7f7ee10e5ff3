"""Valid frames: orients, row labels, nulls and no rows at all."""

from dataclasses import replace

import numpy as np

from harness._util.text import sanitize
from harness.asking.choosing import own_answers
from harness.clients.json.dataframe_client import DataFrameClient
from harness.clients.status import accepted
from harness.data import Dataset
from harness.rows import Rows, by_row, cells, missing
from harness.suite.check import Context, Need, NothingToJudge, Violation, check, needs
from harness.suite.checks.dataframe.contract import (
    CONTRACT,
    REPEATABLE,
    all_paths,
    ask,
    first_row,
    frame,
    is_empty,
    one_batch,
    paths,
    require_answers,
    sample_batch,
)
from harness.suite.kit.bad_requests import require_client_error, send_bad
from harness.suite.kit.cases import each_encoding
from harness.suite.kit.replies import require_json_type
from harness.target import Endpoint, Target
from harness.target.endpoint import ENCODINGS

_MOST_COLUMNS = 12


def _labelled_orients(target: Target, endpoint: Endpoint) -> list[str]:
    return [orient for orient in endpoint.encodings if orient in ("dict", "split", "index")]


def _other_orients(target: Target, endpoint: Endpoint) -> list[str]:
    return [orient for orient in ENCODINGS["dataframe"] if orient not in endpoint.encodings]


@check("dataframe.reply", "required", source=CONTRACT, needs=[needs.data])
def test_reply(ctx: Context[DataFrameClient]) -> None:
    """A frame gets a success status and strict JSON with one answer per row at the reply path."""
    for count in (1, 3):
        rows = one_batch(ctx.client, ctx.rows().data.take(slice(count))).rows
        for path in paths(ctx.client):
            ask(ctx.client, rows, path=path)


@check("dataframe.content_type", "recommended", source=CONTRACT, needs=[needs.data])
def test_content_type(ctx: Context[DataFrameClient]) -> None:
    """A reply says that it is JSON."""
    for path in paths(ctx.client):
        response = ctx.client.send(frame(ctx.client, first_row(ctx), path))
        require_json_type(accepted(response))


@check("dataframe.orients", "required", source=CONTRACT, cases=each_encoding, needs=REPEATABLE)
def test_orient(ctx: Context[DataFrameClient]) -> None:
    """Every declared orient gets the same answers, on every declared route."""
    data = sample_batch(ctx)
    for path in paths(ctx.client):
        for rows in (data, data.take([0])):
            require_answers(ctx, rows, path, f"change as `{ctx.case}`")


# Without named columns, one orient can pass for another.
@check(
    "dataframe.other_orients",
    "recommended",
    source=CONTRACT,
    cases=_other_orients,
    disruptive=True,
    needs=[*REPEATABLE, needs.named_columns],
)
def test_other_orient(ctx: Context[DataFrameClient]) -> None:
    """An orient that is not declared is refused or answered rightly, never misread."""
    client, data = ctx.client, sample_batch(ctx)
    response = send_bad(ctx, client.codec.frame(data.rows, ctx.case)).require_reply_and_recovery()
    if not response.ok:
        raise NothingToJudge(f"refused with {response.status}")
    answers = client.codec.read(response, len(data)).outputs
    ctx.require_same(data, answers, f"are misread as `{ctx.case}`")
    ctx.note("answered")


@check("dataframe.labels", "required", source=CONTRACT, cases=_labelled_orients, needs=REPEATABLE)
def test_rising_labels(ctx: Context[DataFrameClient]) -> None:
    """Rows whose labels do not start at 0 get their own answers, by label or by position."""
    data = sample_batch(ctx)
    labels = [97 + 2 * row for row in range(len(data))]  # as text, 99 sorts after 101
    for path in all_paths(ctx.client):
        require_answers(ctx, data, path, "change with their labels", labels)


@check(
    "dataframe.any_labels",
    "recommended",
    source=CONTRACT,
    cases=_labelled_orients,
    needs=REPEATABLE,
)
def test_any_labels(ctx: Context[DataFrameClient]) -> None:
    """Rows with falling or textual labels get their own answers, by label or by position."""
    data = sample_batch(ctx)
    falling = range(900, 900 - len(data), -1)
    for path in all_paths(ctx.client):
        for labels in (falling, [f"réf {label}" for label in falling]):
            require_answers(ctx, data, path, "change with their labels", labels)


def _rows_with_nulls(ctx: Context[DataFrameClient]) -> list[int]:
    """The position of each column's first null."""
    nulls = [by_row(missing(column)) for column in ctx.rows().data.rows.columns.values()]
    return list(dict.fromkeys(int(np.argmax(column)) for column in nulls if column.any()))


@check(
    "dataframe.nulls",
    "required",
    source=CONTRACT,
    cases=each_encoding,
    needs=[*REPEATABLE, Need("a row with a null", _rows_with_nulls)],
)
def test_nulls_in_the_data(ctx: Context[DataFrameClient]) -> None:
    """A row of the data that holds a null gets one answer, alone or beside complete rows."""
    ctx.sample()  # the check is inconclusive if answers are not repeatable
    data = ctx.rows().data
    complete = np.flatnonzero(~data.rows.incomplete())[:1].tolist()
    for position in _rows_with_nulls(ctx)[:_MOST_COLUMNS]:
        pair = one_batch(ctx.client, data.take([position, *complete]))
        if pair.expected is None:
            pair = replace(pair, expected=ask(ctx.client, pair.rows, ctx.case))
        for path in paths(ctx.client):
            for rows in (pair.take([0]), pair):
                require_answers(ctx, rows, path, "with a null are wrong")


def _scalar_columns(ctx: Context[DataFrameClient]) -> list[str]:
    return [name for name, column in first_row(ctx).columns.items() if column.ndim == 1]


def _with_null(data: Dataset, name: str) -> Dataset:
    """The same rows, with a null in one column of the first."""
    columns = data.rows.columns | {name: [None, *cells(data.rows.columns[name])[1:]]}
    return replace(data, rows=Rows(columns), expected=None)


@check(
    "dataframe.any_null",
    "recommended",
    source=CONTRACT,
    disruptive=True,
    needs=[*REPEATABLE, Need("a column of plain values", _scalar_columns)],
)
def test_null_in_any_column(ctx: Context[DataFrameClient]) -> None:
    """A null in any column is refused as the caller's fault, or gets one answer in any batch."""
    client, data = ctx.client, sample_batch(ctx).take(slice(2))
    refused = []
    for name in _scalar_columns(ctx)[:_MOST_COLUMNS]:
        pair = _with_null(data, name)
        response = send_bad(ctx, frame(client, pair.take([0]).rows)).require_reply_and_recovery()
        if response.ok:
            pair = own_answers(client, pair, ctx.endpoint.encodings[0], twice=0).data
            require_answers(ctx, pair, client.codec.path, f"change by a null in {name}")
        else:
            require_client_error(response, f"a null in {name!r}")
            refused.append(name)
    ctx.note(f"refused in {', '.join(refused)}" if refused else "accepted")


@check(
    "dataframe.empty",
    "recommended",
    source=CONTRACT,
    cases=each_encoding,
    disruptive=True,
    needs=[needs.data],
)
def test_empty_frame(ctx: Context[DataFrameClient]) -> None:
    """A frame without rows gets no answers, or is refused as the caller's fault."""
    for path in paths(ctx.client):
        request = ctx.client.codec.frame(first_row(ctx).take(slice(0)), ctx.case, path=path)
        response = send_bad(ctx, request).require_reply_and_recovery()
        if not response.ok:
            require_client_error(response, "an empty frame")
        elif not is_empty(ctx.client, response):
            raise Violation(
                "an empty frame got a success status, but not an empty list of answers",
                expected="no answers, or a 4xx status",
                received=sanitize(response.body, 200),
            )
        ctx.note("answered" if response.ok else f"refused with {response.status}")
