"""What becomes of `meta` on its way through a component?"""

import uuid
from typing import Any

from harness.clients.seldon import SeldonClient
from harness.protos import seldon
from harness.suite.check import Context, Violation, check
from harness.suite.checks.seldon import probes
from harness.suite.checks.seldon.messages import Json, ask, require_equal, tags_of
from harness.suite.checks.seldon.probes import (
    COMPONENT,
    FORWARDING,
    IMAGE,
    METHODS,
    QUIET,
    RAW,
    UNIT,
)
from harness.suite.checks.seldon.sources import (
    PROTO,
    WRAPPER_DOCS,
    WRAPPER_METHODS,
    WRAPPER_REPLIES,
)

_MODEL_TAGS = {"probe_model": "model", "probe_call": "call"}
_MODEL_METRICS = [["probe_calls", "COUNTER", 2], ["probe_time", "TIMER", 250]]
_SENT_METRICS = [["sent_z", "GAUGE", 1.5], ["sent_a", "COUNTER", 3]]


def _metrics_meta(metrics: list[list[Any]]) -> Json:
    return {"metrics": [dict(zip(("key", "type", "value"), m, strict=True)) for m in metrics]}


def _metrics_of(message: Any) -> list[list[Any]]:
    kinds = dict(map(reversed, seldon.Metric.MetricType.items()))
    return [[m.key, kinds.get(m.type, m.type), m.value] for m in message.meta.metrics]


def _call(client: SeldonClient, method: str, first: Json, last: Json) -> Any:
    """An aggregate's first and last inputs each get a meta. Other methods get only `first`."""
    document = probes.message_for(method, first)
    if method == "aggregate":
        document["seldonMessages"][-1]["meta"] = last
    return ask(client, method, document)


def _require_among(wanted: Json, received: Json, problem: str) -> None:
    require_equal(wanted, {key: received[key] for key in wanted if key in received}, problem)


@check("seldon.meta.model_tags", "required", source=WRAPPER_DOCS, cases=METHODS, probe=COMPONENT)
def test_model_tags(ctx: Context[SeldonClient]) -> None:
    """Every method's reply carries the model's tags and those of the call."""
    tags = tags_of(probes.call(ctx.client, ctx.case))
    _require_among(_MODEL_TAGS, tags, "the model's tags are missing or changed")


@check(
    "seldon.meta.tag_merging",
    "required",
    source=WRAPPER_REPLIES,
    cases=FORWARDING,
    probe=COMPONENT,
    wrapper=True,
)
def test_tags_merge(ctx: Context[SeldonClient]) -> None:
    """The tags of a request, or of all of an aggregate's inputs, join the model's in the reply."""
    first = {"text": "é", "number": 2.5, "flag": True, "nested": {"list": [1, None]}}
    last = {"last": "input"} if ctx.case == "aggregate" else {}
    reply = _call(ctx.client, ctx.case, {"tags": first}, {"tags": last})
    _require_among(first | last | _MODEL_TAGS, tags_of(reply), "tags are missing or changed")


@check(
    "seldon.meta.tag_precedence",
    "required",
    source=WRAPPER_REPLIES,
    cases=FORWARDING,
    probe=COMPONENT,
    wrapper=True,
)
def test_tag_precedence(ctx: Context[SeldonClient]) -> None:
    """Where tags share a name, the call's replaces the model's, and the model's replaces the
    request's. Among an aggregate's inputs, the last wins."""
    first = dict.fromkeys(("probe_model", "probe_call", "probe_shared", "input"), "first")
    reply = _call(ctx.client, ctx.case, {"tags": first}, {"tags": {"input": "last"}})
    winners = {"probe_shared": "call", "input": "last" if ctx.case == "aggregate" else "first"}
    _require_among(
        _MODEL_TAGS | winners,
        tags_of(reply),
        "the reply kept the wrong one of two tags that share a name",
    )


