"""Bad requests, and callers without the key."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import orjson

from harness._util.text import sanitize
from harness.clients import Request, Response, connect
from harness.clients.transport import exchange
from harness.codecs import layout
from harness.codecs.layout import is_numeric
from harness.errors import CallError, ConnectionLost, MalformedReply, Unreachable
from harness.rows import Rows
from harness.suite.check import Inconclusive, Notes, Unsupported, Violation
from harness.suite.dataframe.contract import Frames, frame_check
from harness.suite.kit.answers import encodable
from harness.suite.kit.bad_requests import require_blames_client, require_same_kind, send_bad
from harness.target import Endpoint, Target


def _row(frames: Frames) -> Rows:
    return frames.data.rows.take([0])


def _body(frames: Frames, rows: Rows) -> bytes:
    return frames.client.frame(rows, frames.orient).body


def _unknown_columns(frames: Frames) -> bytes:
    if not frames.client.target.named_columns:
        raise Unsupported("the target says named_columns = false")
    columns = enumerate(_row(frames).columns.values())
    return _body(frames, Rows({f"harness_{place}": column for place, column in columns}))


def _first_column_only(rows: Rows) -> Rows:
    if len(rows.names) < 2:
        raise Unsupported("needs rows of several columns")
    return rows.select(rows.names[:1])


def _text_for_numbers(frames: Frames) -> bytes:
    row = _row(frames)
    text = {name: ["not a number"] for name, column in row.columns.items() if is_numeric(column)}
    if not text:
        raise Unsupported("needs a numeric column")
    return _body(frames, Rows(row.columns | text))


_BAD_BODIES: dict[str, Callable[[Frames], bytes]] = {
    "no_body": lambda frames: b"",
    "broken_json": lambda frames: _body(frames, _row(frames))[:-1],
    "not_a_frame": lambda frames: b"42",
    "unknown_columns": _unknown_columns,
    "absent_columns": lambda frames: _body(frames, _first_column_only(_row(frames))),
    "text_for_numbers": _text_for_numbers,
}


def _send(frames: Frames, body: bytes, path: str | None = None) -> Response:
    request = frames.client.frame(_row(frames), frames.orient, path=path)
    return send_bad(frames.bench, frames.client, replace(request, body=body))


def _replies_to_bad_bodies(frames: Frames) -> Iterator[tuple[str, Response]]:
    for case, make in _BAD_BODIES.items():
        try:
            body = make(frames)
        except Unsupported:
            continue
        for path in frames.paths:
            yield case, _send(frames, body, path)


@frame_check(
    "dataframe.refusal",
    "recommended",
    "A bad request gets a 4xx status on every route, and a good one works afterwards.",
    cases=list(_BAD_BODIES),
    disruptive=True,
)
def test_bad_request_is_refused(frames: Frames, harness_case: str, harness_notes: Notes) -> None:
    body = _BAD_BODIES[harness_case](frames)
    for path in frames.all_paths:
        response = _send(frames, body, path)
        require_blames_client(response, f"{harness_case} on {path}")
        harness_notes.message = f"refused with {response.status}"


@frame_check(
    "dataframe.error_status",
    "required",
    "An error never comes with a success status.",
    disruptive=True,
)
def test_errors_have_an_error_status(frames: Frames) -> None:
    for case, response in _replies_to_bad_bodies(frames):
        if response.ok and not _holds_answers(frames, response):
            raise Violation(
                f"{case} got a success status, but no answers",
                expected="an error status",
                received=f"{response.status} {sanitize(response.body, 200)}",
            )


def _holds_answers(frames: Frames, response: Response) -> bool:
    """A lenient server may take a bad body for one row, or for none."""
    try:
        names = frames.client.read(response, 1).outputs.keys()
    except MalformedReply:
        return frames.is_empty(response)
    bad_call = exchange.latest()
    usual = frames.ask(_row(frames), frames.orient).keys()
    exchange.remember(bad_call)
    return names == usual


@frame_check(
    "dataframe.error_body",
    "recommended",
    "A refusal says why, in JSON or plain text rather than a web page.",
    disruptive=True,
)
def test_refusals_give_a_reason(frames: Frames) -> None:
    refusals = 0
    for case, response in _replies_to_bad_bodies(frames):
        refusals += not response.ok
        is_page = "html" in response.headers.get("content-type", "").lower()
        body = response.body.strip()
        if not response.ok and (not body or (is_page and body.startswith(b"<"))):
            raise Violation(
                f"the refusal of {case} is {'a web page' if body else 'empty'}",
                expected='a reason, such as {"error": "..."}',
                received=sanitize(body, 200),
            )
    if not refusals:
        raise Unsupported("no bad request was refused")


def _grpc_endpoints(target: Target, endpoint: Endpoint) -> list[str]:
    return [other.name for other in target.endpoints if other.is_grpc]


@frame_check(
    "dataframe.error_kind",
    "recommended",
    "A gRPC endpoint of the same model gives the same kind of error for absent columns.",
    cases=_grpc_endpoints,
    disruptive=True,
)
def test_grpc_agrees_on_errors(frames: Frames, harness_case: str) -> None:
    bench, target = frames.bench, frames.client.target
    other = bench.client(target, target.endpoint(harness_case))
    fit = encodable(bench, other, "")
    rows = _first_column_only(fit.data.rows.take([0]))
    data = replace(fit.data.take([0]), rows=rows, inputs=tuple(layout.own_inputs(rows)))
    over_grpc = send_bad(bench, other, other.prepare(data, fit.encoding))
    if over_grpc.ok:
        try:
            other.decode(over_grpc, 1)
        except CallError:
            raise Unsupported("its error has no gRPC code to compare") from None
    require_same_kind(_send(frames, _body(frames, rows)), over_grpc, "absent columns")


def _as_dict(frames: Frames, change: Callable[[dict[str, Any]], object]) -> bytes:
    if "dict" not in frames.client.endpoint.encodings:
        raise Unsupported("needs the orient `dict`")
    document = orjson.loads(frames.client.frame(_row(frames), "dict").body)
    change(next(reversed(document.values())))
    return orjson.dumps(document)


_DOUBTFUL_BODIES: dict[str, Callable[[Frames], bytes]] = {
    "extra_column": lambda frames: _body(frames, Rows(_row(frames).columns | {"harness": [1]})),
    "unaligned_labels": lambda frames: _as_dict(frames, lambda c: c.update({"1": c.pop("0")})),
    "literal_nan": lambda frames: _as_dict(frames, lambda c: c.update({"0": "\0"})).replace(
        b'"\\u0000"', b"NaN"
    ),
}


@frame_check(
    "dataframe.leniency",
    "observed",
    "Whether an extra column, columns with different labels, or a bare NaN is accepted.",
    cases=list(_DOUBTFUL_BODIES),
    disruptive=True,
)
def test_leniency(frames: Frames, harness_case: str, harness_notes: Notes) -> None:
    response = _send(frames, _DOUBTFUL_BODIES[harness_case](frames))
    harness_notes.message = "accepted" if response.ok else f"refused with {response.status}"


def _with_credentials(target: Target, endpoint: Endpoint) -> list[str]:
    return [""] if endpoint.auth else []


def _status_without_key(frames: Frames, request: Request) -> int | str | None:
    """None if the connection is closed on a caller without credentials."""
    with connect(frames.client.target, frames.client.endpoint, anonymous=True) as stranger:
        try:
            return stranger.send(request).status
        except (Unreachable, ConnectionLost):
            return None


@frame_check(
    "dataframe.authorization",
    "required",
    "Where a key is declared, every route refuses a caller without it, the streaming one too.",
    cases=_with_credentials,
)
def test_every_route_wants_the_key(frames: Frames) -> None:
    row = _row(frames)
    for path in frames.all_paths:
        status = _status_without_key(frames, frames.client.frame(row, frames.orient, path=path))
        call = exchange.latest()
        frames.ask(row, frames.orient, path)  # a route that refuses everyone proves nothing
        if isinstance(status, int) and (status in (408, 429) or status > 501):
            raise Inconclusive(f"{path} gave {status} without the key, which is no refusal")
        if isinstance(status, int) and status < 300:
            raise Violation(
                f"{path} lets in a caller without the key",
                expected="401 or 403",
                received=status,
                exchange=call,
            )
