"""Does the target's own model answer in Seldon's terms, however it is asked?"""

from base64 import b64decode

import numpy as np

from harness.clients.seldon import SeldonClient
from harness.clients.status import accepted
from harness.suite.check import Context, Need, NothingToJudge, Violation, check, needs
from harness.suite.checks.seldon.messages import (
    REST,
    as_form,
    as_multipart,
    as_query,
    fetch,
    kind_of,
    payload_of,
)
from harness.suite.checks.seldon.rows import first_row, prediction_request, require_usual_answer
from harness.suite.checks.seldon.sources import INTERNAL_API, PROTO, WRAPPER_DOCS, WRAPPER_FORMS
from harness.suite.kit.replies import require_json_type

_LONGEST_URL = 4000  # gunicorn's default limit on the request line is 4,094
_SERVICES = ("Seldon", "Model", "Seldon-v0.1")
_METRICS_DECLARED = Need(
    "`seldon.metrics_in_replies`", lambda ctx: ctx.target.seldon.metrics_in_replies is not None
)
_LAYOUT_DECLARED = Need(
    "the case in `seldon.layouts`", lambda ctx: ctx.case in ctx.target.seldon.layouts
)


@check("seldon.reply.message", "required", source=PROTO, needs=[needs.data])
def test_reply_is_a_message(ctx: Context[SeldonClient]) -> None:
    """A prediction is a SeldonMessage with one payload, and a tensor has the size of its shape."""
    reply = fetch(ctx.client, prediction_request(ctx))
    if kind_of(reply) != "customData":
        payload_of(reply)


@check("seldon.reply.names", "recommended", needs=[needs.data])
def test_reply_names_its_columns(ctx: Context[SeldonClient]) -> None:
    """A reply's `names`, if it has any, are as many as its columns."""
    prediction = ctx.client.codec.decode(ctx.client.send(prediction_request(ctx)), 1)
    if not (names := prediction.column_names):
        raise NothingToJudge("the reply has no names")
    shape = np.shape(next(iter(prediction.outputs.values())))
    if len(names) not in (*shape[1:2], *shape[-1:]):
        raise Violation(f"the names do not fit the shape {list(shape)}", received=names)


@check("seldon.reply.content_type", "recommended", on=REST, needs=[needs.data])
def test_reply_is_labelled_json(ctx: Context[SeldonClient]) -> None:
    """A reply's Content-Type says that it is JSON."""
    require_json_type(accepted(ctx.client.send(prediction_request(ctx))))


@check(
    "seldon.reply.metrics", "required", source=WRAPPER_DOCS, needs=[_METRICS_DECLARED, needs.data]
)
def test_metrics_in_replies(ctx: Context[SeldonClient]) -> None:
    """Replies carry the model's metrics, or leave them out, as the target declares."""
    wanted = ctx.target.seldon.metrics_in_replies
    reply = fetch(ctx.client, prediction_request(ctx))
    keys = [metric.key for metric in reply.meta.metrics]
    if bool(keys) != wanted:
        problem = "the reply has no metrics" if wanted else "the reply has metrics"
        raise Violation(problem, expected="some" if wanted else "none", received=keys)


@check(
    "seldon.predict.services",
    "required",
    source=INTERNAL_API,
    cases=lambda _, endpoint: _SERVICES[:2] if endpoint.is_grpc else _SERVICES,
    wrapper=True,
    needs=[needs.data],
)
def test_every_service(ctx: Context[SeldonClient]) -> None:
    """Predict gives the same answer through the `Seldon` and the `Model` service or their
    routes."""
    client, row = ctx.client, first_row(ctx, telling=True)
    if ctx.case == "Seldon-v0.1":
        request = client.codec.post("/api/v0.1/predictions", row.message)
    else:
        request = client.codec.request("predict", row.message, ctx.case)
    require_usual_answer(ctx, row, request)


@check(
    "seldon.predict.forms",
    "required",
    source=WRAPPER_FORMS,
    on=REST,
    cases=("form", "query", "multipart"),
    wrapper=True,
    needs=[needs.data],
)
def test_forms(ctx: Context[SeldonClient]) -> None:
    """A message sent as a form field, a query or multipart gets the answer that JSON gets."""
    client, row = ctx.client, first_row(ctx, telling=True)
    request = client.codec.request("predict", row.message)
    if ctx.case == "form":
        request = as_form(request)
    elif ctx.case == "multipart":
        files = {key: b64decode(text) for key, text in row.message.items() if key == "binData"}
        request = as_multipart(request, row.message | files)
    else:
        request = as_query(client.codec.request("predict", row.message, "Model"))
        ctx.require(Need("a row that fits in a URL", lambda _: len(request.path) <= _LONGEST_URL))
    require_usual_answer(ctx, row, request)


@check(
    "seldon.predict.layouts",
    "required",
    source=PROTO,
    cases=("unnamed", "rank-1"),
    needs=[_LAYOUT_DECLARED, needs.data, needs.encoding("tensor", "ndarray")],
)
def test_layouts(ctx: Context[SeldonClient]) -> None:
    """A row without `names`, or as a rank-1 array, gets its usual answer where that is declared."""
    row = first_row(ctx, "tensor", "ndarray", telling=True)
    data = dict(row.message["data"])
    if ctx.case == "unnamed":
        del data["names"]
    elif not ctx.target.batch_axis:
        raise NothingToJudge(
            "the model has no batch axis, so its usual request is already a rank-1 array"
        )
    elif row.encoding == "tensor":
        data["tensor"] = data["tensor"] | {"shape": [len(data["tensor"]["values"])]}
    else:
        data["ndarray"] = data["ndarray"][0]
    request = ctx.client.codec.request("predict", {"data": data})
    require_usual_answer(ctx, row, request)