@check(
    "seldon.meta.metrics",
    "required",
    source=WRAPPER_REPLIES,
    cases=FORWARDING,
    probe=COMPONENT,
    wrapper=True,
)
def test_metrics_pass_through(ctx: Context[SeldonClient]) -> None:
    """A reply lists the request's metrics in order, then the model's, then the call's."""
    last = [["sent_m", "TIMER", 20]] if ctx.case == "aggregate" else []
    reply = _call(ctx.client, ctx.case, _metrics_meta(_SENT_METRICS), _metrics_meta(last))
    expected = [*_SENT_METRICS, *last, *_MODEL_METRICS, ["probe_size", "GAUGE", 4]]
    require_equal(expected, _metrics_of(reply), "metrics are missing, changed or out of order")


@check("seldon.meta.metrics_left_out", "required", source=WRAPPER_DOCS, cases=METHODS, probe=QUIET)
def test_metrics_are_left_out(ctx: Context[SeldonClient]) -> None:
    """A server set to leave the model's metrics out of its replies does so for every method."""
    reply = probes.call(ctx.client, ctx.case)
    require_equal(
        [], _metrics_of(reply), "the reply has metrics, though the server is set to leave them out"
    )


@check("seldon.meta.metrics_kept", "required", source=WRAPPER_REPLIES, probe=QUIET, wrapper=True)
def test_request_metrics_are_kept(ctx: Context[SeldonClient]) -> None:
    """A request's metrics pass through even where the model's are left out."""
    reply = probes.call(ctx.client, "predict", _metrics_meta(_SENT_METRICS))
    kept = [metric for metric in _metrics_of(reply) if metric[0].startswith("sent_")]
    require_equal(_SENT_METRICS, kept, "the request's metrics are missing or changed")


# An executor assigns its own puid, so only the wrapper is bound.
@check(
    "seldon.meta.puid",
    "required",
    source=WRAPPER_REPLIES,
    cases=METHODS,
    probe=COMPONENT,
    wrapper=True,
)
def test_puid(ctx: Context[SeldonClient]) -> None:
    """A request's puid comes back, and is not given to the next request."""
    puid = f"{uuid.uuid4().hex}-é"
    reply = _call(ctx.client, ctx.case, {"puid": puid}, {"puid": "last"})
    require_equal(puid, reply.meta.puid, "the puid is missing or changed")
    if probes.call(ctx.client, ctx.case).meta.puid == puid:
        raise Violation("the reply to the next request has the same puid", received=puid)


@check(
    "seldon.meta.request_path",
    "required",
    source=WRAPPER_REPLIES,
    cases=FORWARDING,
    probe=COMPONENT,
    wrapper=True,
)
def test_request_path(ctx: Context[SeldonClient]) -> None:
    """A reply's requestPath names this unit and its image, beside the units already passed."""
    first, last = {"first": "first:1"}, {"last": "last:1"} if ctx.case == "aggregate" else {}
    reply = _call(ctx.client, ctx.case, {"requestPath": first}, {"requestPath": last})
    expected = first | last | {UNIT: IMAGE}
    require_equal(expected, dict(reply.meta.requestPath), "the requestPath is wrong")


@check("seldon.meta.routing", "required", source=PROTO, probe=RAW)
def test_routing(ctx: Context[SeldonClient]) -> None:
    """The routing that a hook writes reaches the caller, who needs it for feedback."""
    routing = dict(probes.call(ctx.client, "predict").meta.routing)
    _require_among({UNIT: 1}, routing, "the routing is missing or changed")


@check(
    "seldon.meta.dropped",
    "observed",
    source=WRAPPER_METHODS,
    cases=("predict", "route"),
    probe=COMPONENT,
)
def test_what_is_dropped(ctx: Context[SeldonClient]) -> None:
    """Which parts of a request's meta a method leaves out of its reply."""
    sent = {"tags": {"sent": 1}, "routing": {"sent": 1}, "requestPath": {"sent": "sent:1"}}
    sent |= _metrics_meta([["sent", "GAUGE", 1]])
    meta = probes.call(ctx.client, ctx.case, sent).meta
    keys = {part: getattr(meta, part) for part in sent} | {"metrics": [m.key for m in meta.metrics]}
    dropped = [part for part in sent if "sent" not in keys[part]]
    ctx.note(f"drops {', '.join(dropped) or 'nothing'}")
