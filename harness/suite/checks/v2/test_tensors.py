"""How tensor data is laid out: order, nesting, rank, and values that JSON lacks."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from harness.clients.v2 import V2Client
from harness.codecs.strict_json import flatten
from harness.codecs.tensors import Tensor
from harness.suite.check import Context, NothingToJudge, Violation, check, needs
from harness.suite.checks.v2.echo import (
    ECHO,
    echo_request,
    every_encoding,
    output,
    require_output,
    sum_input,
    tensor,
)
from harness.suite.checks.v2.inference import require_same_answer, valid_request
from harness.suite.checks.v2.sources import REST, grpc, rest
from harness.suite.kit.cases import each_encoding
from harness.target import Endpoint, Target

_DATA = rest("Tensor Data")
_SHAPES = {"scalar": (), "vector": (3,), "rank_4": (2, 3, 1, 2), "empty": (0,), "no_rows": (0, 3)}
_MISTYPED: dict[str, tuple[str, Any]] = {
    "fraction": ("INT32", 1.7),
    "out_of_range": ("INT8", 300),
    "text_number": ("FP32", "1.5"),
    "text_boolean": ("BOOL", "false"),
}


def _nest(document: dict[str, Any]) -> None:
    for entry in (entry for entry in document["inputs"] if "data" in entry and entry["shape"]):
        entry["data"] = np.array(entry["data"], object).reshape(entry["shape"]).tolist()


@check("v2.tensor.nested", "required", source=_DATA, on=REST, needs=[needs.data])
def test_nested(ctx: Context[V2Client]) -> None:
    """Nested data gets the same answer as flat data."""
    valid = replace(valid_request(ctx, telling=True), encoding="json")
    if all(entry.values.ndim < 2 or entry.name in valid.binary_inputs for entry in valid.inputs):
        raise NothingToJudge("no input in JSON has two axes, so flat and nested data are the same")
    outputs = valid.ask(edit=_nest).prediction.outputs
    require_same_answer(ctx, valid, outputs, "nesting the data")


@check("v2.tensor.reply_nesting", "required", source=_DATA, on=REST, needs=[needs.data])
def test_reply_nesting(ctx: Context[V2Client]) -> None:
    """A reply's data is flat, or nested as its shape says."""
    entries = [entry for entry in valid_request(ctx).ask().message["outputs"] if "data" in entry]
    if not entries:
        raise NothingToJudge("every output comes as binary data")
    for entry in entries:
        if not isinstance(entry["data"], list):  # a scalar
            continue
        nesting = flatten(entry["data"], "`data`")[1]
        outer = nesting[:-1]  # the innermost lists may hold several axes, flat
        if outer != entry["shape"][: len(outer)]:
            raise Violation(
                f"output {entry['name']!r} has nested lists that do not fit its shape",
                expected=entry["shape"],
                received=nesting,
            )


@check("v2.tensor.column", "recommended", disruptive=True, needs=[needs.data, needs.batch_axis])
def test_column(ctx: Context[V2Client]) -> None:
    """A column gets the same answer as [N] and as [N, 1], or one of them is refused."""
    valid = valid_request(ctx, telling=True)
    if any(entry.values.shape[1:] not in ((), (1,)) for entry in valid.inputs):
        raise NothingToJudge("the inputs are not single columns")
    inputs = [
        replace(
            entry, values=entry.values[:, 0] if entry.values.ndim > 1 else entry.values[:, None]
        )
        for entry in valid.inputs
    ]
    outputs = valid.ask_unless_refused(inputs=inputs).prediction.outputs
    require_same_answer(ctx, valid, outputs, "the other shape")


def _layouts(target: Target, endpoint: Endpoint) -> tuple[str, ...]:
    return every_encoding(target, endpoint) + (() if endpoint.is_grpc else ("nested",))


