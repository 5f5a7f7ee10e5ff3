"""Bad requests, and callers without the key."""

from dataclasses import replace
from functools import partial

import orjson

from harness._util.text import sanitize
from harness.clients import Client, Response, connect
from harness.clients.json.dataframe_client import DataFrameClient
from harness.codecs import layout
from harness.codecs.layout import is_numeric
from harness.errors import CallError, MalformedReply
from harness.rows import Rows
from harness.suite.check import Context, Need, NothingToJudge, Violation, check, needs
from harness.suite.checks.dataframe.contract import (
    CONTRACT,
    all_paths,
    ask,
    first_row,
    frame,
    is_empty,
    paths,
)
from harness.suite.kit.bad_requests import (
    BadRequest,
    require_client_error,
    require_same_blame,
    send_bad,
)
from harness.suite.kit.credentials import send_as_stranger

_SEVERAL_COLUMNS = Need("rows of several columns", lambda ctx: len(first_row(ctx).names) > 1)
_BAD_BODIES: dict[str, list[Need]] = {
    "no_body": [],
    "broken_json": [],
    "not_a_frame": [],
    "unknown_columns": [needs.named_columns],
    "absent_columns": [_SEVERAL_COLUMNS],
    "text_for_numbers": [
        Need("a numeric column", lambda ctx: any(map(is_numeric, first_row(ctx).columns.values())))
    ],
}
"""Each case, and what it needs from the target."""


def _bad_body(ctx: Context[DataFrameClient], case: str) -> bytes:
    ctx.require(*_BAD_BODIES[case])
    row = first_row(ctx)
    match case:
        case "no_body":
            return b""
        case "broken_json":
            return frame(ctx.client, row).body[:-1]
        case "not_a_frame":
            return b"42"
        case "unknown_columns":
            row = Rows({f"harness_{n}": column for n, column in enumerate(row.columns.values())})
        case "absent_columns":
            row = row.select(row.names[:1])
        case "text_for_numbers":
            numeric = [name for name, column in row.columns.items() if is_numeric(column)]
            row = Rows(row.columns | {name: ["not a number"] for name in numeric})
    return frame(ctx.client, row).body


def _send(ctx: Context[DataFrameClient], body: bytes, path: str | None = None) -> BadRequest:
    return send_bad(ctx, replace(frame(ctx.client, first_row(ctx), path), body=body))


def _replies_to_bad_bodies(ctx: Context[DataFrameClient]) -> list[tuple[str, Response]]:
    """A lost reply, and harm to the next request, are left for dataframe.refusal to report."""
    replies = [
        (case, reply)
        for case, wanted in _BAD_BODIES.items()
        if all(need.holds(ctx) for need in wanted)
        for path in paths(ctx.client)
        if isinstance(reply := _send(ctx, _bad_body(ctx, case), path).outcome, Response)
    ]
    if not replies:
        raise NothingToJudge("no bad request got a reply")
    return replies


@check(
    "dataframe.refusal",
    "recommended",
    source=CONTRACT,
    cases=list(_BAD_BODIES),
    disruptive=True,
    needs=[needs.data],
)
def test_bad_request_is_refused(ctx: Context[DataFrameClient]) -> None:
    """A bad request gets a 4xx status on every route, and a good one works afterwards."""
    body = _bad_body(ctx, ctx.case)
    for path in all_paths(ctx.client):
        response = _send(ctx, body, path).require_reply_and_recovery()
        require_client_error(response, f"{ctx.case} on {path}")
        ctx.note(f"refused with {response.status}")


@check("dataframe.error_status", "required", source=CONTRACT, disruptive=True, needs=[needs.data])
def test_errors_have_an_error_status(ctx: Context[DataFrameClient]) -> None:
    """An error never comes with a success status."""
    replies = _replies_to_bad_bodies(ctx)
    for case, response in replies:
        if response.ok and not _holds_answers(ctx, response):
            raise Violation(
                f"{case} got a success status, but no answers",
                expected="an error status",
                received=f"{response.status} {sanitize(response.body, 200)}",
                exchange=response.exchange,
            )
    if all(response.ok for _, response in replies):
        raise NothingToJudge("every bad request was answered, so there is no error to judge")


