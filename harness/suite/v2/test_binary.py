"""The binary tensor data extension, on the target's own model."""

from dataclasses import replace

import pytest

from harness.rows import missing
from harness.suite.check import Subject, Violation, check
from harness.suite.v2.binary import is_binary
from harness.suite.v2.caller import Caller, Infer, Observed
from harness.suite.v2.echo import require_binary_extension
from harness.suite.v2.sources import BINARY_EXTENSION, REST
from harness.suite.v2.valid import require_same_answer


@pytest.fixture(autouse=True)
def offered(caller: Caller, harness_subject: Subject) -> None:
    require_binary_extension(caller, harness_subject)


@check(
    "v2.binary.inputs",
    "required",
    "Where the extension is offered, binary inputs get the same answer as JSON.",
    BINARY_EXTENSION,
    on=REST,
)
def test_inputs(caller: Caller, valid: Infer) -> None:
    if any(missing(entry.values).any() for entry in valid.inputs if entry.values.dtype.kind != "f"):
        raise Observed("the first rows hold a null, which binary data cannot carry")
    outputs = caller.ask(valid, encoding="binary").prediction.outputs
    require_same_answer(caller, valid, outputs, "sending binary data")


@check(
    "v2.binary.outputs",
    "required",
    "Where the extension is offered, outputs are binary on request and hold the same answer.",
    BINARY_EXTENSION,
    on=REST,
    cases=("binary_data_output", "binary_data"),
)
def test_outputs(caller: Caller, valid: Infer, harness_case: str) -> None:
    if harness_case == "binary_data":
        valid = replace(valid, outputs=list(caller.ask(valid).prediction.outputs))
        reply = caller.ask(valid, output_parameters={harness_case: True})
    else:
        valid = replace(valid, outputs=())
        reply = caller.ask(valid, parameters={harness_case: True})
    if not all(map(is_binary, reply.message["outputs"])):
        raise Violation(f"an output came as JSON in spite of `{harness_case}`")
    require_same_answer(caller, valid, reply.prediction.outputs, "asking for binary data")
