"""The inference request and its reply: required fields, ids and requested outputs."""

from dataclasses import replace

from harness.codecs.strict_json import expect
from harness.suite.check import Notes, Violation, check
from harness.suite.kit.session import Bench
from harness.suite.v2.caller import Caller, Infer, Observed, require_200
from harness.suite.v2.echo import ECHO, Echo, tensor
from harness.suite.v2.sources import BOTH, REST, rest
from harness.suite.v2.valid import each_encoding, require_same_answer, row_count, valid_request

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
    "A reply has status 200 and outputs whose `name`, `datatype`, unsigned `shape` and data fit "
    "together and cover the batch. Over gRPC it is all typed, or has one raw entry per output.",
    rest("Response Output"),
    on=BOTH,
    cases=each_encoding,
)
def test_reply(
    caller: Caller, harness_bench: Bench, harness_case: str, harness_notes: Notes
) -> None:
    valid = valid_request(harness_bench, caller, harness_case)
    response = caller.send(valid)
    require_200(response)
    caller.client.read(response, row_count(valid))
    if not caller.is_rest:
        is_raw = bool(caller.read(response).message.raw_output_contents)
        harness_notes.measured["reply"] = "raw" if is_raw else "typed"


@check("v2.infer.model_name", "required", "A reply names its model.", _RESPONSE, on=BOTH)
def test_model_name(caller: Caller, valid: Infer, harness_notes: Notes) -> None:
    # Not held to the name asked for: a router may answer with the model that it chose.
    name = expect(caller.ask(valid).prediction.model_name or None, str, "`model_name`")
    harness_notes.measured["model_name"] = name


@check(
    "v2.infer.field_types",
    "required",
    "A reply's `id` and `model_version`, where given, are strings.",
    _RESPONSE,
    on=REST,
)
def test_field_types(caller: Caller, valid: Infer) -> None:
    document = caller.ask(valid).message
    for key in ("id", "model_version"):
        if document.get(key) is not None:
            expect(document[key], str, f"`{key}`")


@check(
    "v2.infer.nulls",
    "recommended",
    "An optional field of a reply is left out rather than null.",
    _RESPONSE,
    on=REST,
)
def test_nulls(caller: Caller, valid: Infer) -> None:
    document = caller.ask(valid).message
    nulls = {key for key in ("id", "model_version", "parameters") if document.get(key, "") is None}
    nulls |= {"parameters" for output in document["outputs"] if output.get("parameters", 1) is None}
    if nulls:
        raise Violation(f"the schema allows no null in {', '.join(sorted(nulls))}")


def _require_id_back(caller: Caller, valid: Infer, sent: str) -> None:
    received = caller.ask(valid, id=sent).prediction.id
    if received != sent:
        raise Violation("the id did not come back", expected=repr(sent), received=repr(received))


@check("v2.infer.id", "required", "A request's id comes back.", _REQUEST, on=BOTH, cases=(*_IDS,))
def test_id(caller: Caller, valid: Infer, harness_case: str) -> None:
    _require_id_back(caller, valid, _IDS[harness_case])


@check(
    "v2.infer.id_newline",
    "required",
    "An id with a line break comes back too. Servers that copy the id into a header fail.",
    _REQUEST,
    on=BOTH,
    disruptive=True,
)
def test_id_newline(caller: Caller, valid: Infer) -> None:
    _require_id_back(caller, valid, "first\nsecond")


@check(
    "v2.infer.minimal",
    "required",
    "A request without `id`, `parameters` and `outputs` is answered, and not with an earlier id.",
    _REQUEST,
    on=BOTH,
)
def test_minimal(caller: Caller, valid: Infer) -> None:
    earlier = "harness-earlier"
    caller.send(valid, id=earlier)
    prediction = caller.ask(valid, outputs=()).prediction
    if not prediction.outputs:
        raise Violation("the reply holds no output")
    if prediction.id == earlier:
        raise Violation("the reply carries an earlier request's id", received=earlier)


def _output_names(caller: Caller, valid: Infer) -> list[str]:
    declared = caller.client.signature.output_names
    return list(declared or caller.ask(valid, outputs=()).prediction.outputs)[:_MOST_OUTPUTS]


@check(
    "v2.outputs.all",
    "required",
    "A request without `outputs` gets every output that the metadata declares.",
    _REQUEST,
    on=BOTH,
)
def test_all_outputs(caller: Caller, valid: Infer) -> None:
    declared = list(caller.client.signature.output_names)
    if not declared:
        raise Observed("the metadata declares no output")
    received = list(caller.ask(valid, outputs=()).prediction.outputs)
    if absent := [name for name in declared if name not in received]:
        raise Violation(f"output {absent[0]!r} is missing", expected=declared, received=received)


@check(
    "v2.outputs.requested",
    "required",
    "Each output comes back when asked for, with the same values whatever else is asked for.",
    rest("Inference Request Examples"),
    on=BOTH,
)
def test_requested_outputs(caller: Caller, valid: Infer) -> None:
    names = _output_names(caller, valid)
    for asked in [names[::-1], *([name] for name in names)]:
        outputs = caller.ask(valid, outputs=asked).prediction.outputs
        if not outputs.keys() >= set(asked):
            raise Violation("a requested output is missing", expected=asked, received=[*outputs])
        wanted = {name: outputs[name] for name in asked}
        require_same_answer(caller, replace(valid, outputs=names), wanted, f"asking for {asked}")


@check(
    "v2.outputs.only",
    "recommended",
    "Outputs that were not asked for are left out.",
    rest("Request Output"),
    on=BOTH,
)
def test_only_requested_outputs(caller: Caller, valid: Infer) -> None:
    names = _output_names(caller, valid)
    if len(names) < 2:
        raise Observed("the model has one output")
    received = list(caller.ask(valid, outputs=names[-1:]).prediction.outputs)
    if set(received) - {names[-1]}:
        raise Violation("other outputs came too", expected=names[-1:], received=received)


@check(
    "v2.outputs.filtering",
    "observed",
    "Whether the server selects the requested outputs itself, or leaves that to each model.",
    rest("Request Output"),
    on=BOTH,
    probe=ECHO,
)
def test_filtering(echo: Echo, harness_notes: Notes) -> None:
    reply = echo.ask([tensor("INT32", [[1]]), tensor("FP32", [[2]])], outputs=["FP32"])
    harness_notes.message = (
        f"asked for FP32 alone, it returns {', '.join(reply.prediction.outputs)}"
    )
