"""The inference request and its reply: required fields, ids and requested outputs."""

from collections.abc import Sequence
from dataclasses import replace

from harness.clients.v2 import V2Client
from harness.codecs.strict_json import expect
from harness.suite.check import Context, NothingToJudge, Violation, check, needs
from harness.suite.checks.v2.calls import require_200
from harness.suite.checks.v2.echo import ECHO, echo_request, tensor
from harness.suite.checks.v2.inference import (
    InferRequest,
    read_reply,
    require_same_answer,
    valid_request,
)
from harness.suite.checks.v2.sources import REST, rest
from harness.suite.kit.cases import each_encoding

_REQUEST = rest("Inference Request JSON Object")
_RESPONSE = rest("Inference Response JSON Object")
_IDS = {
    "plain": "harness-7f3a9c",
    "digits": "0042",
    "punctuation": 'a b/c:"d"\\e',
    "non_ascii": "请求-é-42",
}
_MOST_OUTPUTS = 8


@check(
    "v2.infer.reply",
    "required",
    source=rest("Response Output"),
    cases=each_encoding,
    needs=[needs.data],
)
def test_reply(ctx: Context[V2Client]) -> None:
    """A reply has status 200 and outputs whose `name`, `datatype`, unsigned `shape` and data fit
    together. Over gRPC it is all typed, or has one raw entry per output."""
    valid = valid_request(ctx, ctx.case)
    response = valid.send()
    require_200(response)
    # The specification does not say that an output's first axis is the batch.
    reply = read_reply(ctx.client, response)
    if not reply.prediction.outputs:
        raise Violation("the reply holds no output")
    if ctx.endpoint.is_grpc:
        is_raw = bool(reply.message.raw_output_contents)
        ctx.note(reply="raw" if is_raw else "typed")


@check("v2.infer.model_name", "required", source=_RESPONSE, needs=[needs.data])
def test_model_name(ctx: Context[V2Client]) -> None:
    """A reply names its model."""
    # Any name will do, since a router may answer with the model that it chose.
    name = expect(valid_request(ctx).ask().prediction.model_name or None, str, "`model_name`")
    ctx.note(model_name=name)


@check("v2.infer.field_types", "required", source=_RESPONSE, on=REST, needs=[needs.data])
def test_field_types(ctx: Context[V2Client]) -> None:
    """A reply's `id` and `model_version`, where given, are strings."""
    valid = valid_request(ctx)
    has_any = False
    for changes in ({}, {"id": _IDS["digits"]}):
        document = valid.ask(**changes).message
        for key in ("id", "model_version"):
            if document.get(key) is not None:
                expect(document[key], str, f"`{key}`")
                has_any = True
    if not has_any:
        raise NothingToJudge("the reply has no `id` and no `model_version`")


@check("v2.infer.nulls", "recommended", source=_RESPONSE, on=REST, needs=[needs.data])
def test_nulls(ctx: Context[V2Client]) -> None:
    """An optional field of a reply is left out rather than null."""
    document = valid_request(ctx).ask().message
    nulls = {key for key in ("id", "model_version", "parameters") if document.get(key, "") is None}
    nulls |= {"parameters" for output in document["outputs"] if output.get("parameters", 1) is None}
    if nulls:
        raise Violation(f"the schema allows no null in {', '.join(sorted(nulls))}")


def _require_id_back(valid: InferRequest, sent: str) -> None:
    received = valid.ask(id=sent).prediction.id
    if received != sent:
        raise Violation(
            "the request's id did not come back", expected=repr(sent), received=repr(received)
        )


@check("v2.infer.id", "required", source=_REQUEST, cases=(*_IDS,), needs=[needs.data])
def test_id(ctx: Context[V2Client]) -> None:
    """A request's id comes back."""
    _require_id_back(valid_request(ctx), _IDS[ctx.case])