def _holds_answers(ctx: Context[DataFrameClient], response: Response) -> bool:
    """A lenient server may take a bad body for one row, or for none."""
    try:
        names = ctx.client.codec.read(response, 1).outputs.keys()
    except MalformedReply:
        return is_empty(ctx.client, response)
    return names == ctx.for_reference(lambda: ask(ctx.client, first_row(ctx))).keys()


@check("dataframe.error_body", "recommended", source=CONTRACT, disruptive=True, needs=[needs.data])
def test_refusals_give_a_reason(ctx: Context[DataFrameClient]) -> None:
    """A refusal says why, in JSON or plain text rather than a web page."""
    refusals = [(case, reply) for case, reply in _replies_to_bad_bodies(ctx) if not reply.ok]
    if not refusals:
        raise NothingToJudge("no bad request was refused")
    for case, response in refusals:
        is_page = "html" in response.headers.get("content-type", "").lower()
        body = response.body.strip()
        if not body or (is_page and body.startswith(b"<")):
            raise Violation(
                f"the refusal of {case} is {'a web page' if body else 'empty'}",
                expected='a reason, such as {"error": "..."}',
                received=sanitize(body, 200),
                exchange=response.exchange,
            )


@check(
    "dataframe.error_kind",
    "recommended",
    source=CONTRACT,
    cases=lambda target, _: [other.name for other in target.endpoints if other.is_grpc],
    disruptive=True,
    needs=[needs.data, _SEVERAL_COLUMNS],
)
def test_grpc_agrees_on_errors(ctx: Context[DataFrameClient]) -> None:
    """A gRPC endpoint of the same model gives the same kind of error for absent columns."""
    grpc: Context[Client] = ctx.on(ctx.target.endpoint(ctx.case))
    usual = grpc.rows()
    rows = usual.data.rows.take([0]).select(usual.data.rows.names[:1])
    data = replace(usual.data.take([0]), rows=rows, inputs=tuple(layout.own_inputs(rows)))
    request = grpc.client.prepare(data, usual.encoding)
    over_grpc = send_bad(grpc, request).require_reply_and_recovery()
    if over_grpc.ok:
        try:
            grpc.client.codec.decode(over_grpc, 1)
        except CallError:
            raise NothingToJudge("its error has no gRPC code to compare") from None
    over_rest = send_bad(ctx, frame(ctx.client, rows)).response
    require_same_blame(over_rest, over_grpc, "absent columns")


def _doubtful_body(ctx: Context[DataFrameClient]) -> bytes:
    if ctx.case == "extra_column":
        return frame(ctx.client, Rows(first_row(ctx).columns | {"harness": [1]})).body
    ctx.require(needs.encoding("dict"))
    document = orjson.loads(ctx.client.codec.frame(first_row(ctx), "dict").body)
    column = next(reversed(document.values()))
    if ctx.case == "unaligned_labels":
        column["1"] = column.pop("0")
    else:
        column["0"] = orjson.Fragment(b"NaN")
    return orjson.dumps(document)


@check(
    "dataframe.leniency",
    "observed",
    source=CONTRACT,
    cases=("extra_column", "unaligned_labels", "literal_nan"),
    disruptive=True,
    needs=[needs.data],
)
def test_leniency(ctx: Context[DataFrameClient]) -> None:
    """Whether an extra column, columns with different labels, or a bare NaN is accepted."""
    response = _send(ctx, _doubtful_body(ctx)).require_reply_and_recovery()
    ctx.note("accepted" if response.ok else f"refused with {response.status}")


@check(
    "dataframe.authorization",
    "required",
    source=CONTRACT,
    cases=lambda _, endpoint: [""] if endpoint.auth else [],
    needs=[needs.data],
)
def test_every_route_wants_the_key(ctx: Context[DataFrameClient]) -> None:
    """Where a key is declared, every route refuses a caller without it, the streaming one too."""
    row = first_row(ctx)
    for path in all_paths(ctx.client):
        stranger = connect(ctx.target, ctx.endpoint, anonymous=True)
        reply = send_as_stranger(stranger, frame(ctx.client, row, path), f"to {path} without a key")
        # A route that refuses everyone proves nothing, so the key must open it.
        ctx.for_reference(partial(ask, ctx.client, row, path=path))
        if reply and reply.ok:
            problem = f"{path} lets in a caller without the key"
            raise Violation(
                problem, expected="401 or 403", received=reply.status, exchange=reply.exchange
            )