@check("v2.tensor.row_major", "required", source=_DATA, cases=_layouts, probe=ECHO)
def test_row_major(ctx: Context[V2Client]) -> None:
    """The model sees elements in row-major order, and raw ones as little-endian."""
    # An echo would hide a wrong byte order. A sum shows it, since these values carry between bytes.
    sent = [sum_input(ctx, "INT32", [[200, 100, 70_000], [4, 50, 600]])]
    if ctx.case == "nested":
        reply = echo_request(ctx, sent).ask(edit=_nest)
    else:
        reply = echo_request(ctx, sent, ctx.case).ask()
    require_output(reply, tensor("INT32", [70_300, 654], sent[0].name))


@check("v2.tensor.several", "required", source=grpc("Inference"), cases=every_encoding, probe=ECHO)
def test_several(ctx: Context[V2Client]) -> None:
    """Tensors of different types and sizes in one message each keep their own data."""
    sent = [
        tensor("INT64", [[1, 2, 3]]),
        tensor("BYTES", [["one", "three"]]),
        tensor("FP32", [[0.5, 1.5]]),
        tensor("INT32", [[7, 8]]),
    ]
    reply = echo_request(ctx, sent, ctx.case).ask()
    for entry in sent:
        require_output(reply, entry)


@check("v2.tensor.shapes", "recommended", cases=tuple(_SHAPES), probe=ECHO)
def test_shapes(ctx: Context[V2Client]) -> None:
    """A tensor of any rank or size keeps its values, or is refused."""
    shape = _SHAPES[ctx.case]
    sent = tensor("INT32", np.arange(1, math.prod(shape) + 1).reshape(shape))
    reply = echo_request(ctx, [sent]).ask_unless_refused()
    require_output(reply, sent)
    if (received := output(reply, sent.name).shape) != shape:
        ctx.note(f"shape {list(shape)} comes back as {list(received)}")


@check("v2.tensor.non_finite", "recommended", cases=each_encoding, probe=ECHO)
def test_non_finite(ctx: Context[V2Client]) -> None:
    """NaN and infinities cross gRPC unchanged. Over REST, the reply that holds one is still
    JSON."""
    if ctx.endpoint.is_grpc:
        sent = tensor("FP64", [[math.nan, math.inf, -math.inf, 1.0]])
        require_output(echo_request(ctx, [sent], ctx.case).ask(), sent)
        return
    overflowing = sum_input(ctx, "FP64", [[1e308, 1e308]])
    total = output(echo_request(ctx, [overflowing]).ask_unless_refused(), overflowing.name)
    if total.dtype.kind == "f" and np.isfinite(total).any():
        raise Violation(
            "an infinite output came back as a finite number",
            expected="null",
            received=total.tolist(),
        )


@check(
    "v2.tensor.null", "recommended", on=REST, cases=("FP64", "BYTES"), probe=ECHO, disruptive=True
)
def test_null(ctx: Context[V2Client]) -> None:
    """A null element comes back as null, or is refused."""
    sent = tensor(ctx.case, [["a" if ctx.case == "BYTES" else 1.5, None]])
    require_output(echo_request(ctx, [sent]).ask_unless_refused(), sent)


@check(
    "v2.tensor.coercion",
    "observed",
    source=_DATA,
    on=REST,
    cases=tuple(_MISTYPED),
    probe=ECHO,
    disruptive=True,
)
def test_coercion(ctx: Context[V2Client]) -> None:
    """An element of the wrong type may be coerced or refused."""
    datatype, element = _MISTYPED[ctx.case]
    sent = Tensor(datatype, datatype, np.array([[element]], object))
    received = output(echo_request(ctx, [sent]).ask_unless_refused(), datatype).ravel().tolist()
    ctx.note(f"{[element]!r} as {datatype} becomes {received!r}")


@check("v2.tensor.text_type", "observed", cases=each_encoding, probe=ECHO)
def test_text_type(ctx: Context[V2Client]) -> None:
    """The type in which text reaches the model, which may differ between REST and gRPC."""
    names = output(echo_request(ctx, [tensor("BYTES", [["é"]], "type")], ctx.case).ask(), "type")
    ctx.note(f"text reaches the model as {', '.join(map(str, names.ravel()))}")