@check("v2.infer.id_newline", "required", source=_REQUEST, disruptive=True, needs=[needs.data])
def test_id_newline(ctx: Context[V2Client]) -> None:
    """An id with a line break comes back too. Servers that copy the id into a header fail."""
    _require_id_back(valid_request(ctx), "first\nsecond")


@check("v2.infer.minimal", "required", source=_REQUEST, needs=[needs.data])
def test_minimal(ctx: Context[V2Client]) -> None:
    """A request without `id`, `parameters` and `outputs` is answered, and not with an earlier
    id."""
    valid = valid_request(ctx)
    earlier = "harness-earlier"
    valid.send(id=earlier)
    prediction = valid.ask(outputs=()).prediction
    if not prediction.outputs:
        raise Violation("the reply holds no output")
    if prediction.id == earlier:
        raise Violation("the reply carries an earlier request's id", received=earlier)


def _output_names(valid: InferRequest) -> list[str]:
    """The declared names, unless replies spell them otherwise."""
    declared = valid.client.codec.signature.output_names
    received = list(valid.ask(outputs=()).prediction.outputs)
    is_respelled = not declared or _is_respelled(declared, received)
    return list(received if is_respelled else declared)[:_MOST_OUTPUTS]


def _is_respelled(declared: Sequence[str], received: Sequence[str]) -> bool:
    """Whether as many outputs came, under other names. v2.metadata.replies reports that."""
    return len(declared) == len(received) and set(declared) != set(received)


@check("v2.outputs.all", "required", source=_REQUEST, needs=[needs.data])
def test_all_outputs(ctx: Context[V2Client]) -> None:
    """A request without `outputs` gets every output that the metadata declares."""
    declared = list(ctx.client.codec.signature.output_names)
    if not declared:
        raise NothingToJudge("the metadata declares no output")
    received = list(valid_request(ctx).ask(outputs=()).prediction.outputs)
    if _is_respelled(declared, received):
        raise NothingToJudge(
            "the reply's outputs have other names than the metadata declares; see "
            "v2.metadata.replies"
        )
    if absent := [name for name in declared if name not in received]:
        raise Violation(f"output {absent[0]!r} is missing", expected=declared, received=received)


@check(
    "v2.outputs.requested",
    "required",
    source=rest("Inference Request Examples"),
    needs=[needs.data],
)
def test_requested_outputs(ctx: Context[V2Client]) -> None:
    """Each output comes back when asked for, with the same values whatever else is asked for."""
    valid = valid_request(ctx, telling=True)
    names = _output_names(valid)
    for asked in [names[::-1], *([name] for name in names)]:
        outputs = valid.ask(outputs=asked).prediction.outputs
        if not outputs.keys() >= set(asked):
            raise Violation("a requested output is missing", expected=asked, received=[*outputs])
        wanted = {name: outputs[name] for name in asked}
        require_same_answer(ctx, replace(valid, outputs=names), wanted, f"asking for {asked}")


@check("v2.outputs.only", "recommended", source=rest("Request Output"), needs=[needs.data])
def test_only_requested_outputs(ctx: Context[V2Client]) -> None:
    """Outputs that were not asked for are left out."""
    valid = valid_request(ctx)
    names = _output_names(valid)
    if len(names) < 2:
        raise NothingToJudge("the model has one output")
    received = list(valid.ask(outputs=names[-1:]).prediction.outputs)
    if set(received) - {names[-1]}:
        raise Violation(
            "the reply holds outputs that were not asked for",
            expected=names[-1:],
            received=received,
        )


@check("v2.outputs.filtering", "observed", source=rest("Request Output"), probe=ECHO)
def test_filtering(ctx: Context[V2Client]) -> None:
    """Whether the server selects the requested outputs itself, or leaves that to each model."""
    reply = echo_request(ctx, [tensor("INT32", [[1]]), tensor("FP32", [[2]])]).ask(outputs=["FP32"])
    ctx.note(
        f"asked for the output FP32 alone, the server returns {', '.join(reply.prediction.outputs)}"
    )
