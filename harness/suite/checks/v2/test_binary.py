"""The binary tensor data extension, on the target's own model."""

from dataclasses import replace

from harness.clients.v2 import V2Client
from harness.codecs.binary_data import size_of
from harness.rows import missing
from harness.suite.check import Context, NothingToJudge, Violation, check, needs
from harness.suite.checks.v2.calls import binary_extension
from harness.suite.checks.v2.inference import require_same_answer, valid_request
from harness.suite.checks.v2.sources import BINARY_EXTENSION, REST


@check(
    "v2.binary.inputs",
    "required",
    source=BINARY_EXTENSION,
    on=REST,
    needs=[needs.data, binary_extension],
)
def test_inputs(ctx: Context[V2Client]) -> None:
    """Where the extension is offered, binary inputs get the same answer as JSON."""
    valid = replace(valid_request(ctx, telling=True), encoding="json")
    if len(valid.binary_inputs) == len(valid.inputs):
        raise NothingToJudge("JSON can carry none of the inputs, so there is nothing to compare")
    if any(missing(entry.values).any() for entry in valid.inputs if entry.values.dtype.kind != "f"):
        raise NothingToJudge("the first rows hold a null, which binary data cannot represent")
    outputs = valid.ask(encoding="binary").prediction.outputs
    require_same_answer(ctx, valid, outputs, "sending binary data")


@check(
    "v2.binary.outputs",
    "required",
    source=BINARY_EXTENSION,
    on=REST,
    cases=("binary_data_output", "binary_data"),
    needs=[needs.data, binary_extension],
)
def test_outputs(ctx: Context[V2Client]) -> None:
    """Where the extension is offered, outputs are binary on request and hold the same answer."""
    valid = valid_request(ctx, telling=True)
    if ctx.case == "binary_data":
        valid = replace(valid, outputs=list(valid.ask().prediction.outputs))
        reply = valid.ask(binary_outputs=False, output_parameters={ctx.case: True})
    else:
        valid = replace(valid, outputs=())
        reply = valid.ask(binary_outputs=False, parameters={ctx.case: True})
    if None in map(size_of, reply.message["outputs"]):
        raise Violation(f"an output came as JSON in spite of `{ctx.case}`")
    require_same_answer(ctx, valid, reply.prediction.outputs, "asking for binary data")
