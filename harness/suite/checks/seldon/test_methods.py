"""Do the methods of a graph reach the model by each kind of hook?"""

from typing import get_args

import numpy as np
from google.protobuf import json_format

from harness.clients.seldon import SeldonClient
from harness.suite.check import Context, Violation, check, needs
from harness.suite.checks.seldon import probes
from harness.suite.checks.seldon.messages import (
    GRPC,
    ask,
    kind_of,
    payload_of,
    require_equal,
    tags_of,
)
from harness.suite.checks.seldon.probes import COMPONENT, LEGACY, METHODS, RAW
from harness.suite.checks.seldon.rows import first_row
from harness.suite.checks.seldon.sources import INTERNAL_API, PROTO, WRAPPER_DOCS, WRAPPER_METHODS
from harness.target.seldon import GraphMethod

_GRAPH_METHODS: tuple[str, ...] = get_args(GraphMethod)
_LOWEST_BRANCH = -2  # -1 routes to every child, and -2 to none


@check(
    "seldon.method.declared",
    "required",
    source=INTERNAL_API,
    cases=lambda target, _: target.seldon.methods or [""],
    needs=[needs.key("seldon.methods"), needs.data],
)
def test_declared_method(ctx: Context[SeldonClient]) -> None:
    """Each declared graph method answers the target's rows, and Route does so with one branch."""
    message = first_row(ctx).message
    if ctx.case in ("aggregate", "transform-output"):  # these take a model's replies
        message = json_format.MessageToDict(ask(ctx.client, "predict", message))
    if ctx.case == "aggregate":
        message = {"seldonMessages": [message, message]}
    reply = ask(ctx.client, ctx.case, message)
    payload = None if kind_of(reply) == "customData" else payload_of(reply)
    if ctx.case != "route":
        return
    match np.array(payload, dtype=object).ravel().tolist():
        case [int(branch) | float(branch)] if branch % 1 == 0 and branch >= _LOWEST_BRANCH:
            return
    raise Violation(
        "the reply of Route names no branch", expected="one whole number", received=payload
    )


@check(
    "seldon.method.answers", "required", source=INTERNAL_API, cases=_GRAPH_METHODS, probe=COMPONENT
)
def test_graph_method(ctx: Context[SeldonClient]) -> None:
    """Route, Aggregate, TransformInput and TransformOutput return what their hook computes."""
    probes.require_answer(ctx.client, ctx.case)


@check(
    "seldon.method.generic",
    "required",
    source=PROTO,
    on=GRPC,
    cases=_GRAPH_METHODS,
    probe=COMPONENT,
    wrapper=True,
)
def test_generic_service(ctx: Context[SeldonClient]) -> None:
    """The graph methods also answer through the `Generic` service."""
    probes.require_answer(ctx.client, ctx.case, "Generic")


@check("seldon.hooks.raw", "required", source=WRAPPER_DOCS, cases=METHODS, probe=RAW)
def test_raw_hook(ctx: Context[SeldonClient]) -> None:
    """A `*_raw` hook is given the whole request, and its reply reaches the caller."""
    probes.require_answer(ctx.client, ctx.case)


@check("seldon.hooks.raw_meta", "required", source=WRAPPER_METHODS, probe=RAW, wrapper=True)
def test_raw_reply_is_left_alone(ctx: Context[SeldonClient]) -> None:
    """Nothing is added to a raw hook's reply: no names, tags, puid or requestPath."""
    reply = probes.call(ctx.client, "predict", {"puid": "raw", "tags": {"sent": 1}})
    parts = {
        "names": list(reply.data.names),
        "tags": tags_of(reply),
        "puid": reply.meta.puid,
        "requestPath": dict(reply.meta.requestPath),
    }
    require_equal({}, {name: part for name, part in parts.items() if part}, "something was added")


@check(
    "seldon.hooks.legacy",
    "required",
    source=WRAPPER_METHODS,
    cases=lambda _, endpoint: METHODS if endpoint.is_grpc else ["predict"],
    probe=LEGACY,
)
def test_legacy_hook(ctx: Context[SeldonClient]) -> None:
    """The legacy `*_grpc` hooks answer on gRPC, and `predict_rest` on REST."""
    probes.require_answer(ctx.client, ctx.case)
